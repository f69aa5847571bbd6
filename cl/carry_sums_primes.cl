// Converts between words and the points of a field with primes. Words are weighted to make points. A point's components
// are unweighted and combined into two integers, the Sums, and each Sum is split into a word and a carry.
//
// A word's weight is the weight of the thread's first word, times a constant for the offset between the two words, and
// is halved if the phases of the first word and the offset add up to WORDS or more (see carry_words.cl). The first
// word's weight is folded into the twiddles of the last stage, and the halving is a shift. So each word is multiplied
// only by a constant.

typedef long Word;

// Four consecutive words in global memory.
typedef long4 Run;

INLINE Run to_run(const Word *words) { return (Run)(words[0], words[1], words[2], words[3]); }

#define WORD_BITS (int)(EXPONENT / WORDS)

// ---- Weights ----

constant ulong offset_weights[] = OFFSET_WEIGHTS, offset_inverses[] = OFFSET_INVERSES;

// A word's weight (see carry_words.cl) and its inverse. Only the real parts of the two elements count.
typedef struct {
  Element weight, inverse;
} Weight;

INLINE Element swap_parts(Element a) { return times_i(conjugate(a)); }

// `weights` is three lists: the weight of the first word of each block of the last stage, that of each pair of rows,
// and the second list halved, for use if `wrapped`. Each entry has the inverse weight in its imaginary part.
INLINE Weight first_weight(const global Part *weights, uint row_pair, uint id, int wrapped) {
  const uint places = LAST_BLOCKS + 2 * ROW_PAIRS;
  const Element column = load(weights, last_block(id), places), row = load(weights, LAST_BLOCKS + wrapped * ROW_PAIRS + row_pair, places);
  return (Weight){times_real_part(column, row), times_real_part(swap_parts(column), swap_parts(row))};
}

INLINE LastTwiddles weighted_twiddles(LastTwiddles w, Weight first, bool inverse) {
  w.powers[0] = inverse ? first.inverse : first.weight;
  FOR(j, RUNS) if (j > 0) w.powers[j] = times_real_part(w.powers[j], w.powers[0]);
  return w;
}

// Weights `value`, the thread's word number `word`, into a point's real part, or its imaginary part if `word` is odd.
// OFFSET_WEIGHTS holds its weights halved, so `value` is doubled unless `wrapped`. Mod a prime, an entry's x multiplies
// the low 32 bits of `value`, and its y = 2^32 x the high bits.
INLINE void weigh(Element *point, Word value, Weight first, int word, int wrapped) {
  const Element offset = from_parts(offset_weights + word * ELEMENT_LONGS);
  // After a carry or a subtraction, `value` may be as large as 2.2 times 2^WORD_BITS.
  const long scaled = (ulong)value << (~wrapped & 1);
  const int dropped = WORD_BITS > 28 ? WORD_BITS - 28 : 0, low = scaled, high = (scaled - low) >> 32;
  const float approximate = (float)(int)(scaled >> dropped) * (offset.fp32.x * (float)(1 << dropped));
  if (word % 2) point->fp32.y = approximate;
  else point->fp32.x = approximate;
  FOR(k, PRIMES) {
    const int residue = montgomery(sum_of_products(low, offset.residues[k].x, high, offset.residues[k].y), prime(k));
    if (word % 2) point->residues[k].y = residue;
    else point->residues[k].x = residue;
  }
}

// ---- The Chinese remainder theorem ----
//
// With Q the product of the primes, a word's integer S before carrying is Q (t + y1 / q1 + y2 / q2 + ...), where each
// prime q gives y = S / (Q / q) mod q. FP32 gives S / Q to within 1 / 2, which determines the integer t.

typedef struct {
  int y[PRIMES];  // within 1.5 q
  int t;          // within 2^22
} Sum;

// Unweights the real or imaginary part of a point, and returns it as a Sum. The factors in OFFSET_INVERSES also divide
// out the transform's scaling. With Q the product of the primes, they further divide the residue mod q by Q / q, and
// the FP32 value by Q. `roundoff` keeps the bits of the largest round-off. Compared as integers, those bits sort as the
// floats do, with NaN the largest.
INLINE Sum unweigh(Element point, Weight first, int word, int wrapped, uint *roundoff) {
  const Element offset = from_parts(offset_inverses + word * ELEMENT_LONGS);
  Sum sum;
  float fractions = 0;
  FOR(k, PRIMES) {
    sum.y[k] = (uint)scale(word % 2 ? point.residues[k].y : point.residues[k].x, offset.residues[k].x, prime(k)) << (wrapped & 1);
    fractions = fma((float)sum.y[k], 1.0f / (float)prime(k).q, fractions);
  }
  // Adding `shifter` rounds a value below 2^22 to an integer, and leaves that integer in the low bits of the mantissa.
  const float shifter = 0x1.8p23f, value = word % 2 ? point.fp32.y : point.fp32.x;
  const float inverse = as_float(as_int(offset.fp32.x) + wrapped * (1 << 23));
  const float shifted = fma(value, inverse, -fractions) + shifter;
  *roundoff = max(*roundoff, as_uint(fma(value, inverse, shifter - shifted) - fractions) & INT_MAX);
  sum.t = as_int(shifted) - as_int(shifter);
  return sum;
}

// ---- Words, which have WORD_BITS bits or one more ----

// Returns bits - WORD_BITS. The mask tells the compiler that the result is 0 or 1, so a 64-bit shift by it is cheap.
INLINE int extra_bit(int bits) { return (bits - WORD_BITS) & 1; }

// The low `bits` of a number, as a signed word. Unless WORD_BITS is 32, only one 32-bit half needs shifting.
INLINE Word low_bits(ulong value, int bits) {
  const uint2 halves = as_uint2(value);
  const int unused = 64 - WORD_BITS - extra_bit(bits);
  if (WORD_BITS > 32) return as_long((int2)(halves.x, (int)(halves.y << unused) >> unused));
  if (WORD_BITS < 32) return (int)(halves.x << (unused - 32)) >> (unused - 32);
  return (long)(value << unused) >> unused;
}

// The low `bits` of `value`, as a signed word; the rest goes to `carry`. The code has `- (word >> 63)` because Mesa 22
// miscompiles the equivalent `+ (word < 0)`.
INLINE Word split(long value, int bits, long *carry) {
  const Word word = low_bits(value, bits);
  *carry = (value >> WORD_BITS >> extra_bit(bits)) - (word >> 63);
  return word;
}

constant int cofactors[PRIMES][2] = COFACTOR_DIGITS, modulus[3] = MODULUS_DIGITS;

// Like `split`, for sum + carry. The product Q of the primes, and Q / q for each prime q, come in signed digits of 32
// bits, and are multiplied by the Sum's t and y one digit at a time. Each digit's products total less than 2^62.2, so a
// long has room for a carry of up to 2^61 as well.
INLINE Word split_sum(Sum sum, int bits, long *carry) {
  long column = *carry;
  uint digits[2];
  FOR(d, 2) {
    FOR(k, PRIMES) if (cofactors[k][d] != 0) column = mad_wide(sum.y[k], cofactors[k][d], column);
    if (modulus[d] != 0) column = mad_wide(sum.t, modulus[d], column);
    digits[d] = column;
    column >>= 32;
  }
  const long high = modulus[2] != 0 ? mad_wide(sum.t, modulus[2], column) : column;
  const Word word = low_bits(as_ulong((uint2)(digits[0], digits[1])), bits);
  const long above_word = WORD_BITS >= 32 ? (ulong)high << (64 - WORD_BITS) | digits[1] >> (WORD_BITS - 32)
                                          : ((ulong)high << 32 | digits[1]) << (32 - WORD_BITS) | digits[0] >> WORD_BITS;
  *carry = (above_word >> extra_bit(bits)) - (word >> 63);
  return word;
}
