// What all waits between work-groups share. OpenCL does not promise that a group which is waited for will ever run, so
// every wait can time out.

// The indexes in the buffer `status`, which the host reads: the largest round-off, and whether a wait failed.
#define ROUNDOFF 0
#define FAULT 1

// Whether a wait for another group may go on. A wait that times out sets status[FAULT], which ends every other wait
// within 1024 polls.
INLINE bool may_poll_again(uint polls, volatile global uint *status) {
  if (polls < MAX_POLLS && (polls % 1024 != 0 || !status[FAULT])) return true;
  status[FAULT] = 1;
  return false;
}

// Sets `flag`, once the whole device can see the group's stores from before its last barrier. A release does not empty
// the L1 cache of its tables, as a full fence does, but only some chips have one. All that can fuse passes do.
INLINE void publish(volatile global uint *flag, uint value) {
#if PTX && FUSED
  __asm volatile("st.release.gpu.global.u32 [%0], %1;" :: "l"(flag), "r"(value) : "memory");
#elif PTX
  __asm volatile("membar.gl;" ::: "memory");
  *flag = value;
#else
  mem_fence(CLK_GLOBAL_MEM_FENCE);
  *flag = value;
#endif
}
