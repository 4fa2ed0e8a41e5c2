//! What does the timed work: a backend in this process, or a library in another.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Bracket, Outcome, read, write};
use crate::backend::{ArrayBackend, Spec};
use crate::case::SyncMode;
use crate::data::{Requests, Table};
use crate::error::Result;

/// One timed section, for a library in another process.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Write {
        batch: u64,
        durable: bool,
        watch_memory: bool,
    },
    /// `fills` are the runs of requests whose results are held at once.
    Read {
        requests: Requests,
        fills: Vec<Range<usize>>,
        watch_memory: bool,
    },
}

/// A library in another process, which times and verifies its own work.
pub(crate) trait Foreign {
    fn run(&self, work: Work, bracket: &mut dyn Bracket) -> Result<Outcome>;
}

pub(crate) enum Library<'a> {
    Own(&'a dyn ArrayBackend),
    Foreign(Box<dyn Foreign>),
}

impl Library<'_> {
    pub(super) fn write(
        &self,
        spec: &Spec,
        table: &Table,
        batch: u64,
        sync: SyncMode,
        bracket: &mut dyn Bracket,
    ) -> Result<Outcome> {
        match self {
            Self::Own(backend) => write(*backend, spec, table, batch, sync, bracket),
            Self::Foreign(library) => {
                let (durable, watch_memory) = (sync == SyncMode::Durable, bracket.watches_memory());
                library.run(Work::Write { batch, durable, watch_memory }, bracket)
            }
        }
    }

    pub(super) fn read(
        &self,
        spec: &Spec,
        table: &Table,
        requests: &Requests,
        bracket: &mut dyn Bracket,
    ) -> Result<Outcome> {
        match self {
            Self::Own(backend) => read(*backend, spec, table, requests, bracket),
            Self::Foreign(library) => {
                let (fills, watch_memory) = (read::fills_of(table, requests), bracket.watches_memory());
                library.run(Work::Read { requests: requests.clone(), fills, watch_memory }, bracket)
            }
        }
    }

    pub(super) fn read_back(&self, spec: &Spec, table: &Table) -> Result<()> {
        match self {
            Self::Own(backend) => read::read_back(*backend, spec, table),
            Self::Foreign(_) => {
                let read = self.read(spec, table, &read::whole_store(spec, table), &mut ());
                read.map(drop).map_err(|error| error.about(read::READING_BACK))
            }
        }
    }
}
