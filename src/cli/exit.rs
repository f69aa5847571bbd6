//! Exit statuses (exit codes), and which error leads to which.

use crate::daemon::ipc::Failure;
use crate::{daemon, engine, opencl, work};

/// The error of a check, such as `verify` or `selftest`, that ran to its end and found a fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct CheckFailed(pub(super) String);

/// Converts the error that ends a worker into the [`Failure`] that it sends to the daemon.
pub(super) fn failure(error: &anyhow::Error) -> Failure {
    let cause = error.downcast_ref().or(match error.downcast_ref() {
        Some(work::Error::Engine(cause)) => Some(cause),
        _ => None,
    });
    let is_unfit = cause.is_some_and(|cause| match cause {
        engine::Error::OpenCl(cause) => {
            cause.is_no_opencl() || matches!(cause, opencl::Error::MemoryInUse { .. })
        }
        other => matches!(other, engine::Error::Unusable(_)),
    });
    let status = Status::of(error);
    let is_lasting = is_unfit || status != Status::NoUsableDevice;
    Failure { cause: format!("{error:#}"), status: Some(status as u8), is_lasting }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    CheckFailed = 1,
    BadInput = 2,
    NoUsableDevice = 3,
    UnusableFolder = 4,
}

impl Status {
    pub(super) fn of(error: &anyhow::Error) -> Self {
        None.or(error.downcast_ref().map(|CheckFailed(_)| Self::CheckFailed))
            .or(error.downcast_ref().map(Self::of_daemon))
            .or(error.downcast_ref().map(Self::of_work))
            .or(error.downcast_ref().map(Self::of_engine))
            .or(error.downcast_ref().map(Self::of_opencl))
            .unwrap_or(Self::BadInput)
    }

    fn of_daemon(error: &daemon::Error) -> Self {
        match error {
            daemon::Error::Folder(error) => Self::of_work(error),
            daemon::Error::Occupied { .. }
            | daemon::Error::Forbidden(_)
            | daemon::Error::Unanswered { .. } => Self::UnusableFolder,
            daemon::Error::Listen { .. } => Self::BadInput,
            daemon::Error::Child(failure) => [Self::BadInput, Self::UnusableFolder]
                .into_iter()
                .find(|&status| failure.status == Some(status as u8))
                .unwrap_or(Self::NoUsableDevice),
        }
    }

    fn of_work(error: &work::Error) -> Self {
        match error {
            work::Error::Engine(error) => Self::of_engine(error),
            work::Error::KeepsFailing { .. } => Self::NoUsableDevice,
            work::Error::File(file) if file.is_oversized() => Self::BadInput,
            work::Error::File(_)
            | work::Error::StartValue { .. }
            | work::Error::NoRoom(_)
            | work::Error::Locked(_) => Self::UnusableFolder,
        }
    }

    fn of_engine(error: &engine::Error) -> Self {
        match error {
            engine::Error::Unsupported(_) => Self::BadInput,
            engine::Error::Unusable(_) | engine::Error::WrongAnswer(_) => Self::NoUsableDevice,
            engine::Error::OpenCl(error) => Self::of_opencl(error),
        }
    }

    fn of_opencl(error: &opencl::Error) -> Self {
        match error {
            opencl::Error::Setting(_) => Self::BadInput,
            _ => Self::NoUsableDevice,
        }
    }
}
