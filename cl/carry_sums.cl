// Words, the sums of the convolution, and how a word is split off a sum.

#if JOINED

typedef long Word;
typedef long4 Run;

// low + high 2^61, where low is within 2^61 + 2^52.
typedef struct {
  long low, high;
} Sum;

// The balanced low bits of `value`; the rest goes to `carry`.
INLINE Word split(long value, int bits, long *carry) {
  const Word word = (long)((ulong)value << (64 - bits)) >> (64 - bits);
  *carry = (value - word) >> bits;
  return word;
}

INLINE Word split_sum(Sum sum, int bits, long *carry) {
  const Word word = split(sum.low + *carry, bits, carry);
  *carry += (ulong)sum.high << (61 - bits);
  return word;
}

INLINE Sum triple(Sum sum) { return (Sum){3 * sum.low, 3 * sum.high}; }

#else

typedef int Word;
typedef int4 Run;
typedef long Sum;

INLINE Word split(long value, int bits, long *carry) {
  const Word word = (int)((uint)value << (32 - bits)) >> (32 - bits);
  *carry = (value - word) >> (bits & 31);
  return word;
}

INLINE Word split_sum(Sum sum, int bits, long *carry) { return split(sum + *carry, bits, carry); }

INLINE Sum triple(Sum sum) { return 3 * sum; }

#endif
