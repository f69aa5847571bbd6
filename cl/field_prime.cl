// Modular arithmetic for the NTT: numbers x + iy mod a prime q = -1 mod 2^16, reduced only when they might overflow.
// field_joined.cl says what each operation means.
//
// x and y are signed ints, and need not be below q. Bounds on their magnitudes are in units of U = 2^31 / HEADROOM. The
// host picks q below 0.94 U where HEADROOM is 4, and below 0.97 U where HEADROOM is 8. Three bounds have names:
//
//   wide      any int except INT_MIN
//   tight     within U, so that HEADROOM of them add up to a wide value
//   reduced   within U / 2
//
// Twiddles and other constants are in Montgomery form, that is, multiplied by 2^32 mod q. A table's entries are within
// q / 2 of zero. A twiddle may be a product of two entries, and so is within q / 2 + q^2 / 2^33 < U - q / 2.

typedef int2 Residue;

// A GPU's multiply-add cannot negate a factor, so -q is stored too.
typedef struct {
  int q, minus_q, reciprocal;  // reciprocal is 2^40 / q, rounded
} Prime;

INLINE Prime to_prime(int q) { return (Prime){q, -q, ((1L << 40) + q / 2) / q}; }

// ---- Multiplications to 64 bits, which take most of the time. NVIDIA's assembler makes one instruction of each of
// these products, but two of `mad.wide` or of a product with a negated factor. ----

// a b + c
INLINE long mad_wide(int a, int b, long c) {
#if PTX
  __asm("{ .reg .b32 low, high; mov.b64 {low, high}, %0; mad.lo.cc.s32 low, %1, %2, low; "
        "madc.hi.s32 high, %1, %2, high; mov.b64 %0, {low, high}; }" : "+l"(c) : "r"(a), "r"(b));
  return c;
#else
  return (long)a * b + c;
#endif
}

// a b - c d
INLINE long difference_of_products(int a, int b, int c, int d) {
#if PTX
  long difference;
  __asm("{ .reg .b64 ab, cd; mul.wide.s32 cd, %3, %4; mul.wide.s32 ab, %1, %2; sub.s64 %0, ab, cd; }"
        : "=l"(difference) : "r"(a), "r"(b), "r"(c), "r"(d));
  return difference;
#else
  return (long)a * b - (long)c * d;
#endif
}

INLINE long sum_of_products(int a, int b, int c, int d) { return mad_wide(a, b, mad_wide(c, d, 0)); }

// ---- Scalars ----

// Returns -t / q mod 2^32. It uses q (q + 2) = (q + 1)^2 - 1 = -1 mod 2^32, which holds as 2^16 divides q + 1.
INLINE int montgomery_quotient(int t, Prime p) { return (uint)t * (uint)(p.q + 2); }

// Montgomery reduction: returns t / 2^32 mod q, with a magnitude of at most q / 2 + |t| / 2^32.
INLINE int montgomery(long t, Prime p) { return mad_wide(montgomery_quotient(t, p), p.q, t) >> 32; }

// Computes montgomery(a w) by Shoup's method, which saves a 64-bit multiplication when one w multiplies many values.
INLINE int scale(int a, int w, Prime p) {
  const int ratio = montgomery_quotient(w, p), plain = ((long)ratio * p.q + w) >> 32;
  const int quotient = mad_wide(a, ratio, 1L << 31) >> 32;
  return (uint)a * plain + (uint)quotient * p.minus_q;
}

// Subtracts roughly the nearest multiple of the prime q, which leaves a magnitude of at most 0.501 q + 2^16.
INLINE int reduce(int a, Prime p) { return a + (uint)(((a >> 16) * p.reciprocal + (1 << 23)) >> 24) * p.minus_q; }

INLINE int halve(int a, Prime p) { return (a + (a & 1) * p.q) >> 1; }

// ---- Residues ----

INLINE Residue add(Residue a, Residue b, Prime p) { return a + b; }
INLINE Residue sub(Residue a, Residue b, Prime p) { return a - b; }
INLINE Residue negate(Residue a, Prime p) { return -a; }
INLINE Residue conjugate(Residue a, Prime p) { return (Residue)(a.x, -a.y); }
INLINE Residue times_i(Residue a, Prime p) { return (Residue)(-a.y, a.x); }

// Takes any ints except INT_MIN, and returns ones within U / 2 of zero, where U = 2^31 / HEADROOM.
INLINE_ON_GPU Residue reduce(Residue a, Prime p) { return (Residue)(reduce(a.x, p), reduce(a.y, p)); }

// With U = 2^31 / HEADROOM, an input within n U gives an output within (n + 1) U / 2, for n below HEADROOM.
INLINE Residue halve(Residue a, Prime p) { return (Residue)(halve(a.x, p), halve(a.y, p)); }

// Adds 1 / 4, which is 2^30 in Montgomery form. The magnitude grows by at most U / 2, where U = 2^31 / HEADROOM.
INLINE Residue plus_quarter(Residue a, Prime p) { return (Residue)(a.x + reduce(1 << 30, p), a.y); }

// With U = 2^31 / HEADROOM, the product of any a and a twiddle b is within q / 2 + 2 * 2^31 (U - q / 2) / 2^32 = U. The
// product is also within U if a is within U and b is within 2 U.
INLINE_ON_GPU Residue mul(Residue a, Residue b, Prime p) {
  return (Residue)(montgomery(difference_of_products(a.x, b.x, a.y, b.y), p), montgomery(sum_of_products(a.x, b.y, a.y, b.x), p));
}

INLINE Residue mul_conjugate(Residue a, Residue w, Prime p) { return mul(a.yx, w, p).yx; }
INLINE Residue twist(Residue root, Residue factor, Prime p) { return mul(root, factor, p); }

// An input within U = 2^31 / HEADROOM gives an output within U.
INLINE_ON_GPU Residue sqr(Residue a, Prime p) {
  return (Residue)(montgomery(mad_wide(a.x + a.y, a.x - a.y, 0), p), montgomery(mad_wide(2 * a.x, a.y, 0), p));
}

// For any a and a twiddle w, the output is within 3 U / 4, where U = 2^31 / HEADROOM.
INLINE_ON_GPU Residue times_real_part(Residue a, Residue w, Prime p) { return (Residue)(scale(a.x, w.x, p), scale(a.y, w.x, p)); }
INLINE Residue times_imaginary_part(Residue a, Residue w, Prime p) { return times_i(times_real_part(a, w.yx, p), p); }

// For any a, the output is within 3 U / 2, where U = 2^31 / HEADROOM.
INLINE Residue times_eighth_root(Residue a, Residue root, Prime p) {
  const Residue scaled = times_real_part(a, root, p);
  return (Residue)(scaled.x - scaled.y, scaled.x + scaled.y);
}

// ---- Sums of products, which share one reduction ----

// An unreduced sum of products. It stands for (x + iy) / 2^32 + addend, mod q.
typedef struct {
  long x, y;
  Residue addend;
} ResidueProduct;

INLINE ResidueProduct to_product(Residue a, Prime p) { return (ResidueProduct){0, 0, a}; }

// With U = 2^31 / HEADROOM, if `sum.x` and `sum.y` are within 2 n HEADROOM U^2, the output differs from `sum.addend` by
// at most q / 2 + n U.
INLINE Residue from_product(ResidueProduct sum, Prime p) { return (Residue)(montgomery(sum.x, p), montgomery(sum.y, p)) + sum.addend; }

INLINE ResidueProduct product(Residue a, Residue b, Prime p) {
  return (ResidueProduct){difference_of_products(a.x, b.x, a.y, b.y), sum_of_products(a.x, b.y, a.y, b.x), (Residue)(0)};
}

INLINE ResidueProduct add_times_real_part(ResidueProduct sum, Residue a, Residue w, Prime p) {
  return (ResidueProduct){mad_wide(a.x, w.x, sum.x), mad_wide(a.y, w.x, sum.y), sum.addend};
}

INLINE ResidueProduct add_times_imaginary_part(ResidueProduct sum, Residue a, Residue w, Prime p) {
  return (ResidueProduct){mad_wide(a.y, -w.y, sum.x), mad_wide(a.x, w.y, sum.y), sum.addend};
}

INLINE ResidueProduct add_product(ResidueProduct sum, Residue a, Residue b, Prime p) {
  return add_times_imaginary_part(add_times_real_part(sum, a, b, p), a, b, p);
}

INLINE ResidueProduct add_square(ResidueProduct sum, Residue a, Prime p) {
  return (ResidueProduct){mad_wide(a.x + a.y, a.x - a.y, sum.x), mad_wide(2 * a.x, a.y, sum.y), sum.addend};
}
