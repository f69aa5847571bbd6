// Between M61 and words. The roundoff is the largest sum as a fraction of the modulus, in units of
// 2^-32. As with round-off, a half is where the result goes wrong.

typedef uint MajorWeight;

INLINE MajorWeight first_major_weight(const global MajorWeight *no_table, uint row_pair, uint first_phase) {
  return first_shift(first_phase, 61);
}

INLINE MajorWeight word_weight(MajorWeight first, int run, int i, int wrapped) {
  return word_shift(first, run, i, wrapped, 61);
}

// Tight, for words of up to 44 bits.
INLINE Scalar weigh(Word word, MajorWeight shift) { return times_power_of_two((long)word, shift); }

// From wide to loose.
INLINE long unweigh_m61(long value, MajorWeight shift) {
  value = INVERSE_ODD_FACTOR_M61 == 1 ? reduce(value) : scale(value, spread(INVERSE_ODD_FACTOR_M61));
  return times_power_of_two(value, 61 - shift);
}

#if JOINED

// The sum is major + t Q61, and Q61 = -1 / 2 mod Q31.
INLINE Sum recover(Scalar value, MajorWeight shift, uint remainder, uint *roundoff) {
  const long major = unweigh_m61(value, shift);
  const uint difference = sub(to_m31(major), remainder), doubled = add(difference, difference);
  const int t = doubled > Q31 / 2 ? doubled - Q31 : doubled;
  *roundoff = max(*roundoff, 2 * abs(t));
  return (Sum){major - t, t};
}

#else

INLINE Sum recover(Scalar value, MajorWeight shift, uint *roundoff) {
  const long sum = reduce(unweigh_m61(value, shift));
  *roundoff = max(*roundoff, 8 * abs((int)(sum >> 32)));
  return sum;
}

#endif
