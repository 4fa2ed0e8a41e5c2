//! Records that did the same work, ranked, beside their limit.

use itertools::Itertools;

use super::{Summary, median, quantile};
use crate::backend::RAW;
use crate::model::record::{Record, Status, Trial};
use crate::model::{Parameter, Params};
use crate::workload::Workload;

pub(crate) struct Comparison<'a> {
    pub workload: Workload,
    pub params: &'a Params,
    pub section: Option<&'a str>,
    pub work: Vec<Parameter>,
    /// The limit, then the rest from fastest to slowest, then those without a time. Where there
    /// are peers, each format's libraries stay together, behind its fastest.
    pub entries: Vec<Entry<'a>>,
}

pub(crate) struct Entry<'a> {
    pub record: &'a Record,
    /// In nanoseconds.
    pub time: Option<Summary>,
    pub is_limit: bool,
    /// The median as a multiple of the limit's.
    pub multiple: Option<f64>,
    /// One more than the number of entries whose whole interval is faster.
    pub place: Option<usize>,
    /// The median as a multiple of the fastest entry's, apart from the limit.
    pub lag: Option<f64>,
    /// Whether another entry's interval overlaps this one.
    pub tied: bool,
}

impl<'a> Entry<'a> {
    pub(crate) fn new(record: &'a Record) -> Self {
        let time = Summary::of_trials(record.trials.iter().map(|trial| (trial, trial.wall_ns as f64)))
            .filter(|_| record.status == Status::Ok);
        Self {
            record,
            time,
            is_limit: record.case.backend == RAW && time.is_some(),
            multiple: None,
            place: None,
            lag: None,
            tied: false,
        }
    }

    /// The median over the trials of one of their figures.
    pub(crate) fn typical(&self, figure: impl Fn(&Trial) -> Option<u64>) -> Option<f64> {
        median(
            &mut self
                .record
                .trials
                .iter()
                .map(|trial| figure(trial).map(|value| value as f64))
                .collect::<Option<Vec<_>>>()?,
        )
    }

    /// A quantile of the time of one call, over all trials.
    pub(crate) fn latency(&self, share: f64) -> Option<f64> {
        quantile(
            &mut self
                .record
                .trials
                .iter()
                .flat_map(|trial| &trial.call_ns)
                .map(|&time| time as f64)
                .collect::<Vec<_>>(),
            share,
        )
    }

    pub(crate) fn megabytes_per_second(&self) -> Option<Summary> {
        Some(self.time?.rate(self.record.logical_bytes? as f64 / 1e6))
    }

    pub(crate) fn rows_per_second(&self) -> Option<Summary> {
        Some(self.time?.rate(self.record.logical_rows? as f64))
    }

    /// In training, the share of the time in which the accelerator was busy.
    pub(crate) fn utilisation(&self) -> Option<Summary> {
        Summary::of_trials(self.record.trials.iter().filter_map(|trial| Some((trial, trial.utilisation?))))
    }

    /// Bytes read per byte wanted.
    pub(crate) fn amplification(&self) -> Option<f64> {
        Some(self.typical(|trial| trial.read_bytes)? / self.record.logical_bytes.filter(|&bytes| bytes > 0)? as f64)
    }
}

impl<'a> Comparison<'a> {
    pub(crate) fn limit(&self) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.is_limit)
    }

    pub(crate) fn has_peers(&self) -> bool {
        self.entries.iter().any(|entry| entry.record.format.is_some())
    }

    /// The entries that have a time, with it.
    pub(crate) fn timed(&self) -> impl Iterator<Item = (&Entry<'a>, Summary)> {
        self.entries.iter().filter_map(|entry| Some((entry, entry.time?)))
    }

    /// The longest runs of neighbours, in the order of their medians, in which every interval overlaps every other.
    /// An entry can be in two.
    pub(crate) fn ties(&self) -> Vec<Vec<&Entry<'a>>> {
        let rivals = self.timed().filter(|(entry, _)| !entry.is_limit);
        let rivals = rivals.sorted_by(|a, b| a.1.median.total_cmp(&b.1.median)).collect_vec();
        let run_from = |start: usize| {
            let joins = |&next: &usize| rivals[start..next].iter().all(|(_, time)| time.overlaps(&rivals[next].1));
            start..start + (start..rivals.len()).take_while(joins).count()
        };
        let runs = (0..rivals.len()).map(run_from).dedup_by(|a, b| a.end == b.end).filter(|run| run.len() > 1);
        runs.map(|run| rivals[run].iter().map(|(entry, _)| *entry).collect()).collect()
    }

    /// The same work in several layouts as one comparison, which has each backend and tuning in its fastest layout.
    /// Its `work` is what the layouts share.
    pub(super) fn of_fastest(layouts: &[&Self]) -> Self {
        let timed = layouts.iter().flat_map(|layout| layout.timed());
        let fastest = timed.sorted_by(|a, b| a.1.median.total_cmp(&b.1.median)).map(|(entry, _)| entry.record);
        let is_shared = |parameter: &&Parameter| layouts.iter().all(|layout| layout.work.contains(parameter));
        let mut merged = Self {
            work: layouts[0].work.iter().filter(is_shared).cloned().collect(),
            entries: fastest.unique_by(|record| record.case.series()).map(Entry::new).collect(),
            ..*layouts[0]
        };
        merged.rank();
        merged
    }

    fn rank(&mut self) {
        let limit = self.limit().and_then(|limit| limit.time);
        let rivals: Vec<Summary> = self.timed().filter(|(entry, _)| !entry.is_limit).map(|(_, time)| time).collect();
        for entry in &mut self.entries {
            let Some(time) = entry.time else { continue };
            entry.multiple = limit.map(|limit| time.median / limit.median);
            if !entry.is_limit {
                entry.place = Some(1 + rivals.iter().filter(|rival| rival.high < time.low).count());
                entry.lag = rivals.iter().map(|rival| time.median / rival.median).max_by(f64::total_cmp);
                entry.tied = rivals.iter().filter(|rival| rival.overlaps(&time)).count() > 1;
            }
        }
        let order =
            |entry: &Entry| if entry.is_limit { 0.0 } else { entry.time.map_or(f64::INFINITY, |time| time.median) };
        self.entries.sort_by(|a, b| order(a).total_cmp(&order(b)));
        if self.has_peers() {
            let formats: Vec<&str> = self.entries.iter().map(|entry| entry.record.format()).collect();
            self.entries.sort_by_key(|entry| formats.iter().position(|&format| format == entry.record.format()));
        }
    }
}

/// Groups records by their work: local storage before S3, then by section as they come, and within a section by the
/// size of their batches and chunks.
pub(crate) fn comparisons(records: &[Record]) -> Vec<Comparison<'_>> {
    let is_limit_of = |limit: &Record, workload: Workload, params: &Params| {
        Entry::new(limit).is_limit
            && limit.case.workload == workload
            && limit.case.params.work(workload) == limit.case.params.of_raw().work(workload)
            && limit.case.params.work_of_limit(workload) == params.work_of_limit(workload)
    };
    let limits: Vec<&Record> = records.iter().filter(|record| record.case.backend == RAW).collect();
    let mut groups: Vec<Comparison> = Vec::new();
    for record in records {
        let (workload, params) = (record.case.workload, &record.case.params);
        let work = params.work(workload);
        let group = match groups.iter().position(|group| group.workload == workload && group.work == work) {
            Some(index) => &mut groups[index],
            None => groups.push_mut(Comparison {
                workload,
                params,
                section: record.section.as_deref(),
                work,
                entries: Vec::new(),
            }),
        };
        group.entries.push(Entry::new(record));
    }

    let mut lent = Vec::new();
    for group in groups.iter_mut().filter(|group| group.limit().is_none()) {
        // One that was planned beside the group has its chunk.
        let suitable = limits.iter().filter(|limit| is_limit_of(limit, group.workload, group.params));
        if let Some(&limit) = suitable.min_by_key(|limit| limit.case.params.layout != group.params.of_raw().layout) {
            group.entries.push(Entry::new(limit));
            lent.push(limit);
        }
    }
    // A limit that was run only to stand beside others needs no table of its own.
    groups.retain(
        |group| !matches!(&group.entries[..], [only] if lent.iter().any(|&limit| std::ptr::eq(limit, only.record))),
    );
    groups.iter_mut().for_each(Comparison::rank);

    let sections: Vec<_> = groups.iter().map(|group| group.section).collect();
    groups.sort_by_cached_key(|group| {
        let params = group.params;
        let section = sections.iter().position(|&section| section == group.section);
        (
            params.running.dir.is_some(),
            section,
            group.workload as usize,
            &params.data.name,
            params.data.rows,
            params.library.batch,
            &params.layout.chunk,
            &params.layout.shard,
            params.layout.codec != crate::data::Codec::None,
            params.reading.workers,
            group.work.clone(),
        )
    });
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Codec;
    use crate::model::testing::record;

    #[test]
    fn overlapping_intervals_tie_and_the_limit_is_not_ranked() {
        let records =
            [record("slow", &[50, 60]), record("b", &[21, 30]), record(RAW, &[10, 10]), record("a", &[20, 22])];
        let [group] = &comparisons(&records)[..] else { panic!() };
        let found: Vec<_> =
            group.entries.iter().map(|e| (e.record.case.backend.as_str(), e.place, e.tied, e.multiple)).collect();
        let wanted = [
            ("raw", None, false, 1.0),
            ("a", Some(1), true, 2.1),
            ("b", Some(1), true, 2.55),
            ("slow", Some(3), false, 5.5),
        ];
        assert_eq!(found, wanted.map(|(name, place, tied, multiple)| (name, place, tied, Some(multiple))));
    }

    #[test]
    fn a_tie_is_never_claimed_through_a_third_entry() {
        let records = [("a", [10, 20]), ("b", [18, 30]), ("c", [28, 40]), ("d", [29, 33]), ("e", [50, 60])];
        let records = records.map(|(name, times)| record(name, &times));
        let names = |group: &Vec<&Entry>| group.iter().map(|entry| &entry.record.case.backend).join("");
        assert_eq!(comparisons(&records)[0].ties().iter().map(names).collect_vec(), ["ab", "bdc"]);
    }

    #[test]
    fn a_compressed_case_borrows_the_plain_limit_and_other_work_does_not() {
        let (mut compressed, mut larger) = (record("a", &[30]), record("a", &[90]));
        compressed.case.params.layout.codec = Codec::Zstd(3);
        larger.case.params.data.rows *= 2;
        let records = [record(RAW, &[10]), compressed, larger];
        let multiples: Vec<Vec<_>> =
            comparisons(&records).iter().map(|group| group.entries.iter().map(|e| e.multiple).collect()).collect();
        assert_eq!(multiples, [vec![Some(1.0), Some(3.0)], vec![None]]);
    }
}
