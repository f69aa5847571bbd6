// The middle pass, used when a column is too long for a work-group. It does the columns' first stage, of radix MIDDLE:
// forward in a launch before the column pass, and inverse in a launch after. Each thread does one butterfly.

#define SECTION (PLACES / MIDDLE)

// `twists` has the twiddles, ordered by butterfly input and then by tile (see matrix_layout.cl). Neighbouring threads
// take neighbouring elements of the matrix.
INLINE void middle_stage(global Part *matrix, const global Part *twists, bool inverse, bool is_fp32) {
  const int place = piece() * THREADS + thread(), tile = tile_of_place(place);
  if (place >= SECTION || tile >= TILES) return;
  Element x[RADIX];
  FOR(j, RADIX) x[j] = load_point(matrix + place + j * SECTION);
  if (!inverse) FOR(j, RADIX) x[j] = twiddled(x[j], j, load(twists, j * TILES + tile, RADIX * TILES));
  dft(x, inverse);
  if (inverse) FOR(j, RADIX) x[j] = untwiddled(x[j], j, load(twists, j * TILES + tile, RADIX * TILES));
  FOR(j, RADIX) store_point(matrix + place + j * SECTION, x[j], false, is_fp32);
}

KERNEL split_columns(global Part *restrict matrix, const global Part *restrict twists) {
  if (takes_fp32()) middle_stage(matrix, twists, false, true);
  else middle_stage(matrix, twists, false, false);
}

KERNEL merge_columns(global Part *restrict matrix, const global Part *restrict twists) {
  if (takes_fp32()) middle_stage(matrix, twists, true, true);
  else middle_stage(matrix, twists, true, false);
}
