//! Which format to use for a workload, from the figures that whoever adopts it would get.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Comparison, Entry, Summary};
use crate::backend::Tuning;
use crate::model::Parameter;

/// The parameters that make a layout. For a write, another batch is other work.
pub(crate) const LAYOUT: [&str; 5] = ["batch", "chunk", "shard", "codec", "filter"];

/// A format is behind the fastest only if their intervals are apart, and its median is slower by this factor. A smaller
/// lead holds in one run, and not in the next.
const CLEAR_LEAD: f64 = 1.1;
/// The same at another batch size, where it overrules a tie. Each further size is another chance for luck.
const CLEAR_LEAD_ELSEWHERE: f64 = 1.35;

/// Entries from the fastest to the slowest, of which there is at least one.
pub(crate) struct Ranking<'a, 'r> {
    formats: Vec<(&'a Entry<'r>, Summary)>,
    /// The formats that are behind when the same data is written in other batches.
    behind_elsewhere: Vec<&'r str>,
}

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
        (!formats.is_empty()).then_some(Self { formats, behind_elsewhere: Vec::new() })
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &'a Entry<'r>> {
        self.formats.iter().map(|(entry, _)| *entry)
    }

    fn is_behind(&self, time: &Summary, lead: f64) -> bool {
        let (_, fastest) = &self.formats[0];
        !time.overlaps(fastest) && time.median > fastest.median * lead
    }

    /// The fastest and those that tie with it.
    pub(crate) fn tied(&self) -> impl Iterator<Item = &'a Entry<'r>> {
        self.formats.iter().filter(|(_, time)| !self.is_behind(time, CLEAR_LEAD)).map(|(entry, _)| *entry)
    }

    pub(crate) fn is_behind_elsewhere(&self, entry: &Entry) -> bool {
        self.behind_elsewhere.contains(&entry.record.format())
    }

    /// Those that tie for fastest. One that is behind at another batch size loses the tie, and then one with a caveat.
    pub(crate) fn leaders(&self) -> Vec<&'a Entry<'r>> {
        self.tied().min_set_by_key(|entry| (self.is_behind_elsewhere(entry), entry.record.settings.note.is_some()))
    }

    /// The median time of the first of the leaders.
    pub(crate) fn time(&self) -> f64 {
        self.leaders()[0].time.map_or(0.0, |time| time.median)
    }

    /// The fastest that is clearly slower, and its time as a multiple of the leader's.
    pub(crate) fn runner_up(&self) -> Option<(&'a Entry<'r>, f64)> {
        let slower = self.formats.iter().find(|(_, time)| self.is_behind(time, CLEAR_LEAD));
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

/// The comparisons, with those that differ only in their layout made one.
pub(crate) fn across_layouts<'r>(comparisons: &[Comparison<'r>]) -> Vec<Comparison<'r>> {
    let work = |comparison: &Comparison| {
        let workload = comparison.workload;
        // A scan's requests follow its chunks, and so the rows that it reads stand for them.
        let follows = |name: &str| workload.traits().is_sequential && ["read-batch", "batches"].contains(&name);
        let varies = |name: &str| LAYOUT[usize::from(!workload.reads())..].contains(&name) || follows(name);
        let rest: Vec<Parameter> = comparison.work.iter().filter(|(name, _)| !varies(name)).cloned().collect();
        (workload as usize, rest, comparison.timed().find_map(|(entry, _)| entry.record.logical_rows))
    };
    let mut layouts = IndexMap::<_, Vec<&Comparison>>::new();
    for comparison in comparisons {
        layouts.entry(work(comparison)).or_default().push(comparison);
    }
    layouts.values().map(|layouts| Comparison::of_fastest(layouts)).collect()
}

/// The place of the comparison with the most to say: a local one before one on S3, then the one with the most formats,
/// and then the one with the most entries. Among those, such as the batch sizes of a sweep, it is the first that ties
/// with the fastest.
fn fullest(all: &[(&Comparison, Ranking)]) -> Option<usize> {
    let fullest = all.iter().enumerate().max_set_by_key(|(_, (comparison, formats))| {
        (comparison.params.running.dir.is_none(), formats.formats.len(), comparison.timed().count())
    });
    let rates = fullest.into_iter().map(|(place, (_, formats))| (place, formats.formats[0].0.rows_per_second()));
    let best = rates.clone().filter_map(|(_, rate)| rate).max_by(|a, b| a.median.total_cmp(&b.median));
    let ties = |rate: &Option<Summary>| rate.zip(best).is_none_or(|(rate, best)| rate.overlaps(&best));
    rates.filter(|(_, rate)| ties(rate)).map(|(place, _)| place).min()
}

/// An answer for each workload, from the [`fullest`] of its comparisons [`across_layouts`].
pub(crate) fn answers<'a, 'r>(comparisons: &'a [Comparison<'r>]) -> Vec<Answer<'a, 'r>> {
    let ranked =
        comparisons.iter().filter_map(|comparison| Some((comparison, Ranking::of_formats(comparison, |_| true)?)));
    let by_workload = ranked.sorted_by_key(|(comparison, _)| comparison.workload as usize);
    let answer = |mut all: Vec<(&'a Comparison<'r>, Ranking<'a, 'r>)>| {
        let (comparison, mut formats) = all.remove(fullest(&all)?);
        let but_batch = |work: &[Parameter]| {
            work.iter().filter(|(name, _)| !LAYOUT[..2].contains(&name.as_str())).cloned().collect_vec()
        };
        // A size at which only some of the tied formats were measured would count against those alone.
        let tied = formats.tied().map(|entry| entry.record.format()).collect_vec();
        let has_all = |other: &Ranking| tied.iter().all(|&tied| other.entries().any(|own| own.record.format() == tied));
        let sizes = all.iter().filter(|(other, _)| but_batch(&other.work) == but_batch(&comparison.work));
        for (_, other) in sizes.filter(|(_, other)| has_all(other)) {
            let behind = other.formats.iter().filter(|(_, time)| other.is_behind(time, CLEAR_LEAD_ELSEWHERE));
            formats.behind_elsewhere.extend(behind.map(|(entry, _)| entry.record.format()));
        }
        let is_leader =
            |entry: &Entry| formats.leaders().iter().any(|leader| leader.record.format() == entry.record.format());
        let others = all
            .into_iter()
            .map(|(_, other)| other)
            .filter(|other| other.formats.len() > 1 && other.entries().any(is_leader))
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
