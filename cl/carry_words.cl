// Where the words of a residue lie, and how many bits each has.
//
// Word q starts at bit ceil(q p / WORDS) = (q p + phase(q)) / WORDS and has the weight
// 2^(phase(q) / WORDS). Words 2 j and 2 j + 1 make point j, and points run down the columns.
// So a pair of rows holds a run of four consecutive words in each column, and a thread holds
// RUNS of these, evenly spaced.

#define RUNS LAST_RADIX
#define RUN 4
#define ROW_PAIRS (WORDS / WIDTH / RUN)

INLINE uint phase(uint word) { return (ulong)word * (WORDS - EXPONENT % WORDS) % WORDS; }

// How far word i of a run (four consecutive words) lies after the thread's first word.
INLINE uint word_offset(int run, int i) { return run * (WORDS / RUNS) + i; }

INLINE uint first_word(uint row_pair) {
  return row_pair * RUN + block_frequency(thread()) * (WORDS / WIDTH);
}

// A word's phase, which gives it the weight 2^(phase / WORDS), adds up mod WORDS. This is 1 if the sum for word i of a
// run of four words wraps, which halves that word's weight.
INLINE int wraps(uint first_phase, int run, int i) {
  const uint room = WORDS - 1 - phase(word_offset(run, i));
  // `room` = 0 is a case of its own: NVIDIA's driver 580 miscompiles a negation that a shift follows, as at M184321.
  return room == 0 ? min(first_phase, 1u) : (room - first_phase) >> 31;
}

INLINE int word_bits(uint first_phase, int run, int i) {
  const int unwrapped = EXPONENT / WORDS + (phase(word_offset(run, i)) < EXPONENT % WORDS);
  return unwrapped + wraps(first_phase, run, i) - wraps(first_phase, run, i + 1);
}
