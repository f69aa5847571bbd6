// The DFTs of 2, 3, 4 and 6 points that butterflies are made of, in any field. field_prime.cl explains the bounds.

INLINE Element times_power_of_i(Element a, int power) {
  if (power & 1) a = times_i(a);
  return power & 2 ? negate(a) : a;
}

// Mod a prime, the bound on the size of an output of `dft2` or `dft4` is the sum of the inputs' bounds.
INLINE void dft2(Element *x) {
  const Element sum = add(x[0], x[1]);
  x[1] = sub(x[0], x[1]);
  x[0] = sum;
}

// Mod a prime, an output's bound is at most 1 U (the unit of field_prime.cl) above the sum of the inputs' bounds.
INLINE void dft3(Element *x, Element cube_root) {
  const Element sum = add(x[1], x[2]);
  const Element even = sub(x[0], halve(sum));
  const Element odd = times_imaginary_part(sub(x[1], x[2]), cube_root);
  x[0] = add(x[0], sum);
  x[1] = add(even, odd);
  x[2] = sub(even, odd);
}

// The second half of `dft4`. x[0] and x[2] hold the sum and difference of the even inputs, x[1] and x[3] of the odd.
INLINE void finish_dft4(Element *x) {
  const Element even_sum = x[0], odd_sum = x[1], even_difference = x[2], odd_difference = times_i(x[3]);
  x[0] = add(even_sum, odd_sum);
  x[1] = add(even_difference, odd_difference);
  x[2] = sub(even_sum, odd_sum);
  x[3] = sub(even_difference, odd_difference);
}

INLINE void dft4(Element *x) {
  FOR(j, 2) {
    const Element sum = add(x[j], x[j + 2]);
    x[j + 2] = sub(x[j], x[j + 2]);
    x[j] = sum;
  }
  finish_dft4(x);
}

// `dft6` splits into DFTs of 2 and 3 points, which need no twiddles between them. Only radix 24, in FP64, uses it.
INLINE void dft6(Element *x, Element cube_root) {
  Element sums[3], differences[3];
  FOR(j, 3) {
    sums[j] = add(x[2 * j], x[(2 * j + 3) % 6]);
    differences[j] = sub(x[2 * j], x[(2 * j + 3) % 6]);
  }
  dft3(sums, cube_root);
  dft3(differences, cube_root);
  FOR(k, 6) x[k] = choose(k % 2, differences[k % 3], sums[k % 3]);
}

// These multiply input j of a butterfly by its twiddle `power` = w^j, or by w^-j. Mod a prime, the input may have any
// size ("wide"), and the output is within the U of field_prime.cl ("tight").
INLINE Element twiddled(Element a, int j, Element power) { return j == 0 ? reduce(a) : mul(a, power); }
INLINE Element untwiddled(Element a, int j, Element power) { return j == 0 ? reduce(a) : mul_conjugate(a, power); }
