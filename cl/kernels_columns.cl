// The kernels of the column pass: to square, to prepare a multiplicand, and to multiply by one. Each inlines its body
// twice, for FP32 and for the primes, so that `is_fp32` is a constant.

KERNEL square_columns(global Part *matrix, const global Part *roots, const global Part *restrict twists) {
  local Shared shared;
  if (takes_fp32()) square(matrix, roots, twists, &shared, piece(), 0, true);
  else square(matrix, roots, twists, &shared, piece(), 0, false);
}

// The index in a multiplicand of the thread's point x[i]. The points stay in the order in which threads hold them.
INLINE int multiplicand_place(uint id, int i) { return (int)(piece() * 2 * LINE + id) + i * LAST_BLOCKS; }

INLINE void prepare(const global Part *matrix, const global Part *roots, const global Part *twists,
                    global Part *multiplicand, local Shared *shared, bool is_fp32) {
  Element x[POINTS];
  LastTwiddles w = start_columns(x, shared, matrix, roots, twists, piece(), 0, is_fp32);
  FOR_ROUNDS(id) {
    forward_columns(x, shared, id, roots, &w, is_fp32);
    if (holds_last_block(id)) FOR(i, 2 * LAST_RADIX) store_point(multiplicand + multiplicand_place(id, i), x[i], false, is_fp32);
  }
}

KERNEL prepare_columns(const global Part *matrix, const global Part *roots, const global Part *restrict twists,
                       global Part *restrict multiplicand) {
  local Shared shared;
  if (takes_fp32()) prepare(matrix, roots, twists, multiplicand, &shared, true);
  else prepare(matrix, roots, twists, multiplicand, &shared, false);
}

// Point i of `factor`, minus that of `subtrahend` if `subtracting`. The transform is linear, so subtracting two
// multiplicands point by point gives the multiplicand of their difference.
INLINE Element factor_point(const global Part *factor, const global Part *subtrahend, bool subtracting, uint id, int i) {
  const Element point = load_point(factor + multiplicand_place(id, i));
  if (PRIMES == 0 && !subtracting) return point;
  // With primes this load always happens, since loads under a condition take more registers.
  return sub(point, choose(subtracting, load_point(subtrahend + multiplicand_place(id, i)), zero()));
}

INLINE void multiply(global Part *matrix, const global Part *roots, const global Part *twists, const global Part *factor,
                     const global Part *subtrahend, bool subtracting, local Shared *shared, bool is_fp32) {
  Element x[POINTS];
  LastTwiddles w = start_columns(x, shared, matrix, roots, twists, piece(), 0, is_fp32);
  FOR_ROUNDS(id) {
    forward_columns(x, shared, id, roots, &w, is_fp32);
    // Even values of k come first and then the odd ones, because with primes only half of the factor fits in registers.
    FOR(parity, 2) if (holds_last_block(id) && opaque_true(shared, PRIMES > 0)) FOR(k, LAST_RADIX) if (k % 2 == parity) {
      const Element a = x[k], b = x[LAST_RADIX + k];
      const Element other_a = factor_point(factor, subtrahend, subtracting, id, k);
      const Element other_b = factor_point(factor, subtrahend, subtracting, id, LAST_RADIX + k);
      const Product minus_q = product(pairing_factor(&w, k), mul(sub(a, b), sub(other_a, other_b)));
      x[k] = from_product(add_product(minus_q, a, other_a));
      x[LAST_RADIX + k] = from_product(add_product(minus_q, b, other_b));
    }
    inverse_columns(x, shared, id, &w, is_fp32);
  }
  finish_columns(x, shared, matrix, is_fp32);
}

KERNEL multiply_columns(global Part *matrix, const global Part *roots, const global Part *restrict twists,
                        const global Part *factor, const global Part *subtrahend, uint subtracting) {
  local Shared shared;
  if (takes_fp32()) multiply(matrix, roots, twists, factor, subtrahend, subtracting, &shared, true);
  else multiply(matrix, roots, twists, factor, subtrahend, subtracting, &shared, false);
}
