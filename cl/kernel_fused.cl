// Many squarings in one launch, in FP64. A group's id tells its squaring, its pass, and its piece of that pass.
//
// That saves the host nearly all its launches, and lets a pass start loading while the one before it ends. A group
// waits only for groups with lower ids, which a GPU starts first. Both passes have the same threads and registers.

#define GROUPS_PER_SQUARING (TILES + ROW_GROUPS)

// What the row pass does in each squaring of the launch.
typedef struct {
  Step of[MOST_STEPS];
} Steps;

// `progress` must be zero at the start: see fused_barrier.cl. Tripled steps send their carries through `wide_inboxes`.
KERNEL square_fused(global Part *matrix, const global Part *row_roots, const global Part *weights,
                    volatile global int4 *inboxes, volatile global int4 *wide_inboxes, volatile global uint *flags,
                    volatile global uint *status, const global Part *column_roots, const global Part *restrict twists,
                    volatile global int *progress, Steps steps) {
  local union {
    Shared_rows rows;
    Shared_columns columns;
  } shared;
  volatile local int own_progress;
  const uint group = get_group_id(0), squaring = group / GROUPS_PER_SQUARING, rest = group % GROUPS_PER_SQUARING;
  const bool is_in_rows = rest >= TILES;
  const uint index = is_in_rows ? rest - TILES : rest;
  const int done = squaring * (PROGRESS_OF(TILES) + PROGRESS_OF(ROW_GROUPS)) + (is_in_rows ? PROGRESS_OF(TILES) : 0);
  PassBarrier pass = pass_barrier(progress, status, &own_progress, index, is_in_rows ? ROW_GROUPS : TILES,
                                  is_in_rows ? TILES : ROW_GROUPS, done);

  // Each kind of step has its own copy of the row pass, so that the compiler drops what that kind does not need.
  const Step step = steps.of[squaring], measured = {false, true, step.subtracted_word, step.subtracted_bit};
  const Handover handover = {inboxes, flags, NARROW_CARRY}, wide = {wide_inboxes, flags, false};
  if (!is_in_rows) square(matrix, column_roots, twists, &shared.columns, index, &pass, false);
  else if (step.measured) carry_between_groups(matrix, row_roots, weights, handover, status, measured, &shared.rows, index, &pass);
  else if (step.tripled) carry_between_groups(matrix, row_roots, weights, wide, status, TRIPLED_STEP, &shared.rows, index, &pass);
  else carry_between_groups(matrix, row_roots, weights, handover, status, PLAIN_STEP, &shared.rows, index, &pass);
}
