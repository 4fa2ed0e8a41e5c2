//! Writing a dataset as a store to keep: streamed, verified, and in place only once it is whole.

mod bucket;
mod classes;
mod conversion;
mod feed;
mod jobs;
mod local;
pub(crate) mod meaning;
mod order;
mod origin;
mod output;
mod receipt;
mod rechunk;
mod replace;
mod split;
mod staging;
mod target;
mod verify;
mod write;

pub(crate) use conversion::{Conversion, Job};
use indicatif::ProgressBar;
pub(crate) use order::Order;
pub(crate) use origin::Origin;
pub(crate) use output::Output;
pub(crate) use split::Split;
pub(crate) use target::{Batching, Target};

use self::feed::{Feed, Merge};
use crate::base::error::Result;

impl Conversion<'_> {
    /// Writes, verifies and publishes the output, and returns the number of rows written. The bar advances once for
    /// each row written, and again as the row is verified.
    pub(crate) fn run(&mut self, bar: &ProgressBar) -> Result<u64> {
        let row_size = self.source.row_size()?;
        self.targets.iter().try_for_each(|target| target.check_uploads(self.backend, row_size))?;
        self.output.sweep();
        self.output.check_classes(self.source.classes())?;
        self.refuse_to_replace_inputs()?;
        if let Some(job) = self.job {
            return self.run_job(job, bar);
        }
        let old = self.refuse_to_replace_strangers(None)?;
        // A store that jobs could have written gets the digest that they would give it.
        let digest = Job::suits(self.backend, &self.targets[0].spec).then(|| self.begin_digest()).transpose()?;
        let digest = digest.map(|finish| std::thread::Builder::new().spawn(finish)).transpose()?;
        let staging = self.output.stage()?;
        for target in &self.targets {
            let rows = 0..target.spec.rows;
            let place = target.under(&staging.store());
            bar.set_message("reading");
            let mut merge = Merge::for_rows(target, &mut self.source, rows.clone(), self.memory, &self.scratch)?;
            let mut feed = Feed { target, source: &mut self.source, merge: merge.as_mut() };
            feed.write(self.backend, rows, &place, bar)?;
        }
        if let Some(thread) = digest {
            let digest = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            for target in &self.targets {
                origin::record(&target.under(&staging.store()), &digest)?;
            }
        }
        receipt::attach(&staging.store())?;
        // Check again: writing may have taken hours, in which anything can have been put at the output's location.
        self.refuse_to_replace_strangers(old)?;
        self.output.with_classes(self.source.classes(), &staging, || {
            output::place(&staging.store(), &self.output.location(), &staging, self.output.force)
        })?;
        Ok(self.rows())
    }
}
