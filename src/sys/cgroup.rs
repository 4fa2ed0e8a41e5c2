//! The limits that a container, systemd or Slurm puts on this process, through cgroups of version 1 or 2.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The folders of a process's cgroup for `controller`, and of the cgroups above it, whose limits also apply. `process`
/// is the process's folder in `/proc`.
fn folders(process: &Path, controller: &str) -> Vec<PathBuf> {
    let [groups, mounts] =
        ["cgroup", "mountinfo"].map(|name| fs::read_to_string(process.join(name)).unwrap_or_default());
    let has_controller = |list: &str| list.split(',').any(|name| name == controller);
    let of_mount = |line: &str| {
        let (mount, system) = line.split_once(" - ")?;
        let [_, _, _, root, point, ..] = mount.split(' ').collect::<Vec<_>>()[..] else { return None };
        let [kind, _, options] = system.split(' ').collect::<Vec<_>>()[..] else { return None };
        let path = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            // Version 2 has one tree for all controllers, and lists none.
            let version_1 = kind == "cgroup" && has_controller(options) && has_controller(controllers);
            (version_1 || (kind == "cgroup2" && controllers.is_empty())).then_some(Path::new(path))
        })?;
        // A container may have only its own part of the tree mounted.
        let within = path.strip_prefix(root).ok()?;
        Some(within.ancestors().map(|group| Path::new(point).join(group)).collect::<Vec<_>>())
    };
    mounts.lines().filter_map(of_mount).flatten().collect()
}

/// The numbers that a cgroup file starts with. A file that sets no limit starts with `max` or `-1`, and gives none.
fn numbers(file: &Path) -> Vec<u64> {
    fs::read_to_string(file).unwrap_or_default().split_whitespace().map_while(|word| word.parse().ok()).collect()
}

fn memory_limit_of(process: &Path) -> Option<u64> {
    let files = ["memory.max", "memory.high", "memory.limit_in_bytes"];
    let limits =
        folders(process, "memory").into_iter().flat_map(|folder| files.map(|name| numbers(&folder.join(name))));
    // Version 1 writes "no limit" as a number near 2^63.
    limits.flatten().filter(|&limit| limit < 1 << 62).min()
}

fn core_limit_of(process: &Path) -> Option<usize> {
    let cores = |folder: PathBuf| {
        let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
        let [quota, period] = files.map(|name| numbers(&folder.join(name))).concat()[..] else { return None };
        Some(quota.checked_div(period)?.max(1) as usize)
    };
    folders(process, "cpu").into_iter().filter_map(cores).min()
}

/// The tightest cgroup limit on this process's memory, in bytes. The page cache counts against the limit.
pub(crate) fn memory_limit() -> Option<u64> {
    static RAW: LazyLock<Option<u64>> = LazyLock::new(|| memory_limit_of(Path::new("/proc/self")));
    *RAW
}

/// The whole cores that the quota of CPU time can keep busy, and at least one.
/// The standard library gives only the lesser of this and the affinity, and ranks that are bound to cores share the quota.
pub(crate) fn core_limit() -> Option<usize> {
    static RAW: LazyLock<Option<usize>> = LazyLock::new(|| core_limit_of(Path::new("/proc/self")));
    *RAW
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(groups: &str, mounts: &str, files: &[(&str, &str)]) -> (Option<u64>, Option<usize>) {
        let folder = tempfile::tempdir().unwrap();
        let mounts = mounts.replace('@', folder.path().to_str().unwrap());
        for (name, text) in [("cgroup", groups), ("mountinfo", &mounts)].iter().chain(files) {
            fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            fs::write(folder.path().join(name), text).unwrap();
        }
        (memory_limit_of(folder.path()), core_limit_of(folder.path()))
    }

    #[test]
    fn the_tightest_limit_above_the_process_holds_in_version_2() {
        let files = [
            ("fs/job/memory.max", "4000\n"),
            ("fs/job/cpu.max", "350000 100000\n"),
            ("fs/job/step/memory.max", "max\n"),
            ("fs/job/step/cpu.max", "max 100000\n"),
            ("fs/other/memory.max", "1\n"),
        ];
        let mounts = "30 20 0:26 / @/fs rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";
        assert_eq!(limits("0::/job/step\n", mounts, &files), (Some(4000), Some(3)));
        assert_eq!(limits("0::/\n", mounts, &files), (None, None));
    }

    #[test]
    fn a_container_sees_its_own_part_of_version_1() {
        let groups = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n";
        let mounts = "1 0 0:1 /docker/a @/m ro - cgroup cgroup rw,memory\n2 0 0:2 /docker/a @/c ro - cgroup cgroup rw,cpu,cpuacct";
        let files = |memory, quota| {
            [("m/memory.limit_in_bytes", memory), ("c/cpu.cfs_quota_us", quota), ("c/cpu.cfs_period_us", "100000")]
        };
        assert_eq!(limits(groups, mounts, &files("512", "50000")), (Some(512), Some(1)));
        assert_eq!(limits(groups, mounts, &files("9223372036854771712", "-1")), (None, None));
    }
}
