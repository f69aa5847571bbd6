//! Tests of building: defines, the retry without assembly, `--kernel-dir`, `--dump` and the cache.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::*;
use crate::device::cache::{CacheEntry, MAX_ENTRIES};
use crate::device::{DeviceInfo, DeviceKind, Vendor};

const WRITES_VALUE: &str = "kernel void answer(global int *out) { *out = VALUE; }";
const REFUSES_ASM: &str = "#if !NO_ASM\n#error foreign compiler\n#endif\n\
    kernel void answer(global int *out) { *out = NO_ASM; }";

fn writing(value: i32) -> ProgramSource {
    let mut source = source(WRITES_VALUE);
    source.defines.set("VALUE", value);
    source
}

fn defining(name: &str, value: &str) -> BuildSettings {
    BuildSettings { defines: vec![(name.into(), value.into())], ..Default::default() }
}

fn caching(folder: &Path) -> BuildSettings {
    BuildSettings { cache_dir: Some(folder.into()), ..Default::default() }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect()
}

/// Builds and runs the program. Returns its answer, and whether the binary came from the cache,
/// which shows as no cache file having changed.
fn outcome(source: &ProgramSource, settings: &BuildSettings) -> (i32, bool) {
    let versions = || {
        let entries = settings.cache_dir.iter().flat_map(fs::read_dir).flatten();
        let paths = BTreeSet::from_iter(entries.map(|entry| entry.unwrap().path()));
        Vec::from_iter(paths.iter().map(|path| crate::os::FileVersion::of(path)))
    };
    let (context, before) = (context(), versions());
    let program = context.build(source, settings).unwrap();
    (answer(&context, &program, 1)[0], !before.is_empty() && versions() == before)
}

fn failure(source: &ProgramSource, settings: &BuildSettings) -> String {
    context().build(source, settings).err().expect("the build should fail").to_string()
}

#[test]
fn defines_reach_the_kernel_bit_for_bit() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut reals = vec![0.0, -0.0, 0.1, -1.0, 5e-324, f64::MIN_POSITIVE, f64::MAX];
    reals.extend((0..50).map(|_| f64::from_bits(random.u64(..))).filter(|x| x.is_finite()));
    let mut source = source(
        "#pragma OPENCL EXTENSION cl_khr_fp64 : enable
        constant double reals[] = REALS;
        constant int nested[2][2] = NESTED;
        kernel void answer(global ulong *out) {
            for (int i = 0; i < COUNT; i++) *out++ = as_ulong(reals[i]);
            *out++ = WIDE; *out++ = 1-NEGATIVE; *out++ = nested[1][0]; *out++ = FLAG; *out = TEXT;
        }",
    );
    source.defines.set("REALS", &reals).set("COUNT", reals.len()).set("NESTED", [[1, 2], [3, 4]]);
    source.defines.set("WIDE", u64::MAX).set("NEGATIVE", -(1i64 << 40));
    source.defines.set("FLAG", true).set("TEXT", "6 *\n7");
    let mut expected: Vec<u64> = reals.iter().map(|x| x.to_bits()).collect();
    expected.extend([u64::MAX, (1 << 40) + 1, 3, 1, 42]);

    let context = context();
    let program = context.build(&source, &BuildSettings::default()).unwrap();
    assert_eq!(answer::<u64>(&context, &program, expected.len()), expected);
}

#[test]
fn the_users_defines_win_and_must_be_names() {
    assert_eq!(outcome(&writing(1), &defining("VALUE", "2")).0, 2);
    for name in ["", "2X", "A B", "A\nB"] {
        assert!(failure(&writing(1), &defining(name, "2")).contains("not a macro name"));
    }
}

#[test]
fn assembly_is_tried_on_the_vendors_gpus_or_on_request() {
    let device = |vendor, kind| DeviceInfo { vendor, kind: Some(kind), ..Default::default() };
    let nvidia = device(Vendor::Nvidia, DeviceKind::Gpu);
    let plain = BuildSettings::default();
    assert!(plain.wants_asm(&nvidia) && plain.wants_asm(&device(Vendor::Amd, DeviceKind::Gpu)));
    assert!(!plain.wants_asm(&device(Vendor::Amd, DeviceKind::Cpu)));
    assert!(!plain.wants_asm(&device(Vendor::Other, DeviceKind::Gpu)));
    assert!(defining("NO_ASM", "0").wants_asm(&device(Vendor::Other, DeviceKind::Cpu)));
    assert!(!defining("NO_ASM", "1").wants_asm(&nvidia));
    assert!(!BuildSettings { no_asm: true, ..defining("NO_ASM", "0") }.wants_asm(&nvidia));
}

#[test]
fn a_failed_build_with_assembly_is_retried_without_and_not_repeated() {
    let (context, cache) = (context(), tempfile::tempdir().unwrap());
    let settings =
        BuildSettings { cache_dir: Some(cache.path().into()), ..defining("NO_ASM", "0") };
    assert_eq!(outcome(&source(REFUSES_ASM), &settings), (1, false));
    assert_eq!(files(cache.path()).len(), 2);
    assert_eq!(outcome(&source(REFUSES_ASM), &settings), (1, true));

    // Once the cache says that the build with assembly failed, that build is not tried again, even
    // if it would succeed.
    let sound = source("kernel void answer(global int *out) { *out = NO_ASM; }");
    let entry = |source: &ProgramSource| {
        let text = source.text(&settings, true).unwrap();
        CacheEntry::new(cache.path(), context.device().info(), &source.compiler_options(), &text)
    };
    assert_eq!(outcome(&sound, &settings).0, 0);
    entry(&sound).store(&entry(&source(REFUSES_ASM)).load().unwrap());
    assert_eq!(outcome(&sound, &settings).0, 1);
}

#[test]
fn a_build_failure_names_the_file_and_line_and_is_dumped() {
    let folder = tempfile::tempdir().unwrap();
    let mut source = writing(1);
    source.parts.push(Part::File("second.cl", "\n\nint broken(void) { return nonesuch; }"));
    let settings = BuildSettings { dump: Some(folder.path().into()), ..defining("NO_ASM", "0") };
    let message = failure(&source, &settings);
    for part in ["clBuildProgram", "CL_BUILD_PROGRAM_FAILURE", "second.cl:3", "nonesuch"] {
        assert!(message.contains(part), "{part} is not in: {message}");
    }
    assert!(fs::read_to_string(folder.path().join("test.log")).unwrap().contains("nonesuch"));
}

#[test]
fn a_dump_stands_alone_even_when_the_program_is_cached() {
    let folder = tempfile::tempdir().unwrap();
    let dump = folder.path().join("new/dump");
    outcome(&writing(1), &caching(folder.path()));
    outcome(&writing(1), &BuildSettings { dump: Some(dump.clone()), ..caching(folder.path()) });
    assert!(dump.join("test.log").exists());
    assert!(!fs::read(dump.join("test.bin")).unwrap().is_empty());
    let text = fs::read_to_string(dump.join("test.cl")).unwrap();
    assert_eq!(outcome(&source(text.leak()), &BuildSettings::default()).0, 1);
}

#[test]
fn a_kernel_folder_replaces_only_the_files_it_has() {
    let folder = tempfile::tempdir().unwrap();
    let mut source = source(WRITES_VALUE);
    source.parts.insert(0, Part::File("value.cl", "#define VALUE 1"));
    fs::write(folder.path().join("value.cl"), "\u{feff}#define VALUE 5\r\n").unwrap();
    let from = |path: PathBuf| BuildSettings { kernel_dir: Some(path), ..Default::default() };
    assert_eq!(outcome(&source, &from(folder.path().into())).0, 5);
    assert!(failure(&source, &from(folder.path().join("mistyped"))).contains("mistyped"));
}

#[test]
fn the_cache_serves_the_same_program_until_it_is_forgotten() {
    let cache = tempfile::tempdir().unwrap();
    let settings = caching(cache.path());
    assert_eq!(outcome(&writing(1), &settings), (1, false));
    assert_eq!(outcome(&writing(2), &settings), (2, false));
    assert_eq!(outcome(&writing(1), &settings), (1, true));
    context().build(&writing(1), &settings).unwrap().forget();
    assert_eq!(outcome(&writing(1), &settings), (1, false));
}

#[test]
fn a_damaged_entry_is_rebuilt_and_mended() {
    let (cache, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let settings = caching(cache.path());
    outcome(&writing(1), &settings);
    outcome(&writing(2), &caching(other.path()));
    let path = &files(cache.path())[0];
    let good = fs::read(path).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let another_programs = fs::read(&files(other.path())[0]).unwrap();
    for damaged in [&[][..], &good[..good.len() / 2], &flipped, &another_programs] {
        fs::write(path, damaged).unwrap();
        assert_eq!(outcome(&writing(1), &settings), (1, false));
    }
    assert_eq!(outcome(&writing(1), &settings), (1, true));
}

#[test]
fn a_binary_that_the_driver_refuses_is_rebuilt() {
    let cache = tempfile::tempdir().unwrap();
    let (context, source, settings) = (context(), writing(1), caching(cache.path()));
    let info = context.device().info();
    let text = source.text(&settings, settings.wants_asm(info)).unwrap();
    CacheEntry::new(cache.path(), info, &source.compiler_options(), &text).store(&[b'?'; 4096]);
    assert_eq!(outcome(&source, &settings), (1, false));
    assert_eq!(files(cache.path()).len(), 1);
    assert_eq!(outcome(&source, &settings), (1, true));
}

#[test]
fn an_entry_serves_only_its_own_device_driver_options_and_source() {
    let cache = tempfile::tempdir().unwrap();
    let load = |info, options, source| CacheEntry::new(cache.path(), info, options, source).load();
    let info = DeviceInfo::default();
    let other_name = DeviceInfo { name: Some("new".into()), ..info.clone() };
    let other_driver = DeviceInfo { driver: Some("new".into()), ..info.clone() };
    CacheEntry::new(cache.path(), &info, "a", "bc").store(b"binary");
    assert_eq!(load(&info, "a", "bc").unwrap(), b"binary");
    assert_eq!(load(&other_name, "a", "bc"), None);
    assert_eq!(load(&other_driver, "a", "bc"), None);
    assert_eq!(load(&info, "", "bc"), None);
    assert_eq!(load(&info, "ab", "c"), None);
}

#[test]
fn an_unwritable_cache_costs_only_a_rebuild() {
    // Not even root can make a folder inside a file.
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(outcome(&writing(1), &caching(&file.path().join("cache"))), (1, false));
}

#[test]
fn the_cache_drops_its_oldest_entries_and_nothing_else() {
    let cache = tempfile::tempdir().unwrap();
    let entry =
        |n: usize| CacheEntry::new(cache.path(), &DeviceInfo::default(), "", &n.to_string());
    entry(0).store(b"oldest");
    fs::write(cache.path().join("notes.txt"), "not ours").unwrap();
    for path in files(cache.path()) {
        fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    (1..=MAX_ENTRIES).for_each(|n| entry(n).store(b"newer"));
    assert_eq!(entry(0).load(), None);
    assert_eq!(files(cache.path()).len(), MAX_ENTRIES + 1);
    assert!(cache.path().join("notes.txt").exists());
}
