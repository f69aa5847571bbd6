// The component FP32, which supplies the top bits of each word of a product. See carry_sums_primes.cl.

typedef float Real;
typedef float2 Complex;
