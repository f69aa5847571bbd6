// What a transform works on. The major field is FP64 or M61, and M61 may be JOINED with M31. The two
// meet only in the carry, so the column pass takes them one at a time, which needs fewer registers.
//
// Every field has these operations, and the rest of the kernels use no others:
//
//   add, sub, negate, conjugate, times_i, halve, mul, sqr
//   mul_sub(a, b, c), sqr_sub(a, c)   a b - c, a^2 - c
//   reduce(a)                         a, made tight. See field_m61.cl; the others are always tight.
//   to_twiddle(w)                     w in the form that is the cheapest to multiply by
//   mul(a, twiddle), mul_conjugate    a w, and a times the conjugate of w
//   plus_quarter(a)                   a + 1 / 4
//   twist(root, entry)                root times a twist, given as its table has it
//   times_eighth_root(a)              a (1 + i) / sqrt(2)
//   times_constant(a, root)           a root, for a root of unity that the compiler knows
//   times_even_part(a, parts)         a (root + 1 / root) / 2, for such a root of odd order
//   times_odd_part(a, parts)          a (root - 1 / root) / 2

// A matrix has all its major parts first, so that both kinds are aligned.
#define M31_PARTS(matrix) ((global M31 *)((matrix) + PLACES))

#if JOINED

// With a member of type Major, it would be padded to 32 bytes.
typedef struct {
  Scalar x, y;
  M31 m31;
} Element;

INLINE Major major(Element a) { return (Major)(a.x, a.y); }
INLINE Element join(Major a, M31 b) { return (Element){a.x, a.y, b}; }

#define UNARY(f) \
  INLINE Element f(Element a) { return join(f(major(a)), f(a.m31)); }
#define BINARY(f) \
  INLINE Element f(Element a, Element b) { return join(f(major(a), major(b)), f(a.m31, b.m31)); }

UNARY(negate) UNARY(conjugate) UNARY(times_i) UNARY(halve) UNARY(reduce) UNARY(plus_quarter) UNARY(times_eighth_root)
BINARY(add) BINARY(sub) BINARY(mul) BINARY(twist) BINARY(times_constant) BINARY(times_even_part) BINARY(times_odd_part)

// With a member of type MajorTwiddle, it would be padded to 48 bytes.
typedef struct {
  int2 major[4];
  M31Twiddle m31;
} Twiddle;

INLINE Twiddle to_twiddle(Element w) {
  const MajorTwiddle m = to_twiddle(major(w));
  return (Twiddle){{m.x.lo, m.x.hi, m.y.lo, m.y.hi}, to_twiddle(w.m31)};
}

INLINE MajorTwiddle major(Twiddle w) { return (MajorTwiddle){(int4)(w.major[0], w.major[1]), (int4)(w.major[2], w.major[3])}; }
INLINE Element mul(Element a, Twiddle w) { return join(mul(major(a), major(w)), mul(a.m31, w.m31)); }
INLINE Element mul_conjugate(Element a, Twiddle w) { return join(mul_conjugate(major(a), major(w)), mul_conjugate(a.m31, w.m31)); }

INLINE Element load(const global Major *matrix, uint place) { return join(load_major(matrix + place), M31_PARTS(matrix)[place]); }

INLINE void store(global Major *matrix, uint place, Element a, bool is_kept) {
  store_major(matrix + place, major(a), is_kept);
  M31_PARTS(matrix)[place] = a.m31;
}

#elif ONLY_M31

typedef M31 Element;
typedef M31Twiddle Twiddle;

INLINE Element load(const global Major *matrix, uint place) { return M31_PARTS(matrix)[place]; }
INLINE void store(global Major *matrix, uint place, Element a, bool is_kept) { M31_PARTS(matrix)[place] = a; }

#else

typedef Major Element;
typedef MajorTwiddle Twiddle;

INLINE Element load(const global Major *matrix, uint place) { return load_major(matrix + place); }
INLINE void store(global Major *matrix, uint place, Element a, bool is_kept) { store_major(matrix + place, a, is_kept); }

#endif

#define ELEMENT_LONGS (int)(sizeof(Element) / sizeof(ulong))

INLINE Element from_bits(const ulong *bits) {
  union {
    ulong bits[ELEMENT_LONGS];
    Element element;
  } both;
  FOR(i, ELEMENT_LONGS) both.bits[i] = bits[i];
  return both.element;
}

INLINE Element zero(void) {
  const ulong bits[ELEMENT_LONGS] = {0};
  return from_bits(bits);
}
