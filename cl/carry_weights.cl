// Between elements and words. `unweigh` gives the sum in the real (0) or the imaginary (1) part, and
// raises `roundoff` as that comes closer to being wrong.

#if JOINED

typedef struct {
  MajorWeight major;
  uint shift;  // in M31
} Weight;

INLINE Weight first_weight(const global MajorWeight *weights, uint row_pair, uint first_phase) {
  return (Weight){first_major_weight(weights, row_pair, first_phase), first_shift(first_phase, 31)};
}

INLINE Weight word_weight(Weight first, int run, int i, int wrapped) {
  return (Weight){word_weight(first.major, run, i, wrapped), word_shift(first.shift, run, i, wrapped, 31)};
}

INLINE Element weigh(Word re, Weight re_weight, Word im, Weight im_weight) {
  const M31 m31 = (M31)(times_power_of_two(to_m31(re), re_weight.shift), times_power_of_two(to_m31(im), im_weight.shift));
  return join((Major)(weigh(re, re_weight.major), weigh(im, im_weight.major)), m31);
}

INLINE Sum unweigh(Element point, int part, Weight weight, uint *roundoff) {
  uint remainder = times_power_of_two(part ? point.m31.y : point.m31.x, 31 - weight.shift);
  if (INVERSE_ODD_FACTOR_M31 != 1) remainder = mul(remainder, (uint)INVERSE_ODD_FACTOR_M31);
  return recover(part ? point.y : point.x, weight.major, remainder, roundoff);
}

#else

typedef MajorWeight Weight;

INLINE Weight first_weight(const global MajorWeight *weights, uint row_pair, uint first_phase) {
  return first_major_weight(weights, row_pair, first_phase);
}

INLINE Element weigh(Word re, Weight re_weight, Word im, Weight im_weight) {
  return (Element)(weigh(re, re_weight), weigh(im, im_weight));
}

INLINE Sum unweigh(Element point, int part, Weight weight, uint *roundoff) {
  return recover(part ? point.y : point.x, weight, roundoff);
}

#endif
