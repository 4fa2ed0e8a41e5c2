//! What advice on S3 ends with: a count of the winners' traffic, and its cost in words.

use std::time::Duration;

use itertools::Itertools;

use super::adviser::Adviser;
use super::candidate::Candidate;
use super::choice::Attempt;
use super::question::Question;
use super::traffic::fetched;
use crate::base::error::Result;
use crate::base::text;
use crate::data::default_field;
use crate::model::advice::Cloud;
use crate::runner::Task;
use crate::storage::Storage;
use crate::sys::clock;
use crate::workload::Workload;

const COUNTED_BATCHES: u64 = 80;

/// What reading and keeping the winner cost, beside the present layout.
pub(super) fn in_words(question: &Question, cloud: &Cloud, before: Option<&Cloud>) -> Option<String> {
    let prices = &question.bucket.as_ref()?.prices;
    let names = match &question.regions {
        Some(regions) => {
            regions.mix.iter().map(|(pattern, _)| pattern.in_words(&question.dimensions)[0].clone()).collect()
        }
        None => vec![format!("batch of {}", default_field(&question.fields).name())],
    };
    let one = |(name, requests, bytes): (&String, &f64, &f64)| {
        format!("One {name} takes {} requests and {}.", text::figure(*requests), text::bytes(*bytes as u64))
    };
    let now = before.and_then(|before| before.dollars_per_thousand_reads).map(|dollars| format!(" (now {dollars})"));
    let reading = cloud
        .dollars_per_thousand_reads
        .map(|dollars| format!("A thousand reads cost {dollars}{}.", now.unwrap_or_default()));
    let keeping = format!("Keeping it costs {} a month, at {prices}.", text::dollars(cloud.dollars_per_month));
    Some(itertools::izip!(&names, &cloud.requests, &cloud.bytes).map(one).chain(reading).chain([keeping]).join(" "))
}

impl Adviser<'_> {
    /// Counts the traffic of `own` in one more trial, on the embedded server with its model off. A real server does not
    /// tell what a library asks of it, and the winner's scattered rows need more batches than there was time for.
    pub(super) fn count_traffic(&mut self, own: &mut Candidate, is_winner: bool) -> Result<()> {
        let is_lengthened = is_winner
            && self.question.goal.workload == Workload::Shuffle
            && self.question.options.reading.batches.is_empty();
        let is_needed = self.question.bucket.as_ref().is_some_and(|bucket| bucket.is_real || is_lengthened);
        if !is_needed || own.choice.is_in_place() || !self.question.goal.workload.reads() || clock::now() > self.at(1.0)
        {
            return Ok(());
        }
        let storage = Storage::embedded(self.question.options.running.local_dir(), Some(Duration::ZERO))?;
        let mut task = own.task.clone();
        if is_lengthened {
            let sample = self.question.sample_of(own.params());
            let attempt = Attempt { sample, batches: Some(COUNTED_BATCHES), ..Attempt::PROBE };
            task = own.choice.task(&self.question, &mut self.planner, attempt)?;
        }
        let timeout = self.last_timeout();
        let mut run = self.runner.start(&Task { storage, timeout, ..task })?;
        run.trial()?;
        if let Some(counted) = fetched(&self.question, &own.choice, &run.finish(), own.figures.shares_chunks) {
            own.figures.fetched = counted;
        }
        Ok(())
    }
}
