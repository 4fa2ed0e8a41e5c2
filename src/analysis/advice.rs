//! Ranking layouts by what the user said matters.

use itertools::Itertools;

use super::{Entry, Summary};
use crate::model::Params;
use crate::model::record::Record;
use crate::workload::Workload;

#[derive(Clone, Debug)]
pub(crate) struct Goal {
    pub workload: Workload,
    pub max_size: Option<u64>,
    pub max_files: Option<u64>,
    /// How many times the data is written for each time that it is read through.
    pub write_weight: f64,
    /// The rows of the whole dataset, of which the trials may have had only the first.
    pub rows: u64,
}

/// A measured layout, with its figures scaled to the whole dataset.
pub(crate) struct Candidate<'a> {
    pub entry: Entry<'a>,
    /// One pass over the data and its share of a write, in nanoseconds.
    pub cost: Summary,
    pub write: Option<Summary>,
    pub size: u64,
    pub files: u64,
    /// The factor by which it is over the user's limits, or 1.
    pub excess: f64,
}

impl<'a> Candidate<'a> {
    /// `write` is the same layout's write workload. Without it, the write that made the store counts.
    pub(crate) fn of(record: &'a Record, write: Option<&Record>, goal: &Goal) -> Option<Self> {
        let entry = Entry::new(record);
        let scale = goal.rows as f64 / record.case.params.data.rows as f64;
        let once = || Summary::of(record.preparation.iter().map(|trial| trial.wall_ns as f64));
        let write = write.and_then(|write| Entry::new(write).time).or_else(once).map(|write| write.plus(scale, None));
        let pass = entry.time?.plus(goal.rows as f64 / record.logical_rows? as f64, None);
        let cost = write.map_or(pass, |write| write.plus(goal.write_weight, Some(pass)));
        let size = (record.stored_bytes? as f64 * scale) as u64;
        // A few files are there however many rows there are.
        let files = record.files.map(|files| {
            if files <= 8 && record.case.params.layout.shard.is_none() { files } else { (files as f64 * scale) as u64 }
        })?;
        let over = |value: u64, limit: Option<u64>| limit.map_or(1.0, |limit| (value as f64 / limit as f64).max(1.0));
        Some(Self { entry, cost, write, size, files, excess: over(size, goal.max_size) * over(files, goal.max_files) })
    }

    pub(crate) fn fits(&self) -> bool {
        self.excess <= 1.0
    }

    pub(crate) fn ties(&self, other: &Self) -> bool {
        self.fits() && other.fits() && self.cost.overlaps(&other.cost)
    }

    /// Lower is better. Any layout within the limits beats all others, which rank by how far over they are.
    pub(crate) fn score(&self) -> f64 {
        if self.fits() { self.cost.median } else { 1e20 * self.excess }
    }
}

/// The records of the goal's workload, best first, without the limit.
pub(crate) fn rank<'a>(records: &'a [Record], goal: &Goal) -> Vec<Candidate<'a>> {
    let write_of = |read: &Record| {
        let params: Params = read.case.params.of_write();
        let same = |other: &&Record| {
            other.case.workload == Workload::Write
                && other.case.backend == read.case.backend
                && other.case.params == params
        };
        records.iter().find(same).filter(|_| read.case.workload.reads())
    };
    let own = records.iter().filter(|record| record.case.workload == goal.workload);
    let candidates = own
        .filter_map(|record| Candidate::of(record, write_of(record), goal))
        .filter(|candidate| !candidate.entry.is_limit);
    let mut ranked = candidates.sorted_by(|a, b| a.score().total_cmp(&b.score())).collect_vec();
    // A figure that comes with a caveat does not win a tie.
    let is_plain = |candidate: &Candidate| candidate.entry.record.settings.note.is_none();
    let plain = ranked.iter().position(is_plain).filter(|&at| ranked[0].ties(&ranked[at]));
    if let Some(at) = plain {
        ranked[..=at].rotate_right(1);
    }
    ranked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::Trial;
    use crate::model::testing::record;

    fn read(backend: &str, time: u64, write: u64, size: u64) -> Record {
        let mut record = record(backend, &[time]);
        record.case.workload = Workload::Scan;
        (record.logical_rows, record.stored_bytes, record.files) = (Some(100), Some(size), Some(size));
        Record { preparation: Some(Trial { wall_ns: write, ..Trial::default() }), ..record }
    }

    #[test]
    fn a_caveat_loses_a_tie_and_only_a_tie() {
        let goal = Goal { workload: Workload::Scan, max_size: None, max_files: None, write_weight: 0.0, rows: 100 };
        let mut noted = read("noted", 10, 1, 100);
        noted.settings.note = Some("a caveat".to_owned());
        for (time, winner) in [(10, "plain"), (11, "noted")] {
            assert_eq!(rank(&[noted.clone(), read("plain", time, 1, 100)], &goal)[0].entry.record.case.backend, winner);
        }
    }

    #[test]
    fn limits_and_the_weight_of_writes_change_the_winner() {
        let records = [
            read("raw", 1, 1, 100),
            read("fast", 10, 900, 100),
            read("small", 50, 900, 20),
            read("quick-write", 30, 10, 100),
        ];
        let goal = Goal { workload: Workload::Scan, max_size: None, max_files: None, write_weight: 0.0, rows: 100 };
        let winner = |goal: Goal| rank(&records, &goal)[0].entry.record.case.backend.clone();
        assert_eq!(winner(goal.clone()), "fast");
        assert_eq!(winner(Goal { write_weight: 0.1, ..goal.clone() }), "quick-write");
        assert_eq!(winner(Goal { max_files: Some(99), ..goal.clone() }), "small");
        assert_eq!(winner(Goal { max_size: Some(150), rows: 200, ..goal }), "small");
    }
}
