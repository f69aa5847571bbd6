// One stage of the FFT of two lines. This file is included once for each stage except the last.
//
// The stage's butterflies are dealt out in batches, one butterfly to each thread per batch. A thread holds input j of
// its butterfly in x[batch RADIX + j].

#define butterfly STAGED(butterfly)
#define dealt STAGED(dealt)
#define is_mirrored STAGED(is_mirrored)
#define has_batch STAGED(has_batch)
#define block STAGED(block)
#define slot STAGED(slot)
#define put STAGED(put)
#define take STAGED(take)
#define sync STAGED(sync)
#define exchange STAGED(exchange)
#define shared_twiddle STAGED(shared_twiddle)
#define forward_fft STAGED(forward_fft)
#define inverse_fft STAGED(inverse_fft)

#define BUTTERFLIES (2 * LINE / RADIX)
#define BATCHES_OF(stage) ((2 * LINE / RADIX_OF(stage) + THREADS - 1) / THREADS)
#define BATCHES BATCHES_OF(STAGE)
#define FOR_BATCHES(batch) FOR(batch, BATCHES) if (has_batch(batch))

// The distance between the inputs of a butterfly, counting the points of both interleaved lines (see fft_line.cl).
#define STRIDE (BUTTERFLIES / BLOCKS)

// After stage 0, a warp takes consecutive butterflies, so that whole blocks stay within one warp. See `sync`.
#define BY_WARPS (STAGE > 0 && BATCHES > 1 && THREADS % 32 == 0)

INLINE uint dealt(int batch) {
  return BY_WARPS ? (thread() / 32 * BATCHES + batch) * 32 + thread() % 32 : thread() + batch * THREADS;
}

// Whether threads take mirrored butterflies, so that a warp writes whole tiles (see matrix_layout.cl). A column fills
// only half a tile, which with 8-byte components is less than a cache sector, yet costs as much to write as a whole
// sector. So with primes, in stage 0 of the rows, sets of MIRROR_RUN threads alternate: one set takes some of the first
// half of the butterflies, and the next takes those with the mirrored columns (WIDTH - m for m).
#define MIRRORS (STAGE == 0 && !TWISTED && PRIMES > 0)
#define MIRROR_RUN (STRIDE % 16 == 0 ? 8 : 4)

INLINE bool is_mirrored(int batch) { return MIRRORS ? dealt(batch) / MIRROR_RUN % 2 : false; }

INLINE uint butterfly(int batch) {
  if (!MIRRORS) return dealt(batch);
  const uint item = dealt(batch) / (2 * MIRROR_RUN) * MIRROR_RUN + dealt(batch) % MIRROR_RUN;
  // The butterflies at points 0 and STRIDE / 4 each mirror themselves (see MIRRORS), so those two form a pair.
  const uint mirror_point = item < 2 ? STRIDE / 4 : STRIDE / 2 - item / 2;
  return is_mirrored(batch) ? 2 * mirror_point + item % 2 : item;
}

INLINE bool has_batch(int batch) {
  const uint count = STAGE == 0 ? BUTTERFLIES : WHOLE_WARPS(BUTTERFLIES);
  return (BY_WARPS ? BATCHES : batch + 1) * THREADS <= count || dealt(batch) < count;
}

INLINE uint block(int batch) { return STAGE == 0 ? 0 : butterfly(batch) / STRIDE; }

// ---- The exchange with the next stage ----

// The index in local memory of a butterfly's input j. The index is signed, so that compilers need not allow for
// wrap-around, and can reach every j by a constant offset from one address.
INLINE int slot(int batch, int j) {
  const int first = block(batch) * RADIX * PADDED(STRIDE) + PADDED(butterfly(batch) - block(batch) * STRIDE);
  return first + j * PADDED(STRIDE);
}

INLINE void put(const Sliced *items, local Shared *shared, int slice) {
  FOR_BATCHES(batch) FOR(j, RADIX) shared->slices[slot(batch, j)] = items[batch * RADIX + j].slices[slice];
}

INLINE void take(Sliced *items, local const Shared *shared, int slice) {
  FOR_BATCHES(batch) FOR(j, RADIX) items[batch * RADIX + j].slices[slice] = shared->slices[slot(batch, j)];
}

#define HELD_IN(stage) (RADIX_OF(stage) * ((stage) == LAST ? 2 : BATCHES_OF(stage)))

// The barrier within an exchange of points. It need span only the warp if each warp holds whole blocks, and holds the
// same points in the next stage.
INLINE void sync(void) {
#if STAGE > 0 && 32 * BATCHES % STRIDE == 0 && HELD_IN(STAGE) == HELD_IN(NEXT_STAGE)
  sync_warp();
#else
  sync_group();
#endif
}

// Passes points between threads through local memory. A thread starts by writing the very entries that it read in the
// previous exchange, so two exchanges need no barrier between them.
INLINE void exchange(Element *x, local Shared *shared, bool forward, bool is_fp32) {
  Sliced items[POINTS];
  FOR(i, POINTS) items[i] = to_slices(x[i], is_fp32);
  FOR(slice, SLICES) {
    if (slice > 0) sync();
    if (forward) put(items, shared, slice);
    else OF_NEXT_STAGE(put)(items, shared, slice);
    sync();
    if (forward) OF_NEXT_STAGE(take)(items, shared, slice);
    else take(items, shared, slice);
  }
  FOR(i, POINTS) x[i] = from_slices(items[i]);
}

// ---- This stage and all after it, up to the last ----

INLINE Element shared_twiddle(local const Shared *shared, int batch, int j) {
  return unpack(shared->twiddles[FIRST_TWIDDLE_OF(STAGE) + j * BLOCKS + (int)min(block(batch), BLOCKS - 1u)]);
}

// Runs every stage from this one on, except the last. A call for stage 0 includes at least one group-wide barrier.
INLINE void forward_fft(Element *x, local Shared *shared, bool is_fp32) {
  FOR_BATCHES(batch) {
    Element *inputs = x + batch * RADIX;
    if (HAS_TWIDDLES(STAGE)) FOR(j, RADIX) inputs[j] = twiddled(inputs[j], j, shared_twiddle(shared, batch, j));
    dft(inputs, false);
  }
  exchange(x, shared, true, is_fp32);
#if NEXT_STAGE < LAST
  OF_NEXT_STAGE(forward_fft)(x, shared, is_fp32);
#endif
}

// Undoes `forward_fft`, except for a constant scale factor.
INLINE void inverse_fft(Element *x, local Shared *shared, bool is_fp32) {
#if NEXT_STAGE < LAST
  OF_NEXT_STAGE(inverse_fft)(x, shared, is_fp32);
#endif
  exchange(x, shared, false, is_fp32);
  FOR_BATCHES(batch) {
    Element *inputs = x + batch * RADIX;
    dft(inputs, true);
    if (HAS_TWIDDLES(STAGE)) FOR(j, RADIX) inputs[j] = untwiddled(inputs[j], j, shared_twiddle(shared, batch, j));
  }
}
