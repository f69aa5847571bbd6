// The field of x + iy mod q = 2^61 - 1, reduced lazily.
//
// A scalar is any signed representative. Bounds are in units of U = 2^60 + 2^44: a tight scalar is
// within 1 U, a loose one within 2 U and a wide one within 6 U. Sums are not reduced; reductions and
// products are tight.

typedef long Scalar;
typedef long2 Major;

#define Q61 ((1L << 61) - 1)

// a b + c mod 2^64. NVIDIA's assembler makes one instruction of this pair, but two of `mad.wide`.
#define MAD_WIDE_PTX(type) \
  "{ .reg .b32 low, high; mov.b64 {low, high}, %0; mad.lo.cc." type " low, %1, %2, low; " \
  "madc.hi." type " high, %1, %2, high; mov.b64 %0, {low, high}; }"

INLINE ulong mad_wide(int a, int b, ulong c) {
#if PTX
  __asm(MAD_WIDE_PTX("s32") : "+l"(c) : "r"(a), "r"(b));
  return c;
#else
  return (long)a * b + c;
#endif
}

INLINE ulong mad_wide_unsigned(uint a, uint b, ulong c) {
#if PTX
  __asm(MAD_WIDE_PTX("u32") : "+l"(c) : "r"(a), "r"(b));
  return c;
#else
  return (ulong)a * b + c;
#endif
}

// Unsigned numbers are the cheapest to fold. So a value is first lifted by 2^60 and some multiple of
// q, which mostly merges into the addition before it.
#define LIFT(multiple) ((1UL << 60) + (multiple) * (ulong)Q61)

// Takes the lift off again. The result is within 2^60 + 6.
INLINE long fold(ulong lifted) {
#if PTX
  __asm("{ .reg .b32 low, high, laps; mov.b64 {low, high}, %0; shr.u32 laps, high, 29; and.b32 high, high, 0x1fffffff; "
        "add.cc.u32 low, low, laps; addc.u32 high, high, 0xf0000000; mov.b64 %0, {low, high}; }" : "+l"(lifted));
  return lifted;
#else
  return (lifted & Q61) + (lifted >> 61) - (1L << 60);
#endif
}

// From wide to tight.
INLINE long reduce(long a) { return fold(a + LIFT(3)); }

// a 2^power, for a power up to 61: a rotation. The result is within 2^60 + 1 + |a| 2^(power - 61).
INLINE long times_power_of_two(long a, uint power) {
  long up, down;
#if PTX
  // OpenCL's own shifts would mask their counts first.
  __asm("shl.b64 %0, %1, %2;" : "=l"(up) : "l"(a), "r"(power));
  __asm("shr.s64 %0, %1, %2;" : "=l"(down) : "l"(a), "r"(61 - power));
#else
  up = (ulong)a << power;
  down = a >> (61 - power);
#endif
  const int top = (int)(as_uint2(up).y << 3) >> 3;
  return as_long((int2)(as_int2(up).x, top)) + down - (top >> 31);
}

// The same for 1 / sqrt(2) = 2^30, in fewer steps. From wide to tight.
INLINE long over_root_of_two(long a) { return mad_wide((uint)a << 1, 1 << 29, (a + (1 << 30)) >> 31); }

// low + high 2^31, where |low| < 2^31.
typedef struct {
  int low, high;
} Halves;

INLINE Halves halves(long a) { return (Halves){a & INT_MAX, a >> 31}; }

INLINE Halves negate(Halves a) {
  // NVIDIA's assembler splits a product if it sees that a factor is negated.
  const int zero = PTX ? get_group_id(1) : 0;
  return (Halves){zero - a.low, zero - a.high};
}

// a b = low terms + 2^31 high terms, since 2^62 = 2. For a loose a and a tight b, the high terms are
// within 3 U, and the low terms are within 1 U of a.low b.low, which is below 4 U.
INLINE ulong high_terms(Halves a, Halves b, ulong sum) { return mad_wide(a.high, b.low, mad_wide(a.low, b.high, sum)); }
INLINE ulong low_terms(Halves a, Halves b, ulong sum) { return mad_wide(a.high, 2 * b.high, mad_wide(a.low, b.low, sum)); }

// sum + 2^31 high, which adds between 0 and 2 U, give or take 2^33.
INLINE ulong add_high(ulong sum, long high) { return mad_wide_unsigned(high & ((1 << 30) - 1), 1u << 31, sum + (high >> 30)); }

// a b + addend, for a loose a and the others tight.
INLINE_ON_GPU long mul_add(long a, long b, long addend) {
  return fold(low_terms(halves(a), halves(b), add_high(addend + LIFT(1), high_terms(halves(a), halves(b), 0))));
}

// a b + c d + an addend, which comes lifted so that the low terms sum to between 0 and 2^64.
INLINE long sum_of_products(Halves a, Halves b, Halves c, Halves d, ulong lifted) {
  const long high = high_terms(c, d, high_terms(a, b, 0));
  return fold(low_terms(c, d, low_terms(a, b, add_high(lifted, high))));
}

INLINE Major add(Major a, Major b) { return a + b; }
INLINE Major sub(Major a, Major b) { return a - b; }
INLINE Major negate(Major a) { return -a; }
INLINE Major conjugate(Major a) { return (Major)(a.x, -a.y); }
INLINE Major times_i(Major a) { return (Major)(-a.y, a.x); }
INLINE Major reduce(Major a) { return (Major)(reduce(a.x), reduce(a.y)); }

INLINE Major times_power_of_two(Major a, uint power) {
  return (Major)(times_power_of_two(a.x, power), times_power_of_two(a.y, power));
}

// Turns n U into (1 + n / 2) U.
INLINE Major halve(Major a) { return times_power_of_two(a, 60); }

// For tight operands, or for a loose a if c is zero. Before the lift, the real part is between -6 U
// and 8 U, and the imaginary part between -2 U and 12 U.
INLINE_ON_GPU Major mul_sub(Major a, Major b, Major c) {
  const Halves ax = halves(a.x), ay = halves(a.y), bx = halves(b.x), by = halves(b.y);
  return (Major)(sum_of_products(ax, bx, negate(ay), by, LIFT(3) - c.x), sum_of_products(ax, by, ay, bx, LIFT(1) - c.y));
}

INLINE Major mul(Major a, Major b) { return mul_sub(a, b, (Major)(0)); }

// For tight operands.
INLINE Major sqr_sub(Major a, Major c) { return (Major)(mul_add(a.x + a.y, reduce(a.x - a.y), -c.x), mul_add(2 * a.x, a.y, -c.y)); }
INLINE Major sqr(Major a) { return sqr_sub(a, (Major)(0)); }

INLINE Major twist(Major root, Major factor) { return mul(root, factor); }

// From tight to loose.
INLINE Major plus_quarter(Major a) { return (Major)(a.x + (1L << 59), a.y); }

// From wide to loose.
INLINE Major times_eighth_root(Major a) {
  const long x = over_root_of_two(a.x), y = over_root_of_two(a.y);
  return (Major)(x - y, x + y);
}

// ---- Products with a twiddle ----
//
// A tight w that serves many products is spread out: w and 2^32 w, each as low + high 2^30, with
// |low| <= 2^29. The other factor may then be wide, and its two registers serve as its digits.

typedef struct {
  int4 x, y;
} MajorTwiddle;

INLINE int2 limbs(long w) { return (int2)((int)((uint)w << 2) >> 2, (int)((w + (1 << 29)) >> 30)); }
INLINE int4 spread(long w) { return (int4)(limbs(w), limbs(times_power_of_two(w, 32))); }
INLINE MajorTwiddle to_twiddle(Major w) { return (MajorTwiddle){spread(w.x), spread(w.y)}; }

// sum + the terms of a w that come from the low limbs, within 1.75 U, or from the high, within 3.5 U.
INLINE ulong add_terms(ulong sum, long a, int2 limb) {
  const int2 digits = as_int2(a);
  return mad_wide(digits.y + ((uint)digits.x >> 31), limb.y, mad_wide(digits.x, limb.x, sum));
}

// The lift and 2^30 high, which is between 4 U and 10 U since 2^62 = 2.
INLINE ulong lifted_high(ulong high) { return mad_wide_unsigned(high, 1u << 30, mad_wide(as_int2(high).y, 2, LIFT(2))); }

// a v + b w
INLINE_ON_GPU long sum_of_products(long a, int4 v, long b, int4 w) {
  const ulong high = add_terms(add_terms(0, a, v.odd), b, w.odd);
  return fold(add_terms(add_terms(lifted_high(high), a, v.even), b, w.even));
}

INLINE Major mul(Major a, MajorTwiddle w) {
  return (Major)(sum_of_products(a.x, w.x, -a.y, w.y), sum_of_products(a.x, w.y, a.y, w.x));
}

INLINE Major mul_conjugate(Major a, MajorTwiddle w) { return mul(a.yx, w).yx; }

// ---- Products with a constant, which the compiler spreads out: from wide to tight ----

INLINE_ON_GPU long scale(long a, int4 w) { return fold(add_terms(lifted_high(add_terms(0, a, w.odd)), a, w.even)); }
INLINE Major scale(Major a, long factor) { return (Major)(scale(a.x, spread(factor)), scale(a.y, spread(factor))); }

// Roots of odd order are scalars, and so are their parts.
INLINE Major times_constant(Major a, Major root) {
  if (root.y == 0) return scale(a, root.x);
  const MajorTwiddle w = to_twiddle(root);
  return (Major)(sum_of_products(a.x, w.x, a.y, -w.y), sum_of_products(a.x, w.y, a.y, w.x));
}

INLINE Major times_even_part(Major a, Major parts) { return scale(a, parts.x); }
INLINE Major times_odd_part(Major a, Major parts) { return scale(a, parts.y); }
