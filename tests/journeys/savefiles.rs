//! Savefiles of other programs, and files that are not ours.
