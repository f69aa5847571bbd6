// The macros, barriers and work-group ids that every OpenCL kernel file uses. docs/engine.md derives the transform.
//
// The host concatenates a program's files in this order (see src/engine/gpu/programs.rs):
//
//   prelude
//   field_fp64, field_complex                              for FP64
//   field_fp32, field_complex, field_prime, field_joined   for FP32 and primes
//   matrix_layout, matrix_l2_hints, fft_small, fft_names
//   group_waits, fused_barrier
//   fft_line, then for each stage from the last: fft_butterfly, and fft_last_stage or fft_stage
//   pass_columns, or: carry_words, carry_sums_fp64 or carry_sums_primes, carry_runs, carry_handover, pass_rows
//   kernels_columns or kernels_rows
//
// The middle pass has fft_butterfly and pass_middle after fft_names. The fused program has the files of the rows, then
// those of the columns from fft_line on, and ends with kernel_fused in place of both files of kernels. The host defines:
//
//   Device   ON_A_GPU, NO_ASM, GROUPS_PER_UNIT, GROUPS_AT_ONCE (on the whole device), MAX_POLLS
//   Field    PRIMES (0 for FP64), PRIME_LIST, HEADROOM, ONE_COMPONENT
//   Matrix   WIDTH, PIECES, TILES, PITCH, PLACES, MIDDLE, KEPT, LOOK_AHEAD
//   Pass     PASS (a name), FUSED, MOST_STEPS, MOST_GROUPS_AT_ONCE
//   Line     LINE, STAGES, STAGE, NEXT_STAGE, RADIX_n, RADIX_ROOTS_n, MAX_RADIX, TWISTED
//   Group    THREADS, IDS, POINTS (that a thread holds), SLICE (a type), SLICES, SLOTS, SHARED_TWIDDLES, REGISTERS, WAVES
//   Words    EXPONENT, WORDS, OFFSET_WEIGHTS, OFFSET_INVERSES, COFACTOR_DIGITS, MODULUS_DIGITS
//   Carries  CARRY_REACH, HANDOVER, NARROW_CARRY, SPECIALISED
//
// Functions are inlined and every FOR is unrolled, so arrays live in registers and conditions on loop counters cost
// nothing. The bound of a FOR must be a constant expression: if the bound comes from an argument, compilers leave the
// arrays in memory.

#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
#define NVIDIA_COMPILER 1
#else
#define NVIDIA_COMPILER 0
#endif

// A compiler that is not NVIDIA's or AMD's may accept their inline assembly and silently drop it.
#if !NO_ASM && !NVIDIA_COMPILER && !defined(__AMDGCN__)
#error "inline assembly needs the GPU vendor's compiler"
#endif
#define PTX (NVIDIA_COMPILER && !NO_ASM)

// Functions are overloadable, so that every type of number can have its own `add`, `mul` and so on.
#define INLINE static inline __attribute__((always_inline, overloadable))
#define FOR(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

// The longest arithmetic functions are inlined only on a GPU: a CPU's OpenCL compiler would take minutes over them.
#if ON_A_GPU
#define INLINE_ON_GPU INLINE
#else
#define INLINE_ON_GPU static __attribute__((noinline, const, overloadable))
#endif

// NVIDIA's compiler gets the limit of REGISTERS as a build option, and ignores the limit if a kernel states its group
// size. The plan wants WAVES waves (AMD's warps) on each SIMD unit, but AMD's compiler is asked to fit at most two:
// more would leave each thread fewer registers, and some versions then spill.
#if NVIDIA_COMPILER
#define KERNEL kernel void
#elif defined(__AMDGCN__)
#define KERNEL kernel __attribute__((reqd_work_group_size(THREADS, 1, 1), amdgpu_waves_per_eu(WAVES < 2 ? WAVES : 2))) void
#else
#define KERNEL kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#endif

// Forces `value` to be computed at this point. AMD's compiler would otherwise delay the computation until the value is
// used, and spill its inputs meanwhile.
INLINE uint computed_here(uint value) {
#if defined(__AMDGCN__) && !NO_ASM
  __asm volatile("" : "+v"(value));
#endif
  return value;
}

// In the fused kernel, NVIDIA's compiler would compute the addresses of every branch at the top, and then spill them. A
// volatile read of the id stops that.
INLINE uint thread(void) {
#if PTX && FUSED
  uint id;
  __asm volatile("mov.u32 %0, %%tid.x;" : "=r"(id));
  return id % 1024;
#else
  return get_local_id(0);
#endif
}

// A pass is cut into PIECES, each a work-group's share of the matrix. With ONE_COMPONENT, each piece has a group for
// each component of the field: 0 is FP32, and the primes follow. Otherwise a group takes all components of its piece.
#if ONE_COMPONENT

// Which piece and component a group takes. FP32's speed is limited by memory and the primes' by arithmetic, so for the
// first half of the pieces, FP32's groups are mixed in with those of the primes. For the rest, the LATE_PIECES, FP32's
// groups come last, because they are quick and so even out the end of the launch. The formulas avoid branches, which
// would make NVIDIA's compiler compute every address twice.
#define LATE_PIECES (PIECES - PIECES / 2)

INLINE uint mixed_groups_before(void) { return min((uint)get_group_id(0), (uint)(PIECES / 2 * (1 + PRIMES))); }
INLINE uint late_groups_before(void) { return get_group_id(0) - mixed_groups_before(); }

INLINE uint piece(void) { return mixed_groups_before() / (1 + PRIMES) + late_groups_before() % LATE_PIECES; }
INLINE uint component(void) { return PRIMES - mixed_groups_before() % (1 + PRIMES) - late_groups_before() / LATE_PIECES; }
INLINE bool takes_fp32(void) { return component() == 0; }

#else

INLINE uint piece(void) { return get_group_id(0); }
INLINE uint component(void) { return 0; }
INLINE bool takes_fp32(void) { return false; }

#endif

INLINE void sync_group(void) { barrier(CLK_LOCAL_MEM_FENCE); }

#define HAS_WARP_BARRIER (PTX && THREADS % 32 == 0)

// A barrier for local memory across the thread's warp of 32 or, where that is not available, across the whole group.
INLINE void sync_warp(void) {
#if HAS_WARP_BARRIER
  __asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
#else
  sync_group();
#endif
}
