//! Checkpoints and proof residues, also on disks that fail or fill.

#[cfg(unix)]
mod disk_budget;
#[cfg(unix)]
mod failed_reads;
#[cfg(unix)]
mod failed_writes;
mod proof_folder;
mod residue_dir;
mod savefiles;

use std::process::Command;

use crate::common::Scratch;
use crate::stand_in;

/// The binary, with its work folder on the disk of `stand_in/disk.rs`, whose flag is `../flag`.
pub fn on_faulty_disk(scratch: &Scratch, arguments: &str, fault: &str) -> Command {
    let mut command = scratch.command(arguments);
    command.env("LD_PRELOAD", stand_in::disk()).env("DISK_FAULT", fault);
    command.env("DISK", scratch.path("").canonicalize().unwrap());
    command.env("DISK_FLAG", scratch.path("../flag"));
    command
}
