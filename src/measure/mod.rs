//! One trial: prepare, time, count, verify, clean up. Nothing else in the crate times a backend.

mod access;
mod library;
mod read;
mod stopwatch;
pub(crate) mod store;
mod verify;
mod write;

use std::cell::Cell;

use serde::{Deserialize, Serialize};

pub(crate) use library::{Foreign, Library, Work};
pub(crate) use read::read;
#[cfg(test)]
pub(crate) use read::read_back;
pub(crate) use write::write;

use self::stopwatch::PeakMemory;
use crate::backend::Spec;
use crate::case::{CacheState, Params, SyncMode};
use crate::data::{Requests, Table};
use crate::error::Result;
use crate::record::Trial;

/// What watches a timed section from just outside it.
pub(crate) trait Bracket {
    /// Whether this section's peak memory is wanted.
    fn watches_memory(&self) -> bool {
        false
    }

    fn before(&mut self) -> Result<()> {
        Ok(())
    }

    fn after(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Bracket for () {}

/// A trial, with what else it showed about the case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outcome {
    pub trial: Trial,
    pub stored_bytes: Option<u64>,
    pub files: Option<u64>,
    pub peak_rss_bytes: Option<u64>,
    pub emulated: Option<String>,
}

impl Outcome {
    /// The outcome of workers that started together, the leader first. It lasts until the last is done.
    pub(crate) fn together(mut all: Vec<Self>) -> Self {
        if all.len() == 1 {
            return all.remove(0);
        }
        let sum = |figure: fn(&Trial) -> Option<u64>| all.iter().map(|one| figure(&one.trial)).sum();
        let worker_ns: Vec<u64> = all.iter().map(|one| one.trial.wall_ns).collect();
        let trial = Trial {
            wall_ns: worker_ns.iter().copied().max().unwrap_or(0),
            cpu_ns: sum(|trial| trial.cpu_ns),
            read_bytes: sum(|trial| trial.read_bytes),
            written_bytes: sum(|trial| trial.written_bytes),
            read_calls: sum(|trial| trial.read_calls),
            write_calls: sum(|trial| trial.write_calls),
            open_ns: all.iter().filter_map(|one| one.trial.open_ns).max(),
            call_ns: all.iter().flat_map(|one| one.trial.call_ns.iter().copied()).collect(),
            worker_ns,
            ..all[0].trial.clone()
        };
        Self { trial, peak_rss_bytes: all.iter().map(|one| one.peak_rss_bytes).sum(), ..all.swap_remove(0) }
    }
}

/// One case, ready for trials.
pub(crate) struct Subject<'a> {
    pub library: Library<'a>,
    pub spec: Spec,
    pub params: Params,
    pub table: Table,
    /// `None` for the write workload.
    pub requests: Option<Requests>,
    /// Whether this process looks after the store. Others that share a read only read.
    pub leads: bool,
    /// Whether a written store stays until the next trial.
    pub keep: bool,
    /// The size of the last store written.
    pub stored: Cell<u64>,
}

/// Meets the other processes on both sides of the timed section, and notes its peak memory.
struct Watch<'a> {
    meet: &'a mut dyn FnMut() -> Result<()>,
    memory: Option<PeakMemory>,
    first: bool,
    peak: Option<u64>,
}

impl Bracket for Watch<'_> {
    /// Later trials reuse the first one's heap, so only the first shows what the work needs.
    fn watches_memory(&self) -> bool {
        self.first
    }

    fn before(&mut self) -> Result<()> {
        self.memory = self.first.then(PeakMemory::start).flatten();
        (self.meet)()
    }

    fn after(&mut self) -> Result<()> {
        self.peak = self.memory.as_ref().and_then(PeakMemory::rise);
        (self.meet)()
    }
}

impl Subject<'_> {
    /// Writes the store that a read workload needs.
    pub(crate) fn prepare(&self) -> Result<Option<Outcome>> {
        if self.requests.is_none() || !self.leads {
            return Ok(None);
        }
        if self.params.cache == Some(CacheState::Cold) {
            store::refuse_memory(&self.spec.path)?;
        }
        self.write(SyncMode::Durable, &mut ()).map(Some)
    }

    fn write(&self, sync: SyncMode, bracket: &mut dyn Bracket) -> Result<Outcome> {
        store::remove(&self.spec.path)?;
        store::settle(&self.spec.path)?;
        store::wake_memory(self.stored.get().max(self.table.size()) * 5 / 4);
        let outcome = self.library.write(&self.spec, &self.table, self.params.batch, sync, bracket)?;
        let (stored_bytes, files) = store::size(&self.spec.path)?;
        self.stored.set(stored_bytes);
        Ok(Outcome { stored_bytes: Some(stored_bytes), files: Some(files), ..outcome })
    }

    /// Runs one verified trial. `meet` returns when every process of the case has called it.
    pub(crate) fn trial(&self, first: bool, meet: &mut dyn FnMut() -> Result<()>) -> Result<Outcome> {
        let mut watch = Watch { meet, memory: None, first, peak: None };
        let path = &self.spec.path;
        let outcome = if let Some(requests) = &self.requests {
            let state = self.params.cache.filter(|_| self.leads);
            let cached = state.map(|state| store::set_cache(path, state)).transpose()?;
            let mut outcome = self.library.read(&self.spec, &self.table, requests, &mut watch)?;
            outcome.trial.cached = cached;
            outcome
        } else {
            let outcome = self.write(self.params.sync, &mut watch)?;
            self.library.read_back(&self.spec, &self.table)?;
            if !self.keep {
                store::remove(path)?;
            }
            outcome
        };
        let is_own = matches!(self.library, Library::Own(_));
        Ok(Outcome { peak_rss_bytes: if is_own { watch.peak } else { outcome.peak_rss_bytes }, ..outcome })
    }
}
