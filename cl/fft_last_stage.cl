// The last stage of the FFT of two lines. A thread holds the same block of both lines: point j of line l is in
// x[l * LAST_RADIX + j]. Each pass runs this stage itself, because the pass works on the stage's outputs.

INLINE bool holds_last_block(uint id) { return RUNNING_IDS == LAST_BLOCKS || id < LAST_BLOCKS; }

// The block whose table entries a thread reads. A thread with no block reads those of block 0, to stay in bounds.
INLINE uint last_block(uint id) { return holds_last_block(id) ? id : 0; }

INLINE bool works_in_last_stage(uint id) { return RUNNING_IDS <= WHOLE_WARPS(LAST_BLOCKS) || id < WHOLE_WARPS(LAST_BLOCKS); }

INLINE int last_slot(uint id, int line, int j) { return (int)id * PADDED(2 * RADIX) + (2 * j + line); }

INLINE void put(const Sliced *items, local Shared *shared, uint id, int slice) {
  if (works_in_last_stage(id)) FOR(line, 2) FOR(j, RADIX) {
    shared->slices[last_slot(id, line, j)] = items[line * RADIX + j].slices[slice];
  }
}

INLINE void take(Sliced *items, local const Shared *shared, uint id, int slice) {
  if (works_in_last_stage(id)) FOR(line, 2) FOR(j, RADIX) {
    items[line * RADIX + j].slices[slice] = shared->slices[last_slot(id, line, j)];
  }
}

// powers[j] = w^j, where w is the twiddle of the thread's block. See "Twiddles" in fft_line.cl.
typedef struct {
  Element powers[RADIX];
} LastTwiddles;

// Whether the twiddle w^j is loaded from the table. FP64 loads only w, w^2, w^4... and multiplies those to get the
// rest, which is nearly as accurate and takes fewer registers. Fields with primes load them all: in FP32, the extra
// round-off would cost a tenth of a bit per word.
INLINE bool is_loaded(int j) { return PRIMES > 0 ? j > 0 : j > 0 && j == (j & -j); }

// Whether the last stage's roots are loaded just before their use. That saves registers, which fields with primes are
// short of. FP64 loads the roots early, with the points: a later load would queue behind the next group's loads. With
// several rounds, each round has its own roots.
#define LATE_ROOTS (PRIMES > 0 || ROUNDS > 1)

INLINE LastTwiddles load_last_roots(const global Part *roots, uint id) {
  LastTwiddles w;
  FOR(j, RADIX) {
    const int place = FIRST_TWIDDLE_OF(STAGE) + j * BLOCKS + (int)last_block(id);
    w.powers[j] = is_loaded(j) ? load_root(roots, place) : zero();
  }
  return w;
}

INLINE void complete_last_twiddles(LastTwiddles *w, local const Shared *shared) {
  FOR(j, RADIX) if (j > 0) {
    const int lowest_bit = j & -j;
    if (!is_loaded(j)) w->powers[j] = mul(w->powers[j - lowest_bit], w->powers[lowest_bit]);
    else if (TWISTED) w->powers[j] = twist(w->powers[j], unpack(shared->last_twists[j]));
  }
}

// Returns the factor -(1 + y) / 4 of the product formula at the top of pass_columns.cl, where output k of the thread's
// block is the line's polynomial at the root of unity y. Mod a prime, the factor is within 1.55 U (see field_prime.cl).
// Values of k whose roots differ by a power of i share one multiplication.
INLINE Element pairing_factor(const LastTwiddles *w, int k) {
  const Element quarter = times_radix_root(halve(halve(w->powers[1])), k % QUARTER_TURN);
  return negate(plus_quarter(times_power_of_i(quarter, k / QUARTER_TURN)));
}

// With primes, the row pass multiplies its last twiddles by the weight of the thread's first word, so powers[0] holds
// that weight, or its inverse, instead of 1. See carry_sums_primes.cl.
#define WEIGHTED_TWIDDLES (PRIMES > 0 && !TWISTED)

INLINE void forward_last_stage(Element *line, const LastTwiddles *w) {
#if WEIGHTED_TWIDDLES
  FOR(j, RADIX) line[j] = j == 0 ? times_real_part(line[0], w->powers[0]) : mul(line[j], w->powers[j]);
  dft(line, false);
#else
  twiddled_dft(line, w->powers);
#endif
}

INLINE void inverse_last_stage(Element *line, const LastTwiddles *w) {
  dft(line, true);
  FOR(j, RADIX) line[j] = WEIGHTED_TWIDDLES && j == 0 ? times_real_part(line[0], w->powers[0]) : untwiddled(line[j], j, w->powers[j]);
}
