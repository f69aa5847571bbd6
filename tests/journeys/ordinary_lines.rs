//! Work lines as other GIMPS programs write them.
