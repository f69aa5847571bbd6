//! From a line in a work file to one result in a results file.

mod assignments;
mod autoprimenet;
mod files;
mod kills;
mod line_forms;
mod pool;
mod real_autoprimenet;
mod recovery;
