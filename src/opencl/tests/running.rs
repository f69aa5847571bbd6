//! Tests of buffers, kernel arguments and the command queue.

use std::ptr;
use std::time::Duration;

use super::super::handle::Handle;
use super::*;

const LEN: usize = 64;

/// A kernel that does x <- x * factor + table, so that a wrong order of launches or a stale
/// argument changes the result.
fn step_kernel(context: &Context) -> Kernel {
    let source = source(
        "kernel void step_on(global ulong *x, global const ulong *table, uint factor) {
            size_t i = get_global_id(0);
            x[i] = x[i] * factor + table[i];
        }",
    );
    context.build(&source, &BuildSettings::default()).unwrap().kernel("step_on").unwrap()
}

#[test]
fn commands_run_in_order_with_their_own_arguments() {
    let context = context();
    let (kernel, mut queue) = (step_kernel(&context), Queue::new(&context, false).unwrap());
    let (x, copy) = (context.buffer::<u64>(LEN).unwrap(), context.buffer(LEN).unwrap());
    let mut expected: Vec<u64> = (0..LEN as u64).collect();
    let mut host = context.pinned(LEN + 1).unwrap();
    host[..LEN].copy_from_slice(&expected);
    queue.write(&x, &host).unwrap();
    for round in 0..100 {
        // Each round makes a new buffer, which may well get the previous buffer's address.
        let table = context.table(&[round; LEN]).unwrap();
        for factor in [3u32, 3, 5, 7, 7].repeat(6) {
            let args = [(&x).into(), (&table).into(), Arg::value(&factor)];
            queue.launch(&kernel, LEN / 16, 16, &args).unwrap();
            expected
                .iter_mut()
                .for_each(|x| *x = x.wrapping_mul(factor.into()).wrapping_add(round));
        }
    }
    queue.copy(&copy, &x).unwrap();
    queue.fill(&x, 9).unwrap();
    queue.read(&copy, &mut host).unwrap();
    assert_eq!(host[..LEN], expected);
    queue.read(&x, &mut host).unwrap();
    assert_eq!((&host[..LEN], host[LEN]), (&[9; LEN][..], 0));
    assert_eq!(queue.take_profile().unwrap(), []);
}

#[test]
fn a_profile_counts_every_call_once() {
    let context = context();
    let (kernel, mut queue) = (step_kernel(&context), Queue::new(&context, true).unwrap());
    let (x, table) = (context.buffer::<u64>(LEN).unwrap(), context.table(&[1u64; LEN]).unwrap());
    queue.fill(&x, 0).unwrap();
    for _ in 0..500 {
        queue
            .launch(&kernel, LEN / 16, 16, &[(&x).into(), (&table).into(), Arg::value(&3u32)])
            .unwrap();
    }
    let times = queue.take_profile().unwrap();
    let calls: Vec<_> = times.iter().map(|time| (time.name, time.calls)).collect();
    assert_eq!(calls, [("(fill)", 1), ("step_on", 500)]);
    assert!(times[1].total > Duration::ZERO);
    assert_eq!(queue.take_profile().unwrap(), []);
}

#[test]
fn errors_name_the_call_and_the_code() {
    let context = context();
    let (kernel, mut queue) = (step_kernel(&context), Queue::new(&context, false).unwrap());
    let x = context.buffer::<u64>(LEN).unwrap();
    let mut message =
        |size, args: &[Arg]| queue.launch(&kernel, 1, size, args).unwrap_err().to_string();
    assert_eq!(
        message(1, &[(&x).into(), (&x).into(), Arg::value(&3u64)]),
        "clSetKernelArg 2 of step_on failed: CL_INVALID_ARG_SIZE (-51)"
    );
    let largest = context.device().info().max_group_size.unwrap();
    let oversized = message(2 * largest, &[(&x).into(), (&x).into(), Arg::value(&3u32)]);
    assert!(oversized.starts_with("clEnqueueNDRangeKernel for step_on"), "{oversized}");
    assert!(oversized.contains("CL_INVALID_WORK_"), "{oversized}");
    // Given too few arguments, the driver would silently reuse those of the previous launch.
    assert!(message(1, &[(&x).into()]).contains("1 of its 3 arguments"));
}

#[test]
fn memory_needs_are_held_against_the_devices_limits() {
    let context = context();
    let info = context.device().info();
    let (memory, largest) = (info.memory.unwrap(), info.max_allocation.unwrap());
    context.check_memory(1 << 20, largest).unwrap();
    for (total, buffer, needed) in [(memory + 1, 1, memory + 1), (1, largest + 1, largest + 1)] {
        let error = context.check_memory(total, buffer).unwrap_err();
        assert!(matches!(error, Error::TooLarge { needed: n, .. } if n == needed), "{error}");
    }
}

#[test]
fn a_failed_release_does_not_panic() {
    // SAFETY: the release function ignores its argument.
    drop(unsafe { Handle::new(ptr::null_mut(), |_| Err(-5)) });
}
