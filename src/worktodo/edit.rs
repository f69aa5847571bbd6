//! The edits of `queue add`, `queue remove` and `queue first`. Each file is replaced in one step
//! while its `.lck` lock is held, so a kill leaves it either as it was or fully edited.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::autoprimenet::AutoPrimeNet;
use super::files::{self, WorkFileId};
use super::line_files::{LineFile, Role};
use super::lock::Lock;
use super::order::Order;
use super::{Result, at};
use crate::gimps::{ParsedLine, WorkFile};
use crate::store::durable::folder_of;

/// How long an edit waits for one file. AutoPrimeNet holds its locks while it calls the server.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const RETRY_EVERY: Duration = Duration::from_millis(50);

/// A line, and the name of the file that holds it.
pub(crate) struct FoundLine {
    pub(crate) file: String,
    pub(crate) entry: ParsedLine,
}

pub(crate) struct Editor<'a> {
    folder: &'a Path,
    pool: Option<&'a Path>,
}

impl<'a> Editor<'a> {
    /// Also clears the locks that a killed edit has left, since they would hold up AutoPrimeNet.
    pub(crate) fn new(folder: &'a Path, pool: Option<&'a Path>) -> Result<Self> {
        super::check_folder(folder)?;
        for file in [folder].into_iter().chain(pool).flat_map(Lock::ours).flatten() {
            Lock::clear_if_dead(&file).map_err(at(&Lock::path(&file)))?;
        }
        let (files, error) = LineFile::all(folder, pool)?;
        for error in files.iter().filter_map(|file| file.read().err()).chain(error) {
            log::warn!("some lines are left out: {error}");
        }
        Ok(Self { folder, pool })
    }

    /// The work file for new lines, if the user names none. That is the shared one, unless
    /// AutoPrimeNet keeps the workers' own files filled: a shared line would then never get its
    /// turn. It gets the shortest of those files instead.
    pub(crate) fn default_file(&self) -> Result<WorkFileId> {
        let mode = AutoPrimeNet::find(self.folder).map_err(at(self.folder))?;
        let Some(AutoPrimeNet::Prpll { workers }) = mode else { return Ok(WorkFileId::Shared) };
        let mut filled = WorkFileId::all(self.folder)?;
        filled.retain(|file_id| matches!(*file_id, WorkFileId::Worker(number) if number < workers));
        let length = |file_id: &WorkFileId| {
            let file = files::read(&self.folder.join(file_id.work()));
            file.map_or(usize::MAX, |file| file.unwrap_or_default().assignments().count())
        };
        Ok(filled.into_iter().min_by_key(length).unwrap_or(WorkFileId::Worker(0)))
    }

    /// The lines that `is_wanted` selects, from every file that can be read.
    pub(crate) fn find(&self, is_wanted: impl Fn(&ParsedLine) -> bool) -> Result<Vec<FoundLine>> {
        let files = LineFile::all(self.folder, self.pool)?.0;
        let found = |file: &LineFile| found_in(file, &file.read().unwrap_or_default(), &is_wanted);
        Ok(files.iter().flat_map(found).collect())
    }

    /// Appends all of `lines` to the work file in one step, less any that it has already.
    pub(crate) fn add(&self, file_id: WorkFileId, lines: &WorkFile) -> Result<()> {
        let path = self.folder.join(file_id.work());
        wait_for(&path, || try_rewrite(&path, |file| file.with(lines, 0)))
    }

    /// Removes every line on the exponent, and appends each to `removed` once it is gone.
    pub(crate) fn remove(
        &self,
        exponent: u32,
        only: Option<WorkFileId>,
        removed: &mut Vec<FoundLine>,
    ) -> Result<()> {
        let is_on = |line: &ParsedLine| line.exponent() == Some(exponent);
        // The files are searched anew after each edit, since a worker or AutoPrimeNet may have
        // moved a line meanwhile. Those that feed a work file come last in the list, and go first.
        while let Some(file) = self.files_with(only, is_on)?.pop() {
            wait_for(&file.path, || {
                if let Some(late) = &file.late {
                    return late.merge();
                }
                let mut found = Vec::new();
                let is_done = try_rewrite(&file.path, |lines| {
                    found = found_in(&file, lines, is_on);
                    lines.without_entries(is_on)
                })?;
                // With nothing found, the line may be one that a program is still writing.
                let is_done =
                    is_done && (!found.is_empty() || !file.read()?.entries().any(|l| is_on(&l)));
                removed.extend(found.into_iter().filter(|_| is_done));
                Ok(is_done)
            })?;
            if file.late.is_some() && file.read()?.entries().any(|line| is_on(&line)) {
                return Err(at(&file.path)(io::Error::other(
                    "a program is still writing the line",
                )));
            }
        }
        if self.files_with(None, is_on)?.is_empty() {
            [self.folder].into_iter().chain(self.pool).for_each(|it| Order::forget(it, exponent));
        }
        Ok(())
    }

    /// Moves the exponent's lines to the top of their files, where AutoPrimeNet expects the running
    /// test, and names the exponent in the [`Order`] of each folder that has such a line.
    pub(crate) fn put_first(
        &self,
        exponent: u32,
        only: Option<WorkFileId>,
    ) -> Result<Vec<FoundLine>> {
        let is_on =
            |line: &ParsedLine| line.assignment.is_ok() && line.exponent() == Some(exponent);
        let files = self.files_with(only, is_on)?;
        let lines_of = |file: &LineFile| found_in(file, &file.read().unwrap_or_default(), is_on);
        let found = files.iter().flat_map(lines_of).collect();
        for LineFile { path, .. } in files.iter().filter(|file| file.late.is_none()) {
            wait_for(path, || try_rewrite(path, |lines| lines.with_entries_first(is_on)))?;
        }
        for folder in BTreeSet::from_iter(files.iter().map(|file| folder_of(&file.path))) {
            let path = Order::path(folder);
            wait_for(&path, || Order::put_first(folder, exponent).map_err(at(&path)))?;
        }
        Ok(found)
    }

    /// The files that have a line which `is_wanted` selects. `only` restricts them to one work
    /// file and those that feed it. The pool's transfer files are left out, since each belongs to
    /// the rig that is taking its line.
    fn files_with(
        &self,
        only: Option<WorkFileId>,
        is_wanted: impl Fn(&ParsedLine) -> bool,
    ) -> Result<Vec<LineFile>> {
        let mut files = LineFile::all(self.folder, self.pool)?.0;
        files.retain(|file| only.is_none_or(|file_id| file.file_id == file_id));
        let has_line = |lines: WorkFile| lines.entries().any(|line| is_wanted(&line));
        files.retain(|file| file.role != Role::Transfer && file.read().is_ok_and(has_line));
        Ok(files)
    }
}

fn found_in(
    file: &LineFile,
    lines: &WorkFile,
    is_wanted: impl Fn(&ParsedLine) -> bool,
) -> Vec<FoundLine> {
    let entries = lines.entries().filter(|line| is_wanted(line));
    entries.map(|entry| FoundLine { file: file.name.clone(), entry }).collect()
}

/// Locks the file and rewrites it. Returns false if it is locked or in use.
fn try_rewrite(path: &Path, change: impl FnOnce(&WorkFile) -> Option<Vec<u8>>) -> Result<bool> {
    let Some(_lock) = Lock::try_take(path).map_err(at(path))? else { return Ok(false) };
    files::rewrite(path, change).map_err(at(path))
}

/// Repeats `attempt`, which needs the file at `path`, until it returns true. No lock is held
/// between attempts, so Ctrl-C leaves none behind.
fn wait_for(path: &Path, mut attempt: impl FnMut() -> Result<bool>) -> Result<()> {
    let (start, mut has_logged) = (Instant::now(), false);
    while !attempt()? {
        if !std::mem::replace(&mut has_logged, true) {
            log::info!("waiting for {}", files::awaited(path));
        }
        if start.elapsed() > LONGEST_WAIT {
            let cause = format!("gave up waiting for {}", files::awaited(path));
            return Err(at(path)(io::Error::other(cause)));
        }
        thread::sleep(RETRY_EVERY);
    }
    Ok(())
}
