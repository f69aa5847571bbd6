//! Monitoring of a daemon: the status file, the Prometheus metrics and the queue's time left (ETA).

pub(crate) mod http;
pub(crate) mod metrics;
pub(crate) mod pauses;
pub(crate) mod publisher;
pub(crate) mod queue_eta;
pub(crate) mod snapshot;
