//! The file formats that GIMPS programs share: work lines, results and proofs.

mod assignment;
mod error_counts;
pub(crate) mod proof;
mod result;
mod results_file;
mod task;
pub(crate) mod text;
mod work_file;

pub(crate) use assignment::{Aid, Assignment};
pub(crate) use error_counts::ErrorCounts;
pub(crate) use result::{Finding, Identity, PublishedProof, TaskResult, json_line};
pub(crate) use results_file::missing_from_results;
pub(crate) use task::{Factors, Hundredths, Pm1Params, Task, TaskId, Work, WorkType};
pub(crate) use work_file::{ParsedLine, WorkFile};
