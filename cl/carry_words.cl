// Where the words of a residue lie, and how many bits each has.
//
// For the exponent p, word q starts at bit ceil(q p / WORDS) = (q p + phase(q)) / WORDS, which defines the word's
// phase. Its weight is 2^(phase(q) / WORDS). Words 2 j and 2 j + 1 make point j, and consecutive points go down a
// column. So in each column, a pair of rows holds four consecutive words, called a run. A thread holds RUNS runs,
// evenly spaced.

#define RUNS LAST_RADIX
#define RUN 4
#define ROW_PAIRS (WORDS / WIDTH / RUN)

INLINE uint phase(uint word) { return (ulong)word * (WORDS - EXPONENT % WORDS) % WORDS; }

// How far word i of a run (four consecutive words) lies after the thread's first word.
INLINE uint word_offset(int run, int i) { return run * (WORDS / RUNS) + i; }

INLINE uint first_word(uint row_pair, uint id) {
  return row_pair * RUN + block_frequency(id) * (WORDS / WIDTH);
}

// The phase of word i of a run is `first_phase` plus the phase of the word's offset, mod WORDS. Returns 1 if that sum
// wraps, else 0. A word has the weight 2^(phase / WORDS), so a wrap halves its weight.
INLINE int wraps(uint first_phase, int run, int i) {
  const uint room = WORDS - 1 - phase(word_offset(run, i));
  // With `room` = 0 the formula negates and then shifts, which NVIDIA's driver 580 miscompiles (e.g. for p = 184321).
  return room == 0 ? min(first_phase, 1u) : (room - first_phase) >> 31;
}

INLINE int word_bits(uint first_phase, int run, int i) {
  const int unwrapped = EXPONENT / WORDS + (phase(word_offset(run, i)) < EXPONENT % WORDS);
  return unwrapped + wraps(first_phase, run, i) - wraps(first_phase, run, i + 1);
}
