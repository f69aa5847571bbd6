// The FFT of two lines of LINE points by one work-group: the indexing, local memory and twiddles that all stages share.
//
// The lines are interleaved: item 2 i + l is point i of line l. Each stage splits every block of
// items into RADIX smaller ones, in place. So the forward FFT leaves the frequencies in digit-reversed
// order, the inverse takes them that way, and nothing is ever reordered.

#define RADIX_OF(stage) ((stage) == 0 ? RADIX_0 : (stage) == 1 ? RADIX_1 : (stage) == 2 ? RADIX_2 : RADIX_3)

// The number of blocks that a stage splits.
#define BLOCKS_OF(stage) (((stage) > 0 ? RADIX_0 : 1) * ((stage) > 1 ? RADIX_1 : 1) * ((stage) > 2 ? RADIX_2 : 1))

#define RADIX RADIX_OF(STAGE)
#define BLOCKS BLOCKS_OF(STAGE)
#define LAST (STAGES - 1)
#define LAST_RADIX RADIX_OF(LAST)
#define LAST_BLOCKS BLOCKS_OF(LAST)

// Output k of a block in the last stage has the frequency block_frequency(block) + k LAST_BLOCKS.
INLINE uint block_frequency(uint block) {
  uint frequency = 0;
  FOR(s, LAST) frequency += block / (LAST_BLOCKS / BLOCKS_OF(s + 1)) % RADIX_OF(s) * BLOCKS_OF(s);
  return frequency;
}

INLINE uint frequency_block(uint frequency) {
  uint block = 0;
  FOR(s, LAST) block += frequency / BLOCKS_OF(s) % RADIX_OF(s) * (LAST_BLOCKS / BLOCKS_OF(s + 1));
  return block;
}

// Whether to prefetch the lines of `group`. The first GROUPS_AT_ONCE groups start together, and so are loading already.
INLINE bool is_worth_prefetching(uint group, uint groups) { return group >= GROUPS_AT_ONCE && group < groups; }

// Whether all that a group stores should stay in the L2 cache: see matrix_l2_hints.cl.
INLINE bool keeps_all(uint lines) { return FUSED && lines + GROUPS_AT_ONCE * 3 / 4 >= PIECES; }

// ---- Rounds ----
//
// The last stage needs a thread for each of its blocks, but two groups of more than 256 threads have too few registers.
// So the stages after the first are written for IDS threads, and a smaller group runs them in several rounds. In round
// r, a thread does the work of the id thread() + r THREADS, while the other ids' points wait in local memory. The plan
// allows rounds only for columns, and only where each warp keeps the same points through all those stages.

#define ROUNDS ((IDS + THREADS - 1) / THREADS)

// How many ids run, over all rounds. A warp whose ids are past IDS skips its round, unless barriers need every thread.
#define RUNNING_IDS (HAS_WARP_BARRIER ? IDS : ROUNDS * THREADS)

// A single round needs no loop, and not every compiler would remove one.
#undef FOR_ROUNDS
#if ROUNDS == 1
#define FOR_ROUNDS(id) const uint id = thread();
#else
#define FOR_ROUNDS(id) \
  _Pragma("unroll 1") \
  for (uint round = 0, id = thread(); round < ROUNDS && (RUNNING_IDS % THREADS == 0 || id < IDS); ++round, id += THREADS)
#endif

// ---- Local memory ----

// The index in local memory of an item (a point of either line). One unused entry after each block of the last stage
// avoids all bank conflicts.
#define PADDED(item) ((item) + (item) / (2 * LAST_RADIX))

// Local memory may be too small for whole elements, so threads exchange them a few bytes, one SLICE, at a time.
typedef struct {
  SLICE slices[SLICES];
} Sliced;

#if SLICES == 1

// A whole element needs no union, which Mesa's compiler would keep in scratch memory.
INLINE Sliced to_slices(Element element, bool is_fp32) { return (Sliced){{pack(element, is_fp32)}}; }
INLINE Element from_slices(Sliced sliced) { return unpack(sliced.slices[0]); }

#else

typedef union {
  Packed packed;
  Sliced sliced;
} Sliceable;

INLINE Sliced to_slices(Element element, bool is_fp32) {
  const Sliceable both = {pack(element, is_fp32)};
  Sliced sliced;
  FOR(i, SLICES) sliced.slices[i] = both.sliced.slices[i];
  return sliced;
}

INLINE Element from_slices(Sliced sliced) {
  Sliceable both;
  FOR(i, SLICES) both.sliced.slices[i] = sliced.slices[i];
  return unpack(both.packed);
}

#endif

typedef struct {
  Packed twiddles[SHARED_TWIDDLES];  // of all stages but the last
  Packed last_twists[LAST_RADIX];
  SLICE slices[SLOTS];
  // Which pair of rows or columns the group works on. Reading this back before storing to the matrix makes the compiler
  // recompute the addresses. It would otherwise keep those that it loaded from, and run out of registers.
  volatile uint lines;
} Shared;

// Always zero, since `lines` is below 2^20, but the compiler cannot tell that. So it computes anew whatever follows from
// a number to which this is added, instead of keeping earlier results in registers.
INLINE uint opaque_zero(local const Shared *shared) { return shared->lines >> 20; }

// Always true. If `is_wanted`, the compiler cannot move a load that stands under this condition to an earlier place,
// where its result would take up registers.
INLINE bool opaque_true(local const Shared *shared, bool is_wanted) { return !is_wanted || opaque_zero(shared) == 0; }

// Always `thread()`, which is below 1024. The inverse FFT uses it, so that the forward FFT's addresses are not kept.
INLINE uint opaque_thread(local const Shared *shared) { return (thread() + opaque_zero(shared)) % 1024; }

// Whether this is the row pass with three primes, in which a thread's points alone take half of its registers.
#define SHORT_OF_REGISTERS (PRIMES > 2 && !ONE_COMPONENT)

// An odd first radix can leave part of a warp without work in the later stages. Those threads transform zeros in spare
// local memory, which is cheaper than a branch around every step.
#define WHOLE_WARPS(threads) (THREADS < 32 ? (threads) : ((threads) + 31) / 32 * 32)

INLINE void clear_spare_slots(local Shared *shared) {
  FOR(batch, (SLOTS - PADDED(2 * LINE) + THREADS - 1) / THREADS) {
    const uint i = PADDED(2 * LINE) + batch * THREADS + thread();
    if (i < SLOTS) shared->slices[i] = to_slices(zero(), false).slices[0];
  }
}

// ---- Twiddles ----
//
// A block of m points is a polynomial mod X^m - r. Splitting the block multiplies each butterfly's input j by the
// twiddle w^j, where w^RADIX = r. The table `roots` has those twiddles for a line that starts with r = 1, ordered by
// stage, then j, then block. A TWISTED line (a column) starts with another r, so each twiddle needs an extra factor,
// called a twist. The table `twists` has each group's twists, ordered by stage and then j.

#define FIRST_TWIDDLE_OF(stage) \
  (((stage) > 0 ? BLOCKS_OF(1) : 0) + ((stage) > 1 ? BLOCKS_OF(2) : 0) + ((stage) > 2 ? BLOCKS_OF(3) : 0))

#define HAS_TWIDDLES(stage) ((stage) > 0 || TWISTED)

INLINE Element load_root(const global Part *roots, int place) { return load(roots, place, FIRST_TWIDDLE_OF(LAST) + LINE); }

INLINE Element load_twist(const global Part *twists, uint lines, int stage, uint j) {
  return load(twists, (lines * STAGES + stage) * MAX_RADIX + j, PIECES * STAGES * MAX_RADIX);
}

// Many threads use each twiddle of the stages before the last, so the group computes those twiddles once, in local
// memory. Threads beyond the number of twiddles compute duplicates, since a branch to skip them would keep the table
// loads from being issued together.
INLINE void set_up_shared(local Shared *shared, uint lines, const global Part *roots, const global Part *twists, bool is_fp32) {
  if (thread() == 0) shared->lines = lines;
  clear_spare_slots(shared);
  FOR(stage, LAST) FOR(round, ROUNDS) if (HAS_TWIDDLES(stage) && round * THREADS < BLOCKS_OF(stage + 1)) {
    const uint i = (thread() + round * THREADS) % BLOCKS_OF(stage + 1);
    const uint j = i / BLOCKS_OF(stage), place = FIRST_TWIDDLE_OF(stage) + i;
    const Element twiddle = !TWISTED ? load_root(roots, place)
                          : stage == 0 ? load_twist(twists, lines, 0, j)
                          : twist(load_root(roots, place), load_twist(twists, lines, stage, j));
    shared->twiddles[place] = pack(twiddle, is_fp32);
  }
  if (TWISTED) FOR(batch, (LAST_RADIX + THREADS - 1) / THREADS) {
    const uint j = (thread() + batch * THREADS) % LAST_RADIX;
    shared->last_twists[j] = pack(load_twist(twists, lines, LAST, j), is_fp32);
  }
}
