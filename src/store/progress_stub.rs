//! *Stubs*: files with the name and the header of a GpuOwl or PrMers savefile, and no residue.
//! AutoPrimeNet reads a test's progress from them, since its modes for those programs cannot read
//! our checkpoints. Nothing resumes from a stub, so none is synced to disk.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{access, durable};

/// Follows the header of a PrMers stub, to tell the stub from a real savefile of PrMers.
const PRMERS_TRAILER: &[u8] = b"mersennary\n";
const PRMERS_HEADER_BYTES: usize = 20;

/// Writes the exponent's stub for `--gpuowl`. `header` is the first line of a GpuOwl savefile.
pub(crate) fn write_gpuowl(work_folder: &Path, exponent: u32, header: &str) -> io::Result<()> {
    let path = gpuowl_path(work_folder, exponent);
    access::create_dir(durable::folder_of(&path))?;
    durable::replace_unsynced(&path, &staged(&path), format!("{header}\n").as_bytes())
}

/// Writes the exponent's stub for `--prmers`, unless PrMers has a savefile of that name.
/// AutoPrimeNet divides `seconds` by `iteration`, which therefore must not be 0.
pub(crate) fn write_prmers(
    work_folder: &Path,
    exponent: u32,
    iteration: u32,
    seconds: f64,
) -> io::Result<()> {
    const VERSION: u32 = 1;
    let path = prmers_path(work_folder, exponent);
    if durable::exists(&path)? && !is_prmers_stub(&path) {
        return Ok(());
    }
    let numbers = [VERSION, exponent, iteration].map(u32::to_ne_bytes);
    let bytes = [numbers.as_flattened(), &seconds.to_ne_bytes(), PRMERS_TRAILER].concat();
    durable::replace_unsynced(&path, &staged(&path), &bytes)
}

pub(super) fn is_prmers_stub(path: &Path) -> bool {
    let size = (PRMERS_HEADER_BYTES + PRMERS_TRAILER.len()) as u64;
    path.metadata().is_ok_and(|file| file.len() == size)
        && fs::read(path).is_ok_and(|bytes| bytes.ends_with(PRMERS_TRAILER))
}

/// Removes the exponent's stubs, and what a kill has left of their temporary files.
pub(super) fn remove(work_folder: &Path, exponent: u32) {
    let (gpuowl, prmers) = (gpuowl_path(work_folder, exponent), prmers_path(work_folder, exponent));
    let stubs = [staged(&gpuowl), staged(&prmers), gpuowl.clone()];
    for path in
        stubs.iter().filter(|path| path.exists()).chain(is_prmers_stub(&prmers).then_some(&prmers))
    {
        durable::discard(path);
    }
    if durable::folder_of(&gpuowl).exists() {
        let _ = fs::remove_dir(durable::folder_of(&gpuowl));
    }
}

/// AutoPrimeNet searches each folder whose name ends in the exponent, and takes the `.prp` file with
/// the highest iteration in its name. The header alone then decides the work type.
fn gpuowl_path(work_folder: &Path, exponent: u32) -> PathBuf {
    work_folder.join(format!("progress-{exponent}")).join(format!("{exponent}-{exponent}.prp"))
}

fn prmers_path(work_folder: &Path, exponent: u32) -> PathBuf {
    work_folder.join(format!("m_{exponent}.ckpt"))
}

fn staged(path: &Path) -> PathBuf {
    path.with_added_extension(&durable::REPLACEMENT_SUFFIX[1..])
}
