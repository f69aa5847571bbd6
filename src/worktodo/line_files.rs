//! Every file in which a line may wait: work files, `.add` files, `.late` files, and the pool's
//! files. The commands that list or edit the queue read all of these.

use std::path::{Path, PathBuf};

use super::files::{self, WorkFileId};
use super::late_lines::LateFile;
use super::{Error, Result, at};
use crate::gimps::WorkFile;
use crate::store::durable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Work,
    /// An `.add` file, whose lines a worker will append to the work file.
    Additions,
    /// The pool's work file.
    Pool,
    /// A file in the pool with a line that some rig is taking (`pool.rs`).
    Transfer,
}

pub(crate) struct LineFile {
    pub(crate) path: PathBuf,
    /// The file's name, or its whole path if it is in the pool.
    pub(crate) name: String,
    pub(crate) role: Role,
    /// The work file that this file is, or feeds.
    pub(crate) file_id: WorkFileId,
    /// Set for a `.late` file, which has the `role` of the file that it feeds.
    pub(super) late: Option<LateFile>,
}

impl LineFile {
    /// The files that exist, work files first, and the error if the pool cannot be listed.
    pub(crate) fn all(folder: &Path, pool: Option<&Path>) -> Result<(Vec<Self>, Option<Error>)> {
        let mut files = Self::in_folder(folder, |name| {
            let as_work = name.strip_suffix(".add").map(|stem| format!("{stem}.txt"));
            let role = if as_work.is_some() { Role::Additions } else { Role::Work };
            Some((role, WorkFileId::of_name(as_work.as_deref().unwrap_or(name), "worktodo")?))
        })?;
        let pooled = pool.filter(|pool| !durable::is_same_folder(pool, folder)).map(|pool| {
            Self::in_folder(pool, |name| {
                match name.ends_with(".taking") || name.ends_with(".taken") {
                    true => Some((Role::Transfer, WorkFileId::Shared)),
                    false => (name == WorkFileId::Shared.work())
                        .then_some((Role::Pool, WorkFileId::Shared)),
                }
            })
        });
        let (pooled, error) = match pooled.transpose() {
            Ok(pooled) => (pooled.unwrap_or_default(), None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let by_path = |file: Self| Self { name: file.path.display().to_string(), ..file };
        files.extend(pooled.into_iter().map(by_path));
        Ok((files, error))
    }

    /// The files in `folder` whose names `classify` knows, and the `.late` files that feed those.
    fn in_folder(
        folder: &Path,
        classify: impl Fn(&str) -> Option<(Role, WorkFileId)>,
    ) -> Result<Vec<Self>> {
        let name_of = |path: &Path| Some(path.file_name()?.to_str()?.to_owned());
        let plain = files::names_as_opened(folder)?.into_iter().filter_map(|name| {
            let (role, file_id) = classify(&name)?;
            Some(Self { path: folder.join(&name), name, role, file_id, late: None })
        });
        let late = LateFile::all(folder).map_err(at(folder))?.into_iter().filter_map(|late| {
            let ((role, file_id), path) = (classify(&name_of(late.work())?)?, late.path());
            Some(Self { name: name_of(&path)?, path, role, file_id, late: Some(late) })
        });
        let mut files = Vec::from_iter(plain.chain(late));
        files.sort_by_key(|file| (file.role, file.late.is_some(), file.file_id, file.name.clone()));
        Ok(files)
    }

    /// The file's lines, with a last one that is still being written. A missing file has none.
    pub(crate) fn read(&self) -> Result<WorkFile> {
        let lines = self.late.as_ref().map(LateFile::unread_lines);
        lines.unwrap_or_else(|| files::all_lines(&self.path)).map_err(at(&self.path))
    }

    pub(crate) fn is_in_pool(&self) -> bool {
        self.role >= Role::Pool
    }
}
