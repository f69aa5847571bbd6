//! Tests that share a disk share its room.
