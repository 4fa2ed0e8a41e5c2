//! A timed training loop: a consumer takes each batch from a loader, and sleeps for it as an accelerator would compute.
//!
//! In the warm-up the loaders check what they read against the source, and the consumer notes a checksum of each
//! batch that it is handed. A timed trial makes the same batches, and so must give those checksums.

mod pixels;
mod producer;

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub(crate) use producer::{LoadOrder, Loaded, Producer};
use rustix::fs::{MemfdFlags, memfd_create};

use self::producer::slot_offset;
use super::stopwatch::Stopwatch;
use super::{Driver, Outcome, TimerHooks, Work};
use crate::backend::Spec;
use crate::base::error::{Context, Error, Result};
use crate::data::{Requests, Table};
use crate::model::Params;
use crate::workload::train::{Schedule, Training};

/// Once the consumer holds this many bytes, all loaders pause while it checks them.
const HELD: usize = 128 << 20;

/// A loader in a process of its own, as the consumer holds it.
pub(crate) trait LoaderProcess {
    fn send(&mut self, order: LoadOrder) -> Result<()>;

    /// The answer to the oldest order that has none yet.
    fn receive(&mut self) -> Result<Loaded>;

    fn set_paused(&self, paused: bool);
}

fn set_paused(loaders: &[Box<dyn LoaderProcess>], paused: bool) {
    for loader in loaders {
        loader.set_paused(paused);
    }
}

/// The shared memory in which loaders hand batches over. Each batch goes into a slot that the consumer names.
pub(crate) struct Slots {
    file: File,
    free: Vec<u64>,
    made: u64,
}

impl Slots {
    pub(crate) fn new() -> Result<Self> {
        let file = memfd_create("arraybench-batches", MemfdFlags::CLOEXEC).context(|| "cannot share the batches")?;
        Ok(Self { file: file.into(), free: Vec::new(), made: 0 })
    }

    /// Where another process finds them.
    pub(crate) fn path(&self) -> PathBuf {
        crate::sys::os::shared_path(&self.file).into()
    }

    fn take(&mut self) -> u64 {
        self.free.pop().unwrap_or_else(|| {
            self.made += 1;
            self.made - 1
        })
    }

    /// Frees a slot, and returns the checksum of what it held.
    fn give_back(&mut self, slot: u64, size: usize) -> Result<u32> {
        let mut bytes = vec![0; size];
        self.file.read_exact_at(&mut bytes, slot_offset(slot))?;
        self.free.push(slot);
        Ok(crc_fast::crc32_iscsi(&bytes))
    }
}

pub(crate) struct Consumer {
    training: Training,
    schedule: Schedule,
    /// There are none if the consumer loads for itself, or if Python does all the work.
    loaders: Vec<Box<dyn LoaderProcess>>,
    slots: Slots,
    /// Of each step's batch, from the warm-up.
    checksums: Vec<u32>,
}

impl Consumer {
    pub(crate) fn new(
        training: Training,
        schedule: Schedule,
        loaders: Vec<Box<dyn LoaderProcess>>,
        slots: Slots,
    ) -> Self {
        Self { training, schedule, loaders, slots, checksums: Vec::new() }
    }

    pub(super) fn run(
        &mut self,
        driver: &Driver,
        (spec, table, params): (&Spec, &Table, &Params),
        hooks: &mut dyn TimerHooks,
    ) -> Result<Outcome> {
        let warm_up = hooks.watches_memory();
        let backend = match driver {
            Driver::Own(backend) => *backend,
            Driver::Remote(python) => {
                let selections = self.schedule.shares.iter().flat_map(Requests::selections);
                let work = Work::Train {
                    rows: selections.map(|selection| selection.len() as u64).sum(),
                    schedule: self.schedule.clone(),
                    batch: params.reading.read_batch.unwrap_or(1),
                    workers: params.reading.workers,
                    step_ns: self.training.step.0.as_nanos() as u64,
                    loader: self.training.loader,
                    seed: params.data.seed,
                    warm_up,
                };
                return python.run(work, hooks);
            }
        };
        let share = self.schedule.shares[0].clone();
        let mut own = self.loaders.is_empty().then(|| Producer::new(backend, spec, table, &share, params));
        hooks.before()?;
        let mut outcome = self.consume(own.as_mut(), warm_up)?;
        hooks.after()?;
        for loader in &mut self.loaders {
            loader.send(LoadOrder::Close {}).and_then(|()| loader.receive())?;
        }
        // The kernel's counts are of the consumer alone, and miss what it reads through a memory map.
        let trial = &mut outcome.trial;
        (trial.cpu_ns, trial.written_bytes, trial.write_calls) = (None, None, None);
        if own.is_none() || spec.location.local().is_some_and(super::store::is_mapped) {
            (trial.read_bytes, trial.read_calls) = (None, None);
        }
        Ok(outcome)
    }

    /// Takes every step. `own` is the consumer's own producer, if it has no loaders.
    fn consume(&mut self, mut own: Option<&mut Producer>, warm_up: bool) -> Result<Outcome> {
        let Self { training, schedule, loaders, slots, checksums } = self;
        let step = if warm_up { std::time::Duration::ZERO } else { training.step.0 };
        let mut unordered: Vec<usize> = schedule.shares.iter().map(|share| share.selections().len()).collect();
        let mut ordered = vec![VecDeque::new(); loaders.len()];
        let (mut stopwatch, mut calls, mut sum) = (Stopwatch::new(), Vec::new(), Loaded::default());
        while calls.len() < schedule.turns.len() {
            let (checked, mut held) = (calls.len(), Vec::<(u64, usize)>::new());
            stopwatch.time(|laps| {
                set_paused(loaders, false);
                let mut order = |number: usize, loader: &mut dyn LoaderProcess, waiting: &mut VecDeque<u64>| {
                    while waiting.len() < training.prefetch && unordered[number] > 0 {
                        unordered[number] -= 1;
                        loader.send(LoadOrder::Next { slot: *waiting.push_back_mut(slots.take()), verify: warm_up })?;
                    }
                    Ok::<_, Error>(())
                };
                for (number, (loader, waiting)) in loaders.iter_mut().zip(&mut ordered).enumerate() {
                    order(number, &mut **loader, waiting)?;
                }
                let mut size = 0;
                for &turn in &schedule.turns[checked..] {
                    let loaded = if let Some(producer) = &mut own {
                        producer.load(warm_up)?
                    } else {
                        let loaded = loaders[turn].receive()?;
                        held.extend(ordered[turn].pop_front().map(|slot| (slot, loaded.size)));
                        order(turn, &mut *loaders[turn], &mut ordered[turn]).map(|()| loaded)?
                    };
                    if !calls.is_empty() {
                        sum.load_ns += loaded.load_ns;
                        sum.transform_ns += loaded.transform_ns;
                    }
                    std::thread::sleep(step);
                    calls.push(laps.lap());
                    size += loaded.size;
                    if own.is_some() || size >= HELD {
                        break;
                    }
                }
                // Loaders that went on while the timer stood would get batches for free.
                set_paused(loaders, true);
                Ok::<_, Error>(())
            })?;
            let handed = held.into_iter().map(|(slot, size)| slots.give_back(slot, size));
            for (number, found) in (checked..).zip(handed.chain(own.iter().map(|own| Ok(own.checksum())))) {
                if warm_up {
                    checksums.push(found?);
                } else if checksums.get(number) != Some(&found?) {
                    return Err(Error::failed(format!("wrong data: batch {number} is not what it was in the warm-up")));
                }
            }
        }
        set_paused(loaders, false);
        let mut outcome = stopwatch.into_outcome(&calls);
        let (trial, later) = (&mut outcome.trial, &calls[1..]);
        let busy = step.as_nanos() as f64 * later.len() as f64;
        trial.utilisation = Some((busy / later.iter().sum::<u64>().max(1) as f64).min(1.0));
        (trial.load_ns, trial.transform_ns) = (Some(sum.load_ns), Some(sum.transform_ns));
        Ok(outcome)
    }
}
