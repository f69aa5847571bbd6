// The row pass: finish the inverse transform, round and carry, start the next forward transform. A group takes a pair
// of rows. The rows' transform uses the conjugate roots, so the roles are swapped: the forward FFT leads from the matrix
// to the words, which come out in digit-reversed order, and the inverse leads back. Rows are never done in rounds.

// The column of input j of one of the thread's butterflies in stage 0.
INLINE int input_column(uint id, int batch, int j) { return (int)(butterfly(id, batch) / 2) + j * STRIDE / 2; }

// Whether input j is in a column below WIDTH / 2, which the matrix stores conjugated. For most j, the compiler can tell
// from j alone.
INLINE bool is_conjugated(uint id, int batch, int j) {
  return (j + 1) * STRIDE <= WIDTH || (j * STRIDE < WIDTH && input_column(id, batch, j) < WIDTH / 2);
}

// The index in the matrix of input j, or of input RADIX - 1 - j if the thread is mirrored (see MIRRORS in
// fft_stage.cl), so that a warp accesses both columns of a tile (see matrix_layout.cl) at once. The last addition has
// 64 bits, so that compilers reach every j by a constant offset from one of two addresses.
INLINE long access_place(uint row_pair, uint id, int batch, int j) {
  const bool mirrored = is_mirrored(id, batch), is_lower = MIRRORS ? 2 * j < RADIX : is_conjugated(id, batch, j);
  const int column = mirrored ? STRIDE / 2 - input_column(id, batch, 0) : input_column(id, batch, 0);
  const int outermost = tile_place(row_pair, butterfly(id, batch) % 2, is_lower ? column : STRIDE / 2 - column, is_lower != mirrored);
  return (long)outermost + tile_place(0, 0, (is_lower ? j : RADIX - 1 - j) * STRIDE / 2, 0);
}

// Whether the column pass stores input j in its late groups (see fused_barrier.cl). Its group m stores tile m.
INLINE bool is_in_late_columns(int j) { return min((j + 1) * STRIDE / 2 - 1, WIDTH - j * STRIDE / 2) >= EARLY_GROUPS(TILES); }

// Loads a pair of rows, as the inputs of stage 0.
INLINE void load_rows(Element *x, const global Part *matrix, uint row_pair, PassBarrier *pass) {
  const uint id = thread();
  FOR(i, POINTS) x[i] = zero();
  FOR(late, 2) {
    await_previous_pass(pass, late);
    FOR_BATCHES(id, batch) FOR(j, RADIX) if (is_in_late_columns(j) == late) {
      x[batch * RADIX + j] = load_point(matrix + access_place(row_pair, id, batch, j));
    }
  }
  FOR_BATCHES(id, batch) {
    Element *inputs = x + batch * RADIX, points[RADIX];
    FOR(j, RADIX) points[j] = choose(is_mirrored(id, batch), inputs[RADIX - 1 - j], inputs[j]);
    FOR(j, RADIX) inputs[j] = choose(is_conjugated(id, batch, j), conjugate(points[j]), points[j]);
  }
  const uint ahead = row_pair + LOOK_AHEAD;
  if (id == 0 && is_worth_prefetching(ahead, ROW_PAIRS)) prefetch_to_l2(matrix + tile_place(ahead, 0, 0, 0), PITCH);
}

// Transforms the loaded rows. Afterwards x[r * RUNS + n] holds the point in row r (0 or 1) of the thread's run n. For
// runs, see carry_words.cl.
INLINE void forward_rows(Element *x, local Shared *shared, const global Part *roots, uint row_pair, Position at) {
  set_up_shared(shared, row_pair, roots, 0, false);
  LastTwiddles w = load_last_roots(roots, thread());
  forward_stage(x, shared, thread(), false);
  forward_later_stages(x, shared, thread(), false);
  if (LATE_ROOTS) w = load_last_roots(roots, thread());
  if (works_in_last_stage(thread())) {
    complete_last_twiddles(&w, shared);
    const LastTwiddles unweighting = weighted_twiddles(w, at.first_weight, true);
    FOR(row, 2) forward_last_stage(x + row * RUNS, &unweighting);
  }
}

// Weights the thread's words in one of the two rows, and undoes the last stage on them.
INLINE void words_to_row(Element *x, const Word *words, Position at, int row, const LastTwiddles *w) {
  weigh_row(x, words, at, row);
  const LastTwiddles weighting = weighted_twiddles(*w, at.first_weight, false);
  inverse_last_stage(x + row * RUNS, &weighting);
}

INLINE void store_rows(const Element *x, global Part *matrix, uint row_pair, uint id) {
  FOR_BATCHES(id, batch) {
    const Element *inputs = x + batch * RADIX;
    Element points[RADIX];
    FOR(j, RADIX) points[j] = choose(is_conjugated(id, batch, j), conjugate(inputs[j]), inputs[j]);
    FOR(j, RADIX) {
      // The column pass starts on the columns at both ends of a row, so those columns should stay in the L2 cache.
      const bool kept = is_kept(2 * min(j, RADIX - 1 - j), RADIX) || keeps_all(row_pair);
      const Element point = choose(is_mirrored(id, batch), points[RADIX - 1 - j], points[j]);
      global Part *place = matrix + access_place(row_pair, id, batch, j);
      const int column = input_column(id, batch, j);
      store_point(place, point, kept, false);
      if (j == 0 && column == 0) store_point(place - 2, conjugate(point), kept, false);
      if (j == RADIX / 2 && column == WIDTH / 2) store_point(place + 2, conjugate(point), kept, false);
    }
  }
}

// ---- The whole row pass at once, in which each group waits for the carries of the group before it ----

#if HANDOVER

// Whether to start transforming the second row while waiting for the carries. That is possible if CARRY_REACH < 2, as
// carries then change only the first row. FP64 lacks the registers for it when the carries have 64 bits.
#define SECOND_ROW_FIRST (CARRY_REACH < 2 && (NARROW_CARRY || !SPECIALISED))

// The first pair of rows needs the carries out of the last pair. So the first group only sends its carries and stores
// no rows. One extra group at the end redoes the first pair, with the incoming carries.
#define ROW_GROUPS (ROW_PAIRS + 1)

INLINE void carry_between_groups(global Part *matrix, const global Part *roots, const global Part *weights,
                                 Handover handover, volatile global uint *status, Step step, local Shared *shared,
                                 uint group, PassBarrier *pass) {
  const uint row_pair = group == ROW_PAIRS ? 0 : group;
  Element x[POINTS];
  // A fused group loads first, because it may poll the inboxes only after it has waited for the previous pass. Otherwise,
  // polling first is faster on an H100.
  if (FUSED) load_rows(x, matrix, row_pair, pass);
  // Poll the carry inboxes (see carry_handover.cl) now, so that the poll overlaps the loads of the rows. A second poll
  // is seldom needed.
  bool is_ready = are_inboxes_ready(handover, group);
  Position at = locate(row_pair, thread(), weights);
  if (!FUSED) load_rows(x, matrix, row_pair, pass);
  confirm_previous_pass(pass);
  forward_rows(x, shared, roots, row_pair, at);

  Word words[RUNS * RUN] = {0};
  long carries[RUNS];
  if (holds_last_block(thread())) {
    for (uint polls = 1; !is_ready && may_poll_again(polls, status); ++polls) is_ready = are_inboxes_ready(handover, group);
    // Reading the largest round-off so far avoids almost every atomic, since it rarely rises.
    round_and_carry(words, carries, x, at, step, handover.narrow, status, step.measured ? status[ROUNDOFF] : 0);
    if (group < ROW_PAIRS) send_carries(handover, group, carries);
  }
  // Tell the extra group at the end that the first pair of rows has been read, and so may be overwritten.
  if (group == 0 && thread() == 0) announce_first_group(handover);
  // A CPU runs a group's threads one after another, so all must send their carries before any thread starts to wait.
  if (!ON_A_GPU) barrier(CLK_GLOBAL_MEM_FENCE);

  if (holds_last_block(thread()) && group > 0) {
    if (group == ROW_PAIRS && thread() == 0) await_first_group(handover, status);
    // The twiddles, and what follows from the phase, are computed anew: keeping them would take too many registers.
    LastTwiddles w = load_last_roots(roots, thread());
    complete_last_twiddles(&w, shared);
    if (PRIMES == 0) at.first_phase += opaque_zero(shared);
    if (SHORT_OF_REGISTERS) at = locate(shared->lines, opaque_thread(shared), weights);
    if (SECOND_ROW_FIRST) words_to_row(x, words, at, 1, &w);
    receive_carries(carries, handover, group, status);
    FOR(run, RUNS) absorb_carry(words + run * RUN, carries[run], at.first_phase, run);
    if (!SECOND_ROW_FIRST) words_to_row(x, words, at, 1, &w);
    words_to_row(x, words, at, 0, &w);
  }
  if (group == 0) {
    report_progress(pass);
    return;
  }
  const uint id = opaque_thread(shared);
  inverse_later_stages(x, shared, id, false);
  inverse_stage(x, shared, id, false);
  release_inbox(handover, group);
  store_rows(x, matrix, shared->lines, id);
  report_progress(pass);
}

#endif
