//! Keeps troubles that repeat from flooding `--on-event`, whose command may send a mail each time.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::hook::HookEvent;
use crate::work::Incident;

/// The least time between two events on the same [`Subject`].
const QUIET_TIME: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct EventLimiter {
    quiet: HashMap<Subject, Quiet>,
    /// For each worker, the task and the proof power of its last `proof_lowered`.
    lowered: HashMap<usize, (String, u32)>,
}

/// An event for the command. `worker` is an index into the daemon's list.
pub(super) struct Due {
    pub(super) worker: usize,
    pub(super) event: HookEvent,
    /// How many events this one stands for, if it is of a kind that is limited.
    pub(super) count: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Errors(usize),
    Proofs(usize),
    /// All workers share the disk.
    Disk,
}

struct Quiet {
    since: Instant,
    /// The latest event that was held back.
    held: Option<Due>,
}

impl EventLimiter {
    /// Returns the event if it may go out now. Otherwise it is held for [`Self::release`], or
    /// dropped if it has no news.
    pub(super) fn admit(&mut self, worker: usize, event: HookEvent, now: Instant) -> Option<Due> {
        let subject = match &event {
            HookEvent::Incident(Incident::ErrorCaught { .. }) => Subject::Errors(worker),
            HookEvent::Incident(Incident::ProofLowered { work, power, .. }) => {
                // A test finds its lowered power anew each time that it resumes.
                let lowering = (work.clone(), *power);
                if self.lowered.insert(worker, lowering.clone()) == Some(lowering) {
                    return None;
                }
                Subject::Proofs(worker)
            }
            HookEvent::DiskRefused { .. } => Subject::Disk,
            _ => return Some(Due { worker, event, count: None }),
        };
        let held = self.quiet.get_mut(&subject).and_then(|quiet| quiet.held.take());
        let earlier = held.and_then(|held| held.count).unwrap_or(0);
        // A refusal is a state, which is reported over and over while it lasts. So it is neither
        // counted nor held: an hour later it may long be over.
        let count = (subject != Subject::Disk).then_some(earlier.saturating_add(1));
        let due = Due { worker, event, count };
        match self.quiet.get_mut(&subject).filter(|quiet| now < quiet.since + QUIET_TIME) {
            Some(quiet) => {
                quiet.held = count.map(|_| due);
                None
            }
            None => {
                self.quiet.insert(subject, Quiet { since: now, held: None });
                Some(due)
            }
        }
    }

    /// The held events whose quiet time is over, or all of them if the daemon `is_ending`.
    pub(super) fn release(&mut self, now: Instant, is_ending: bool) -> Vec<Due> {
        let release = |quiet: &mut Quiet| {
            let due = quiet.held.take_if(|_| is_ending || now >= quiet.since + QUIET_TIME)?;
            quiet.since = now;
            Some(due)
        };
        self.quiet.values_mut().filter_map(release).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error() -> HookEvent {
        HookEvent::Incident(Incident::ErrorCaught { work: "M11 PRP".into(), cause: String::new() })
    }

    fn lowered(power: u32) -> HookEvent {
        let (work, cause) = ("M11 PRP".into(), String::new());
        HookEvent::Incident(Incident::ProofLowered { work, power, cause })
    }

    /// The minute, worker and count of each event that goes out in five hours. `raised` gives the
    /// workers and events of a minute.
    fn sent(raised: impl Fn(u32) -> Vec<(usize, HookEvent)>) -> Vec<(u32, usize, Option<u32>)> {
        let (mut limiter, start, mut sent) = (EventLimiter::default(), Instant::now(), Vec::new());
        for minute in 0..=300 {
            let now = start + minute * Duration::from_secs(60);
            let admit = |(worker, event)| limiter.admit(worker, event, now);
            let mut due = Vec::from_iter(raised(minute).into_iter().filter_map(admit));
            due.extend(limiter.release(now, minute == 300));
            sent.extend(due.iter().map(|due| (minute, due.worker, due.count)));
        }
        sent
    }

    #[test]
    fn each_workers_first_error_goes_out_at_once_and_all_later_ones_are_counted() {
        let sent = sent(|minute| match minute {
            5 => vec![(0, error()), (1, error())],
            0..70 | 290 | 291 => vec![(0, error())],
            _ => Vec::new(),
        });
        let expected = [(0, 0, 1), (5, 1, 1), (60, 0, 60), (120, 0, 9), (290, 0, 1), (300, 0, 1)];
        assert_eq!(sent, expected.map(|(minute, worker, count)| (minute, worker, Some(count))));
    }

    #[test]
    fn a_proof_is_reported_once_for_each_power() {
        let sent = sent(|minute| vec![(0, lowered(if minute < 10 { 9 } else { 8 }))]);
        assert_eq!(sent, [(0, 0, Some(1)), (60, 0, Some(1))]);
    }

    #[test]
    fn a_refusing_disk_is_reported_hourly_for_the_rig_and_only_while_it_refuses() {
        let refused = |worker| (worker, HookEvent::DiskRefused { cause: String::new() });
        let sent = sent(|minute| (0..2).filter(|_| minute < 100).map(refused).collect());
        assert_eq!(sent, [(0, 0, None), (60, 0, None)]);
    }

    #[test]
    fn other_events_are_never_held() {
        assert_eq!(sent(|_| vec![(0, HookEvent::QueueEmpty)]).len(), 301);
    }
}
