// Between complex doubles and words. The roundoff is the top half of the largest round-off, which
// orders as an integer and makes NaN the largest of all.

// A weight and its inverse.
typedef double2 MajorWeight;

INLINE double times_power_of_two(double a, int power) {
  const int2 halves = as_int2(a);
  return as_double((int2)(halves.x, halves.y + power * (1 << 20)));
}

// The weight of the word whose phase is the sum of two others.
INLINE MajorWeight combine_weights(MajorWeight a, MajorWeight b, int wrapped) {
  return (MajorWeight)(times_power_of_two(a.x * b.x, -wrapped), times_power_of_two(a.y * b.y, wrapped));
}

// `weights` has the first word of each block of the last stage, then of each pair of rows.
INLINE MajorWeight first_major_weight(const global MajorWeight *weights, uint row_pair, uint first_phase) {
  const int wrapped = first_phase < phase(row_pair * RUN);
  return combine_weights(weights[last_block()], weights[LAST_BLOCKS + row_pair], wrapped);
}

// The inverses here also undo the transform's factor of WORDS / 2.
INLINE MajorWeight word_weight(MajorWeight first, int run, int i, int wrapped) {
  const MajorWeight offsets[] = OFFSET_WEIGHTS;
  return combine_weights(first, offsets[run * RUN + i], wrapped);
}

INLINE Scalar weigh(Word word, MajorWeight weight) { return word * weight.x; }

INLINE Sum recover(Scalar value, MajorWeight weight, uint *roundoff) {
  // Adding this leaves an integer below 2^51 in the low bits of the mantissa.
  const double shifter = 0x1.8p52;
  const double shifted = fma(value, weight.y, shifter);
  *roundoff = max(*roundoff, as_uint2(fma(value, weight.y, shifter - shifted)).y & INT_MAX);
  return as_long(shifted) - as_long(shifter);
}
