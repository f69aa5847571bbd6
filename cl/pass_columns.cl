// The column pass: finish the forward transform, multiply point by point, start the inverse.
// A group takes two mirrored columns (see matrix_layout.cl) in LINE rows: all rows, unless there is a middle pass.
//
// The words are the coefficients of A(X^2) + X B(X^2), and the points are the coefficients of Z = A + iB. At each root
// of unity y = X^2, the two transformed columns hold a = A(y) + iB(y) and b = A(y) - iB(y). If the other factor has a'
// and b' there, the product has a a' - q and b b' - q, where q = (1 + y)(a - b)(a' - b') / 4.

INLINE int first_place(uint group) {
  return MIDDLE == 1 ? tile_place(0, 0, group, 0) : tile_place(group / TILES * (LINE / 2), 0, group % TILES, 0);
}

INLINE int column_place(int first, int batch, int j) {
  const uint item = butterfly(batch);
  return first + tile_place(item / 4, item / 2 % 2, 0, item % 2) + tile_place(j * STRIDE / 4, 0, 0, 0);
}

// Memory is faster in long reads. So BAND groups with adjacent tiles (see matrix_layout.cl) share their prefetching:
// each group fetches all BAND tiles, but only in every BAND-th pair of rows.
#define BAND 16

INLINE void prefetch_for_group(const global Part *matrix, uint group) {
  const uint tile = group % TILES, share = tile % BAND, row_pair = thread() * BAND + share;
  if (!is_worth_prefetching(group, PIECES) || tile - share + BAND > TILES || row_pair >= LINE / 2) return;
  prefetch_to_l2(matrix + first_place(group - share) + tile_place(row_pair, 0, 0, 0), 4 * BAND);
}

// Loads and transforms the group's two columns. Afterwards x[k] and x[LAST_RADIX + k] hold the reduced values a and b
// (see the top of the file) at the root y = w exp(2 pi i k / LAST_RADIX), where w is the twiddle of the thread's block.
// Returns the powers of w.
INLINE LastTwiddles load_and_transform_columns(Element *x, local Shared *shared, const global Part *matrix,
                                               const global Part *roots, const global Part *twists, bool is_fp32) {
  FOR(i, POINTS) x[i] = zero();
  const int first = first_place(piece());
  FOR_BATCHES(batch) FOR(j, RADIX) x[batch * RADIX + j] = load_point(matrix, column_place(first, batch, j));
  if (LOOK_AHEAD > 0) prefetch_for_group(matrix, piece() + LOOK_AHEAD);
  if (thread() == 0) shared->lines = piece();
  set_up_shared(shared, roots, twists, is_fp32);
  LastTwiddles w = load_last_roots(roots);
  sync_group();
  forward_fft(x, shared, is_fp32);
  if (LATE_ROOTS) w = load_last_roots(roots);
  if (works_in_last_stage()) {
    complete_last_twiddles(&w, shared);
    FOR(line, 2) forward_last_stage(x + line * LAST_RADIX, &w);
    FOR(i, 2 * LAST_RADIX) x[i] = reduce(x[i]);
  }
  return w;
}

INLINE void transform_and_store_columns(Element *x, local Shared *shared, global Part *matrix, const LastTwiddles *w, bool is_fp32) {
  if (works_in_last_stage()) FOR(line, 2) inverse_last_stage(x + line * LAST_RADIX, w);
  inverse_fft(x, shared, is_fp32);
  const int first = first_place(shared->lines);
  FOR_BATCHES(batch) FOR(j, RADIX) {
    store_point(matrix, column_place(first, batch, j), x[batch * RADIX + j], is_kept(j, RADIX), is_fp32);
  }
}

// Each kernel inlines its body twice, for FP32 and for the primes, so that `is_fp32` is a constant.

INLINE void square(global Part *matrix, const global Part *roots, const global Part *twists, local Shared *shared, bool is_fp32) {
  Element x[POINTS];
  const LastTwiddles w = load_and_transform_columns(x, shared, matrix, roots, twists, is_fp32);
  if (works_in_last_stage()) FOR(k, LAST_RADIX) {
    const Element a = x[k], b = x[LAST_RADIX + k];
    const Product minus_q = product(pairing_factor(&w, k), sqr(sub(a, b)));
    x[k] = from_product(add_square(minus_q, a));
    x[LAST_RADIX + k] = from_product(add_square(minus_q, b));
  }
  transform_and_store_columns(x, shared, matrix, &w, is_fp32);
}

KERNEL square_columns(global Part *matrix, const global Part *roots, const global Part *restrict twists) {
  local Shared shared;
  if (takes_fp32()) square(matrix, roots, twists, &shared, true);
  else square(matrix, roots, twists, &shared, false);
}

// The index in a multiplicand of the thread's point x[i]. The points stay in the order in which threads hold them.
INLINE int multiplicand_place(int i) { return (int)(piece() * 2 * LINE + thread()) + i * LAST_BLOCKS; }

INLINE void prepare(const global Part *matrix, const global Part *roots, const global Part *twists,
                    global Part *multiplicand, local Shared *shared, bool is_fp32) {
  Element x[POINTS];
  load_and_transform_columns(x, shared, matrix, roots, twists, is_fp32);
  if (holds_last_block()) FOR(i, 2 * LAST_RADIX) store_point(multiplicand, multiplicand_place(i), x[i], false, is_fp32);
}

KERNEL prepare_columns(const global Part *matrix, const global Part *roots, const global Part *restrict twists,
                       global Part *restrict multiplicand) {
  local Shared shared;
  if (takes_fp32()) prepare(matrix, roots, twists, multiplicand, &shared, true);
  else prepare(matrix, roots, twists, multiplicand, &shared, false);
}

// Point i of `factor`, minus that of `subtrahend` if `subtracting`. The transform is linear, so subtracting two
// multiplicands point by point gives the multiplicand of their difference.
INLINE Element factor_point(const global Part *factor, const global Part *subtrahend, bool subtracting, int i) {
  const Element point = load_point(factor, multiplicand_place(i));
  return subtracting ? sub(point, load_point(subtrahend, multiplicand_place(i))) : point;
}

INLINE void multiply(global Part *matrix, const global Part *roots, const global Part *twists, const global Part *factor,
                     const global Part *subtrahend, bool subtracting, local Shared *shared, bool is_fp32) {
  Element x[POINTS];
  const LastTwiddles w = load_and_transform_columns(x, shared, matrix, roots, twists, is_fp32);
  if (holds_last_block()) FOR(k, LAST_RADIX) {
    const Element a = x[k], b = x[LAST_RADIX + k];
    const Element other_a = factor_point(factor, subtrahend, subtracting, k);
    const Element other_b = factor_point(factor, subtrahend, subtracting, LAST_RADIX + k);
    const Product minus_q = product(pairing_factor(&w, k), mul(sub(a, b), sub(other_a, other_b)));
    x[k] = from_product(add_product(minus_q, a, other_a));
    x[LAST_RADIX + k] = from_product(add_product(minus_q, b, other_b));
  }
  transform_and_store_columns(x, shared, matrix, &w, is_fp32);
}

KERNEL multiply_columns(global Part *matrix, const global Part *roots, const global Part *restrict twists,
                        const global Part *factor, const global Part *subtrahend, uint subtracting) {
  local Shared shared;
  if (takes_fp32()) multiply(matrix, roots, twists, factor, subtrahend, subtracting, &shared, true);
  else multiply(matrix, roots, twists, factor, subtrahend, subtracting, &shared, false);
}
