// One stage of the FFT of two lines. This file is included once for each stage except the last.
//
// The stage's butterflies are dealt out in batches, one butterfly to each thread per batch. A thread holds input j of
// its butterfly in x[batch RADIX + j]. `id` is the thread's id in this round: see "Rounds" in fft_line.cl.

#define BUTTERFLIES (2 * LINE / RADIX)
#define IDS_OF(stage) ((stage) == 0 ? THREADS : IDS)
#define BATCHES_OF(stage) ((2 * LINE / RADIX_OF(stage) + IDS_OF(stage) - 1) / IDS_OF(stage))
#define BATCHES BATCHES_OF(STAGE)
#define FOR_BATCHES(id, batch) FOR(batch, BATCHES) if (has_batch(id, batch))

// The distance between the inputs of a butterfly, counting the points of both interleaved lines (see fft_line.cl).
#define STRIDE (BUTTERFLIES / BLOCKS)

// After stage 0, a warp takes consecutive butterflies, so that whole blocks stay within one warp. See `sync`.
#define BY_WARPS (STAGE > 0 && BATCHES > 1 && THREADS % 32 == 0)

INLINE uint dealt(uint id, int batch) {
  return BY_WARPS ? (id / 32 * BATCHES + batch) * 32 + id % 32 : id + batch * THREADS;
}

// Whether threads take mirrored butterflies, so that a warp writes whole tiles (see matrix_layout.cl). A column fills
// only half a tile, which with 8-byte components is less than a cache sector, yet costs as much to write as a whole
// sector. So with primes, in stage 0 of the rows, sets of MIRROR_RUN threads alternate: one set takes some of the first
// half of the butterflies, and the next takes those with the mirrored columns (WIDTH - m for m).
#define MIRRORS (STAGE == 0 && !TWISTED && PRIMES > 0)
#define MIRROR_RUN (STRIDE % 16 == 0 ? 8 : 4)

INLINE bool is_mirrored(uint id, int batch) { return MIRRORS ? dealt(id, batch) / MIRROR_RUN % 2 : false; }

INLINE uint butterfly(uint id, int batch) {
  if (!MIRRORS) return dealt(id, batch);
  const uint item = dealt(id, batch) / (2 * MIRROR_RUN) * MIRROR_RUN + dealt(id, batch) % MIRROR_RUN;
  // The butterflies at points 0 and STRIDE / 4 each mirror themselves (see MIRRORS), so those two form a pair.
  const uint mirror_point = item < 2 ? STRIDE / 4 : STRIDE / 2 - item / 2;
  return is_mirrored(id, batch) ? 2 * mirror_point + item % 2 : item;
}

INLINE bool has_batch(uint id, int batch) {
  const uint count = STAGE == 0 ? BUTTERFLIES : WHOLE_WARPS(BUTTERFLIES), ids = STAGE == 0 ? THREADS : RUNNING_IDS;
  return (BY_WARPS ? BATCHES : batch + 1) * ids <= count || dealt(id, batch) < count;
}

INLINE uint block(uint id, int batch) { return STAGE == 0 ? 0 : butterfly(id, batch) / STRIDE; }

// ---- The exchange with the next stage ----

// The index in local memory of a butterfly's input j. The index is signed, so that compilers need not allow for
// wrap-around, and can reach every j by a constant offset from one address.
INLINE int slot(uint id, int batch, int j) {
  const int first = block(id, batch) * RADIX * PADDED(STRIDE) + PADDED(butterfly(id, batch) - block(id, batch) * STRIDE);
  return first + j * PADDED(STRIDE);
}

INLINE void put(const Sliced *items, local Shared *shared, uint id, int slice) {
  FOR_BATCHES(id, batch) FOR(j, RADIX) shared->slices[slot(id, batch, j)] = items[batch * RADIX + j].slices[slice];
}

INLINE void take(Sliced *items, local const Shared *shared, uint id, int slice) {
  FOR_BATCHES(id, batch) FOR(j, RADIX) items[batch * RADIX + j].slices[slice] = shared->slices[slot(id, batch, j)];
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

// `begin_exchange`, `sync` and `end_exchange` pass points between threads through local memory. A thread starts by
// writing the very entries that it read in the previous exchange, so two exchanges need no barrier between them.
INLINE void begin_exchange(Element *x, local Shared *shared, uint id, bool forward, bool is_fp32) {
  Sliced items[POINTS];
  FOR(i, POINTS) items[i] = to_slices(x[i], is_fp32);
  FOR(slice, SLICES) {
    if (forward) put(items, shared, id, slice);
    else OF_NEXT_STAGE(put)(items, shared, id, slice);
    if (slice < SLICES - 1) {
      sync();
      if (forward) OF_NEXT_STAGE(take)(items, shared, id, slice);
      else take(items, shared, id, slice);
      sync();
    }
  }
  FOR(i, POINTS) x[i] = from_slices(items[i]);
}

INLINE void end_exchange(Element *x, local const Shared *shared, uint id, bool forward, bool is_fp32) {
  Sliced items[POINTS];
  FOR(i, POINTS) items[i] = to_slices(x[i], is_fp32);
  if (forward) OF_NEXT_STAGE(take)(items, shared, id, SLICES - 1);
  else take(items, shared, id, SLICES - 1);
  FOR(i, POINTS) x[i] = from_slices(items[i]);
}

// ---- The stage ----

INLINE Element shared_twiddle(local const Shared *shared, uint id, int batch, int j) {
  return unpack(shared->twiddles[FIRST_TWIDDLE_OF(STAGE) + j * BLOCKS + (int)min(block(id, batch), BLOCKS - 1u)]);
}

// Runs the stage's butterflies, and sends their outputs on. In stage 0 this ends with a barrier of the whole group.
INLINE void forward_stage(Element *x, local Shared *shared, uint id, bool is_fp32) {
  FOR_BATCHES(id, batch) {
    if (HAS_TWIDDLES(STAGE)) {
      Element twiddles[RADIX];
      FOR(j, RADIX) twiddles[j] = shared_twiddle(shared, id, batch, j);
      twiddled_dft(x + batch * RADIX, twiddles);
    } else {
      dft(x + batch * RADIX, false);
    }
  }
  begin_exchange(x, shared, id, true, is_fp32);
  sync();
}

// Undoes `forward_stage`, except for a constant scale factor. In stage 0 this starts with a barrier of the whole group.
INLINE void inverse_stage(Element *x, local Shared *shared, uint id, bool is_fp32) {
  sync();
  end_exchange(x, shared, id, false, is_fp32);
  FOR_BATCHES(id, batch) {
    Element *inputs = x + batch * RADIX;
    dft(inputs, true);
    if (HAS_TWIDDLES(STAGE) && opaque_true(shared, SHORT_OF_REGISTERS)) FOR(j, RADIX) {
      inputs[j] = untwiddled(inputs[j], j, shared_twiddle(shared, id, batch, j));
    }
  }
}

// ---- The stages between this one and the last ----

// Leads from the outputs of `forward_stage` to the inputs of the last stage.
INLINE void forward_later_stages(Element *x, local Shared *shared, uint id, bool is_fp32) {
  end_exchange(x, shared, id, true, is_fp32);
#if NEXT_STAGE < LAST
  OF_NEXT_STAGE(forward_stage)(x, shared, id, is_fp32);
  OF_NEXT_STAGE(forward_later_stages)(x, shared, id, is_fp32);
#endif
}

INLINE void inverse_later_stages(Element *x, local Shared *shared, uint id, bool is_fp32) {
#if NEXT_STAGE < LAST
  OF_NEXT_STAGE(inverse_later_stages)(x, shared, id, is_fp32);
  OF_NEXT_STAGE(inverse_stage)(x, shared, id, is_fp32);
#endif
  begin_exchange(x, shared, id, false, is_fp32);
}
