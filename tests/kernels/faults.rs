//! Kernels that go wrong, made by wrapping one of their functions in a macro.

use crate::common::{Finished, Scratch};
use crate::{PRIME, assert_logged};

/// The rounded sums of the 512-word transform are off by one where `condition` holds.
fn misrounding(condition: &str) -> Scratch {
    let wrapper = format!(
        "#if WORDS == 512
        INLINE Sum misround(Sum sum) {{ return sum + ({condition}); }}
        #define unweigh(a, b, c, d, e) misround(unweigh(a, b, c, d, e))
        #endif"
    );
    Scratch::prebuilt().with_kernel_ending("carry_sums_fp64.cl", &wrapper)
}

/// Runs a Lucas-Lehmer test in which the second group sends no carries where `condition` holds.
fn test_losing_carries(condition: &str) -> Finished {
    let wrapper = format!(
        "#define send_carries(handover, sender, carries) \
        if (!(sender == 1 && {condition})) send_carries(handover, sender, carries)"
    );
    test_with_short_waits("carry_handover.cl", &wrapper, "FUSED=0")
}

/// Runs a fused Lucas-Lehmer test in which a pass expects more progress than was made, where
/// `condition` holds. `ending` is more text for the kernels.
fn test_losing_progress(condition: &str, ending: &str) -> Finished {
    let wrapper = format!(
        "#define pass_barrier(a, b, c, d, e, f, done) \
        pass_barrier(a, b, c, d, e, f, done + ({condition}))\n{ending}"
    );
    test_with_short_waits("fused_barrier.cl", &wrapper, "FUSED=1")
}

fn test_with_short_waits(file: &str, ending: &str, define: &str) -> Finished {
    let scratch =
        Scratch::new().with_devices("cpu").with_one_core().with_kernel_ending(file, ending);
    let defines = ["HANDOVER=1", "MAX_POLLS=99", "ROWS=4x4", "COLUMNS=4x4", define];
    let defines = defines.join(" --define ");
    scratch.run(&format!("ll {PRIME} --shift 1 --kernel-dir cl --define {defines}"))
}

#[test]
fn a_wrong_kernel_is_never_used() {
    let scratch = misrounding("as_ulong(sum) % 64 == 1");
    let cause = "wrong answer to a known problem";
    scratch.run(&format!("prp {PRIME} --engine fp64 --kernel-dir cl")).failed(3, cause);
    scratch.run(&format!("selftest {PRIME} --engine fp64 --kernel-dir cl")).failed(1, cause);
    assert_eq!(scratch.names("../cache/mersennary/kernels"), [""; 0]);
}

/// Stage 2 must find a factor here, and only stage 2 subtracts one multiplicand from another.
#[test]
fn a_wrong_difference_of_multiplicands_never_hides_a_factor() {
    let scratch = Scratch::new().with_kernel_ending("kernels_columns.cl", "");
    let right = scratch.read("cl/kernels_columns.cl");
    let wrong = right.replace("return sub(point, ", "return add(point, ");
    assert_ne!(wrong, right);
    scratch.write("cl/kernels_columns.cl", wrong);
    let run = scratch.run("pm1 44159 --b1 23 --b2 31 --engine fp64 --kernel-dir cl");
    run.failed(3, "wrong answer to a known problem");
}

/// A root of unity in the rows' table changes its sign, which spoils every transform from then on.
#[test]
fn a_flip_in_a_table_does_not_move_the_test_to_a_longer_transform() {
    let run_flipped = |launch: u32| {
        let scratch = Scratch::prebuilt().with("OPENCL_DYLIB_PATH", crate::stand_in::flip());
        scratch
            .with("FLIP", format!("{launch} 1 {}", 128 * 5 + 63))
            .run(&format!("prp {PRIME} --iters 2000"))
    };
    let is_in_table = |run: &Finished| run.stderr.contains("argument 1 of rows_to_words");
    let run = (2000..2020).map(run_flipped).find(is_in_table).unwrap();
    assert_logged(&run, "going back to");
    assert!(!run.stderr.contains("moving to"), "{}", run.stderr);
    run.succeeded();
}

/// Like a transform that is a little too short, this one fails rarely and always in the same places.
#[test]
fn an_error_that_repeats_ends_on_a_longer_transform() {
    let run =
        misrounding("as_ulong(sum) % 500009 == 12345").run(&format!("prp {PRIME} --kernel-dir cl"));
    assert_logged(&run, "errors repeated at 512 words");
    let result = run.json();
    assert_eq!((&result["status"], &result["fft-length"]), (&"P".into(), &1024.into()));
}

/// The known-answer check subtracts from another word.
#[test]
fn a_wait_that_runs_out_is_reported_and_the_test_goes_on_without_waits() {
    let run = test_losing_carries("step.subtracted_word == 100");
    assert_eq!(run.stderr.matches("waited too long").count(), 1, "{}", run.stderr);
    assert_eq!(run.stderr.matches("going back to").count(), 1, "{}", run.stderr);
    let result = run.json();
    assert_eq!((&result["status"], &result["fft-length"]), (&"P".into(), &512.into()));
}

#[test]
fn a_device_on_which_waits_never_work_starts_without_them() {
    let run = test_losing_carries("true");
    assert_logged(&run, "trying again without waits");
    assert_logged(&run, "problem from FP64, 512 words of 19.42 bits (rows 4x4, columns 4x4) in");
    let result = run.json();
    assert_eq!((&result["status"], &result["error-code"]), (&"P".into(), &"00000000".into()));
}

/// The known-answer check subtracts from another word.
#[test]
fn a_wait_for_a_pass_that_runs_out_costs_only_the_fusing() {
    let run = test_losing_progress("steps.of[squaring].subtracted_word == 100", "");
    assert_eq!(run.stderr.matches("waited too long").count(), 1, "{}", run.stderr);
    assert_logged(&run, "going on without fused passes");
    assert_eq!(run.stderr.matches("going back to").count(), 1, "{}", run.stderr);
    let result = run.json();
    assert_eq!((&result["status"], &result["fft-length"]), (&"P".into(), &512.into()));
}

/// On a GPU most groups do not wait, and only check afterwards that they did not need to.
#[test]
#[ignore = "builds three programs of its own"]
fn slow_a_group_that_starts_before_its_inputs_are_done_is_noticed() {
    let run = test_losing_progress("true", "#define await_previous_pass(pass, late)");
    assert_logged(&run, "trying again without fused passes");
    assert!(!run.stderr.contains("without waits"), "{}", run.stderr);
    let result = run.json();
    assert_eq!((&result["status"], &result["error-code"]), (&"P".into(), &"00000000".into()));
}

#[test]
fn a_fused_kernel_that_does_not_build_costs_only_the_fusing() {
    let run = test_with_short_waits("kernel_fused.cl", "#error refused", "FUSED=1");
    assert_logged(&run, "trying again without fused passes");
    assert_logged(&run, "(rows 4x4, columns 4x4) in");
    assert_eq!(run.json()["status"], "P");
}
