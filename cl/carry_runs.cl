// Rounding a thread's points to words, and carrying along its runs of four consecutive words (see carry_words.cl).
//
// A run's outgoing carry is computed without its incoming carry, so runs do not wait for each other. The incoming carry
// is added afterwards and dies away within the run, which may leave one word a little outside the signed range of its
// bits.

// The index, phase and weight of a thread's first word. See carry_words.cl.
typedef struct {
  uint first_word, first_phase;
  Weight first_weight;
} Position;

// Extra work that the row pass does on the product: multiplying it by 3, measuring its round-off, and subtracting a
// power of two. The subtraction is skipped unless `measured` is set.
typedef struct {
  uint tripled, measured;
  uint subtracted_word, subtracted_bit;  // subtracted_word is WORDS if nothing is subtracted
} Step;

#define PLAIN_STEP ((Step){false, false, WORDS, 0})
#define TRIPLED_STEP ((Step){true, false, WORDS, 0})

INLINE Position locate(uint row_pair, uint id, const global Part *weights) {
  Position at;
  at.first_word = first_word(row_pair, id);
  at.first_phase = phase(at.first_word);
  at.first_weight = first_weight(weights, row_pair, id, at.first_phase < phase(row_pair * RUN));
  return at;
}

// Rounds the points `x` to `words`, and puts the carry out of each run of four words in `carries`. If `step.measured`,
// a round-off above `largest` goes to `status`. `narrow` means that carries must fit 32 bits; an overflow counts as the
// worst possible round-off.
INLINE void round_and_carry(Word *words, long *carries, const Element *x, Position at, Step step, bool narrow,
                            volatile global uint *status, uint largest) {
  uint roundoff = 0;
  FOR(run, RUNS) {
    long carry = 0;
    FOR(i, RUN) {
      const Sum sum = unweigh(x[i / 2 * RUNS + run], at.first_weight, run * RUN + i, wraps(at.first_phase, run, i), &roundoff);
      words[run * RUN + i] = split_sum(sum, word_bits(at.first_phase, run, i), &carry);
    }
    if (narrow && carry != (int)carry) roundoff = UINT_MAX;
    carries[run] = narrow ? (int)carry : carry;
    if (step.measured) roundoff = computed_here(roundoff);
  }
  if (step.measured && roundoff > largest) atomic_max(status + ROUNDOFF, roundoff);

  if (step.tripled) FOR(run, RUNS) {
    long carry = 0;
    FOR(i, RUN) words[run * RUN + i] = split(3 * words[run * RUN + i] + (Word)carry, word_bits(at.first_phase, run, i), &carry);
    carries[run] = 3 * carries[run] + carry;
  }
  if (!step.measured) return;

  const uint subtracted = step.subtracted_word - at.first_word;
  if (subtracted < WORDS && subtracted % (WORDS / RUNS) < RUN) {
    const Word subtrahend = (long)1 << step.subtracted_bit;
    FOR(run, RUNS) FOR(i, RUN) words[run * RUN + i] -= subtracted == word_offset(run, i) ? subtrahend : 0;
  }
}

// Adds an incoming carry to a run of four words. The carry propagates through CARRY_REACH words, and what is left is
// added to the next word. The plan sets CARRY_REACH so that what is left is small.
INLINE void absorb_carry(Word *run_words, long carry, uint first_phase, int run) {
  FOR(i, CARRY_REACH) run_words[i] = split(run_words[i] + (Word)carry, word_bits(first_phase, run, i), &carry);
  run_words[CARRY_REACH] += (Word)carry;
}

INLINE void weigh_row(Element *x, const Word *words, Position at, int row) {
  FOR(run, RUNS) FOR(part, 2) {
    const int i = 2 * row + part;
    weigh(x + row * RUNS + run, words[run * RUN + i], at.first_weight, run * RUN + i, wraps(at.first_phase, run, i));
  }
}

INLINE void from_run(Word *run_words, Run run) { FOR(i, RUN) run_words[i] = i == 0 ? run.x : i == 1 ? run.y : i == 2 ? run.z : run.w; }
