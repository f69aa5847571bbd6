//! Assembles the OpenCL compiler's source text, and applies `--define`, `--kernel-dir`, `--dump`.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::defines::Defines;
use super::error::{Error, Result};
use crate::device::{DeviceInfo, DeviceKind, Vendor};

const NO_ASM: &str = "NO_ASM";

/// The user's options for building programs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct BuildSettings {
    pub(crate) no_asm: bool,
    /// The macros of `--define`. Each overrides any macro of that name that the program sets.
    pub(crate) defines: Vec<(String, String)>,
    /// A folder whose files replace the embedded sources of the same name.
    #[serde(with = "crate::os::any_path")]
    pub(crate) kernel_dir: Option<PathBuf>,
    /// The folder into which `--dump` writes every program's source, build log and binary.
    #[serde(with = "crate::os::any_path")]
    pub(crate) dump: Option<PathBuf>,
    /// The folder in which compiled kernels are cached. `None` turns the cache off.
    #[serde(with = "crate::os::any_path")]
    pub(crate) cache_dir: Option<PathBuf>,
}

impl BuildSettings {
    /// The folder for compiled kernels in the user's cache folder, if there is one.
    pub(crate) fn default_cache_dir() -> Option<PathBuf> {
        let folders = etcetera::choose_base_strategy().ok()?;
        Some(etcetera::BaseStrategy::cache_dir(&folders).join("mersennary").join("kernels"))
    }

    /// Whether to try a build with inline assembly first. By default that is done only for NVIDIA's
    /// and AMD's GPUs under their maker's own driver.
    pub(crate) fn wants_asm(&self, device: &DeviceInfo) -> bool {
        let is_makers = device.vendor != Vendor::Other && !device.has_third_party_driver();
        let suits = is_makers && device.kind == Some(DeviceKind::Gpu);
        let asked = self.defines.iter().rfind(|(name, _)| name == NO_ASM);
        !self.no_asm && asked.map_or(suits, |(_, value)| value.trim() == "0")
    }

    /// Writes one file into the folder of `--dump`, if that was given.
    pub(super) fn dump_file(&self, name: &str, extension: &str, contents: &[u8]) -> Result<()> {
        let Some(folder) = &self.dump else { return Ok(()) };
        let path = folder.join(format!("{name}.{extension}"));
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&path, contents))
            .map_err(|cause| Error::file("write", path, cause))
    }
}

/// A stretch of a program's text.
#[derive(Clone, Debug)]
pub(crate) enum Part {
    /// A file's name and its embedded text.
    File(&'static str, &'static str),
    /// Macros that get new values from here on.
    Defines(Defines),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ProgramSource {
    /// The name in logs, and the stem of dumped files.
    pub(crate) name: String,
    /// The macros at the top of the text.
    pub(crate) defines: Defines,
    pub(crate) parts: Vec<Part>,
    /// The compiler's options, beyond the language version.
    pub(crate) options: Vec<String>,
}

impl ProgramSource {
    pub(super) fn compiler_options(&self) -> String {
        self.options.iter().fold("-cl-std=CL1.2".to_owned(), |all, option| all + " " + option)
    }

    /// Writes to the `--dump` folder the source text that a build for `device` would try first.
    pub(crate) fn dump(&self, settings: &BuildSettings, device: &DeviceInfo) -> Result<()> {
        let text = self.text(settings, settings.wants_asm(device))?;
        settings.dump_file(&self.name, "cl", text.as_bytes())
    }

    /// The whole program as one text that compiles on its own.
    pub(super) fn text(&self, settings: &BuildSettings, asm: bool) -> Result<String> {
        let mut defines = self.defines.clone();
        for (name, value) in &settings.defines {
            if !is_identifier(name) {
                return Err(Error::Setting(format!("cannot define {name:?}: not a macro name")));
            }
            defines.set(name, value);
        }
        let mut text = defines.set(NO_ASM, !asm).to_string();
        for part in &self.parts {
            text += &match part {
                Part::File(name, embedded) => {
                    let folder = settings.kernel_dir.as_deref();
                    let contents = folder.map_or(Ok(None), |folder| replacement(folder, name))?;
                    format!("#line 1 \"{name}\"\n{}\n", contents.as_deref().unwrap_or(embedded))
                }
                Part::Defines(defines) => {
                    let is_users = |name: &str| settings.defines.iter().any(|(key, _)| key == name);
                    defines.redefining(|name| !is_users(name))
                }
            };
        }
        Ok(text)
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The kernel file `name` from `--kernel-dir`. A missing file gives `None`, so that the embedded
/// source is used; a missing folder is an error.
fn replacement(folder: &Path, name: &str) -> Result<Option<String>> {
    fs::read_dir(folder).map_err(|cause| Error::file("read the kernel folder", folder, cause))?;
    let path = folder.join(name);
    match fs::read(&path) {
        Ok(bytes) => {
            log::info!("using {}", path.display());
            // The file is joined to other text, where its byte order mark would not compile.
            Ok(Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()))
        }
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::file("read", path, cause)),
    }
}
