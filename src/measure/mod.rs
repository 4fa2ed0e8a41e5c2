//! One trial: prepare, time, count, verify, clean up. Nothing else in the crate times a backend.

pub(crate) mod conformance;
mod driver;
mod outcome;
mod read;
mod serve;
mod stopwatch;
pub(crate) mod store;
pub(crate) mod train;
mod verify;
mod write;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

pub(crate) use driver::{Driver, RemoteDriver, Work};
pub(crate) use outcome::Outcome;
#[cfg(test)]
pub(crate) use read::read_back;
pub(crate) use read::{read, stretches_of};
pub(crate) use write::write;

use self::stopwatch::PeakMemory;
use self::train::Consumer;
use crate::backend::{ArrayBackend, Spec};
use crate::base::error::{Context, Error, Result};
use crate::data::{Requests, Table};
use crate::model::{CacheState, Params, SyncMode};
use crate::storage::Location;
use crate::storage::s3::{CLIENT, Traffic};
use crate::sys::machine;

/// What watches each timed stretch from just outside it.
pub(crate) trait TimerHooks {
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

impl TimerHooks for () {}

/// One case, ready for trials.
#[expect(clippy::struct_excessive_bools, reason = "each is independent of the others")]
pub(crate) struct PreparedCase<'a> {
    pub driver: Driver<'a>,
    pub spec: Spec,
    pub params: Params,
    pub table: Table,
    /// `None` for a workload that writes.
    pub requests: Option<Requests>,
    /// In training, what takes the batches.
    pub consumer: Option<RefCell<Consumer>>,
    /// Whether this process writes the store that a read needs.
    pub leads: bool,
    /// Whether this process looks after its machine's page cache.
    pub sets_cache: bool,
    /// The most timed stretches that any worker of the case has, if they are to meet around each.
    pub shared_stretches: Option<usize>,
    /// Whether a written store stays until the next trial.
    pub keep: bool,
    /// Whether reads find memory as a user's program does, with nothing made ready for them.
    pub as_program: bool,
    /// The user's files, if it reads those and has no store.
    pub own_files: Option<Vec<PathBuf>>,
    /// The size of the last store written.
    pub stored: Cell<u64>,
}

/// Meets the other processes around the timed stretches, and notes their peak memory and their traffic.
struct Observer<'a> {
    meet: &'a mut dyn FnMut() -> Result<()>,
    /// Whether to meet between stretches too, and not only before the first and after the last.
    meets_between: bool,
    stretches: usize,
    ended: usize,
    /// The bytes of memory to wake just before the first stretch.
    wakes: Option<u64>,
    memory: Option<PeakMemory>,
    first: bool,
    peak: Option<u64>,
    traffic: Traffic,
}

impl TimerHooks for Observer<'_> {
    /// Later trials reuse the first one's heap, so only the first shows what the work needs.
    fn watches_memory(&self) -> bool {
        self.first
    }

    fn before(&mut self) -> Result<()> {
        if let Some(size) = self.wakes.take() {
            store::wake_memory(size);
        }
        if self.ended == 0 {
            self.memory = self.first.then(PeakMemory::start).flatten();
            CLIENT.take();
        }
        if self.ended == 0 || self.meets_between { (self.meet)() } else { Ok(()) }
    }

    fn after(&mut self) -> Result<()> {
        self.ended += 1;
        if self.ended == self.stretches {
            self.peak = self.memory.as_ref().and_then(PeakMemory::rise);
            self.traffic = CLIENT.take();
        }
        if self.ended == self.stretches || self.meets_between { (self.meet)() } else { Ok(()) }
    }
}

/// Refuses a state of the cache, or a way to sync, that the storage cannot have.
pub(crate) fn check_storage(location: &Location, params: &Params) -> Result<()> {
    match (location.local(), params.reading.cache, params.library.sync) {
        (Some(path), Some(CacheState::Cold), _) => store::refuse_memory(path)?,
        (None, Some(_), _) => {
            return Err(Error::unsupported("only the server knows its cache, so S3 cannot be made cold"));
        }
        (None, _, SyncMode::Buffered) => return Err(Error::unsupported("S3 has no buffered writes")),
        _ => {}
    }
    Ok(())
}

impl PreparedCase<'_> {
    /// Writes the store that a read workload needs. With a `converter`, the store is written as `convert` would.
    pub(crate) fn prepare(&self, converter: Option<(&dyn ArrayBackend, Spec)>) -> Result<Option<Outcome>> {
        check_storage(&self.spec.location, &self.params)?;
        if self.requests.is_none() || !self.leads {
            return Ok(None);
        }
        let (batch, sync) = (self.params.library.batch, SyncMode::Durable);
        let written = self.watched(false, 1, &mut || Ok(()), |spec, watch| match converter {
            Some((backend, plain)) => {
                let whole = plain.whole_batch(batch, self.table.size().div_ceil(self.table.rows()).max(1));
                // A table whose rows repeat has no batches longer than the case's own.
                let batch = if self.params.data.memory.is_none() { whole } else { batch };
                self.write(&Driver::Own(backend), &plain, batch, sync, watch)
            }
            None => self.write(&self.driver, spec, batch, sync, watch),
        });
        written.map(Some)
    }

    /// Has a warm store cached alike whoever wrote it, and in a new place in memory.
    pub(crate) fn renew_cache(&self) -> Result<()> {
        let is_due = self.sets_cache && self.params.reading.cache == Some(CacheState::Warm) && !self.as_program;
        if is_due && self.own_files.is_none() { store::forget_how_it_was_written(self.spec.path()?) } else { Ok(()) }
    }

    /// Times the case in both of the backend's ways, and leaves [`Spec::takes_alternative`] at the faster.
    /// These trials are not recorded, so the choice cannot favour the figure by picking a lucky one.
    pub(crate) fn try_alternative(&mut self) -> Result<()> {
        /// Further rounds are left out once the trials have taken this long, or one way leads by this factor.
        const ENOUGH: (u64, f64) = (4_000_000_000, 1.5);
        let is_allowed = if self.requests.is_some() { store::allows_maps } else { store::allows_direct_io };
        if !is_allowed(self.spec.path()?)? {
            return Ok(());
        }
        let shared_stretches = self.shared_stretches.take();
        let (mut best, mut spent) = ([u64::MAX; 2], 0);
        for round in 1..=5 {
            for alternative in [false, true] {
                self.spec.takes_alternative = alternative;
                let time = self.trial(false, &mut || Ok(()))?.trial.wall_ns;
                (best[usize::from(alternative)], spent) =
                    (best[usize::from(alternative)].min(time), time.saturating_add(spent));
            }
            let lead = best[0].max(best[1]) as f64 / best[0].min(best[1]) as f64;
            if spent > ENOUGH.0 || (round > 1 && lead > ENOUGH.1) {
                break;
            }
        }
        (self.spec.takes_alternative, self.shared_stretches) = (best[1] < best[0], shared_stretches);
        Ok(())
    }

    fn write(
        &self,
        driver: &Driver,
        spec: &Spec,
        batch: u64,
        sync: SyncMode,
        hooks: &mut dyn TimerHooks,
    ) -> Result<Outcome> {
        spec.location.remove().at(&spec.location)?;
        spec.location.local().map(store::settle).transpose()?;
        store::wake_memory(self.stored.get().max(self.table.size()) * 5 / 4);
        let outcome = driver.write(spec, &self.table, batch, sync, hooks)?;
        let (stored_bytes, files) = store::size(&spec.location)?;
        self.stored.set(stored_bytes);
        Ok(Outcome { stored_bytes: Some(stored_bytes), files: Some(files), ..outcome })
    }

    /// A library that allocates its results needs new memory for them only because we hold them to verify.
    /// So that memory is made ready, as the arena is.
    fn read(&self, spec: &Spec, requests: &Requests, watch: &mut Observer) -> Result<Outcome> {
        /// Page faults are a small part of a read that takes longer than this.
        const QUICK_NS: u64 = 2_000_000_000;
        if self.as_program {
            return self.driver.read(spec, &self.table, requests, watch);
        }
        watch.wakes = Some(read::held_at_once(&self.table.only(&spec.read_fields), requests) * 5 / 4);
        let outcome = self.driver.read(spec, &self.table, requests, watch)?;
        // Python's warm-up holds no results, so as to show the library's peak memory. Its heap has yet to grow, and
        // results may find other places in it the second time.
        if watch.first && matches!(self.driver, Driver::Remote(_)) && outcome.trial.wall_ns < QUICK_NS {
            for _ in 0..2 {
                self.driver.read(spec, &self.table, requests, &mut ())?;
            }
        }
        Ok(outcome)
    }

    /// Does `work`, and adds what its timed section showed from outside.
    fn watched(
        &self,
        first: bool,
        stretches: usize,
        meet: &mut dyn FnMut() -> Result<()>,
        work: impl FnOnce(&Spec, &mut Observer) -> Result<Outcome>,
    ) -> Result<Outcome> {
        // TileDB opens its connections anew with each store, and so every backend does.
        let spec = Spec { location: self.spec.location.reconnected()?, ..self.spec.clone() };
        let meets_between = self.shared_stretches.is_some();
        let mut watch = Observer {
            meet,
            meets_between,
            stretches,
            ended: 0,
            wakes: None,
            memory: None,
            first,
            peak: None,
            traffic: Traffic::default(),
        };
        let mut outcome = Outcome { machine: machine::boot_id(), ..work(&spec, &mut watch)? };
        if spec.location.local().is_none() {
            outcome.trial.count(watch.traffic);
        }
        if matches!(self.driver, Driver::Own(_)) && self.consumer.is_none() {
            outcome.peak_rss_bytes = watch.peak;
        }
        Ok(outcome)
    }

    /// Runs one verified trial. `meet` returns when every process of the case has called it.
    pub(crate) fn trial(&self, first: bool, meet: &mut dyn FnMut() -> Result<()>) -> Result<Outcome> {
        let stretches = self
            .requests
            .as_ref()
            .filter(|_| self.consumer.is_none())
            .map_or(1, |requests| stretches_of(&self.table.only(&self.spec.read_fields), requests).len());
        let outcome = self.watched(first, stretches, meet, |spec, watch| {
            if let Some(requests) = &self.requests {
                let state = self.params.reading.cache.filter(|_| self.sets_cache);
                // The user's files may be far too many to warm, and the warm-up has read all that a trial does.
                let mut to_evict = self.own_files.iter().flatten().filter(|_| state == Some(CacheState::Cold));
                to_evict.try_for_each(|path| store::move_cache(path, CacheState::Cold))?;
                let state = state.filter(|_| self.own_files.is_none());
                let cached = state.map(|state| store::set_cache(spec.path()?, state)).transpose()?.flatten();
                let mut outcome = match &self.consumer {
                    Some(consumer) => consumer.borrow_mut().run(
                        &self.driver,
                        (spec, &self.table.only(&spec.read_fields), &self.params),
                        watch,
                    ),
                    None => self.read(spec, requests, watch),
                }?;
                outcome.trial.cached = cached;
                if state == Some(CacheState::Cold) && cached.is_some() {
                    outcome.trial.cached_after = Some(store::cached_share(spec.path()?)?);
                }
                outcome.warning = state.filter(|_| cached.is_none()).map(unproven).or(outcome.warning);
                return Ok(outcome);
            }
            let outcome = self.write(&self.driver, spec, self.params.library.batch, self.params.library.sync, watch)?;
            self.driver.read_back(spec, &self.table)?;
            if !self.keep {
                spec.location.remove().at(&spec.location)?;
            }
            Ok(outcome)
        })?;
        // The others wait for this worker at the start and the end of their further stretches.
        (stretches..self.shared_stretches.unwrap_or(0)).try_for_each(|_| meet().and_then(|()| meet()))?;
        Ok(outcome)
    }
}

fn unproven(state: CacheState) -> String {
    let doubt = if state == CacheState::Cold { ", so these reads may have come from memory" } else { "" };
    format!("the cache is not proven {state}: this file system keeps one that the kernel does not show{doubt}")
}
