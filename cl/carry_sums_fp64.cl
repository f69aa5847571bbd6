// Converts between FP64 points and words. Words are weighted to make points. A point is unweighted and rounded to two
// integers, the Sums, and each Sum is split into a word and a carry.
//
// Sums and words stay in doubles, which hold them exactly. That takes fewer instructions than 64-bit integers.

// Adding or subtracting SHIFTER rounds a value below 2^51 to an integer, which the low bits of the mantissa then hold.
#define SHIFTER 0x1.8p52

typedef double Word;

// An integer minus SHIFTER.
typedef double Sum;

// Four consecutive words in global memory.
typedef int4 Run;

INLINE Run to_run(const Word *words) { return convert_int4_sat((double4)(words[0], words[1], words[2], words[3])); }

// A word's weight (see carry_words.cl) in x, and its inverse in y.
typedef Element Weight;

INLINE double times_power_of_two(double a, int power) {
  const int2 halves = as_int2(a);
  return as_double((int2)(halves.x, halves.y + power * (1 << 20)));
}

// The weight of the word whose phase (see carry_words.cl) is the sum of those of a and b. `wrapped` is 1 if that sum
// reaches WORDS.
INLINE Weight combine_weights(Weight a, Weight b, int wrapped) {
  return (Weight)(times_power_of_two(a.x * b.x, -wrapped), times_power_of_two(a.y * b.y, wrapped));
}

// `weights` has the weight of the first word of each block of the last stage, followed by that of each pair of rows.
// The thread's first word lies at the sum of two such positions.
INLINE Weight first_weight(const global Part *weights, uint row_pair, uint id, int wrapped) {
  return combine_weights(weights[last_block(id)], weights[LAST_BLOCKS + row_pair], wrapped);
}

// Returns the twiddles unchanged, because FP64 applies a word's whole weight in `weigh` and `unweigh`.
INLINE LastTwiddles weighted_twiddles(LastTwiddles w, Weight first, bool inverse) { return w; }

constant ulong offset_weights[] = OFFSET_WEIGHTS;

// The weight of the thread's word number `word`. The inverse weight also divides by WORDS / 2, the factor by which a
// forward and an inverse transform scale the points.
INLINE Weight word_weight(Weight first, int word, int wrapped) {
  return combine_weights(first, from_parts(offset_weights + word * ELEMENT_LONGS), wrapped);
}

// Weights `value`, the thread's word number `word`, into a point's real part, or its imaginary part if `word` is odd.
INLINE void weigh(Element *point, Word value, Weight first, int word, int wrapped) {
  const double weighted = value * word_weight(first, word, wrapped).x;
  if (word % 2) point->y = weighted;
  else point->x = weighted;
}

// Unweights the real or imaginary part of a point, and rounds it to an integer. `roundoff` keeps the high 32 bits of
// the largest round-off. Compared as integers, those bits sort as the doubles do, with NaN the largest.
INLINE Sum unweigh(Element point, Weight first, int word, int wrapped, uint *roundoff) {
  const double value = word % 2 ? point.y : point.x, inverse = word_weight(first, word, wrapped).y;
  const Sum sum = fma(value, inverse, -SHIFTER);
  *roundoff = max(*roundoff, as_uint2(fma(value, inverse, -SHIFTER - sum)).y & INT_MAX);
  return sum;
}

// The low `bits` of the integer `value`, as a signed word; the rest goes to `carry`.
INLINE Word split(Word value, int bits, long *carry) {
  const double shifted_carry = fma(value, times_power_of_two(1, -bits), SHIFTER);
  *carry = as_long(shifted_carry) - as_long(SHIFTER);
  return fma(SHIFTER - shifted_carry, times_power_of_two(1, bits), value);
}

// Like `split`, for sum + carry. The compiler cancels this conversion of the carry against the one in `split`.
INLINE Word split_sum(Sum sum, int bits, long *carry) { return split(sum + as_double(*carry + as_long(SHIFTER)), bits, carry); }
