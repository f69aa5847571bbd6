//! Tells a listener, from any thread, of an error that a test caught or a proof power that dropped.

use std::fmt::Display;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::gimps::TaskId;

pub(crate) static ON_INCIDENT: OnceLock<fn(Incident)> = OnceLock::new();

/// A mishap that a task outlives, and that its owner may want to hear of. Serialized, it is an
/// event of `--on-event`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Incident {
    ErrorCaught { work: String, cause: String },
    ProofLowered { work: String, power: u32, cause: String },
}

pub(super) fn error_caught(task_id: TaskId, cause: impl Display) {
    report(Incident::ErrorCaught { work: task_id.to_string(), cause: cause.to_string() });
}

pub(super) fn proof_lowered(task_id: TaskId, power: u32, cause: impl Display) {
    report(Incident::ProofLowered { work: task_id.to_string(), power, cause: cause.to_string() });
}

fn report(incident: Incident) {
    if let Some(listener) = ON_INCIDENT.get() {
        listener(incident);
    }
}
