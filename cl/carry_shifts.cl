// Weights mod 2^bits - 1. There 2 has the order `bits`, so the weight 2^(phase / WORDS) is a
// rotation by phase / WORDS mod bits: a shift.

INLINE uint shift_of(uint phase, uint bits) {
  return phase % bits * (bits == 31 ? INVERSE_WORDS_MOD_31 : INVERSE_WORDS_MOD_61) % bits;
}

INLINE uint word_shift(uint first, int run, int i, int wrapped, uint bits) {
  const uint offset = shift_of(phase(word_offset(run, i)), bits);
  const uint shift = first + (offset ? offset : bits) - wrapped;
  return min(shift, shift - bits);
}

// Every point is also divided by the power of two in the transform's factor of WORDS / 2. A product
// then comes back divided by it once, so turning it back by the same amount undoes both.
INLINE uint first_shift(uint first_phase, uint bits) { return (shift_of(first_phase, bits) + bits - TWOS_IN_POINTS) % bits; }
