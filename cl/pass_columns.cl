// The column pass: finish the forward transform, multiply point by point, start the inverse.
// A group takes two mirrored columns (see matrix_layout.cl) in LINE rows: all rows, unless there is a middle pass.
//
// The words are the coefficients of A(X^2) + X B(X^2), and the points are the coefficients of Z = A + iB. At each root
// of unity y = X^2, the two transformed columns hold a = A(y) + iB(y) and b = A(y) - iB(y). If the other factor has a'
// and b' there, the product has a a' - q and b b' - q, where q = (1 + y)(a - b)(a' - b') / 4.

INLINE int first_place(uint group) {
  return MIDDLE == 1 ? tile_place(0, 0, group, 0) : tile_place(group / TILES * (LINE / 2), 0, group % TILES, 0);
}

INLINE int column_place(int first, uint id, int batch, int j) {
  const uint item = butterfly(id, batch);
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

// Loads the group's two columns and runs their first stage. Returns the last stage's roots, unless LATE_ROOTS.
INLINE LastTwiddles start_columns(Element *x, local Shared *shared, const global Part *matrix,
                                  const global Part *roots, const global Part *twists, bool is_fp32) {
  FOR(i, POINTS) x[i] = zero();
  const int first = first_place(piece());
  FOR_BATCHES(thread(), batch) FOR(j, RADIX) x[batch * RADIX + j] = load_point(matrix, column_place(first, thread(), batch, j));
  if (LOOK_AHEAD > 0) prefetch_for_group(matrix, piece() + LOOK_AHEAD);
  set_up_shared(shared, piece(), roots, twists, is_fp32);
  const LastTwiddles w = load_last_roots(roots, thread());
  sync_group();
  forward_stage(x, shared, thread(), is_fp32);
  return w;
}

// Runs the other stages. Afterwards x[k] and x[LAST_RADIX + k] hold the reduced values a and b (see the top of the file)
// at the root y = w exp(2 pi i k / LAST_RADIX), where w is the twiddle of the thread's block. `w` gets the powers of w.
INLINE void forward_columns(Element *x, local Shared *shared, uint id, const global Part *roots, LastTwiddles *w, bool is_fp32) {
  forward_later_stages(x, shared, id, is_fp32);
  if (LATE_ROOTS) *w = load_last_roots(roots, id);
  if (works_in_last_stage(id)) {
    complete_last_twiddles(w, shared);
    FOR(line, 2) forward_last_stage(x + line * LAST_RADIX, w);
    FOR(i, 2 * LAST_RADIX) x[i] = reduce(x[i]);
  }
}

INLINE void inverse_columns(Element *x, local Shared *shared, uint id, const LastTwiddles *w, bool is_fp32) {
  if (works_in_last_stage(id)) FOR(line, 2) inverse_last_stage(x + line * LAST_RADIX, w);
  inverse_later_stages(x, shared, id, is_fp32);
}

// Undoes the first stage, and stores the columns.
INLINE void finish_columns(Element *x, local Shared *shared, global Part *matrix, bool is_fp32) {
  const uint id = opaque_thread(shared, PRIMES > 0);
  inverse_stage(x, shared, id, is_fp32);
  const int first = first_place(shared->lines);
  FOR_BATCHES(id, batch) FOR(j, RADIX) {
    store_point(matrix, column_place(first, id, batch, j), x[batch * RADIX + j], is_kept(j, RADIX), is_fp32);
  }
}

// Each kernel inlines its body twice, for FP32 and for the primes, so that `is_fp32` is a constant.

INLINE void square(global Part *matrix, const global Part *roots, const global Part *twists, local Shared *shared, bool is_fp32) {
  Element x[POINTS];
  LastTwiddles w = start_columns(x, shared, matrix, roots, twists, is_fp32);
  FOR_ROUNDS(id) {
    forward_columns(x, shared, id, roots, &w, is_fp32);
    if (works_in_last_stage(id)) FOR(k, LAST_RADIX) {
      const Element a = x[k], b = x[LAST_RADIX + k];
      const Product minus_q = product(pairing_factor(&w, k), sqr(sub(a, b)));
      x[k] = from_product(add_square(minus_q, a));
      x[LAST_RADIX + k] = from_product(add_square(minus_q, b));
    }
    inverse_columns(x, shared, id, &w, is_fp32);
  }
  finish_columns(x, shared, matrix, is_fp32);
}

KERNEL square_columns(global Part *matrix, const global Part *roots, const global Part *restrict twists) {
  local Shared shared;
  if (takes_fp32()) square(matrix, roots, twists, &shared, true);
  else square(matrix, roots, twists, &shared, false);
}

// The index in a multiplicand of the thread's point x[i]. The points stay in the order in which threads hold them.
INLINE int multiplicand_place(uint id, int i) { return (int)(piece() * 2 * LINE + id) + i * LAST_BLOCKS; }

INLINE void prepare(const global Part *matrix, const global Part *roots, const global Part *twists,
                    global Part *multiplicand, local Shared *shared, bool is_fp32) {
  Element x[POINTS];
  LastTwiddles w = start_columns(x, shared, matrix, roots, twists, is_fp32);
  FOR_ROUNDS(id) {
    forward_columns(x, shared, id, roots, &w, is_fp32);
    if (holds_last_block(id)) FOR(i, 2 * LAST_RADIX) store_point(multiplicand, multiplicand_place(id, i), x[i], false, is_fp32);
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
  const Element point = load_point(factor, multiplicand_place(id, i));
  if (PRIMES == 0 && !subtracting) return point;
  // With primes this load always happens, since loads under a condition take more registers.
  return sub(point, choose(subtracting, load_point(subtrahend, multiplicand_place(id, i)), zero()));
}

INLINE void multiply(global Part *matrix, const global Part *roots, const global Part *twists, const global Part *factor,
                     const global Part *subtrahend, bool subtracting, local Shared *shared, bool is_fp32) {
  Element x[POINTS];
  LastTwiddles w = start_columns(x, shared, matrix, roots, twists, is_fp32);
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
