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
use crate::error::{Context, Error, Result};
use crate::location::s3::{CLIENT, Traffic};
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
        let most = |figure: fn(&Trial) -> Option<u64>| all.iter().filter_map(|one| figure(&one.trial)).max();
        let worker_ns: Vec<u64> = all.iter().map(|one| one.trial.wall_ns).collect();
        let trial = Trial {
            wall_ns: worker_ns.iter().copied().max().unwrap_or(0),
            cpu_ns: sum(|trial| trial.cpu_ns),
            read_bytes: sum(|trial| trial.read_bytes),
            written_bytes: sum(|trial| trial.written_bytes),
            read_calls: sum(|trial| trial.read_calls),
            write_calls: sum(|trial| trial.write_calls),
            requests: sum(|trial| trial.requests),
            retries: sum(|trial| trial.retries),
            open_ns: most(|trial| trial.open_ns),
            finish_ns: most(|trial| trial.finish_ns),
            sync_ns: most(|trial| trial.sync_ns),
            call_ns: all.iter().flat_map(|one| one.trial.call_ns.iter().copied()).collect(),
            worker_ns,
            ..all[0].trial.clone()
        };
        let total = |figure: fn(&Self) -> Option<u64>| all.iter().map(figure).sum();
        Self {
            trial,
            stored_bytes: total(|one| one.stored_bytes),
            files: total(|one| one.files),
            peak_rss_bytes: total(|one| one.peak_rss_bytes),
            emulated: all[0].emulated.clone(),
        }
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
    /// Whether this process writes the store that a read needs.
    pub leads: bool,
    /// Whether this process looks after its machine's page cache.
    pub sets_cache: bool,
    /// Whether a written store stays until the next trial.
    pub keep: bool,
    /// The size of the last store written.
    pub stored: Cell<u64>,
}

/// Meets the other processes on both sides of the timed section, and notes its peak memory and its traffic.
struct Watch<'a> {
    meet: &'a mut dyn FnMut() -> Result<()>,
    memory: Option<PeakMemory>,
    first: bool,
    peak: Option<u64>,
    traffic: Traffic,
}

impl Bracket for Watch<'_> {
    /// Later trials reuse the first one's heap, so only the first shows what the work needs.
    fn watches_memory(&self) -> bool {
        self.first
    }

    fn before(&mut self) -> Result<()> {
        self.memory = self.first.then(PeakMemory::start).flatten();
        CLIENT.take();
        (self.meet)()
    }

    fn after(&mut self) -> Result<()> {
        self.peak = self.memory.as_ref().and_then(PeakMemory::rise);
        self.traffic = CLIENT.take();
        (self.meet)()
    }
}

impl Subject<'_> {
    /// Writes the store that a read workload needs.
    pub(crate) fn prepare(&self) -> Result<Option<Outcome>> {
        match (self.spec.location.local(), self.params.cache, self.params.sync) {
            (Some(path), Some(CacheState::Cold), _) => store::refuse_memory(path)?,
            (None, Some(_), _) => {
                return Err(Error::unsupported("only the server knows its cache, so S3 cannot be made cold"));
            }
            (None, _, SyncMode::Buffered) => return Err(Error::unsupported("S3 has no buffered writes")),
            _ => {}
        }
        if self.requests.is_none() || !self.leads {
            return Ok(None);
        }
        self.watched(false, &mut || Ok(()), |spec, watch| self.write(spec, SyncMode::Durable, watch)).map(Some)
    }

    fn write(&self, spec: &Spec, sync: SyncMode, bracket: &mut dyn Bracket) -> Result<Outcome> {
        spec.location.remove().at(&spec.location)?;
        spec.location.local().map(store::settle).transpose()?;
        store::wake_memory(self.stored.get().max(self.table.size()) * 5 / 4);
        let outcome = self.library.write(spec, &self.table, self.params.batch, sync, bracket)?;
        let (stored_bytes, files) = store::size(&spec.location)?;
        self.stored.set(stored_bytes);
        Ok(Outcome { stored_bytes: Some(stored_bytes), files: Some(files), ..outcome })
    }

    /// Does `work`, and adds what its timed section showed from outside.
    fn watched(
        &self,
        first: bool,
        meet: &mut dyn FnMut() -> Result<()>,
        work: impl FnOnce(&Spec, &mut Watch) -> Result<Outcome>,
    ) -> Result<Outcome> {
        // TileDB opens its connections anew with each store, and so every backend does.
        let spec = Spec { location: self.spec.location.reconnected()?, ..self.spec.clone() };
        let mut watch = Watch { meet, memory: None, first, peak: None, traffic: Traffic::default() };
        let mut outcome = work(&spec, &mut watch)?;
        if spec.location.local().is_none() {
            outcome.trial.count(watch.traffic);
        }
        if matches!(self.library, Library::Own(_)) {
            outcome.peak_rss_bytes = watch.peak;
        }
        Ok(outcome)
    }

    /// Runs one verified trial. `meet` returns when every process of the case has called it.
    pub(crate) fn trial(&self, first: bool, meet: &mut dyn FnMut() -> Result<()>) -> Result<Outcome> {
        self.watched(first, meet, |spec, watch| {
            if let Some(requests) = &self.requests {
                let state = self.params.cache.filter(|_| self.sets_cache);
                let cached = state.map(|state| store::set_cache(spec.path()?, state)).transpose()?;
                let mut outcome = self.library.read(spec, &self.table, requests, watch)?;
                outcome.trial.cached = cached;
                return Ok(outcome);
            }
            let outcome = self.write(spec, self.params.sync, watch)?;
            self.library.read_back(spec, &self.table)?;
            if !self.keep {
                spec.location.remove().at(&spec.location)?;
            }
            Ok(outcome)
        })
    }
}
