//! Monitoring of a daemon: the status file, the Prometheus metrics and the queue's time left (ETA).

pub(crate) mod http;
pub(crate) mod line_state;
pub(crate) mod metrics;
pub(crate) mod pauses;
pub(crate) mod position;
pub(crate) mod publisher;
pub(crate) mod queue_eta;
mod queue_lines;
mod schedule;
pub(crate) mod snapshot;
pub(crate) mod unqueued;
