//! The best layouts once more, as xarray reads them under `chunks={}`.

use itertools::Itertools;

use super::adviser::Adviser;
use super::candidate::Candidate;
use super::choice::{Attempt, Choice, DASK};
use crate::base::error::Result;
use crate::model::record::Record;
use crate::runner::{self, Task};

const TRIALS: usize = 6;
/// The share of the budget for one trial, and that after which none starts.
const ONE_TRIAL: f64 = 0.004;
const END: f64 = 0.96;

impl Adviser<'_> {
    fn task_under_dask(&mut self, own: &Candidate) -> Result<(Choice, Task)> {
        let question = &self.question;
        let mut choice = own.choice.clone();
        choice.options.push((DASK.0, DASK.1.to_owned()));
        let data = &own.params().data;
        let shape = [&[data.rows][..], &data.shape].concat();
        let sample = question.sample_of(own.params());
        let times = question.regions.iter().flat_map(|regions| choice.counts(regions, &shape));
        let times = times.map(|counts| choice.guess(question).time(&counts)).collect_vec();
        let request = (times.iter().sum::<f64>() / times.len().max(1) as f64).max(own.batch_time(question)).max(2e7);
        let batches = (self.budget.as_nanos() as f64 * ONE_TRIAL / request) as u64;
        let attempt = Attempt { sample, batches: Some(batches.max(2)), ..Attempt::PROBE };
        let task = choice.task(question, &mut self.planner, attempt)?;
        let timeout = self.last_timeout();
        Ok((choice, Task { trials: TRIALS.min(question.most_trials()), timeout, start_by: Some(self.at(END)), ..task }))
    }

    /// Each of `entries` that was measured under dask, beside that measurement. `keep` receives the records.
    pub(super) fn under_dask(
        &mut self,
        entries: &[&Candidate],
        keep: &mut dyn FnMut(&Record) -> Result<()>,
    ) -> Result<Vec<(Choice, Candidate)>> {
        let entries = entries.iter().copied().filter(|own| own.task.backend.is_xarray());
        // Several files are always opened so.
        let (joined, others): (Vec<_>, Vec<_>) =
            entries.partition(|own| own.task.in_place.as_ref().is_some_and(|place| place.files.len() > 1));
        let planned: Vec<_> = others.iter().map(|own| self.task_under_dask(own)).try_collect()?;
        let tasks = planned.iter().map(|(_, task)| task.clone()).filter(|task| task.check().is_ok());
        let mut records = Vec::new();
        let tasks = tasks.unique_by(|task| task.case.id.clone()).collect_vec();
        runner::interleave(self.runner, &tasks, Some(self.at(END)), |_, record| keep(records.push_mut(record)))?;
        let measured = |(own, (choice, task)): (&&Candidate, &(Choice, Task))| {
            let record = records.iter().find(|record| record.case.id == task.case.id)?;
            let found =
                Candidate::of(&self.question, choice, task, record, [None, Some(&own.record)], std::iter::empty())?;
            Some((own.choice.clone(), found))
        };
        let joined = joined.into_iter().map(|own| (own.choice.clone(), own.clone()));
        Ok(others.iter().zip(&planned).filter_map(measured).chain(joined).collect())
    }
}
