//! What interrupts a run: a hardware or round-off fault, a bad checkpoint, a stop request, or an
//! error that ends the run.

use crate::engine;
use crate::gimps::ErrorCounts;
use crate::work::Error;

pub(crate) type Result<T, E = Interrupt> = std::result::Result<T, E>;

pub(crate) enum Interrupt {
    /// The engine's state is suspect, so the run must roll back to its last checked state.
    Fault(Fault),
    /// The checkpoint that the run resumed from is wrong. The text says why.
    BadCheckpoint(&'static str),
    Stopped,
    Failed(Error),
}

impl From<Fault> for Interrupt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<engine::Error> for Interrupt {
    fn from(error: engine::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// Evidence that the engine's registers are wrong.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the Gerbicz check failed")]
    Gerbicz,
    #[error("the Jacobi check failed")]
    Jacobi,
    #[error("round-off reached {0:.3}")]
    Roundoff(f32),
    #[error("the data was zeroed")]
    Zeroed,
    #[error("the engine reported a fault")]
    Reported,
    #[error("the engine gave two answers for one value")]
    Inconsistent,
    #[error("the engine disagreed with the host")]
    Wrong,
}

impl Fault {
    pub(crate) fn count(self, errors: &mut ErrorCounts) {
        let count = match self {
            Self::Gerbicz => &mut errors.gerbicz,
            Self::Jacobi => &mut errors.jacobi,
            Self::Roundoff(_) => &mut errors.roundoff,
            Self::Zeroed => &mut errors.zeroed,
            Self::Reported | Self::Inconsistent | Self::Wrong => &mut errors.device,
        };
        *count = count.saturating_add(1);
    }
}
