// The carry handover: each work-group of the row pass sends its carries to the next group, within one launch.
//
// A group sends its outgoing carries before it waits for its incoming ones, and waits only for groups with lower ids.
// GPUs start those groups first, so there is no deadlock. In case one does not, waits time out: see group_waits.cl.
//
// A group gets its carries in an inbox in global memory, which has a slot for each column's carry. A slot holds the
// value `empty` until its carry arrives, and the receiver resets it after reading. So each slot signals its own
// arrival, and nothing depends on the order of stores.

// The inboxes in which groups get their carries. `flags` has an entry for each inbox (see "The ring"), and one that the
// first group sets once it has read its rows. All flags are zero between passes.
typedef struct {
  volatile global int4 *vectors;
  volatile global uint *flags;
  bool narrow;  // slots have 32 bits, not 64
} Handover;

// ---- The ring ----
//
// Senders reuse a small ring of inboxes, which therefore stays in the cache. Group g sends to inbox g % INBOXES, on lap
// number g / INBOXES of the ring. An inbox's flag holds the lap for which the inbox is free. There are more inboxes
// than groups running at once, so a group seldom waits for a flag. Reuse needs a device-wide memory fence, which OpenCL
// 1.2 lacks: where no such fence is available, each sender has an inbox of its own.

#define RING (GROUPS_AT_ONCE + GROUPS_AT_ONCE / 4 + 2)

#if RING < ROW_PAIRS && (PTX || !ON_A_GPU)
#define INBOXES RING
#else
#define INBOXES ROW_PAIRS
#endif

// Whether the inbox that this group receives from, and the one that it sends to, have both been freed by the groups
// that used them on the ring's previous lap.
INLINE bool are_inboxes_ready(Handover handover, uint group) {
  if (INBOXES == ROW_PAIRS) return true;
  const bool may_send = group == ROW_PAIRS || handover.flags[group % INBOXES] == group / INBOXES;
  const bool may_receive = group == 0 || handover.flags[(group - 1) % INBOXES] == (group - 1) / INBOXES;
  return may_send & may_receive;
}

// Frees the inbox in which `receiver` got its carries, for the next group to use it. A barrier of the whole group must
// come after `receive_carries` and before this call.
INLINE void release_inbox(Handover handover, uint receiver) {
  if (INBOXES == ROW_PAIRS || thread() != THREADS - 1) return;
  const uint sender = receiver - 1, lap = sender + INBOXES < ROW_PAIRS ? sender / INBOXES + 1 : 0;
  publish(handover.flags + sender % INBOXES, lap);
}

// ---- An inbox's slots, one for each carry, are read and written in vectors of 16 bytes ----

INLINE long empty(Handover handover) { return handover.narrow ? INT_MIN : LONG_MIN; }

INLINE volatile global int4 *first_vector(Handover handover, uint sender, uint block) {
  return handover.vectors + sender % INBOXES * (WIDTH / (handover.narrow ? 4 : 2)) + block;
}

INLINE void write_slots(Handover handover, uint sender, uint block, const long *slots) {
  volatile global int4 *vectors = first_vector(handover, sender, block);
  if (handover.narrow) FOR(i, RUNS / 4) {
    vectors[i * LAST_BLOCKS] = (int4)((int)slots[4 * i], (int)slots[4 * i + 1], (int)slots[4 * i + 2], (int)slots[4 * i + 3]);
  } else FOR(i, RUNS / 2) {
    ((volatile global long2 *)vectors)[i * LAST_BLOCKS] = (long2)(slots[2 * i], slots[2 * i + 1]);
  }
}

INLINE void read_slots(Handover handover, uint sender, long *slots) {
  volatile global int4 *vectors = first_vector(handover, sender, thread());
  if (handover.narrow) FOR(i, RUNS / 4) {
    const int4 packed = vectors[i * LAST_BLOCKS];
    FOR(j, 4) slots[4 * i + j] = j == 0 ? packed.x : j == 1 ? packed.y : j == 2 ? packed.z : packed.w;
  } else FOR(i, RUNS / 2) {
    const long2 packed = ((volatile global long2 *)vectors)[i * LAST_BLOCKS];
    FOR(j, 2) slots[2 * i + j] = j == 0 ? packed.x : packed.y;
  }
}

// Sends the thread's carries to the next pair of rows. From the last pair of rows, a carry goes to the top of the next
// column, which another thread holds. A block's runs (see carry_words.cl) are LAST_BLOCKS columns apart, so the last
// block's carry out of run r goes to the first block's run r + 1, mod RUNS.
INLINE void send_carries(Handover handover, uint sender, const long *carries) {
  if (sender < ROW_PAIRS - 1) {
    write_slots(handover, sender, thread(), carries);
    return;
  }
  const uint next_column = block_frequency(thread()) + 1;
  long moved[RUNS];
  FOR(run, RUNS) moved[run] = select(carries[run], carries[(run + RUNS - 1) % RUNS], (long)(next_column == LAST_BLOCKS));
  write_slots(handover, sender, frequency_block(next_column % LAST_BLOCKS), moved);
}

INLINE void receive_carries(long *carries, Handover handover, uint receiver, volatile global uint *status) {
  bool arrived;
  uint polls = 0;
  do {
    read_slots(handover, receiver - 1, carries);
    arrived = true;
    FOR(run, RUNS) arrived &= carries[run] != empty(handover);
  } while (!arrived && may_poll_again(++polls, status));

  long emptied[RUNS];
  FOR(run, RUNS) emptied[run] = empty(handover);
  write_slots(handover, receiver - 1, thread(), emptied);
}

// ---- The first group tells the last group, which overwrites the first pair of rows, that it has read those rows ----

INLINE void announce_first_group(Handover handover) { handover.flags[ROW_PAIRS] = 1; }

INLINE void await_first_group(Handover handover, volatile global uint *status) {
  for (uint polls = 1; !handover.flags[ROW_PAIRS] && may_poll_again(polls, status); ++polls) {}
  handover.flags[ROW_PAIRS] = 0;
}
