// The kernels of the row pass.

// ---- In one launch, in which each group waits for the carries of the group before it ----

#if HANDOVER

// The row pass with its round-off measured. If SPECIALISED, this kernel ignores `tripled`, and the slightly faster
// `carry_rows` and `carry_rows_tripled` serve when the round-off is not needed.
KERNEL carry_rows_measured(global Part *matrix, const global Part *roots,
                          const global Part *weights, volatile global int4 *inboxes, volatile global uint *flags,
                          volatile global uint *status, Step asked) {
  local Shared shared;
  const Step step = {SPECIALISED ? false : asked.tripled, true, asked.subtracted_word, asked.subtracted_bit};
  carry_between_groups(matrix, roots, weights, (Handover){inboxes, flags, NARROW_CARRY}, status, step, &shared, piece(), 0);
}

#if SPECIALISED

KERNEL carry_rows(global Part *matrix, const global Part *roots,
                  const global Part *weights, volatile global int4 *inboxes, volatile global uint *flags,
                  volatile global uint *status) {
  local Shared shared;
  carry_between_groups(matrix, roots, weights, (Handover){inboxes, flags, NARROW_CARRY}, status, PLAIN_STEP, &shared, piece(), 0);
}

// For x <- 3 x^2. A tripled carry might not fit 32 bits, so this kernel always sends carries in 64 bits.
KERNEL carry_rows_tripled(global Part *matrix, const global Part *roots,
                          const global Part *weights, volatile global int4 *inboxes, volatile global uint *flags,
                          volatile global uint *status) {
  local Shared shared;
  carry_between_groups(matrix, roots, weights, (Handover){inboxes, flags, false}, status, TRIPLED_STEP, &shared, piece(), 0);
}

#endif
#endif

// ---- In three launches, with no waits between groups: the words go through global memory ----

KERNEL rows_to_words(const global Part *restrict matrix, const global Part *roots,
                     const global Part *weights, global Run *restrict runs,
                     global long *restrict run_carries, volatile global uint *status, Step asked) {
  local Shared shared;
  Element x[POINTS];
  load_rows(x, matrix, piece(), 0);
  const Position at = locate(piece(), thread(), weights);
  forward_rows(x, &shared, roots, piece(), at);
  if (!holds_last_block(thread())) return;

  const Step step = {asked.tripled, true, asked.subtracted_word, asked.subtracted_bit};
  Word words[RUNS * RUN];
  long carries[RUNS];
  round_and_carry(words, carries, x, at, step, false, status, 0);
  FOR(run, RUNS) {
    const uint index = (at.first_word + word_offset(run, 0)) / RUN;
    runs[index] = to_run(words + run * RUN);
    run_carries[index] = carries[run];
  }
}

// Adds to each run (four consecutive words) the carry out of the run before it. Each thread takes one run.
KERNEL absorb_carries(global Run *restrict runs, const global long *restrict run_carries) {
  const uint index = get_global_id(0);
  if (index >= WORDS / RUN) return;
  Word words[RUN];
  from_run(words, runs[index]);
  absorb_carry(words, run_carries[(index ? index : WORDS / RUN) - 1], phase(index * RUN), 0);
  runs[index] = to_run(words);
}

KERNEL words_to_rows(global Part *restrict matrix, const global Part *roots,
                     const global Part *weights, const global Run *restrict runs) {
  local Shared shared;
  Element x[POINTS];
  FOR(i, POINTS) x[i] = zero();
  set_up_shared(&shared, piece(), roots, 0, false);
  if (holds_last_block(thread())) {
    const Position at = locate(piece(), thread(), weights);
    Word words[RUNS * RUN];
    FOR(run, RUNS) from_run(words + run * RUN, runs[(at.first_word + word_offset(run, 0)) / RUN]);
    LastTwiddles w = load_last_roots(roots, thread());
    complete_last_twiddles(&w, &shared);
    FOR(row, 2) words_to_row(x, words, at, row, &w);
  }
  sync_group();
  inverse_later_stages(x, &shared, thread(), false);
  inverse_stage(x, &shared, thread(), false);
  store_rows(x, matrix, piece(), thread());
}
