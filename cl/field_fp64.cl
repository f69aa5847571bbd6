// The field of complex doubles.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef double Scalar;
typedef double2 Major;

INLINE Major add(Major a, Major b) { return a + b; }
INLINE Major sub(Major a, Major b) { return a - b; }
INLINE Major negate(Major a) { return -a; }
INLINE Major conjugate(Major a) { return (Major)(a.x, -a.y); }
INLINE Major times_i(Major a) { return (Major)(-a.y, a.x); }
INLINE Major halve(Major a) { return a * 0.5; }
INLINE Major reduce(Major a) { return a; }

INLINE Major mul(Major a, Major b) { return (Major)(fma(a.x, b.x, -a.y * b.y), fma(a.x, b.y, a.y * b.x)); }
INLINE Major sqr(Major a) { return (Major)(fma(a.x, a.x, -a.y * a.y), (a.x + a.x) * a.y); }

typedef Major MajorTwiddle;

INLINE MajorTwiddle to_twiddle(Major w) { return w; }
INLINE Major mul_conjugate(Major a, MajorTwiddle w) { return mul(a, conjugate(w)); }

INLINE Major mul_sub(Major a, Major b, Major c) {
  return (Major)(fma(a.x, b.x, -fma(a.y, b.y, c.x)), fma(a.x, b.y, fma(a.y, b.x, -c.y)));
}

INLINE Major sqr_sub(Major a, Major c) {
  return (Major)(fma(a.x, a.x, -fma(a.y, a.y, c.x)), fma(a.x + a.x, a.y, -c.y));
}

INLINE Major plus_quarter(Major a) { return (Major)(a.x + 0.25, a.y); }

// A twist is close to 1, so its table holds its offset from 1, which is almost exact.
INLINE Major twist(Major root, Major offset) { return root + mul(root, offset); }

// Here and below the scaling comes last, to fuse with the addition after it.
INLINE Major times_eighth_root(Major a) { return (Major)(a.x - a.y, a.x + a.y) * M_SQRT1_2; }
INLINE Major times_constant(Major a, Major root) { return mul(a, root); }

// The parts of a root are its cosine and its sine.
INLINE Major times_even_part(Major a, Major parts) { return a * parts.x; }
INLINE Major times_odd_part(Major a, Major parts) { return times_i(a) * parts.y; }
