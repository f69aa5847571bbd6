//! Linux's control groups, by which a container or a systemd service gets a memory limit.
//! `/proc/meminfo` does not show that limit, and a process that exceeds it is killed.

use std::fs;
use std::path::Path;

/// The names that one version of control groups uses.
struct Version {
    /// As `/proc/self/cgroup` lists it. It is also the folder below `/sys/fs/cgroup`.
    controller: &'static str,
    limit_file: &'static str,
    usage_file: &'static str,
    /// The keys in `memory.stat` for cached files. They count as used, but are dropped on demand.
    cache_keys: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        controller: "memory",
        limit_file: "memory.limit_in_bytes",
        usage_file: "memory.usage_in_bytes",
        cache_keys: ["total_active_file", "total_inactive_file"],
    },
    Version {
        controller: "",
        limit_file: "memory.max",
        usage_file: "memory.current",
        cache_keys: ["active_file", "inactive_file"],
    },
];

/// The least memory that is left in this process's group or in any group above it. `None` if none
/// of them has a limit.
pub(super) fn available_bytes(procfs: &Path, sysfs: &Path) -> Option<u64> {
    let memberships = fs::read_to_string(procfs.join("self/cgroup")).ok()?;
    let least_left = |line: &str| {
        let (controller, group) = line.split_once(':')?.1.split_once(":/")?;
        let version = VERSIONS.iter().find(|version| version.controller == controller)?;
        let top = sysfs.join("fs/cgroup").join(controller);
        Path::new(group).ancestors().filter_map(|group| version.left_in(&top.join(group))).min()
    };
    memberships.lines().filter_map(least_left).min()
}

impl Version {
    /// `None` if the group is missing, or its limit is "max".
    fn left_in(&self, group: &Path) -> Option<u64> {
        let read = |name| fs::read_to_string(group.join(name)).unwrap_or_default();
        let number = |text: &str| text.trim().parse::<u64>().ok();
        let (limit, usage) = (number(&read(self.limit_file))?, number(&read(self.usage_file))?);
        let stat = read("memory.stat");
        let cached = |key| stat.lines().find_map(|line| number(line.strip_prefix(key)?));
        let cache: u64 = self.cache_keys.into_iter().filter_map(cached).sum();
        Some(limit.saturating_sub(usage.saturating_sub(cache)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_above_the_process_counts_and_cached_files_do_not() {
        let root = tempfile::tempdir().unwrap();
        let available_with = |files: &[(&str, &str)]| {
            for (name, text) in files {
                let path = root.path().join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, format!("{text}\n")).unwrap();
            }
            available_bytes(root.path(), root.path())
        };
        let unlimited = [
            ("self/cgroup", "0::/a/b"),
            ("fs/cgroup/a/b/memory.max", "max"),
            ("fs/cgroup/a/b/memory.current", "500"),
        ];
        assert_eq!(available_with(&unlimited), None);
        let parent = [
            ("fs/cgroup/a/memory.max", "1000"),
            ("fs/cgroup/a/memory.current", "900"),
            ("fs/cgroup/a/memory.stat", "file 700\ninactive_file 400\nactive_file 30"),
        ];
        assert_eq!(available_with(&parent), Some(530));
        // With version 1, a container sees its own group at the top, under the host's name for it.
        let version_1 = [
            ("self/cgroup", "5:cpu:/\n4:memory:/docker/1f\n0::/"),
            ("fs/cgroup/memory/memory.limit_in_bytes", "800"),
            ("fs/cgroup/memory/memory.usage_in_bytes", "600"),
            ("fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 50"),
        ];
        assert_eq!(available_with(&version_1), Some(250));
    }
}
