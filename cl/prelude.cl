// What every kernel file builds on. docs/engine.md describes the transform as a whole.
//
// Sizes arrive as defines, functions are inlined and every FOR is unrolled. So arrays are
// registers, and tests on loop counters cost nothing. The bound of a FOR must be a constant
// expression: with one that comes from an argument, compilers leave the arrays in memory.

#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
#define NVIDIA_COMPILER 1
#else
#define NVIDIA_COMPILER 0
#endif

// Other compilers may accept foreign assembly and silently drop it.
#if !NO_ASM && !NVIDIA_COMPILER && !defined(__AMDGCN__)
#error "inline assembly needs the GPU vendor's compiler"
#endif
#define PTX (NVIDIA_COMPILER && !NO_ASM)

// Every field has an `add`, a `mul` and so on, told apart by their types.
#define INLINE static inline __attribute__((always_inline, overloadable))
#define FOR(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

// A CPU's compiler would take minutes to inline the longest arithmetic, or over barriers in a loop.
#if ON_A_GPU
#define INLINE_ON_GPU INLINE
#define LOOP(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); ++i)
#else
#define INLINE_ON_GPU static __attribute__((noinline, overloadable))
#define LOOP FOR
#endif

// A file that is included once for each stage gives its functions names like `dft_1`. After the
// last inclusion, which is for stage 0, the plain names stand for those of that stage.
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define STAGED(name) JOIN(name##_, STAGE)
#define OF_NEXT_STAGE(name) JOIN(name##_, NEXT_STAGE)

// NVIDIA ignores the register limit of a kernel that states its group size.
#if NVIDIA_COMPILER
#define KERNEL kernel void
#else
#define KERNEL kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#endif

// AMD's compiler would put off the work for a value until its use, and spill all that goes into it.
INLINE uint computed_here(uint value) {
#if defined(__AMDGCN__) && !NO_ASM
  __asm volatile("" : "+v"(value));
#endif
  return value;
}

INLINE uint thread(void) { return get_local_id(0); }

INLINE void sync_group(void) { barrier(CLK_LOCAL_MEM_FENCE); }

// Orders local memory among 32 aligned threads at least.
INLINE void sync_warp(void) {
#if PTX && THREADS % 32 == 0
  __asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
#else
  sync_group();
#endif
}
