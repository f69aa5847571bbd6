//! The end of a P-1 attempt, whose last GCD runs on the host while the device takes other work.

use std::path::Path;
use std::time::SystemTime;

use crate::gimps::{FactoringResult, Identity};
use crate::store::task_dir::TaskLock;
use crate::work::{Factoring, PendingGcd, Test};
use crate::worktodo::Order;
use crate::worktodo::pending_result::{Origin, PendingResult};

pub(crate) struct Attempt {
    pub(crate) order: Order,
    pub(crate) task_lock: TaskLock,
    pub(crate) origin: Origin,
    pub(super) pending_gcd: PendingGcd,
    /// The test that owed it, which a factor cancels.
    pub(super) owed_by: Option<Test>,
}

/// A result that is ready to go out.
pub(super) struct Closed {
    pub(crate) pending_result: PendingResult,
    pub(crate) cancelled: Option<Test>,
}

/// Takes the attempt out of its place if its GCD is over before `give_up` says so.
pub(super) fn close(
    attempt: &mut Option<Attempt>,
    folder: &Path,
    identity: &Identity,
    give_up: impl Fn() -> bool,
) -> Option<Closed> {
    let Factoring { bounds, factors, errors, length } =
        attempt.as_ref()?.pending_gcd.wait(give_up)?;
    let Attempt { order, task_lock, origin, owed_by, .. } = attempt.take()?;
    let result = FactoringResult {
        exponent: order.test.exponent(),
        b1: bounds.b1,
        b2: bounds.b2,
        factors: &factors,
        known_factors: &order.variant.factors(),
        errors,
        length,
    };
    let line = result.line(identity, origin.aid(), SystemTime::now());
    let cancelled = owed_by.filter(|_| !factors.is_empty());
    let pending_result = PendingResult::begin(folder, task_lock, order.work(), line, false, origin);
    Some(Closed { pending_result: pending_result.with_factors(factors), cancelled })
}
