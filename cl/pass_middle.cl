// The middle pass, for columns too long for a work-group: their first stage, of radix MIDDLE, as a
// launch of its own on either side of the column pass. A thread does one butterfly.

#define PART (PLACES / MIDDLE)

// `twists` has the twiddles of each tile. Neighbouring threads take neighbouring places.
INLINE void middle_stage(global Major *matrix, const global Element *twists, bool inverse) {
  const uint place = get_global_id(0), tile = place % PITCH / 4;
  if (place >= PART || tile >= TILES) return;
  Element x[RADIX];
  FOR(j, RADIX) x[j] = load(matrix, place + j * PART);
  if (!inverse) FOR(j, RADIX) x[j] = twiddled_once(x[j], j, twists[j * TILES + tile]);
  dft(x, inverse);
  if (inverse) FOR(j, RADIX) x[j] = twiddled_once(x[j], j, conjugate(twists[j * TILES + tile]));
  FOR(j, RADIX) store(matrix, place + j * PART, x[j], false);
}

KERNEL split_columns(global Major *restrict matrix, const global Element *restrict twists) {
  middle_stage(matrix, twists, false);
}

KERNEL merge_columns(global Major *restrict matrix, const global Element *restrict twists) {
  middle_stage(matrix, twists, true);
}
