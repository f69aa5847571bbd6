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
// fft_stage.cl), so that a warp accesses both columns of a tile (see matrix_layout.cl) at once.
INLINE int access_place(uint row_pair, uint id, int batch, int j) {
  const bool mirrored = is_mirrored(id, batch), is_lower = MIRRORS ? 2 * j < RADIX : is_conjugated(id, batch, j);
  const int column = (mirrored ? STRIDE / 2 - input_column(id, batch, 0) : input_column(id, batch, 0)) + j * STRIDE / 2;
  return tile_place(row_pair, butterfly(id, batch) % 2, is_lower ? column : WIDTH - column, is_lower != mirrored);
}

// Loads the group's two rows and runs their first stage. Returns the last stage's roots, unless LATE_ROOTS.
INLINE LastTwiddles start_rows(Element *x, local Shared *shared, const global Part *matrix, uint row_pair, const global Part *roots) {
  const uint id = thread();
  FOR(i, POINTS) x[i] = zero();
  FOR_BATCHES(id, batch) {
    Element points[RADIX];
    FOR(j, RADIX) points[j] = load_point(matrix, access_place(row_pair, id, batch, j));
    FOR(j, RADIX) {
      const Element point = choose(is_mirrored(id, batch), points[RADIX - 1 - j], points[j]);
      x[batch * RADIX + j] = choose(is_conjugated(id, batch, j), conjugate(point), point);
    }
  }
#if LOOK_AHEAD > 0 && GROUPS_PER_UNIT == 1
  // Prefetching pays only if a group has its compute unit to itself. Otherwise one group computes while another loads.
  const uint ahead = row_pair + LOOK_AHEAD;
  if (id == 0 && is_worth_prefetching(ahead, ROW_PAIRS)) prefetch_to_l2(matrix + tile_place(ahead, 0, 0, 0), PITCH);
#endif
  set_up_shared(shared, row_pair, roots, 0, false);
  const LastTwiddles w = load_last_roots(roots, id);
  forward_stage(x, shared, id, false);
  return w;
}

// Runs the other stages, and completes `w`. Afterwards x[r * RUNS + n] holds the point in row r (0 or 1) of the thread's
// run n. For runs, see carry_words.cl.
INLINE void forward_rows(Element *x, local Shared *shared, const global Part *roots, LastTwiddles *w, Position at) {
  forward_later_stages(x, shared, thread(), false);
  if (LATE_ROOTS) *w = load_last_roots(roots, thread());
  if (works_in_last_stage(thread())) {
    complete_last_twiddles(w, shared);
    const LastTwiddles unweighting = weighted_twiddles(*w, at.first_weight, true);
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
      const bool kept = is_kept(2 * min(j, RADIX - 1 - j), RADIX);
      const Element point = choose(is_mirrored(id, batch), points[RADIX - 1 - j], points[j]);
      const int place = access_place(row_pair, id, batch, j), column = input_column(id, batch, j);
      store_point(matrix, place, point, kept, false);
      if (j == 0 && column == 0) store_point(matrix, place - 2, conjugate(point), kept, false);
      if (j == RADIX / 2 && column == WIDTH / 2) store_point(matrix, place + 2, conjugate(point), kept, false);
    }
  }
}

// ---- The row pass in one launch, in which each group waits for the carries of the group before it ----

#if HANDOVER

// Whether to start transforming the second row while waiting for the carries. That is possible if CARRY_REACH < 2, as
// carries then change only the first row. FP64 lacks the registers for it when the carries have 64 bits.
#define SECOND_ROW_FIRST (CARRY_REACH < 2 && (NARROW_CARRY || !SPECIALISED))

// The first pair of rows needs the carries out of the last pair. So the first group only sends its carries and stores
// no rows. One extra group at the end redoes the first pair, with the incoming carries.
INLINE void carry_between_groups(global Part *matrix, const global Part *roots,
                                 const global Part *weights, Handover handover,
                                 volatile global uint *status, Step step, local Shared *shared) {
  const uint group = get_group_id(0), row_pair = group == ROW_PAIRS ? 0 : group;
  // Poll the carry inboxes (see carry_handover.cl) now, so that the poll overlaps the loads of the rows. A second poll
  // is seldom needed.
  bool is_ready = are_inboxes_ready(handover, group);
  Element x[POINTS];
  Position at = locate(row_pair, thread(), weights);
  LastTwiddles w = start_rows(x, shared, matrix, row_pair, roots);
  forward_rows(x, shared, roots, &w, at);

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
    if (LATE_ROOTS) w = load_last_roots(roots, thread());
    if (SHORT_OF_REGISTERS) at = locate(row_pair, opaque_thread(shared, true), weights);
    if (SECOND_ROW_FIRST) words_to_row(x, words, at, 1, &w);
    receive_carries(carries, handover, group, status);
    FOR(run, RUNS) absorb_carry(words + run * RUN, carries[run], at.first_phase, run);
    if (!SECOND_ROW_FIRST) words_to_row(x, words, at, 1, &w);
    words_to_row(x, words, at, 0, &w);
  }
  if (group == 0) return;
  const uint id = opaque_thread(shared, PRIMES > 0);
  inverse_later_stages(x, shared, id, false);
  inverse_stage(x, shared, id, false);
  release_inbox(handover, group);
  store_rows(x, matrix, shared->lines, id);
}

// The row pass with its round-off measured. If SPECIALISED, this kernel ignores `tripled`, and the slightly faster
// `carry_rows` and `carry_rows_tripled` serve when the round-off is not needed.
KERNEL carry_rows_measured(global Part *matrix, const global Part *roots,
                          const global Part *weights, volatile global int4 *inboxes, volatile global uint *flags,
                          volatile global uint *status, uint tripled, uint subtracted_word, uint subtracted_bit) {
  local Shared shared;
  const Step step = {SPECIALISED ? false : tripled, true, subtracted_word, subtracted_bit};
  carry_between_groups(matrix, roots, weights, (Handover){inboxes, flags, NARROW_CARRY}, status, step, &shared);
}

#if SPECIALISED

KERNEL carry_rows(global Part *matrix, const global Part *roots,
                  const global Part *weights, volatile global int4 *inboxes, volatile global uint *flags,
                  volatile global uint *status) {
  local Shared shared;
  const Step plain = {false, false, WORDS, 0};
  carry_between_groups(matrix, roots, weights, (Handover){inboxes, flags, NARROW_CARRY}, status, plain, &shared);
}

// For x <- 3 x^2. A tripled carry might not fit 32 bits, so this kernel always sends carries in 64 bits.
KERNEL carry_rows_tripled(global Part *matrix, const global Part *roots,
                          const global Part *weights, volatile global int4 *inboxes, volatile global uint *flags,
                          volatile global uint *status) {
  local Shared shared;
  const Step tripled = {true, false, WORDS, 0};
  carry_between_groups(matrix, roots, weights, (Handover){inboxes, flags, false}, status, tripled, &shared);
}

#endif
#endif

// ---- The row pass in three launches, with no waits between groups: the words go through global memory ----

typedef union {
  Run run;
  Word words[RUN];
} StoredRun;

KERNEL rows_to_words(const global Part *restrict matrix, const global Part *roots,
                     const global Part *weights, global Run *restrict runs,
                     global long *restrict run_carries, volatile global uint *status, uint tripled,
                     uint subtracted_word, uint subtracted_bit) {
  local Shared shared;
  Element x[POINTS];
  const Position at = locate(get_group_id(0), thread(), weights);
  LastTwiddles w = start_rows(x, &shared, matrix, get_group_id(0), roots);
  forward_rows(x, &shared, roots, &w, at);
  if (!holds_last_block(thread())) return;

  const Step step = {tripled, true, subtracted_word, subtracted_bit};
  Word words[RUNS * RUN];
  long carries[RUNS];
  round_and_carry(words, carries, x, at, step, false, status, 0);
  FOR(run, RUNS) {
    const uint index = (at.first_word + word_offset(run, 0)) / RUN;
    StoredRun stored;
    FOR(i, RUN) stored.words[i] = words[run * RUN + i];
    runs[index] = stored.run;
    run_carries[index] = carries[run];
  }
}

// Adds to each run (four consecutive words) the carry out of the run before it. Each thread takes one run.
KERNEL absorb_carries(global Run *restrict runs, const global long *restrict run_carries) {
  const uint index = get_global_id(0);
  if (index >= WORDS / RUN) return;
  StoredRun stored = {runs[index]};
  absorb_carry(stored.words, run_carries[(index ? index : WORDS / RUN) - 1], phase(index * RUN), 0);
  runs[index] = stored.run;
}

KERNEL words_to_rows(global Part *restrict matrix, const global Part *roots,
                     const global Part *weights, const global Run *restrict runs) {
  local Shared shared;
  Element x[POINTS];
  FOR(i, POINTS) x[i] = zero();
  set_up_shared(&shared, get_group_id(0), roots, 0, false);
  if (holds_last_block(thread())) {
    const Position at = locate(get_group_id(0), thread(), weights);
    Word words[RUNS * RUN];
    FOR(run, RUNS) {
      const StoredRun stored = {runs[(at.first_word + word_offset(run, 0)) / RUN]};
      FOR(i, RUN) words[run * RUN + i] = stored.words[i];
    }
    LastTwiddles w = load_last_roots(roots, thread());
    complete_last_twiddles(&w, &shared);
    FOR(row, 2) words_to_row(x, words, at, row, &w);
  }
  sync_group();
  inverse_later_stages(x, &shared, thread(), false);
  inverse_stage(x, &shared, thread(), false);
  store_rows(x, matrix, get_group_id(0), thread());
}
