//! `mersennary clean`: shows the folders of tests that have no line, and removes those that may go.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use indicatif::HumanBytes;
use serde::Serialize;

use super::parse;
use super::report::print_text;
use super::status::{folder_table, pool_in_use};
use super::table::counted;
use crate::gimps::TaskId;
use crate::status::snapshot::Snapshot;
use crate::status::unqueued::{FolderState, Mentions, Unqueued};
use crate::store::durable::is_same_folder;
use crate::store::{TaskFolder, TaskLock};
use crate::worktodo;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Remove only these, each an exponent or a folder's name. An unfinished one-off test goes only
    /// when it is named
    #[arg(value_name = "P|FOLDER")]
    names: Vec<String>,
    /// Remove without asking [default: ask on a terminal, and elsewhere only show]
    #[arg(long)]
    yes: bool,
    /// The pool that feeds this folder [default: that of the last `run`]
    #[arg(long, value_name = "DIR")]
    pool: Option<PathBuf>,
    /// Print one JSON object, on one line, and never ask
    #[arg(long)]
    json: bool,
}

/// Serialized, this is the output of `--json`.
#[derive(Default, Serialize)]
struct Plan {
    /// The folders that go. Their `bytes` count only the files that go.
    removable: Vec<Unqueued>,
    kept: Vec<Unqueued>,
    /// The names of the folders that went.
    removed: Vec<String>,
    freed_bytes: u64,
}

struct Cleaner<'a> {
    folder: &'a Path,
    pool: Option<&'a Path>,
    names: &'a [String],
}

pub(super) fn run(Args { names, yes, pool, json }: Args, folder: &Path) -> Result<()> {
    let pool = pool_in_use(pool.as_deref(), &Snapshot::load(folder).unwrap_or_default());
    let cleaner = Cleaner { folder, pool: pool.as_deref(), names: &names };
    let mut plan = cleaner.plan()?;
    if !json {
        print_text(&plan.preview())?;
    }
    let may_ask = !json && io::stdin().is_terminal() && io::stdout().is_terminal();
    let is_agreed = !plan.removable.is_empty() && (yes || may_ask && ask()?);
    for unqueued in plan.removable.iter().filter(|_| is_agreed) {
        if cleaner.remove(&TaskFolder::new(folder, unqueued.task_id))? {
            plan.removed.push(unqueued.folder.clone());
            plan.freed_bytes += unqueued.bytes;
        } else {
            log::warn!("{}/ stays: it has come into use meanwhile", unqueued.folder);
        }
    }
    let (count, freed) = (counted(plan.removed.len(), "folder"), HumanBytes(plan.freed_bytes));
    print_text(&match (json, is_agreed) {
        (true, _) => serde_json::to_string(&plan)? + "\n",
        (false, true) => format!("Cleaned {count}, which freed {freed}.\n"),
        (false, false) if plan.removable.is_empty() => "There is nothing to remove.\n".into(),
        (false, false) if may_ask => "Nothing was removed.\n".into(),
        (false, false) => "Nothing was removed. Add --yes to remove it.\n".into(),
    })?;
    Ok(())
}

impl Cleaner<'_> {
    fn plan(&self) -> Result<Plan> {
        let mut task_folders = TaskFolder::all(self.folder).map_err(worktodo::Error::from)?;
        task_folders.retain(|it| {
            self.names.is_empty() || self.names.iter().any(|name| self.is_named(it.task_id, name))
        });
        let (mut plan, mentions) = (Plan::default(), self.mentions(&task_folders)?);
        for task_folder in &task_folders {
            match Unqueued::of(self.folder, task_folder, &mentions) {
                Some(found) if found.state.may_go(!self.names.is_empty()) => {
                    match task_folder.own_bytes() {
                        Ok(bytes) => plan.removable.push(Unqueued { bytes, ..found }),
                        Err(error) => {
                            log::warn!("{error}");
                            plan.kept.push(Unqueued { state: FolderState::Unknown, ..found })
                        }
                    }
                }
                found => plan.kept.extend(found),
            }
        }
        for name in self.names {
            let has_name = |it: &&Unqueued| self.is_named(it.task_id, name);
            let is_queued =
                |it: &TaskFolder| self.is_named(it.task_id, name) && mentions.is_queued(it.task_id);
            if plan.removable.iter().any(|it| has_name(&it)) {
                continue;
            } else if let Some(kept) = plan.kept.iter().find(has_name) {
                bail!("nothing was removed: {}/ must stay\n{}", kept.folder, folder_table([kept]));
            }
            ensure!(
                !task_folders.iter().any(is_queued),
                "nothing was removed: {name} is in the queue, so `queue remove` must come first"
            );
            bail!("nothing was removed: {name:?} names no folder of a test");
        }
        Ok(plan)
    }

    /// Whether `name` is the task's exponent, or a path to its folder from the work folder or from
    /// the current one.
    fn is_named(&self, task_id: TaskId, name: &str) -> bool {
        let own = self.folder.join(TaskFolder::new(self.folder, task_id).name());
        parse::exponent(name) == Ok(task_id.exponent)
            || [self.folder.join(name), name.into()].iter().any(|path| is_same_folder(path, &own))
    }

    /// Fails unless every line that may want a folder has been read.
    fn mentions(&self, of: &[TaskFolder]) -> Result<Mentions> {
        let mut mentions = Mentions::read(self.folder, self.pool, of)?;
        if let Some(doubt) = mentions.doubt.take() {
            return Err(
                anyhow::Error::from(doubt).context("no folder may go while lines are unread")
            );
        }
        ensure!(
            self.pool.is_some() || !worktodo::has_used_a_pool(self.folder)?,
            "this folder has drawn lines from a pool, which may want its tests: name the pool with \
             --pool DIR, or name the work folder itself there if the pool is gone"
        );
        Ok(mentions)
    }

    /// Judges the folder again, this time under its lock, since the user may have taken long to
    /// answer. Returns false if it must stay.
    fn remove(&self, task_folder: &TaskFolder) -> Result<bool> {
        let lock =
            TaskLock::take(self.folder, task_folder.task_id).map_err(worktodo::Error::from)?;
        let Some(lock) = lock else { return Ok(false) };
        let mentions = self.mentions(std::slice::from_ref(task_folder))?;
        let found = Unqueued::of(self.folder, task_folder, &mentions);
        let may_go = found.is_some_and(|found| found.state.may_go(!self.names.is_empty()));
        if may_go {
            lock.discard().map_err(worktodo::Error::from)?;
        }
        Ok(may_go)
    }
}

impl Plan {
    fn preview(&self) -> String {
        let total = HumanBytes(self.removable.iter().map(|it| it.bytes).sum());
        let sections =
            [("To keep:".into(), &self.kept), (format!("To remove, {total}:"), &self.removable)];
        let shown = sections.into_iter().filter(|(_, folders)| !folders.is_empty());
        shown.map(|(title, folders)| format!("{title}\n{}\n", folder_table(folders))).collect()
    }
}

fn ask() -> io::Result<bool> {
    let mut answer = String::new();
    print_text("Remove? This cannot be undone. [y/N] ")?;
    io::stdout().flush()?;
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}
