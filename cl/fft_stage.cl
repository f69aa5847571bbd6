// A stage of a line, other than the last. Included once for each.
//
// The butterflies are dealt out to the threads in turns, and x[batch RADIX + j] is input j of one.

#define butterfly STAGED(butterfly)
#define has_batch STAGED(has_batch)
#define block STAGED(block)
#define slot STAGED(slot)
#define put STAGED(put)
#define take STAGED(take)
#define sync STAGED(sync)
#define exchange STAGED(exchange)
#define shared_twiddle STAGED(shared_twiddle)
#define split_block STAGED(split_block)
#define merge_block STAGED(merge_block)
#define forward_fft STAGED(forward_fft)
#define inverse_fft STAGED(inverse_fft)

#define BUTTERFLIES (2 * LINE / RADIX)
#define BATCHES ((BUTTERFLIES + THREADS - 1) / THREADS)
#define FOR_BATCHES(batch) FOR(batch, BATCHES) if (has_batch(batch))

// The distance in items between the inputs of a butterfly.
#define STRIDE (BUTTERFLIES / BLOCKS)

INLINE uint butterfly(int batch) { return thread() + batch * THREADS; }

INLINE bool has_batch(int batch) {
  const uint count = STAGE == 0 ? BUTTERFLIES : WHOLE_WARPS(BUTTERFLIES);
  return (batch + 1) * THREADS <= count || butterfly(batch) < count;
}

INLINE uint block(int batch) { return STAGE == 0 ? 0 : butterfly(batch) / STRIDE; }

// ---- The exchange with the next stage ----

// Signed, so that compilers need not allow for wrapping, and reach every j from one address.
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

// A warp's barrier will do if the threads that split a block are in one, and also hold its parts next.
INLINE void sync(void) {
#if STAGE > 0 && BATCHES == 1 && 32 % STRIDE == 0 && RADIX == RADIX_OF(NEXT_STAGE) * (NEXT_STAGE == LAST ? 2 : 1)
  sync_warp();
#else
  sync_group();
#endif
}

// A thread first writes the slots that it read last, so two exchanges need no barrier between them.
INLINE void exchange(Element *x, local Shared *shared, bool forward) {
  Sliced items[POINTS];
  FOR(i, POINTS) items[i] = to_slices(x[i]);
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

INLINE Twiddle shared_twiddle(local const Shared *shared, int stage, uint number, int j) {
  return shared->twiddles[shared_place(stage, j, min(number, BLOCKS_OF(TWIN_STAGES ? 1 : STAGE) - 1u))];
}

INLINE void split_block(Element *x, local const Shared *shared, int stage, uint number) {
  if (HAS_TWIDDLES(STAGE)) FOR(j, RADIX) x[j] = twiddled(x[j], j, shared_twiddle(shared, stage, number, j));
  dft(x, false);
}

INLINE void merge_block(Element *x, local const Shared *shared, int stage, uint number) {
  dft(x, true);
  if (HAS_TWIDDLES(STAGE)) FOR(j, RADIX) x[j] = untwiddled(x[j], j, shared_twiddle(shared, stage, number, j));
}

#if STAGE == 0 && TWIN_STAGES

// The two stages before the last are alike, and share their arithmetic in a loop. Unrolled, M61
// would outgrow the instruction cache: beyond 8,192 instructions an H100 runs at half speed.

INLINE void forward_fft(Element *x, local Shared *shared) {
  LOOP(stage, 2) {
    if (has_batch_1(0)) split_block(x, shared, stage, block_1(0));
    if (stage) exchange_1(x, shared, true);
    else exchange_0(x, shared, true);
  }
}

INLINE void inverse_fft(Element *x, local Shared *shared) {
  LOOP(done, 2) {
    if (done) exchange_0(x, shared, false);
    else exchange_1(x, shared, false);
    if (has_batch_1(0)) merge_block(x, shared, 1 - done, block_1(0));
  }
}

#else

// From stage 0, it passes at least one barrier of the whole group.
INLINE void forward_fft(Element *x, local Shared *shared) {
  FOR_BATCHES(batch) split_block(x + batch * RADIX, shared, STAGE, block(batch));
  exchange(x, shared, true);
#if NEXT_STAGE < LAST
  OF_NEXT_STAGE(forward_fft)(x, shared);
#endif
}

// Undoes `forward_fft`, up to a factor.
INLINE void inverse_fft(Element *x, local Shared *shared) {
#if NEXT_STAGE < LAST
  OF_NEXT_STAGE(inverse_fft)(x, shared);
#endif
  exchange(x, shared, false);
  FOR_BATCHES(batch) merge_block(x + batch * RADIX, shared, STAGE, block(batch));
}

#endif
