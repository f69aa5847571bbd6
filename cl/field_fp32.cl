// The single-precision component, FP32. It supplies the top bits of each word of a product, which the primes are too
// small to determine. See carry_sums_primes.cl.

typedef float Real;
typedef float2 Complex;
