//! No assignment and no result goes astray among the work files.
