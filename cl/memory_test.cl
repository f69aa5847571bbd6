// The pattern test of a device's memory, for `selftest --duration`. This file is a program of its own.
//
// Pass n checks that each word still holds pattern n - 1, and writes pattern n. The host defines WORDS_EACH.
// A launch covers one buffer of WORDS_EACH words for each thread.

// The indexes in `counts`.
#define WRONG_WORDS 0
#define CHECKED_GROUPS 1

// An odd pass writes the complement of the pass before, so that each bit is tried as 0 and as 1. Half of the patterns
// differ for every word, which exposes two addresses that reach one cell. The others are solid or alternating bits.
static ulong pattern(ulong word, uint pass) {
  ulong mixed = (word + 1) * 0x9e3779b97f4a7c15ul + pass / 2;
  mixed = (mixed ^ mixed >> 32) * 0xd1342543de82ef95ul;
  uint kind = pass / 2 % 4;
  ulong bits = kind == 1 ? 0 : kind == 3 ? 0x5555555555555555ul : mixed ^ mixed >> 29;
  return pass % 2 ? ~bits : bits;
}

// `first` numbers the buffer's first word among the words of all buffers.
kernel void write_pattern(global ulong *words, ulong first) {
  for (uint i = 0; i < WORDS_EACH; i++) {
    size_t at = get_global_id(0) + i * get_global_size(0);
    words[at] = pattern(first + at, 0);
  }
}

// The groups count themselves, so that a device that runs nothing cannot pass.
kernel void check_pattern(global ulong *words, ulong first, uint pass, global uint *counts) {
  uint wrong = 0;
  for (uint i = 0; i < WORDS_EACH; i++) {
    size_t at = get_global_id(0) + i * get_global_size(0);
    wrong += words[at] != pattern(first + at, pass - 1);
    words[at] = pattern(first + at, pass);
  }
  if (wrong) atomic_add(&counts[WRONG_WORDS], wrong);
  if (get_local_id(0) == 0) atomic_inc(&counts[CHECKED_GROUPS]);
}
