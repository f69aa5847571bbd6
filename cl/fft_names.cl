// The names of the FFT's types and functions. OpenCL C has no templates, so the host includes a file once for each pass
// or stage that it serves, and these macros give each copy its own names: `Shared_rows`, `dft_rows_1`. Stage 0 is
// included last, so in later files a plain name such as `dft` means the function of stage 0.

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define OF_PASS(name) JOIN(name##_, PASS)
#define OF_STAGE(name) JOIN(JOIN(name##_, PASS), JOIN(_, STAGE))
#define OF_NEXT_STAGE(name) JOIN(JOIN(name##_, PASS), JOIN(_, NEXT_STAGE))

// ---- fft_line.cl ----

#define block_frequency OF_PASS(block_frequency)
#define frequency_block OF_PASS(frequency_block)
#define is_worth_prefetching OF_PASS(is_worth_prefetching)
#define keeps_all OF_PASS(keeps_all)
#define Sliced OF_PASS(Sliced)
#define Sliceable OF_PASS(Sliceable)
#define to_slices OF_PASS(to_slices)
#define from_slices OF_PASS(from_slices)
#define Shared OF_PASS(Shared)
#define opaque_zero OF_PASS(opaque_zero)
#define opaque_true OF_PASS(opaque_true)
#define opaque_thread OF_PASS(opaque_thread)
#define clear_spare_slots OF_PASS(clear_spare_slots)
#define load_root OF_PASS(load_root)
#define load_twist OF_PASS(load_twist)
#define set_up_shared OF_PASS(set_up_shared)

// ---- fft_last_stage.cl ----

#define holds_last_block OF_PASS(holds_last_block)
#define last_block OF_PASS(last_block)
#define works_in_last_stage OF_PASS(works_in_last_stage)
#define last_slot OF_PASS(last_slot)
#define LastTwiddles OF_PASS(LastTwiddles)
#define is_loaded OF_PASS(is_loaded)
#define load_last_roots OF_PASS(load_last_roots)
#define complete_last_twiddles OF_PASS(complete_last_twiddles)
#define pairing_factor OF_PASS(pairing_factor)
#define forward_last_stage OF_PASS(forward_last_stage)
#define inverse_last_stage OF_PASS(inverse_last_stage)

// ---- fft_butterfly.cl ----

#define radix_roots OF_STAGE(radix_roots)
#define radix_root OF_STAGE(radix_root)
#define times_radix_root OF_STAGE(times_radix_root)
#define needs_reducing OF_STAGE(needs_reducing)
#define inner_dft OF_STAGE(inner_dft)
#define outer_dft OF_STAGE(outer_dft)
#define dft OF_STAGE(dft)
#define twiddled_dft OF_STAGE(twiddled_dft)

// ---- fft_stage.cl ----

#define dealt OF_STAGE(dealt)
#define is_mirrored OF_STAGE(is_mirrored)
#define butterfly OF_STAGE(butterfly)
#define has_batch OF_STAGE(has_batch)
#define block OF_STAGE(block)
#define slot OF_STAGE(slot)
#define put OF_STAGE(put)
#define take OF_STAGE(take)
#define sync OF_STAGE(sync)
#define begin_exchange OF_STAGE(begin_exchange)
#define end_exchange OF_STAGE(end_exchange)
#define shared_twiddle OF_STAGE(shared_twiddle)
#define forward_stage OF_STAGE(forward_stage)
#define inverse_stage OF_STAGE(inverse_stage)
#define forward_later_stages OF_STAGE(forward_later_stages)
#define inverse_later_stages OF_STAGE(inverse_later_stages)
