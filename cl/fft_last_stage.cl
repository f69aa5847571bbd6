// The last stage of a line. A thread holds one block of both lines: point j of line l is in
// x[l LAST_RADIX + j]. The passes run this stage themselves, since they work on its outputs.

INLINE bool holds_last_block(void) { return THREADS == LAST_BLOCKS || thread() < LAST_BLOCKS; }

// For tables, where a spare thread may read any entry.
INLINE uint last_block(void) { return holds_last_block() ? thread() : 0; }

INLINE bool works_in_last_stage(void) { return THREADS <= WHOLE_WARPS(LAST_BLOCKS) || thread() < WHOLE_WARPS(LAST_BLOCKS); }

INLINE int last_slot(int line, int j) { return (int)thread() * PADDED(2 * RADIX) + (2 * j + line); }

INLINE void STAGED(put)(const Sliced *items, local Shared *shared, int slice) {
  if (works_in_last_stage()) FOR(line, 2) FOR(j, RADIX) {
    shared->slices[last_slot(line, j)] = items[line * RADIX + j].slices[slice];
  }
}

INLINE void STAGED(take)(Sliced *items, local const Shared *shared, int slice) {
  if (works_in_last_stage()) FOR(line, 2) FOR(j, RADIX) {
    items[line * RADIX + j].slices[slice] = shared->slices[last_slot(line, j)];
  }
}

// powers[j] = w^j
typedef struct {
  Element powers[RADIX];
} LastTwiddles;

// Products of w, w^2, w^4... are nearly as accurate as the other powers, and take fewer registers.
INLINE bool is_loaded(int j) { return LOAD_ALL_ROOTS ? j > 0 : j > 0 && j == (j & -j); }

// Load them with the points. A load in mid-transform queues behind those of the next group on the
// multiprocessor, which come from memory.
INLINE LastTwiddles load_last_roots(const global Element *roots) {
  LastTwiddles w;
  FOR(j, RADIX) {
    const uint place = FIRST_TWIDDLE_OF(STAGE) + j * BLOCKS + last_block();
    w.powers[j] = is_loaded(j) ? roots[place] : zero();
  }
  return w;
}

INLINE void complete_last_twiddles(LastTwiddles *w, local const Shared *shared) {
  FOR(j, RADIX) if (j > 0) {
    const int lowest_bit = j & -j;
    if (!is_loaded(j)) w->powers[j] = mul(w->powers[j - lowest_bit], w->powers[lowest_bit]);
    else if (TWISTED) w->powers[j] = twist(w->powers[j], shared->last_twists[j]);
  }
}

// (1 + y) / 4, for the root y at which output k is the value of the line. Roots that lie quarter
// turns apart share their work.
INLINE Element pairing_factor(const LastTwiddles *w, int k) {
  const Element quarter = reduce(times_radix_root(halve(halve(w->powers[1])), k % QUARTER_TURN));
  return plus_quarter(times_power_of_i(quarter, k / QUARTER_TURN));
}

INLINE void forward_last_stage(Element *line, const LastTwiddles *w) {
  FOR(j, RADIX) line[j] = twiddled_once(line[j], j, w->powers[j]);
  dft(line, false);
}

INLINE void inverse_last_stage(Element *line, const LastTwiddles *w) {
  dft(line, true);
  FOR(j, RADIX) line[j] = twiddled_once(line[j], j, conjugate(w->powers[j]));
}
