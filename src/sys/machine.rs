//! The description of a run and its machine, which every record carries.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::sys::cgroup;

/// The glibc settings of every worker. Freed memory stays mapped, so that a library is not
/// timed on page faults that depend on how its sizes fall around the allocator's thresholds.
pub(crate) const ALLOCATOR: [(&str, &str); 3] =
    [("MALLOC_MMAP_MAX_", "0"), ("MALLOC_TOP_PAD_", "134217728"), ("MALLOC_TRIM_THRESHOLD_", "2147483648")];

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunInfo {
    pub time: Option<String>,
    /// The commit of the git checkout that the run was started in.
    pub commit: Option<String>,
    pub arraybench: Option<String>,
    /// `release` or `debug`.
    pub build: Option<String>,
    /// `interleaved` or `sequential`.
    pub order: Option<String>,
    pub cpu: Option<String>,
    pub cores: Option<usize>,
    /// Under MPI, how many machines the ranks were on. The other fields describe the machine of rank 0.
    pub nodes: Option<usize>,
    pub memory_bytes: Option<u64>,
    pub virtual_machine: Option<bool>,
    pub os: Option<String>,
    pub kernel: Option<String>,
    pub file_system: Option<String>,
    pub mount_options: Option<String>,
    pub allocator: BTreeMap<String, String>,
}

/// The cores that this process is bound to, or as many of them as its cgroup lets it keep busy.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(cgroup::core_limit().unwrap_or(usize::MAX))
}

/// The cores that this process is bound to, as a bit mask. The mask has the same length in every process of a machine,
/// so their masks can be combined.
#[cfg(feature = "mpi")]
pub(crate) fn core_mask() -> Vec<u32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let words = entry(&status, "Cpus_allowed").unwrap_or_default().split(',');
    words.map(|word| u32::from_str_radix(word, 16).unwrap_or(0)).collect()
}

pub(crate) fn installed_memory() -> Option<u64> {
    kilobytes(&fs::read_to_string("/proc/meminfo").ok()?, "MemTotal")
}

/// The memory that this process and its workers may use: the machine's, or their cgroup's share.
pub(crate) fn memory_bytes() -> Option<u64> {
    installed_memory().into_iter().chain(cgroup::memory_limit()).min()
}

/// The kernel's boot id. Processes with the same id share a monotonic clock, so their timestamps can be compared.
pub(crate) fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// The value of a `key: value` line, as files in /proc have them.
pub(crate) fn entry<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once([':', '=']));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().trim_matches('"'))
}

/// A `key: 12 kB` line, in bytes.
pub(crate) fn kilobytes(text: &str, key: &str) -> Option<u64> {
    Some(entry(text, key)?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// The type and the options of the file system that holds `path`.
pub(crate) fn file_system(path: &Path) -> Option<(String, String)> {
    let path = std::path::absolute(path).ok()?.ancestors().find_map(|folder| folder.canonicalize().ok())?;
    let mounts = fs::read_to_string("/proc/self/mounts").ok()?;
    let holders = mounts.lines().filter_map(|line| {
        let [_, point, kind, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let point = PathBuf::from(point.replace("\\040", " "));
        // Options with a value can name hosts, users and folders, which results should not carry.
        let public =
            |option: &&str| !option.contains('=') || ["data=", "compress"].iter().any(|key| option.starts_with(key));
        let options = itertools::join(options.split(',').filter(public), ",");
        path.starts_with(&point).then(|| (point.components().count(), kind.to_owned(), options))
    });
    holders.max_by_key(|(depth, ..)| *depth).map(|(_, kind, options)| (kind, options))
}

/// Whether a file system of this type lives in memory.
pub(crate) fn is_memory(file_system: &str) -> bool {
    matches!(file_system, "tmpfs" | "ramfs")
}

fn commit() -> Option<String> {
    let output =
        Command::new("git").args(["describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

impl RunInfo {
    /// Describes this run and this machine. The fields on the storage under test, and `nodes`, are left for the caller.
    pub(crate) fn detect(order: &str) -> Self {
        let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
        let system = rustix::system::uname();
        Self {
            time: Some(format!("{:.0}", jiff::Timestamp::now())),
            commit: commit(),
            arraybench: Some(env!("CARGO_PKG_VERSION").to_owned()),
            build: Some(if cfg!(debug_assertions) { "debug" } else { "release" }.to_owned()),
            order: Some(order.to_owned()),
            cpu: Some(entry(&cpu, "model name").unwrap_or(std::env::consts::ARCH).to_owned()),
            cores: Some(cores()),
            memory_bytes: memory_bytes(),
            virtual_machine: entry(&cpu, "flags").map(|flags| flags.contains("hypervisor")),
            os: entry(&release, "PRETTY_NAME").map(str::to_owned),
            kernel: Some(format!("{} {}", system.sysname().to_string_lossy(), system.release().to_string_lossy())),
            allocator: ALLOCATOR.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect(),
            ..Self::default()
        }
    }
}
