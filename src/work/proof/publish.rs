//! Publishes a verified proof by moving it into `proof/`, from where AutoPrimeNet may upload and
//! remove it at any moment.
//!
//! A *receipt* with the proof's power and MD5 is written to the test's folder before that move. If
//! the worker crashes before it reports the result, the next run reports the same proof, and
//! rebuilds the file if it is no longer in `proof/`.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::gimps::PublishedProof;
use crate::gimps::proof::{Proof, md5_of_file};
use crate::os;
use crate::store::{FileError, TaskLock, access, checkpoint_dir, durable};

/// The contents of `<p>-proof.json`, which records the proof that a test has published.
#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    #[serde(flatten)]
    pub(super) proof: PublishedProof,
    factors: Vec<String>,
    file: String,
}

pub(super) struct ProofPublisher {
    receipt: PathBuf,
    staging: PathBuf,
    staged: PathBuf,
    folder: PathBuf,
}

impl ProofPublisher {
    pub(super) fn new(task_lock: &TaskLock, pool: Option<&Path>) -> Self {
        let (exponent, root) =
            (task_lock.task_id().exponent, pool.unwrap_or(task_lock.work_folder()));
        let staging = root.join("proof-tmp");
        Self {
            receipt: task_lock.folder().join(format!("{exponent}-proof.json")),
            staged: staging.join(format!("{exponent}.proof{}", durable::UNFINISHED_SUFFIX)),
            staging,
            folder: root.join("proof"),
        }
    }

    /// The receipt that an earlier run of this test wrote, and whether its proof is in `proof/`.
    pub(super) fn receipt(&self, factors: &[String]) -> Result<Option<(Receipt, bool)>, FileError> {
        let Some(bytes) = checkpoint_dir::read_if_there(&self.receipt)? else { return Ok(None) };
        let receipt = serde_json::from_slice::<Receipt>(&bytes).ok();
        let Some(receipt) = receipt.filter(|it| it.factors == factors) else { return Ok(None) };
        let is_out = self.matches(&receipt.file, &receipt.proof.md5)? == Some(true);
        Ok(Some((receipt, is_out)))
    }

    pub(super) fn folders(&self) -> [&Path; 2] {
        [&self.staging, &self.folder]
    }

    /// Removes the partial proof file that a killed run may have left in `proof-tmp/`.
    pub(super) fn clear_staging(&self) {
        if self.staged.exists() {
            durable::discard(&self.staged);
        }
    }

    pub(super) fn publish(&self, proof: &Proof) -> Result<(PublishedProof, PathBuf), FileError> {
        for folder in self.folders() {
            access::create_dir_all(folder)
                .and_then(|()| os::sync_folder(&folder.join("..")))
                .map_err(FileError::at(folder))?;
        }
        let published = PublishedProof { power: proof.power(), md5: proof.md5() };
        durable::create(&self.staged, proof.encode()).map_err(FileError::at(&self.staged))?;
        if md5_of_file(&self.staged).map_err(FileError::at(&self.staged))? != published.md5 {
            let cause = io::Error::other("it differs from what was written");
            return Err(FileError::at(&self.staged)(cause));
        }

        let file = self.free_name(proof, &published.md5)?;
        let path = self.folder.join(&file);
        let receipt = Receipt { proof: published, factors: proof.factors.clone(), file };
        let json = serde_json::to_string(&receipt).expect("a receipt has only text keys") + "\n";
        durable::replace(&self.receipt, json.as_bytes()).map_err(FileError::at(&self.receipt))?;
        durable::rename(&self.staged, &path).map_err(FileError::at(&path))?;
        Ok((receipt.proof, path))
    }

    /// A name for the proof in `proof/` that is unused, or already holds this same proof. The usual
    /// name may be taken by a proof of the same exponent with other known factors, awaiting upload.
    fn free_name(&self, proof: &Proof, md5: &str) -> Result<String, FileError> {
        let stem = format!("{}-{}", proof.exponent, proof.power());
        let others = (2u32..).map(|number| format!("{stem}-{number}.proof"));
        for name in [format!("{stem}.proof")].into_iter().chain(others) {
            if self.matches(&name, md5)? != Some(false) {
                return Ok(name);
            }
        }
        unreachable!("a folder is finite")
    }

    /// Whether the file in `proof/` has this digest. `None` if there is no such file.
    fn matches(&self, name: &str, md5: &str) -> Result<Option<bool>, FileError> {
        let path = self.folder.join(name);
        match durable::if_there(md5_of_file(&path)) {
            Err(_) if path.is_dir() => Ok(Some(false)),
            found => Ok(found.map_err(FileError::at(&path))?.map(|found| found == md5)),
        }
    }
}
