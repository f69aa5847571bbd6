// The component FP32, which supplies the top bits of each sum.

typedef float Real;
typedef float2 Complex;
