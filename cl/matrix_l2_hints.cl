// Hints that keep a part of the matrix in the L2 cache from one pass to the next.
//
// Left alone, a cache that is smaller than the matrix drops every point just before its next use. So
// all that a pass reads, and most that it writes, is marked to go first. The KEPT sixteenths that the
// next pass starts on then stay.

#if PTX && KEPT < 16

INLINE ulong evict_first(void) {
  ulong policy;
  __asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

INLINE Major load_major(const global Major *source) {
  long x, y;
  __asm volatile("ld.global.L2::cache_hint.v2.b64 {%0, %1}, [%2], %3;" : "=l"(x), "=l"(y) : "l"(source), "l"(evict_first()));
  return __builtin_astype((long2)(x, y), Major);
}

INLINE void store_major(global Major *target, Major a, bool is_kept) {
  if (is_kept) *target = a;
  else __asm volatile("st.global.L2::cache_hint.v2.b64 [%0], {%1, %2}, %3;"
                      :: "l"(target), "l"(as_long(a.x)), "l"(as_long(a.y)), "l"(evict_first()) : "memory");
}

#else

INLINE Major load_major(const global Major *source) { return *source; }
INLINE void store_major(global Major *target, Major a, bool is_kept) { *target = a; }

#endif

// Whether the next pass starts on this one of so many parts.
INLINE bool is_kept(int part, int parts) { return 16 * part < KEPT * parts; }

INLINE void prefetch_to_l2(const global Major *source, uint count) {
#if PTX && LOOK_AHEAD > 0
  __asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(source), "r"(count * (uint)sizeof(Major)) : "memory");
#endif
}
