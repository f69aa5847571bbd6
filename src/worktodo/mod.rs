//! A worker's side of the work files: lines coming in, and results going out.

mod add_file;
pub(crate) mod files;
mod late_lines;
pub(crate) mod line_reader;
pub(crate) mod pending_result;
pub(crate) mod queue;
pub(crate) mod recovery;
mod removal;
pub(crate) mod results;
mod skipped;
mod writers;

use std::io;
use std::path::{Path, PathBuf};

use crate::gimps::{Factors, Task, Work};
use crate::store::disk_retry::{self, MaybeTransient};
use crate::work::{self, Kind, Test, Variant};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Work(#[from] work::Error),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot use {}: {cause}", path.display())]
    Oversized { path: PathBuf, cause: io::Error },
    #[error("{0} is being run in this work folder by another process")]
    Locked(Test),
}

impl MaybeTransient for Error {
    fn is_transient(&self) -> bool {
        match self {
            Self::Work(error) => error.is_transient(),
            Self::File { cause, .. } => cause.is_transient(),
            _ => false,
        }
    }
}

impl Error {
    /// The file or folder at fault, if the rest of the work folder can still be used.
    fn unusable_path(&self, folder: &Path) -> Option<&Path> {
        use work::Error::{Folder, StartValue};
        let (Self::File { path, cause }
        | Self::Oversized { path, cause }
        | Self::Work(Folder { path, cause } | StartValue { path, cause })) = self
        else {
            return None;
        };
        let is_lasting = !cause.is_transient() || cause.kind() == io::ErrorKind::PermissionDenied;
        (is_lasting && check_folder(folder).is_ok()).then_some(path)
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Attaches a path to an I/O error.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| match cause.kind() {
        // A limit that the system sets has a code, and may pass.
        io::ErrorKind::FileTooLarge if cause.raw_os_error().is_none() => {
            Error::Oversized { path: path.to_owned(), cause }
        }
        _ => Error::File { path: path.to_owned(), cause },
    }
}

/// Fails unless files can be created in `folder`, or could be if the disk had room.
pub(crate) fn check_folder(folder: &Path) -> Result<()> {
    std::fs::read_dir(folder)
        .and_then(|_| tempfile::tempfile_in(folder))
        .map(drop)
        .or_else(|error| if disk_retry::is_full(&error) { Ok(()) } else { Err(error) })
        .map_err(at(folder))
}

/// A test that can be run, and what its result is to say.
#[derive(Clone)]
pub(crate) struct Order {
    pub(crate) test: Test,
    pub(crate) variant: Variant,
}

impl Order {
    /// `shift` is for a Lucas-Lehmer test.
    pub(crate) fn new(
        exponent: u32,
        work: &Work,
        shift: Option<u32>,
    ) -> std::result::Result<Self, work::InvalidTask> {
        let kind = match *work {
            Work::Prp { .. } => Kind::Prp,
            Work::LucasLehmer => Kind::Ll { shift },
            Work::Cert { squarings } => Kind::Cert { squarings },
            Work::Pm1 { params, .. } => Kind::Pm1(params),
        };
        let test = Test::new(exponent.into(), kind)?;
        let variant = match work {
            Work::Prp { factors, residue_type } => {
                Variant::new(test, &factors.0, Some(*residue_type))?
            }
            Work::Pm1 { factors, .. } => Variant::new(test, &factors.0, None)?,
            _ => Variant::default(),
        };
        Ok(Self { test, variant })
    }

    pub(crate) fn work(&self) -> Work {
        work_of(self.test, &self.variant)
    }

    pub(crate) fn task(&self) -> Task {
        Task { exponent: self.test.exponent(), work: self.work() }
    }

    /// Where a certification's start value is, in a work folder.
    pub(crate) fn start_value(&self, folder: &Path) -> PathBuf {
        folder.join(format!("M{}.cert", self.test.exponent()))
    }

    /// The server waits for certifications, and they are short.
    pub(crate) fn is_urgent(&self) -> bool {
        matches!(self.test.kind(), Kind::Cert { .. })
    }
}

fn work_of(test: Test, variant: &Variant) -> Work {
    match test.kind() {
        Kind::Prp => Work::prp(variant.factors(), variant.residue_type().into()),
        Kind::Ll { .. } => Work::LucasLehmer,
        Kind::Cert { squarings } => Work::Cert { squarings },
        Kind::Pm1(params) => Work::Pm1 { params, factors: Factors(variant.factors()) },
    }
}
