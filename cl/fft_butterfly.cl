// The butterfly: a discrete Fourier transform (DFT) of RADIX points in registers. This file is included once per stage.

// A butterfly does INNER "outer" transforms of OUTER points (up to 4), then OUTER "inner" transforms of INNER points
// (2, 4, 6 or an odd number).
#define OUTER (RADIX % 4 == 0 ? 4 : RADIX % 2 == 0 ? 2 : RADIX % 3 == 0 ? 3 : 1)
#define INNER (RADIX / OUTER)
#define COPRIME (OUTER == 1 || INNER % (OUTER == 4 ? 2 : OUTER) != 0)
#define QUARTER_TURN (RADIX % 4 == 0 ? RADIX / 4 : RADIX)

// The power of the root w (see `radix_root`) that multiplies output k of outer transform i. If OUTER and INNER are
// coprime, `dft` reorders the points instead (the prime-factor algorithm).
#define MIDDLE_POWER(k, i) (COPRIME ? 0 : (k) * (i))

constant ulong radix_roots[] = JOIN(RADIX_ROOTS_, STAGE);

// w^power, where w is the root of unity of order RADIX.
INLINE Element radix_root(int power) { return from_parts(radix_roots + power * ELEMENT_LONGS); }

// Returns a w^power, for the root of unity w of order RADIX. Multiplying by a power of i is free, and multiplying by an
// eighth root of unity is cheap.
INLINE Element times_radix_root(Element a, int power) {
  const int rest = power % QUARTER_TURN;
  if (8 * rest == RADIX) a = times_eighth_root(a, radix_root(rest));
  else if (rest != 0) a = mul(a, radix_root(rest));
  return times_power_of_i(a, power / QUARTER_TURN);
}

// Whether input i of inner transform k must be reduced mod the prime, so that no output overflows. An input that is
// multiplied by a root other than a power of i is reduced by that multiplication. The other inputs are reduced only
// where the bounds demand it. `bound` and `unreduced` are in units of U / 2, with U as in field_prime.cl.
INLINE bool needs_reducing(int k, int i) {
  const int unreduced = OUTER == 3 ? 8 : 2 * OUTER;
  if (OUTER == 1) return false;
  if (MIDDLE_POWER(k, i) % QUARTER_TURN != 0) return false;
  if (INNER > 4) return unreduced > HEADROOM ? true : i == 0;
  int bound = INNER == 3 ? 2 : 0;
  FOR(j, INNER) {
    const int rest = MIDDLE_POWER(k, j) % QUARTER_TURN;
    bound += 8 * rest == RADIX ? 3 : rest != 0 ? 2 : j <= i ? unreduced : 1;
  }
  return bound > 2 * HEADROOM;
}

// The transform of INNER points. If INNER is odd, outputs k and INNER - k are computed together, from the sums and
// differences of inputs j and INNER - j. Mod a prime q, with U as in field_prime.cl: if the first input is within U and
// the others are within U HEADROOM / 2, each sum of products is within 1.5 q.
INLINE void inner_dft(Element *x) {
#if INNER == 2
  dft2(x);
#elif INNER == 3
  dft3(x, radix_root(OUTER));
#elif INNER == 4
  dft4(x);
#elif INNER == 6
  dft6(x, radix_root(2 * OUTER));
#elif INNER > 1
  const Element first = x[0];
  Element sums[INNER / 2], differences[INNER / 2];
  Product total = to_product(first);
  FOR(j, INNER / 2) {
    sums[j] = add(x[j + 1], x[INNER - 1 - j]);
    differences[j] = sub(x[j + 1], x[INNER - 1 - j]);
    x[0] = add(x[0], sums[j]);
    total = add_times_real_part(total, sums[j], radix_root(0));
  }
  // Mod a prime, the plain sum in x[0] could overflow. `total` is the same sum in 64 bits, and comes out reduced.
  if (RADIX > HEADROOM) x[0] = from_product(total);
  FOR(k, INNER / 2) {
    Product even = to_product(first), odd = to_product(zero());
    FOR(j, INNER / 2) {
      const Element root = radix_root((j + 1) * (k + 1) % INNER * OUTER);
      even = add_times_real_part(even, sums[j], root);
      odd = add_times_imaginary_part(odd, differences[j], root);
    }
    x[k + 1] = add(from_product(even), from_product(odd));
    x[INNER - 1 - k] = sub(from_product(even), from_product(odd));
  }
#endif
}

// Outer transform i of the butterfly's inputs `x`. If `paired`, its first additions are done already: x[j] and
// x[j + RADIX / 2] hold the sum and the difference of those two inputs.
INLINE void outer_dft(Element *part, const Element *x, int i, bool paired) {
  FOR(j, OUTER) {
    const int input = (j * INNER + i * (COPRIME ? OUTER : 1)) % RADIX;
    if (!paired) part[j] = x[input];
    else if (j < OUTER / 2) part[j] = x[input % (RADIX / 2)];
    else part[j] = choose(input >= RADIX / 2, x[input], negate(x[(input + RADIX / 2) % RADIX]));
  }
  if (OUTER == 2 && !paired) dft2(part);
  if (OUTER == 3) dft3(part, radix_root(INNER));
  if (OUTER == 4 && !paired) dft4(part);
  if (OUTER == 4 && paired) finish_dft4(part);
}

// x[k] <- the sum of x[j] w^(jk), or of x[j] w^(-jk) for the inverse, where w is the root of unity of order RADIX. Mod
// a prime, inputs must be within the U of field_prime.cl ("tight"), and outputs may fill an int ("wide").
INLINE void dft(Element *x, bool inverse, bool paired) {
  Element middle[RADIX];
  FOR(i, INNER) {
    Element part[4];
    outer_dft(part, x, i, paired);
    FOR(k, OUTER) middle[k * INNER + i] = times_radix_root(needs_reducing(k, i) ? reduce(part[k]) : part[k], MIDDLE_POWER(k, i));
  }
  FOR(k, OUTER) inner_dft(middle + k * INNER);
  FOR(k, RADIX) {
    const int output = inverse ? (RADIX - k) % RADIX : k;
    x[k] = middle[output % OUTER * INNER + (COPRIME ? output % INNER : output / OUTER)];
  }
}

INLINE void dft(Element *x, bool inverse) { dft(x, inverse, false); }

// The forward `dft` of the inputs times their twiddles. In FP64, s = a + w b takes four fused multiply-adds, and
// a - w b = 2 a - s takes two. That is six operations in place of eight.
INLINE void twiddled_dft(Element *x, const Element *twiddles) {
#if PRIMES == 0 && RADIX % 2 == 0
  FOR(j, RADIX / 2) {
    const Element a = twiddled(x[j], j, twiddles[j]);
    x[j] = add_product(a, x[j + RADIX / 2], twiddles[j + RADIX / 2]);
    x[j + RADIX / 2] = fma((Element)2, a, -x[j]);
  }
  dft(x, false, true);
#else
  FOR(j, RADIX) x[j] = twiddled(x[j], j, twiddles[j]);
  dft(x, false);
#endif
}
