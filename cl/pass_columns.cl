// The column pass: finish the forward transform, multiply point by point, start the inverse.
// A group takes two mirrored columns (see matrix_layout.cl) in LINE rows: all rows, unless there is a middle pass.
//
// The words are the coefficients of A(X^2) + X B(X^2), and the points are the coefficients of Z = A + iB. At each root
// of unity y = X^2, the two transformed columns hold a = A(y) + iB(y) and b = A(y) - iB(y). If the other factor has a'
// and b' there, the product has a a' - q and b b' - q, where q = (1 + y)(a - b)(a' - b') / 4.

INLINE int first_place(uint group) {
  return MIDDLE == 1 ? tile_place(0, 0, group, 0) : tile_place(group / TILES * (LINE / 2), 0, group % TILES, 0);
}

// The index in the matrix of input j of one of the thread's butterflies in stage 0. The last addition has 64 bits, so
// that compilers reach every j by a constant offset from one address.
INLINE long column_place(int first, uint id, int batch, int j) {
  const uint item = butterfly(id, batch);
  return (long)(first + tile_place(item / 4, item / 2 % 2, 0, item % 2)) + tile_place(j * STRIDE / 4, 0, 0, 0);
}

// Whether the row pass stores input j in its late groups (see fused_barrier.cl). Its very last group stores row 0.
INLINE bool is_in_late_rows(int j) { return j == 0 || (j + 1) * STRIDE > 4 * EARLY_GROUPS(ROW_GROUPS); }

// Memory is faster in long reads. So BAND groups with adjacent tiles (see matrix_layout.cl) share their prefetching:
// each group fetches all BAND tiles, but only in every BAND-th pair of rows.
#define BAND 16

INLINE void prefetch_for_group(const global Part *matrix, uint group) {
  const uint tile = group % TILES, share = tile % BAND, row_pair = thread() * BAND + share;
  if (!is_worth_prefetching(group, PIECES) || tile - share + BAND > TILES || row_pair >= LINE / 2) return;
  prefetch_to_l2(matrix + first_place(group - share) + tile_place(row_pair, 0, 0, 0), 4 * BAND);
}

// Loads the pair of columns number `lines` and runs their first stage. Returns the last stage's roots, unless LATE_ROOTS.
INLINE LastTwiddles start_columns(Element *x, local Shared *shared, const global Part *matrix, const global Part *roots,
                                  const global Part *twists, uint lines, PassBarrier *pass, bool is_fp32) {
  FOR(i, POINTS) x[i] = zero();
  const int first = first_place(lines);
  FOR(late, 2) {
    await_previous_pass(pass, late);
    FOR_BATCHES(thread(), batch) FOR(j, RADIX) if (is_in_late_rows(j) == late) {
      x[batch * RADIX + j] = load_point(matrix + column_place(first, thread(), batch, j));
    }
  }
  if (LOOK_AHEAD > 0) prefetch_for_group(matrix, lines + LOOK_AHEAD);
  set_up_shared(shared, lines, roots, twists, is_fp32);
  const LastTwiddles w = load_last_roots(roots, thread());
  confirm_previous_pass(pass);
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
  const uint id = opaque_thread(shared);
  inverse_stage(x, shared, id, is_fp32);
  const uint lines = shared->lines;
  const int first = first_place(lines);
  FOR_BATCHES(id, batch) FOR(j, RADIX) {
    store_point(matrix + column_place(first, id, batch, j), x[batch * RADIX + j], is_kept(j, RADIX) || keeps_all(lines), is_fp32);
  }
}

INLINE void square(global Part *matrix, const global Part *roots, const global Part *twists, local Shared *shared,
                   uint lines, PassBarrier *pass, bool is_fp32) {
  Element x[POINTS];
  LastTwiddles w = start_columns(x, shared, matrix, roots, twists, lines, pass, is_fp32);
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
  report_progress(pass);
}
