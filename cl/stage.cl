// A stage of a line, other than the last. Included once for each.
//
// The butterflies are dealt out to the threads in turns, and x[turn RADIX + j] is input j of one.

#define butterfly STAGED(butterfly)
#define has_turn STAGED(has_turn)
#define block STAGED(block)
#define slot STAGED(slot)
#define put STAGED(put)
#define take STAGED(take)
#define sync STAGED(sync)
#define exchange STAGED(exchange)
#define shared_twiddle STAGED(shared_twiddle)
#define split_block STAGED(split_block)
#define merge_block STAGED(merge_block)
#define descend STAGED(descend)
#define ascend STAGED(ascend)

#define BUTTERFLIES (2 * LINE / RADIX)
#define TURNS ((BUTTERFLIES + THREADS - 1) / THREADS)
#define FOR_TURNS(turn) FOR(turn, TURNS) if (has_turn(turn))

// The distance in items between the inputs of a butterfly.
#define STRIDE (BUTTERFLIES / BLOCKS)

INLINE uint butterfly(int turn) { return thread() + turn * THREADS; }

INLINE bool has_turn(int turn) {
  const uint count = STAGE == 0 ? BUTTERFLIES : WHOLE_WARPS(BUTTERFLIES);
  return (turn + 1) * THREADS <= count || butterfly(turn) < count;
}

INLINE uint block(int turn) { return STAGE == 0 ? 0 : butterfly(turn) / STRIDE; }

// ---- The exchange with the next stage ----

// Signed, so that compilers need not allow for wrapping, and reach every j from one address.
INLINE int slot(int turn, int j) {
  const int first = block(turn) * RADIX * PADDED(STRIDE) + PADDED(butterfly(turn) - block(turn) * STRIDE);
  return first + j * PADDED(STRIDE);
}

INLINE void put(const Sliced *items, local Shared *shared, int slice) {
  FOR_TURNS(turn) FOR(j, RADIX) shared->slices[slot(turn, j)] = items[turn * RADIX + j].slices[slice];
}

INLINE void take(Sliced *items, local const Shared *shared, int slice) {
  FOR_TURNS(turn) FOR(j, RADIX) items[turn * RADIX + j].slices[slice] = shared->slices[slot(turn, j)];
}

// A warp's barrier will do if the threads that split a block are in one, and also hold its parts next.
INLINE void sync(void) {
#if STAGE > 0 && TURNS == 1 && 32 % STRIDE == 0 && RADIX == RADIX_OF(NEXT_STAGE) * (NEXT_STAGE == LAST ? 2 : 1)
  sync_warp();
#else
  sync_group();
#endif
}

// A thread first writes the slots that it read last, so two exchanges need no barrier between them.
INLINE void exchange(Element *x, local Shared *shared, bool descending) {
  Sliced items[POINTS];
  FOR(i, POINTS) items[i] = to_slices(x[i]);
  FOR(slice, SLICES) {
    if (slice > 0) sync();
    if (descending) put(items, shared, slice);
    else OF_NEXT_STAGE(put)(items, shared, slice);
    sync();
    if (descending) OF_NEXT_STAGE(take)(items, shared, slice);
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

INLINE void descend(Element *x, local Shared *shared) {
  LOOP(stage, 2) {
    if (has_turn_1(0)) split_block(x, shared, stage, block_1(0));
    if (stage) exchange_1(x, shared, true);
    else exchange_0(x, shared, true);
  }
}

INLINE void ascend(Element *x, local Shared *shared) {
  LOOP(done, 2) {
    if (done) exchange_0(x, shared, false);
    else exchange_1(x, shared, false);
    if (has_turn_1(0)) merge_block(x, shared, 1 - done, block_1(0));
  }
}

#else

// From stage 0, it passes at least one barrier of the whole group.
INLINE void descend(Element *x, local Shared *shared) {
  FOR_TURNS(turn) split_block(x + turn * RADIX, shared, STAGE, block(turn));
  exchange(x, shared, true);
#if NEXT_STAGE < LAST
  OF_NEXT_STAGE(descend)(x, shared);
#endif
}

// Undoes `descend`, up to a factor.
INLINE void ascend(Element *x, local Shared *shared) {
#if NEXT_STAGE < LAST
  OF_NEXT_STAGE(ascend)(x, shared);
#endif
  exchange(x, shared, false);
  FOR_TURNS(turn) merge_block(x + turn * RADIX, shared, STAGE, block(turn));
}

#endif
