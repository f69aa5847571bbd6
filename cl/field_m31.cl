// The field of x + iy mod q = 2^31 - 1. A scalar is in [0, q], so zero has two forms.

typedef uint2 M31;

#define Q31 0x7fffffffu

// From [0, 2 q] and from [-q, q]. Of the two candidates, the wrong one is larger or wraps round.
INLINE uint fold_down(uint a) { return min(a, a - Q31); }
INLINE uint fold_up(uint a) { return min(a, a + Q31); }

INLINE uint add(uint a, uint b) { return fold_down(a + b); }
INLINE uint sub(uint a, uint b) { return fold_up(a - b); }

// For |a| <= 2^62 - 2^31.
INLINE uint to_m31(long a) { return add((uint)a & Q31, fold_up(a >> 31)); }

// a 2^power, for a power up to 31: a rotation.
INLINE uint times_power_of_two(uint a, uint power) { return (a << power & Q31) | a >> (31 - power); }

// Doubling a factor puts bit 31 of a product at the boundary between two registers.
INLINE uint mul(uint a, uint b) {
  const ulong doubled = (ulong)a * (2 * b);
  return add((uint)(doubled >> 32), (uint)doubled >> 1);
}

// a b + c d, which is at most 2 q^2.
INLINE uint sum_of_products(uint a, uint twice_b, uint c, uint twice_d) {
  const ulong doubled = (ulong)a * twice_b + (ulong)c * twice_d;
  return add(fold_down(doubled >> 32), (uint)doubled >> 1);
}

INLINE M31 add(M31 a, M31 b) { return (M31)(add(a.x, b.x), add(a.y, b.y)); }
INLINE M31 sub(M31 a, M31 b) { return (M31)(sub(a.x, b.x), sub(a.y, b.y)); }
INLINE M31 negate(M31 a) { return Q31 - a; }
INLINE M31 conjugate(M31 a) { return (M31)(a.x, Q31 - a.y); }
INLINE M31 times_i(M31 a) { return (M31)(Q31 - a.y, a.x); }
INLINE M31 reduce(M31 a) { return a; }

INLINE M31 times_power_of_two(M31 a, uint power) {
  return (M31)(times_power_of_two(a.x, power), times_power_of_two(a.y, power));
}

INLINE M31 halve(M31 a) { return times_power_of_two(a, 30); }

typedef struct {
  M31 twice;
} M31Twiddle;

INLINE M31Twiddle to_twiddle(M31 w) { return (M31Twiddle){2 * w}; }

INLINE_ON_GPU M31 mul(M31 a, M31Twiddle w) {
  return (M31)(sum_of_products(a.x, w.twice.x, Q31 - a.y, w.twice.y), sum_of_products(a.x, w.twice.y, a.y, w.twice.x));
}

INLINE M31 mul_conjugate(M31 a, M31Twiddle w) { return mul(a.yx, w).yx; }
INLINE M31 mul(M31 a, M31 b) { return mul(a, to_twiddle(b)); }
INLINE M31 sqr(M31 a) { return (M31)(mul(add(a.x, a.y), sub(a.x, a.y)), mul(add(a.x, a.x), a.y)); }
INLINE M31 mul_sub(M31 a, M31 b, M31 c) { return sub(mul(a, b), c); }
INLINE M31 sqr_sub(M31 a, M31 c) { return sub(sqr(a), c); }
INLINE M31 twist(M31 root, M31 factor) { return mul(root, factor); }

INLINE M31 plus_quarter(M31 a) { return (M31)(add(a.x, 1u << 29), a.y); }

// 1 / sqrt(2) = 2^15
INLINE M31 times_eighth_root(M31 a) { return times_power_of_two((M31)(sub(a.x, a.y), add(a.x, a.y)), 15); }

// Roots of odd order are scalars, and so are their parts.
INLINE M31 scale(M31 a, uint factor) { return (M31)(mul(a.x, factor), mul(a.y, factor)); }
INLINE M31 times_constant(M31 a, M31 root) { return root.y == 0 ? scale(a, root.x) : mul(a, root); }
INLINE M31 times_even_part(M31 a, M31 parts) { return scale(a, parts.x); }
INLINE M31 times_odd_part(M31 a, M31 parts) { return scale(a, parts.y); }
