//! Which format to use for a workload, from the figures that whoever adopts it would get.

use itertools::Itertools;

use super::{Comparison, Entry, Summary};
use crate::backend::Tuning;

/// Entries from the fastest to the slowest, of which there is at least one.
pub(crate) struct Ranking<'a, 'r>(Vec<(&'a Entry<'r>, Summary)>);

impl<'a, 'r> Ranking<'a, 'r> {
    /// One entry for each format among those that `admits`. `raw` is no format.
    ///
    /// A backend is represented by its library, tuned, where that was measured. To take the fastest
    /// of its variants would credit the library with our direct code, or with luck.
    pub(crate) fn of_formats(comparison: &'a Comparison<'r>, admits: impl Fn(&Entry) -> bool) -> Option<Self> {
        let preference = |(entry, _): &(&Entry, Summary)| {
            let library = &entry.record.case.params.library;
            (entry.record.is_own(), library.tuning != Tuning::Tuned, !library.option.is_empty())
        };
        let by_time = |a: &(&Entry, Summary), b: &(&Entry, Summary)| a.1.median.total_cmp(&b.1.median);
        let rivals = comparison.timed().filter(|(entry, _)| !entry.is_limit).sorted_by(by_time);
        let backends = rivals.sorted_by_key(preference).unique_by(|(entry, _)| &entry.record.case.backend);
        let admitted = backends.filter(|(entry, _)| admits(entry)).sorted_by(by_time);
        let formats = admitted.unique_by(|(entry, _)| entry.record.format()).collect_vec();
        (!formats.is_empty()).then_some(Self(formats))
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &'a Entry<'r>> {
        self.0.iter().map(|(entry, _)| *entry)
    }

    /// The fastest and those that tie with it. One with a caveat loses the tie.
    pub(crate) fn leaders(&self) -> Vec<&'a Entry<'r>> {
        let tied = self.0.iter().filter(|(_, time)| time.overlaps(&self.0[0].1)).map(|(entry, _)| *entry);
        tied.min_set_by_key(|entry| entry.record.settings.note.is_some())
    }

    /// The median time of the first of the leaders.
    pub(crate) fn time(&self) -> f64 {
        self.leaders()[0].time.map_or(0.0, |time| time.median)
    }

    /// The fastest that is clearly slower, and its time as a multiple of the leader's.
    pub(crate) fn runner_up(&self) -> Option<(&'a Entry<'r>, f64)> {
        let slower = self.0.iter().find(|(_, time)| !time.overlaps(&self.0[0].1));
        slower.map(|(entry, time)| (*entry, time.median / self.time()))
    }
}

pub(crate) struct Answer<'a, 'r> {
    pub comparison: &'a Comparison<'r>,
    pub formats: Ranking<'a, 'r>,
    /// The workload's other comparisons of several formats, and how many of them have none of these leaders in the lead.
    pub others: usize,
    pub disagreeing: usize,
}

/// The place of the comparison with the most to say: a local one before one on S3, then the one with the most formats,
/// and then the one with the most entries. Among those, such as the layouts of a sweep, it is the first that ties with
/// the fastest.
fn fullest(all: &[(&Comparison, Ranking)]) -> Option<usize> {
    let fullest = all.iter().enumerate().max_set_by_key(|(_, (comparison, formats))| {
        (comparison.params.running.dir.is_none(), formats.0.len(), comparison.timed().count())
    });
    let rates = fullest.into_iter().map(|(place, (_, formats))| (place, formats.0[0].0.rows_per_second()));
    let best = rates.clone().filter_map(|(_, rate)| rate).max_by(|a, b| a.median.total_cmp(&b.median));
    let ties = |rate: &Option<Summary>| rate.zip(best).is_none_or(|(rate, best)| rate.overlaps(&best));
    rates.filter(|(_, rate)| ties(rate)).map(|(place, _)| place).min()
}

/// An answer for each workload, from its [`fullest`] comparison.
pub(crate) fn answers<'a, 'r>(comparisons: &'a [Comparison<'r>]) -> Vec<Answer<'a, 'r>> {
    let ranked =
        comparisons.iter().filter_map(|comparison| Some((comparison, Ranking::of_formats(comparison, |_| true)?)));
    let by_workload = ranked.sorted_by_key(|(comparison, _)| comparison.workload as usize);
    let answer = |mut all: Vec<(&'a Comparison<'r>, Ranking<'a, 'r>)>| {
        let (comparison, formats) = all.remove(fullest(&all)?);
        let is_leader =
            |entry: &Entry| formats.leaders().iter().any(|leader| leader.record.format() == entry.record.format());
        let others = all
            .into_iter()
            .map(|(_, other)| other)
            .filter(|other| other.0.len() > 1 && other.entries().any(is_leader))
            .collect_vec();
        let disagreeing = others.iter().filter(|other| !other.leaders().into_iter().any(is_leader)).count();
        (comparison.timed().count() > 1).then_some(Answer { comparison, formats, others: others.len(), disagreeing })
    };
    by_workload
        .chunk_by(|(comparison, _)| comparison.workload)
        .into_iter()
        .filter_map(|(_, all)| answer(all.collect()))
        .collect()
}
