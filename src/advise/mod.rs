//! Choosing a format and a layout within a time budget, with figures that hold for the whole dataset.

mod adviser;
mod bucket;
mod candidate;
mod cause;
mod choice;
mod cloud;
mod cost;
mod dask;
mod finals;
mod lineup;
mod lossy;
mod offer;
mod own_files;
mod question;
mod regions;
mod samples;
mod search;
mod shapes;
mod space;
mod steps;
#[cfg(test)]
mod tests;
mod traced;
mod traffic;
mod unseen;
mod verdict;
mod walk;
mod whole;
mod words;

use std::path::Path;

pub(crate) use adviser::{Adviser, Plan};
pub(crate) use question::{Question, Wishes, workload_of};
pub(crate) use traced::{ChunkSearch, Engine};
pub(crate) use verdict::Verdict;

use crate::base::error::Result;
use crate::model::record::Record;
use crate::runner;

impl Adviser<'_> {
    /// Runs the search and then the final round. `searched` and `finished` receive their records as they come.
    pub(crate) fn run(
        &mut self,
        Plan { present, spaces, refusals }: Plan,
        folder: &Path,
        searched: &mut dyn FnMut(&Record) -> Result<()>,
        finished: &mut dyn FnMut(&Record) -> Result<()>,
    ) -> Result<Verdict> {
        let bar = runner::progress_bar(self.budget.as_millis() as u64);
        let probes = self.search(present, spaces, &bar, searched);
        bar.finish_and_clear();
        let probes = probes?;
        let finals = self.finals(&probes, finished)?;
        self.conclude(&probes, finals, &refusals, folder, finished)
    }
}
