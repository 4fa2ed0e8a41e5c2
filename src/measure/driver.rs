//! What does the timed work: a backend in this process, or a library in another.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Outcome, TimerHooks, read, write};
use crate::backend::{ArrayBackend, Spec};
use crate::base::error::Result;
use crate::data::{Requests, Table};
use crate::model::SyncMode;
use crate::workload::train::{Loader, Schedule};

/// One timed section, for a library in another process.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Write {
        batch: u64,
        durable: bool,
        watch_memory: bool,
    },
    /// `stretches` are the runs of requests whose results are held at once.
    Read {
        requests: Requests,
        stretches: Vec<Range<usize>>,
        watch_memory: bool,
    },
    /// `rows` rows in batches of `batch`. PyTorch's loader draws its own, and has no use for the schedule.
    Train {
        #[serde(flatten)]
        schedule: Schedule,
        rows: u64,
        batch: u64,
        workers: usize,
        step_ns: u64,
        loader: Loader,
        seed: u64,
        warm_up: bool,
    },
}

/// A library in another process, which times and verifies its own work.
pub(crate) trait RemoteDriver {
    fn run(&self, work: Work, hooks: &mut dyn TimerHooks) -> Result<Outcome>;
}

pub(crate) enum Driver<'a> {
    Own(&'a dyn ArrayBackend),
    Remote(Box<dyn RemoteDriver>),
}

impl Driver<'_> {
    pub(super) fn write(
        &self,
        spec: &Spec,
        table: &Table,
        batch: u64,
        sync: SyncMode,
        hooks: &mut dyn TimerHooks,
    ) -> Result<Outcome> {
        match self {
            Self::Own(backend) => write(*backend, spec, table, batch, sync, hooks),
            Self::Remote(driver) => {
                // An object is durable once the server has acknowledged it.
                let durable = sync == SyncMode::Durable && spec.url().is_none();
                driver.run(Work::Write { batch, durable, watch_memory: hooks.watches_memory() }, hooks)
            }
        }
    }

    pub(super) fn read(
        &self,
        spec: &Spec,
        table: &Table,
        requests: &Requests,
        hooks: &mut dyn TimerHooks,
    ) -> Result<Outcome> {
        match self {
            Self::Own(backend) => read(*backend, spec, table, requests, hooks),
            Self::Remote(driver) => {
                let (stretches, watch_memory) =
                    (read::stretches_of(&table.only(&spec.read_fields), requests), hooks.watches_memory());
                driver.run(Work::Read { requests: requests.clone(), stretches, watch_memory }, hooks)
            }
        }
    }

    pub(super) fn read_back(&self, spec: &Spec, table: &Table) -> Result<()> {
        match self {
            Self::Own(backend) => read::read_back(*backend, spec, table),
            Self::Remote(_) => {
                let read = self.read(spec, table, &read::whole_store(spec, table), &mut ());
                read.map(drop).map_err(|error| error.about(read::READING_BACK))
            }
        }
    }
}
