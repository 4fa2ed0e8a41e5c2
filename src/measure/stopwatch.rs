//! The clocks and counters that run during a timed section.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rustix::time::ClockId;

use super::Outcome;
use crate::model::record::Trial;
use crate::sys::{clock, machine, os};

/// The most per-call times that a trial keeps.
const MOST_CALLS: usize = 1000;

/// Bytes read, bytes written, read calls and write calls of this process, as the kernel counts them.
#[derive(Clone, Copy)]
struct Io {
    counts: [u64; 4],
    /// What taking this reading added, and so the next one includes.
    own: [u64; 4],
}

impl Io {
    fn now() -> Option<Self> {
        let mut buffer = [0; 512];
        let size = File::open("/proc/self/io").ok()?.read_at(&mut buffer, 0).ok()?;
        let text = str::from_utf8(&buffer[..size]).ok()?;
        let [a, b, c, d] = ["rchar", "wchar", "syscr", "syscw"].map(|key| machine::entry(text, key)?.parse().ok());
        Some(Self { counts: [a?, b?, c?, d?], own: [size as u64, 0, 1, 0] })
    }
}

pub(super) fn cpu_ns() -> u64 {
    clock::nanoseconds(ClockId::ProcessCPUTime)
}

/// Adds up one or more timed stretches.
pub(super) struct Stopwatch {
    stretches: Vec<[u64; 2]>,
    cpu_ns: u64,
    io: Option<[u64; 4]>,
}

/// Splits a stretch into steps with no time between them.
pub(super) struct Laps(u64);

impl Laps {
    /// When the last lap ended.
    pub(super) fn last_end(&self) -> u64 {
        self.0
    }

    /// The nanoseconds since the last lap.
    pub(super) fn lap(&mut self) -> u64 {
        let now = clock::monotonic_ns();
        now - std::mem::replace(&mut self.0, now)
    }
}

impl Stopwatch {
    pub(super) fn new() -> Self {
        Self { stretches: Vec::new(), cpu_ns: 0, io: Some([0; 4]) }
    }

    pub(super) fn time<T>(&mut self, work: impl FnOnce(&mut Laps) -> T) -> T {
        let (io, cpu, start) = (Io::now(), cpu_ns(), clock::monotonic_ns());
        let result = work(&mut Laps(start));
        self.stretches.push([start, clock::monotonic_ns()]);
        self.cpu_ns += cpu_ns() - cpu;
        self.io = self.io.zip(io).zip(Io::now()).map(|((sum, before), after)| {
            std::array::from_fn(|i| sum[i] + (after.counts[i] - before.counts[i]).saturating_sub(before.own[i]))
        });
        result
    }

    /// The trial, with `calls` as the time of each append or request.
    pub(super) fn into_outcome(self, calls: &[u64]) -> Outcome {
        let stride = calls.len().div_ceil(MOST_CALLS).max(1);
        let [read_bytes, written_bytes, read_calls, write_calls] = std::array::from_fn(|i| self.io.map(|io| io[i]));
        let trial = Trial {
            wall_ns: self.stretches.iter().map(|[start, end]| end - start).sum::<u64>().max(1),
            cpu_ns: Some(self.cpu_ns),
            read_bytes,
            written_bytes,
            read_calls,
            write_calls,
            call_ns: calls.iter().step_by(stride).copied().collect(),
            call_stride: (stride > 1).then_some(stride as u64),
            ..Trial::default()
        };
        Outcome { trial, stretches: self.stretches, ..Outcome::default() }
    }
}

/// The process's resident memory at a moment, from which its peak is counted.
pub(super) struct PeakMemory(u64);

fn status(key: &str) -> Option<u64> {
    machine::kilobytes(&fs::read_to_string("/proc/self/status").ok()?, key)
}

impl PeakMemory {
    pub(super) fn start() -> Option<Self> {
        os::trim_heap();
        // This resets the high-water mark to the present level.
        fs::write("/proc/self/clear_refs", "5").ok()?;
        status("VmRSS").map(Self)
    }

    pub(super) fn rise(&self) -> Option<u64> {
        Some(status("VmHWM")?.saturating_sub(self.0))
    }
}
