//! The record of finished work: which card ran each task, for how long, and with what errors.
//!
//! While a task runs, a [`Meter`] keeps its use of each card in the task's folder. The delivery of
//! its result then has a [`Recording`] move those figures into `history.jsonl`.

mod entry;
mod file;
mod meter;
mod totals;
mod trend;
mod usage;

pub(crate) use self::entry::Entry;
pub(crate) use self::file::{Recording, read};
pub(crate) use self::meter::Meter;
pub(crate) use self::totals::CardTotals;
pub(crate) use self::usage::{CardUsage, Setup};
