//! The disk cache of compiled kernels and tuned plans. Any failure here only costs a rebuild.
//!
//! An entry's file holds SHA-256(key, contents) followed by the contents. That checksum is verified
//! on loading, because a damaged binary can crash the driver.

use std::cmp::Reverse;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::DeviceInfo;
use crate::store::{access, durable};

const EXTENSION: &str = "clbin";
/// The most files in the cache. Kernels are compiled for each exponent, so without a limit the
/// cache would grow for ever.
pub(crate) const MAX_ENTRIES: usize = 200;

#[derive(Clone)]
pub(crate) struct CacheEntry {
    folder: PathBuf,
    key: [u8; 32],
}

impl CacheEntry {
    pub(crate) fn new(folder: &Path, device: &DeviceInfo, options: &str, source: &str) -> Self {
        let platform = &device.platform;
        let compiler =
            [&device.name, &device.version, &device.driver, &platform.name, &platform.version];
        let parts = compiler.map(|part| part.as_deref().unwrap_or_default());
        let mut hash = Sha256::new();
        for part in parts.into_iter().chain([options, source]) {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Self { folder: folder.to_owned(), key: hash.finalize().into() }
    }

    pub(crate) fn load(&self) -> Option<Vec<u8>> {
        let bytes = fs::read(self.path()).ok()?;
        match bytes.split_first_chunk() {
            Some((sum, contents)) if *sum == self.checksum(contents) => Some(contents.to_vec()),
            _ => {
                log::warn!("the cache entry {} is damaged; making it anew", self.path().display());
                None
            }
        }
    }

    pub(crate) fn store(&self, contents: &[u8]) {
        self.try_store(contents).unwrap_or_else(|error| log::warn!("{error}"));
    }

    pub(crate) fn try_store(&self, contents: &[u8]) -> Result<(), String> {
        // Several workers may write one entry at once, so each writes to a random temporary name.
        // That name has the entries' extension, so that `trim` also removes files left by crashes.
        let staged = self.folder.join(format!("{:016x}.{EXTENSION}", fastrand::u64(..)));
        let entry = [&self.checksum(contents), contents].concat();
        access::create_dir_all(&self.folder)
            .and_then(|()| durable::replace_unsynced(&self.path(), &staged, &entry))
            .and_then(|()| trim(&self.folder))
            .map_err(|cause| format!("cannot cache in {}: {cause}", self.folder.display()))
    }

    pub(crate) fn remove(&self) {
        durable::discard(&self.path());
    }

    fn path(&self) -> PathBuf {
        self.folder.join(crate::gimps::proof::hex(self.key)).with_extension(EXTENSION)
    }

    fn checksum(&self, contents: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(self.key).chain_update(contents).finalize().into()
    }
}

/// Removes all but the newest [`MAX_ENTRIES`] entries.
fn trim(folder: &Path) -> io::Result<()> {
    let mut entries: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .filter(|file| file.path().extension().is_some_and(|found| found == EXTENSION))
        .filter_map(|file| Some((Reverse(file.metadata().ok()?.modified().ok()?), file.path())))
        .collect();
    entries.sort();
    for (_, path) in entries.iter().skip(MAX_ENTRIES) {
        // Another worker may have removed the file already.
        fs::remove_file(path).ok();
    }
    Ok(())
}
