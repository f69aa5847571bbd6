// Rounding a thread's points to words, and carrying along its runs.
//
// The carry out of a run does not wait for the carry into it. That one is added afterwards and
// dies away within the run, which leaves one word a little outside the balanced range.

// What a thread knows about its words.
typedef struct {
  uint first_word, first_phase;
  Weight first_weight;
} Position;

// What is done to a product, and whether its strain is watched.
typedef struct {
  bool tripled, watched;
  uint debited_word, debited_bit;  // the word is WORDS for none
} Finish;

// The words of `status`.
#define STRAIN 0
#define FAULT 1

INLINE Position locate(uint row_pair, const global MajorWeight *weights) {
  Position at;
  at.first_word = first_word(row_pair);
  at.first_phase = phase(at.first_word);
  at.first_weight = first_weight(weights, row_pair, at.first_phase);
  return at;
}

INLINE Weight weight_of(Position at, int run, int i) {
  return word_weight(at.first_weight, run, i, wraps(at.first_phase, run, i));
}

// Returns the largest strain, if that is watched. A carry is `narrow` when the plan has bounded it
// to 32 bits, and watching checks that bound too.
INLINE uint round_and_carry(Word *words, long *carries, const Element *x, Position at, Finish finish,
                            bool narrow) {
  uint strain = 0;
  FOR(run, RUNS) {
    long carry = 0;
    FOR(i, RUN) {
      Sum sum = unweigh(x[i / 2 * RUNS + run], i % 2, weight_of(at, run, i), &strain);
      if (finish.tripled) sum = triple(sum);
      words[run * RUN + i] = split_sum(sum, word_bits(at.first_phase, run, i), &carry);
      if (narrow) {
        strain |= (carry - (int)carry) >> 32 ? UINT_MAX : 0;
        carry = (int)carry;
      }
    }
    carries[run] = carry;
    if (finish.watched) strain = worked_out_now(strain);
  }
  if (!finish.watched) return 0;

  const uint debited = finish.debited_word - at.first_word;
  if (debited < WORDS && debited % (WORDS / RUNS) < RUN) {
    const Word debit = (Word)1 << finish.debited_bit;
    FOR(run, RUNS) FOR(i, RUN) words[run * RUN + i] -= debited == word_offset(run, i) ? debit : 0;
  }
  return strain;
}

// Adds the carry into a run. The plan has CARRY_REACH large enough for what is left to be small.
INLINE void absorb_carry(Word *run_words, long carry, uint first_phase, int run) {
  FOR(i, CARRY_REACH) run_words[i] = split(run_words[i] + carry, word_bits(first_phase, run, i), &carry);
  run_words[CARRY_REACH] += (Word)carry;
}

INLINE void weigh_row(Element *x, const Word *words, Position at, int row) {
  FOR(run, RUNS) {
    const Word *pair = words + run * RUN + 2 * row;
    x[row * RUNS + run] =
        weigh(pair[0], weight_of(at, run, 2 * row), pair[1], weight_of(at, run, 2 * row + 1));
  }
}
