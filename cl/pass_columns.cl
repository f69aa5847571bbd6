// The column pass: finish the forward transform, multiply point by point, start the inverse.
// A group takes both sides of one tile in LINE rows, which are all rows unless there is a middle pass.
//
// The words are the coefficients of A(X^2) + X B(X^2), and the points are those of Z = A + iB.
// At each root y the two lines give a = A + iB and b = A - iB. With X^2 = y, the product of two
// such numbers has a a' - q and b b' - q in their place, where q = (1 + y)(a - b)(a' - b') / 4.

INLINE uint first_place(uint group) {
  return MIDDLE == 1 ? tile_place(0, 0, group, 0) : tile_place(group / TILES * (LINE / 2), 0, group % TILES, 0);
}

INLINE uint column_place(uint first, int batch, int j) {
  const uint item = butterfly(batch);
  return first + tile_place(item / 4, item / 2 % 2, 0, item % 2) + tile_place(j * STRIDE / 4, 0, 0, 0);
}

// Memory is quicker in long pieces. So the groups of a band of tiles do not fetch a tile each, but
// share out the band's rows.
#define BAND 16

INLINE void prefetch_for_group(const global Major *matrix, uint group) {
  const uint tile = group % TILES, share = tile % BAND, row_pair = thread() * BAND + share;
  if (!is_worth_prefetching(group, MIDDLE * TILES) || tile - share + BAND > TILES || row_pair >= LINE / 2) return;
  prefetch_to_l2(matrix + first_place(group - share) + tile_place(row_pair, 0, 0, 0), 4 * BAND);
}

// Leaves a in x[k] and b in x[LAST_RADIX + k], at the root y = w exp(2 pi i k / LAST_RADIX).
INLINE LastTwiddles load_and_transform_columns(Element *x, local Shared *shared, const global Major *matrix,
                                  const global Element *roots, const global Element *all_twists) {
  const global Element *twists = all_twists + get_group_id(0) * STAGES * MAX_RADIX;
  FOR(i, POINTS) x[i] = zero();
  const uint first = first_place(get_group_id(0));
  FOR_BATCHES(batch) FOR(j, RADIX) x[batch * RADIX + j] = load(matrix, column_place(first, batch, j));
#if LOOK_AHEAD > 0 && !ONLY_M31
  prefetch_for_group(matrix, get_group_id(0) + LOOK_AHEAD);
#endif
  if (thread() == 0) shared->lines = get_group_id(0);
  set_up_shared(shared, roots, twists);
  LastTwiddles w = load_last_roots(roots);
  sync_group();
  forward_fft(x, shared);
  if (works_in_last_stage()) {
    complete_last_twiddles(&w, shared);
    FOR(line, 2) forward_last_stage(x + line * LAST_RADIX, &w);
    FOR(i, 2 * LAST_RADIX) x[i] = reduce(x[i]);
  }
  return w;
}

INLINE void transform_and_store_columns(Element *x, local Shared *shared, global Major *matrix, const LastTwiddles *w) {
  if (works_in_last_stage()) FOR(line, 2) inverse_last_stage(x + line * LAST_RADIX, w);
  inverse_fft(x, shared);
  const uint first = first_place(shared->lines);
  FOR_BATCHES(batch) FOR(j, RADIX) store(matrix, column_place(first, batch, j), x[batch * RADIX + j], is_kept(j, RADIX));
}

// A multiplicand keeps the points in the order in which the threads hold them.
INLINE uint multiplicand_place(int i) {
  return (get_group_id(0) * 2 * LAST_RADIX + i) * LAST_BLOCKS + thread();
}

KERNEL square_columns(global Major *matrix, const global Element *roots,
                      const global Element *restrict twists) {
  local Shared shared;
  Element x[POINTS];
  const LastTwiddles w = load_and_transform_columns(x, &shared, matrix, roots, twists);
  if (works_in_last_stage()) FOR(k, LAST_RADIX) {
    const Element a = x[k], b = x[LAST_RADIX + k];
    const Element q = mul(pairing_factor(&w, k), sqr(reduce(sub(a, b))));
    x[k] = sqr_sub(a, q);
    x[LAST_RADIX + k] = sqr_sub(b, q);
  }
  transform_and_store_columns(x, &shared, matrix, &w);
}

KERNEL prepare_columns(const global Major *matrix, const global Element *roots,
                       const global Element *restrict twists, global Major *restrict multiplicand) {
  local Shared shared;
  Element x[POINTS];
  load_and_transform_columns(x, &shared, matrix, roots, twists);
  if (holds_last_block()) FOR(i, 2 * LAST_RADIX) store(multiplicand, multiplicand_place(i), x[i], false);
}

INLINE Element factor_point(const global Major *factor, const global Major *subtrahend, bool subtracting, int i) {
  const Element point = load(factor, multiplicand_place(i));
  return subtracting ? reduce(sub(point, load(subtrahend, multiplicand_place(i)))) : point;
}

// The transform is linear, so a difference of multiplicands is the multiplicand of the difference.
KERNEL multiply_columns(global Major *matrix, const global Element *roots, const global Element *restrict twists,
                        const global Major *factor, const global Major *subtrahend, uint subtracting) {
  local Shared shared;
  Element x[POINTS];
  const LastTwiddles w = load_and_transform_columns(x, &shared, matrix, roots, twists);
  if (holds_last_block()) FOR(k, LAST_RADIX) {
    const Element a = x[k], b = x[LAST_RADIX + k];
    const Element other_a = factor_point(factor, subtrahend, subtracting, k);
    const Element other_b = factor_point(factor, subtrahend, subtracting, LAST_RADIX + k);
    const Element q = mul(pairing_factor(&w, k), mul(sub(a, b), reduce(sub(other_a, other_b))));
    x[k] = mul_sub(a, other_a, q);
    x[LAST_RADIX + k] = mul_sub(b, other_b, q);
  }
  transform_and_store_columns(x, &shared, matrix, &w);
}
