//! The checkpoint files of one test.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::checkpoint::{Checkpoint, Form};
use super::durable;
use super::savefile::{self, Unreadable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extension {
    Prp,
    Ll,
    Cert,
    /// The stages of P-1, whose files serve only their own bounds.
    Stage1 {
        b1: u32,
    },
    Stage2 {
        b1: u32,
        b2: u32,
    },
}

impl Extension {
    /// Those of the P-1 checkpoints in a folder.
    pub(crate) fn of_stages_in(folder: &Path) -> Vec<Self> {
        let parse = |name: &str| match name.split(['-', '.']).collect::<Vec<_>>()[..] {
            [_, _, b1, "stage1"] => Some(Self::Stage1 { b1: b1.parse().ok()? }),
            [_, _, b1, b2, "stage2"] => {
                Some(Self::Stage2 { b1: b1.parse().ok()?, b2: b2.parse().ok()? })
            }
            _ => None,
        };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| parse(entry.file_name().to_str()?)).collect()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub(crate) struct Error {
    pub(crate) path: PathBuf,
    pub(crate) cause: io::Error,
}

/// Only the holder of the folder's lock may use one.
#[derive(Clone)]
pub(crate) struct Shelf {
    folder: PathBuf,
    exponent: u32,
    extension: Extension,
}

impl Shelf {
    /// Clears away what a killed process left half written.
    pub(crate) fn open(folder: &Path, exponent: u32, extension: Extension) -> Result<Self, Error> {
        let shelf = Self { folder: folder.to_owned(), exponent, extension };
        for name in shelf.names()? {
            if name.ends_with(durable::UNFINISHED_SUFFIX) {
                durable::discard(&folder.join(name));
            }
        }
        shelf.adopt_unverified();
        Ok(shelf)
    }

    /// Files PRPLL's newest savefile with the rest. It was never checked, but resuming checks every
    /// savefile. Left as it is, it would send PRPLL back to its iteration on a later return.
    fn adopt_unverified(&self) {
        let path = self.folder.join(format!("{}-unverified.prp", self.exponent));
        let Ok(bytes) = fs::read(&path) else { return };
        let iteration = savefile::decode(&bytes).map(|found| found.state.iteration);
        match iteration.ok().filter(|&k| k > 0).map(|k| self.path(k)) {
            Some(name) if !name.exists() => drop(fs::rename(&path, name)),
            _ => durable::discard(&path),
        }
    }

    pub(crate) fn path(&self, iteration: u32) -> PathBuf {
        self.named(format_args!("{}-{iteration:09}", self.exponent))
    }

    /// The file for a state that a stop left no time to check.
    pub(crate) fn unchecked_path(&self) -> PathBuf {
        self.named(format_args!("unchecked-{}", self.exponent))
    }

    fn named(&self, stem: impl Display) -> PathBuf {
        let extension = match self.extension {
            Extension::Prp => "prp",
            Extension::Ll => "ll",
            Extension::Cert => "cert",
            Extension::Stage1 { b1 } => &format!("{b1}.stage1"),
            Extension::Stage2 { b1, b2 } => &format!("{b1}-{b2}.stage2"),
        };
        self.folder.join(format!("{stem}.{extension}"))
    }

    /// The newest sound checkpoint in the range. Damaged ones on the way to it are set aside.
    pub(crate) fn newest(&self, range: &RangeInclusive<u32>) -> Result<Option<Checkpoint>, Error> {
        for iteration in self.iterations()?.into_iter().filter(|k| range.contains(k)) {
            let path = self.path(iteration);
            match fs::read(&path).map(|bytes| savefile::decode(&bytes)) {
                Ok(Ok(found)) if self.fits(&found, iteration) => return Ok(Some(found)),
                Ok(Ok(_)) => self.set_aside(iteration, "its header does not match its name")?,
                Ok(Err(Unreadable::Damaged(why))) => self.set_aside(iteration, why)?,
                Ok(Err(newer)) => return Err(Error { path, cause: io::Error::other(newer) }),
                // The file may well be sound, so passing over it would throw work away.
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                    return Err(Error { path, cause });
                }
                Err(cause) => self.set_aside(iteration, cause)?,
            }
        }
        Ok(None)
    }

    pub(crate) fn set_aside(&self, iteration: u32, why: impl Display) -> Result<(), Error> {
        let path = self.path(iteration);
        let bad = path.with_added_extension("bad");
        log::warn!("setting a checkpoint aside as {}: {why}", bad.display());
        match fs::rename(&path, bad) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error { path, cause }),
            _ => Ok(()),
        }
    }

    pub(super) fn write(&self, checkpoint: &Checkpoint) -> Result<(), Error> {
        let path = self.path(checkpoint.state.iteration);
        fs::create_dir_all(&self.folder)
            .and_then(|()| durable::replace(&path, &savefile::encode(checkpoint)))
            .map_err(|cause| Error { path, cause })
    }

    pub(super) fn remove(&self, iteration: u32) {
        durable::discard(&self.path(iteration));
    }

    /// Newest first.
    pub(super) fn iterations(&self) -> Result<Vec<u32>, Error> {
        let iteration = |name: String| {
            let iteration = name.split(['-', '.']).nth(1)?.parse().ok()?;
            self.path(iteration).ends_with(name).then_some(iteration)
        };
        let mut iterations: Vec<u32> = self.names()?.into_iter().filter_map(iteration).collect();
        iterations.sort_unstable_by(|a, b| b.cmp(a));
        Ok(iterations)
    }

    /// The names in the folder that begin with the exponent.
    fn names(&self) -> Result<Vec<String>, Error> {
        let prefix = format!("{}-", self.exponent);
        let entries: Vec<fs::DirEntry> = fs::read_dir(&self.folder)
            .and_then(Iterator::collect)
            .map_err(|cause| Error { path: self.folder.clone(), cause })?;
        let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter(|name| name.starts_with(&prefix)).collect())
    }

    fn fits(&self, Checkpoint { state, .. }: &Checkpoint, iteration: u32) -> bool {
        let extension = match state.form {
            Form::Gerbicz { start: None, .. } => Extension::Prp,
            Form::Gerbicz { start: Some(_), .. } => Extension::Cert,
            Form::Ll { .. } => Extension::Ll,
            Form::Stage1 { b1, .. } => Extension::Stage1 { b1 },
            Form::Stage2 { b1, b2, .. } => Extension::Stage2 { b1, b2 },
        };
        (state.residue.exponent(), state.iteration, extension)
            == (self.exponent, iteration, self.extension)
    }
}
