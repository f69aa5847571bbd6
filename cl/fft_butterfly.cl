// The discrete Fourier transform of RADIX points in registers. Included once for each stage.

#define radix_root STAGED(radix_root)
#define radix_root_parts STAGED(radix_root_parts)
#define times_radix_root STAGED(times_radix_root)
#define inner_dft STAGED(inner_dft)
#define dft STAGED(dft)

// The radix is split in two: an outer factor up to 4, and an inner one that is 2, 4 or odd.
#define OUTER (RADIX % 4 == 0 ? 4 : RADIX % 2 == 0 ? 2 : RADIX % 3 == 0 ? 3 : 1)
#define INNER (RADIX / OUTER)
#define COPRIME (OUTER == 1 || INNER % (OUTER == 4 ? 2 : OUTER) != 0)
#define QUARTER_TURN (RADIX % 4 == 0 ? RADIX / 4 : RADIX)

// w^power, where w is the root of unity of order RADIX.
INLINE Element radix_root(int power) {
  const ulong roots[] = STAGED(RADIX_ROOTS);
  return from_bits(roots + power * ELEMENT_LONGS);
}

INLINE Element radix_root_parts(int power) {
  const ulong parts[] = STAGED(RADIX_ROOT_PARTS);
  return from_bits(parts + power * ELEMENT_LONGS);
}

// a w^power, from wide to tight. Quarter turns are cheap. So are eighth turns, which come out loose:
// a `dft4` takes two of those at most. Only what comes from a `dft4` needs reducing if it is not turned.
INLINE Element times_radix_root(Element a, int power) {
  const int rest = power % QUARTER_TURN;
  if (8 * rest == RADIX) a = times_eighth_root(a);
  else if (rest != 0) a = times_constant(a, radix_root(rest));
  else if (OUTER == 4) a = reduce(a);
  return times_power_of_i(a, power / QUARTER_TURN);
}

// At an odd size, outputs k and -k share the sums and the differences of inputs j and -j.
INLINE void inner_dft(Element *x) {
#if INNER == 2
  dft2(x);
#elif INNER == 3
  dft3(x, radix_root_parts(OUTER));
#elif INNER == 4
  dft4(x);
#elif INNER > 1
  const Element first = x[0];
  Element sums[INNER / 2], differences[INNER / 2];
  FOR(j, INNER / 2) {
    sums[j] = reduce(add(x[j + 1], x[INNER - 1 - j]));
    differences[j] = reduce(sub(x[j + 1], x[INNER - 1 - j]));
    x[0] = add(x[0], sums[j]);
  }
  x[0] = reduce(x[0]);
  FOR(k, INNER / 2) {
    Element even = first, odd = zero();
    FOR(j, INNER / 2) {
      const Element parts = radix_root_parts((j + 1) * (k + 1) % INNER * OUTER);
      const Element term = times_odd_part(differences[j], parts);
      even = add(even, times_even_part(sums[j], parts));
      odd = j == 0 ? term : add(odd, term);
    }
    x[k + 1] = reduce(add(reduce(even), odd));
    x[INNER - 1 - k] = reduce(sub(reduce(even), odd));
  }
#endif
}

// x[k] <- the sum of x[j] w^(jk), or of x[j] w^(-jk) for the inverse: from tight to wide. Coprime
// factors need no twiddles between them, once the points are in the order of the prime-factor algorithm.
INLINE void dft(Element *x, bool inverse) {
  Element middle[RADIX];
  FOR(i, INNER) {
    Element part[4];
    FOR(j, OUTER) part[j] = x[(j * INNER + i * (COPRIME ? OUTER : 1)) % RADIX];
    if (OUTER == 2) dft2(part);
    if (OUTER == 3) dft3(part, radix_root_parts(INNER));
    if (OUTER == 4) dft4(part);
    // One input of a last sum may stay at 4 U, if the sum has only two.
    FOR(k, OUTER) middle[k * INNER + i] = INNER <= 2 && i == 0 ? part[k] : times_radix_root(part[k], COPRIME ? 0 : i * k);
  }
  FOR(k, OUTER) inner_dft(middle + k * INNER);
  FOR(k, RADIX) {
    const int output = inverse ? (RADIX - k) % RADIX : k;
    x[k] = middle[output % OUTER * INNER + (COPRIME ? output % INNER : output / OUTER)];
  }
}
