//! What is known of a case before it runs: whether it can, and the disk space that it needs.

use super::Task;
use super::schedule::waves;
use crate::backend::ArrayBackend;
use crate::base::error::Result;
use crate::measure;

pub(crate) struct Preview<'a> {
    pub task: &'a Task,
    /// About the bytes of its stores if nothing compresses, or why it would not be measured.
    pub space: Result<u64>,
}

impl<'a> Preview<'a> {
    /// It writes nothing and fetches nothing, so a Rust library that is missing shows only in the run.
    pub(crate) fn of(task: &'a Task) -> Self {
        let space = || {
            let spec = task.spec()?;
            let params = &task.case.params;
            let settings = task.backend.settings(&spec)?;
            measure::check_storage(&spec.location, params)?;
            task.check_requests(&settings)?;
            task.backend.as_python().map(ArrayBackend::version).transpose()?;
            let stores = if task.case.workload.reads() { 1 } else { params.processes() as u64 };
            Ok(task.backend.estimate_size(&spec, params.library.batch, task.input.row_size()).saturating_mul(stores))
        };
        Self { task, space: space() }
    }

    pub(crate) fn bytes(&self) -> u64 {
        *self.space.as_ref().unwrap_or(&0)
    }
}

/// The most space that the stores of an interleaved run take at one time. `previews` are those of `tasks`.
///
/// A read's store lasts while its case does. A write's goes after each trial, unless it is kept.
pub(crate) fn peak_space(tasks: &[Task], previews: &[Preview]) -> u64 {
    let bytes =
        |task: &Task| previews.iter().find(|preview| std::ptr::eq(preview.task, task)).map_or(0, Preview::bytes);
    let sum = |tasks: &mut dyn Iterator<Item = &Task>| tasks.map(bytes).fold(0, u64::saturating_add);
    let of_wave = |wave: Vec<&Task>| {
        let (reads, writes): (Vec<_>, Vec<_>) =
            wave.into_iter().filter(|task| !task.keep).partition(|task| task.case.workload.reads());
        sum(&mut reads.into_iter()).saturating_add(writes.into_iter().map(bytes).max().unwrap_or(0))
    };
    let kept = sum(&mut tasks.iter().filter(|task| task.keep));
    waves(tasks).into_iter().map(of_wave).max().unwrap_or(0).saturating_add(kept)
}
