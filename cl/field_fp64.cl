// The field FP64, whose elements are complex doubles. field_joined.cl explains the types and operations.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef double Real;
typedef double2 Complex;

typedef Complex Element, Product, Part, Packed;

INLINE Element zero(void) { return (Element)(0); }
INLINE Element choose(bool first, Element a, Element b) { return first ? a : b; }
INLINE Packed pack(Element a, bool is_fp32) { return a; }
INLINE Element unpack(Packed a) { return a; }
INLINE Element from_parts(constant ulong *bits) { return as_double2((ulong2)(bits[0], bits[1])); }
INLINE Element load(const global Part *buffer, int place, int places) { return buffer[place]; }
INLINE void store(global Part *buffer, int place, int places, Element a, bool is_fp32) { buffer[place] = a; }

#define ELEMENT_LONGS 2
