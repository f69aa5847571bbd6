// The fields without FP64 (the NTT). An element is a complex FP32 number together with its residues mod some primes.
//
// Every field has these operations on its Element, and the transform uses no others:
//
//   add, sub, negate, conjugate, times_i, halve, mul, sqr
//   reduce(a)                     a, reduced to a small magnitude mod a prime: see field_prime.cl
//   plus_quarter(a)               a + 1 / 4
//   mul_conjugate(a, w)           a times the conjugate of w
//   twist(root, entry)            root times the twist (see fft_line.cl) that a table entry stands for
//   times_real_part(a, w)         a x, where w = x + iy
//   times_imaginary_part(a, w)    a iy
//   times_eighth_root(a, root)    a root, for root = (1 + i) / sqrt(2)
//
// A Product is a running sum of products, not yet reduced to an Element. It starts as to_product(a) or product(a, b),
// grows by add_product, add_square and add_times_..._part, and becomes an Element through from_product.

// Only the row pass, which carries, needs all components together. In the other passes a group takes ONE_COMPONENT,
// which needs fewer registers. That component is loaded into both members of an Element, FP32 and residue, and the code
// computes on both. `pack` keeps only the meaningful member, so the compiler drops all work on the other.
#if ONE_COMPONENT
#define RESIDUES 1
// Whether residue k of an element is mod PRIME_LIST[prime]. Also true for `prime` = 0, as a default: callers loop over
// the primes and keep the last match.
INLINE bool is_mod(int k, int prime) { return prime == 0 || prime + 1 == component(); }
#else
#define RESIDUES PRIMES
INLINE bool is_mod(int k, int prime) { return prime == k; }
#endif

INLINE Prime prime(int k) {
  const int primes[] = PRIME_LIST;
  Prime p;
  FOR(i, PRIMES) if (is_mod(k, i)) p = to_prime(primes[i]);
  return p;
}

typedef struct __attribute__((aligned(RESIDUES % 2 ? 16 : 8))) {
  Complex fp32;
  Residue residues[RESIDUES];
} Element;

typedef struct {
  Complex fp32;
  ResidueProduct residues[RESIDUES];
} Product;

#define COMPONENTWISE(Type, of_fp32, of_residue) \
  { Type result; result.fp32 = of_fp32; FOR(k, RESIDUES) result.residues[k] = of_residue; return result; }
#define UNARY(Type, f, A) \
  INLINE Type f(A a) COMPONENTWISE(Type, f(a.fp32), f(a.residues[k], prime(k)))
#define BINARY(Type, f, A) \
  INLINE Type f(A a, Element b) COMPONENTWISE(Type, f(a.fp32, b.fp32), f(a.residues[k], b.residues[k], prime(k)))
#define ACCUMULATING(f) \
  INLINE Product f(Product sum, Element a, Element b) \
  COMPONENTWISE(Product, f(sum.fp32, a.fp32, b.fp32), f(sum.residues[k], a.residues[k], b.residues[k], prime(k)))

INLINE Element zero(void) COMPONENTWISE(Element, (Complex)(0), (Residue)(0))

// Returns `first ? a : b`. Compilers would turn that expression into a choice of addresses, forcing a and b into
// memory.
INLINE Element choose(bool first, Element a, Element b)
  COMPONENTWISE(Element, select(b.fp32, a.fp32, (int2)(-first)), select(b.residues[k], a.residues[k], (int2)(-first)))

UNARY(Element, negate, Element)
UNARY(Element, conjugate, Element)
UNARY(Element, times_i, Element)
UNARY(Element, halve, Element)
UNARY(Element, reduce, Element)
UNARY(Element, plus_quarter, Element)
UNARY(Element, sqr, Element)
UNARY(Product, to_product, Element)
UNARY(Element, from_product, Product)
BINARY(Element, add, Element)
BINARY(Element, sub, Element)
BINARY(Element, mul, Element)
BINARY(Element, mul_conjugate, Element)
BINARY(Element, twist, Element)
BINARY(Element, times_real_part, Element)
BINARY(Element, times_imaginary_part, Element)
BINARY(Element, times_eighth_root, Element)
BINARY(Product, product, Element)
BINARY(Product, add_square, Product)
ACCUMULATING(add_product)
ACCUMULATING(add_times_real_part)
ACCUMULATING(add_times_imaginary_part)

// ---- In memory ----

// A constant that the host defines has one long for each component of the field.
#define ELEMENT_LONGS (1 + PRIMES)

INLINE Element from_parts(constant ulong *bits) {
  Element a;
  a.fp32 = as_float2(bits[0]);
  FOR(k, RESIDUES) a.residues[k] = as_int2(bits[ONE_COMPONENT ? component() : 1 + k]);
  return a;
}

// A Part is one component of an element. A global buffer holds the first component of all its elements, then the second
// component of all, and so on. Packed is the form in which a group keeps an element in local memory.
typedef int2 Part;

#if ONE_COMPONENT

typedef Part Packed;

INLINE Packed pack(Element a, bool is_fp32) { return is_fp32 ? as_int2(a.fp32) : a.residues[0]; }
INLINE Element unpack(Packed a) { return (Element){as_float2(a), {a}}; }

INLINE Element load(const global Part *buffer, int place, int places) { return unpack((buffer + (int)component() * places)[place]); }

INLINE void store(global Part *buffer, int place, int places, Element a, bool is_fp32) {
  (buffer + (int)component() * places)[place] = pack(a, is_fp32);
}

#else

typedef Element Packed;

INLINE Packed pack(Element a, bool is_fp32) { return a; }
INLINE Element unpack(Packed a) { return a; }

INLINE Element load(const global Part *buffer, int place, int places)
  COMPONENTWISE(Element, as_float2(buffer[place]), (buffer + (1 + k) * places)[place])

INLINE void store(global Part *buffer, int place, int places, Element a, bool is_fp32) {
  buffer[place] = as_int2(a.fp32);
  FOR(k, PRIMES) (buffer + (1 + k) * places)[place] = a.residues[k];
}

#endif
