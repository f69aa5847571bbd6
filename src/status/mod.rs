//! What a daemon shows of itself: the status file, the metrics and the time left.

pub(crate) mod http;
pub(crate) mod metrics;
pub(crate) mod publisher;
pub(crate) mod queue_eta;
pub(crate) mod snapshot;
