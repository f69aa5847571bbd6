// Arithmetic on complex floating-point numbers, FP32 or FP64. field_joined.cl says what each operation means.

INLINE Complex add(Complex a, Complex b) { return a + b; }
INLINE Complex sub(Complex a, Complex b) { return a - b; }
INLINE Complex negate(Complex a) { return -a; }
INLINE Complex conjugate(Complex a) { return (Complex)(a.x, -a.y); }
INLINE Complex times_i(Complex a) { return (Complex)(-a.y, a.x); }
INLINE Complex halve(Complex a) { return a * (Real)0.5f; }
INLINE Complex reduce(Complex a) { return a; }
INLINE Complex plus_quarter(Complex a) { return (Complex)(a.x + (Real)0.25f, a.y); }

INLINE Complex mul(Complex a, Complex b) { return (Complex)(fma(a.x, b.x, -a.y * b.y), fma(a.x, b.y, a.y * b.x)); }
INLINE Complex mul_conjugate(Complex a, Complex w) { return mul(a, conjugate(w)); }
INLINE Complex sqr(Complex a) { return (Complex)(fma(a.x, a.x, -a.y * a.y), (a.x + a.x) * a.y); }

// Returns root * (1 + offset). A twist (an extra factor of a twiddle: see fft_line.cl) is close to 1, so the table
// holds offset = twist - 1, which has far less rounding error.
INLINE Complex twist(Complex root, Complex offset) { return root + mul(root, offset); }

// These functions multiply by the real factor last, so that the compiler can fuse it with the caller's next addition.
INLINE Complex times_real_part(Complex a, Complex w) { return a * w.x; }
INLINE Complex times_imaginary_part(Complex a, Complex w) { return times_i(a) * w.y; }
INLINE Complex times_eighth_root(Complex a, Complex root) { return (Complex)(a.x - a.y, a.x + a.y) * root.x; }

INLINE Complex product(Complex a, Complex b) { return mul(a, b); }
INLINE Complex to_product(Complex a) { return a; }
INLINE Complex from_product(Complex sum) { return sum; }
INLINE Complex add_times_real_part(Complex sum, Complex a, Complex w) { return sum + a * w.x; }
INLINE Complex add_times_imaginary_part(Complex sum, Complex a, Complex w) { return sum + times_i(a) * w.y; }

INLINE Complex add_product(Complex sum, Complex a, Complex b) {
  return (Complex)(fma(a.x, b.x, fma(-a.y, b.y, sum.x)), fma(a.x, b.y, fma(a.y, b.x, sum.y)));
}

INLINE Complex add_square(Complex sum, Complex a) {
  return (Complex)(fma(a.x, a.x, fma(-a.y, a.y, sum.x)), fma(a.x + a.x, a.y, sum.y));
}
