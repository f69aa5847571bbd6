// Loads and stores of the matrix, with hints that keep a part of it in the L2 cache between passes.
//
// Without hints, a cache that is smaller than the matrix evicts every point just before its next use. So everything
// that a pass reads, and most of what it writes, is marked to be evicted first. The unmarked part, KEPT / 16 of the
// matrix, then stays in the cache, and the next pass reads it first. Only FP64 is limited by memory, so only FP64 uses
// these hints.
//
// In a fused launch, the next pass has read most of that part before this pass ends (see fused_barrier.cl). That makes
// room for all that this pass's last groups store, so those stores are unmarked too.

// A fused launch reads what other compute units wrote earlier in the same launch. Its loads must therefore pass by the
// L1 cache, which is not coherent.
#if FUSED
#define LOAD_GLOBAL "ld.global.cg"
#else
#define LOAD_GLOBAL "ld.global"
#endif

#if PTX && KEPT < 16

INLINE ulong evict_first(void) {
  ulong policy;
  __asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

INLINE Element load_point(const global Part *point) {
  long x, y;
  __asm volatile(LOAD_GLOBAL ".L2::cache_hint.v2.b64 {%0, %1}, [%2], %3;" : "=l"(x), "=l"(y) : "l"(point), "l"(evict_first()));
  return __builtin_astype((long2)(x, y), Element);
}

INLINE void store_point(global Part *point, Element a, bool is_kept, bool is_fp32) {
  if (is_kept) *point = a;
  else __asm volatile("st.global.L2::cache_hint.v2.b64 [%0], {%1, %2}, %3;"
                      :: "l"(point), "l"(as_long(a.x)), "l"(as_long(a.y)), "l"(evict_first()) : "memory");
}

#else

INLINE Element load_point(const global Part *point) {
#if PTX && FUSED
  long x, y;
  __asm volatile(LOAD_GLOBAL ".v2.b64 {%0, %1}, [%2];" : "=l"(x), "=l"(y) : "l"(point));
  return __builtin_astype((long2)(x, y), Element);
#else
  return load(point, 0, PLACES);
#endif
}

INLINE void store_point(global Part *point, Element a, bool is_kept, bool is_fp32) { store(point, 0, PLACES, a, is_fp32); }

#endif

// With the matrix cut into `parts` equal parts, in the order in which the next pass reads them: whether number `part`
// is in the first KEPT / 16, and so should stay in the L2 cache.
INLINE bool is_kept(int part, int parts) { return 16 * part < KEPT * parts; }

INLINE void prefetch_to_l2(const global Part *source, uint count) {
#if PTX && LOOK_AHEAD > 0
  __asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(source), "r"(count * (uint)sizeof(Part)) : "memory");
#endif
}
