//! The file formats that GIMPS programs share: work lines, results and locks.

mod assignment;
mod autoprimenet;
mod lock;
pub(crate) mod proof;
mod result;
mod task;
pub(crate) mod text;
mod work_file;

pub(crate) use assignment::{Aid, Assignment};
pub(crate) use autoprimenet::AutoPrimeNet;
pub(crate) use lock::Lock;
pub(crate) use result::{FactoringResult, Finding, Identity, ProofFile, missing_from_results};
pub(crate) use task::{Factors, Hundredths, Pm1Params, Task, Work};
pub(crate) use work_file::{ParsedLine, WorkFile};
