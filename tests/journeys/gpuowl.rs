//! The options of GpuOwl 6 and 7, and of PRPLL.
