// The barrier between two passes of a fused launch (see kernel_fused.cl), across the whole device.
//
// A group needs a little of what every group of the previous pass stores. But while the last of those still run, the
// others' points can already be loaded. So a pass has early groups and, as many as run at once, late groups. A group
// waits for the early ones, loads their points, waits for the late ones, and loads the rest.
//
// Each group adds to the counter `progress` as it ends. An early group adds more than all late ones of a pass together,
// so the one number tells both when the early groups are done, and when all are.

typedef struct {
  volatile global int *progress;
  volatile global uint *status;
  int early_done, all_done;  // the least `progress` when the previous pass is that far
  int seen;                  // in thread 0, the last value read from `progress`
  volatile local int *own;   // what this group will add; the passes have no register to spare for it
  bool waits;
} PassBarrier;

#if FUSED

// OpenCL 1.2 has no fence across the device, and no load that passes by the L1 cache. A CPU needs neither.
#if ON_A_GPU && !PTX
#error "on a GPU, fused passes need inline PTX"
#endif

#define EARLY_GROUPS(groups) ((groups) > GROUPS_AT_ONCE ? (groups) - GROUPS_AT_ONCE : 0)
#define EARLY_PROGRESS 4096
#define PROGRESS_OF(groups) (EARLY_GROUPS(groups) * (EARLY_PROGRESS - 1) + (groups))

// The barrier for group `index` in a pass of `groups`. The previous pass has `previous_groups`, and ends at `all_done`.
//
// If every group read the counter before its points, an H100 would be 2% slower. So only the groups that can start
// while the previous pass runs wait. Any other starts in the place of a group of its own pass, which has seen the
// previous pass end. A CPU does not start groups in order, so there all wait.
INLINE PassBarrier pass_barrier(volatile global int *progress, volatile global uint *status, volatile local int *own,
                                int index, int groups, int previous_groups, int all_done) {
  if (thread() == 0) *own = index < EARLY_GROUPS(groups) ? EARLY_PROGRESS : 1;
  const int early_done = all_done - (previous_groups - EARLY_GROUPS(previous_groups));
  const int seen = thread() == 0 ? *progress : 0;
  return (PassBarrier){progress, status, early_done, all_done, seen, own, !ON_A_GPU || index < MOST_GROUPS_AT_ONCE};
}

// Waits for the previous pass's early groups or, if `late`, for all its groups.
INLINE void await_previous_pass(PassBarrier *pass, bool late) {
  if (!pass->waits) return;
  if (thread() == 0) {
    _Pragma("unroll 1")
    for (uint polls = 1; pass->seen < (late ? pass->all_done : pass->early_done) && may_poll_again(polls, pass->status); ++polls) {
      pass->seen = *pass->progress;
    }
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
}

// Reports a group that started too soon without waiting. The counter's read is not ordered before the points', so a near
// miss can go unseen here. A stale point spoils every word, which the round-off and the Gerbicz check both show.
INLINE void confirm_previous_pass(const PassBarrier *pass) {
  if (thread() == 0 && pass->seen < pass->all_done) pass->status[FAULT] = 1;
}

// Counts the group as done, once the whole device can see its stores.
INLINE void report_progress(const PassBarrier *pass) {
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (thread() != 0) return;
#if PTX
  __asm volatile("red.release.gpu.global.add.s32 [%0], %1;" :: "l"(pass->progress), "r"(*pass->own) : "memory");
#else
  atomic_add(pass->progress, *pass->own);
  // This keeps the compiler from merging the ends of the kernel's branches, which PoCL 3.1 would then miscompile.
  __asm volatile("");
#endif
}

#else

// A launch of one pass has nothing to wait for, and its kernels give a null pointer as the barrier.
#define EARLY_GROUPS(groups) 0
INLINE void await_previous_pass(PassBarrier *pass, bool late) {}
INLINE void confirm_previous_pass(const PassBarrier *pass) {}
INLINE void report_progress(const PassBarrier *pass) {}

#endif
