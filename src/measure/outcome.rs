//! What one worker's trial showed, and what several workers' trials show together.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::record::Trial;
use crate::storage::embedded::Arrival;

/// A trial, with what else it showed about the case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outcome {
    pub trial: Trial,
    /// The start and the end of each timed stretch, in nanoseconds of the machine's monotonic clock.
    /// Release 1's workers send none.
    pub stretches: Vec<[u64; 2]>,
    /// The end of each call by that clock, unless there are very many.
    pub call_ends: Vec<u64>,
    /// Outcomes with the same name here were timed on the same clock.
    pub machine: String,
    pub stored_bytes: Option<u64>,
    pub files: Option<u64>,
    pub peak_rss_bytes: Option<u64>,
    pub emulated: Option<String>,
    pub warning: Option<String>,
}

/// For each worker, the time from the first start on its machine to its own end.
///
/// A worker's own time leaves out how long it waited for a core before it began. All workers pause
/// together between stretches, so each earlier stretch counts from its first start to its last end.
fn finishing_times(all: &[Outcome]) -> Vec<u64> {
    let finish = |own: &Outcome| {
        let Some(([_, own_end], earlier)) = own.stretches.split_last() else { return own.trial.wall_ns };
        let span = |index: usize| {
            let beside = all.iter().filter(|other| other.machine == own.machine);
            let times = beside.filter_map(|other| other.stretches.get(index)).flatten().copied();
            times.minmax().into_option().unwrap_or_default()
        };
        let before: u64 = (0..earlier.len()).map(span).map(|(start, end)| end - start).sum();
        (before + own_end - span(earlier.len()).0).max(1)
    };
    all.iter().map(finish).collect()
}

impl Outcome {
    /// Shares the embedded server's requests among the calls in which they came, if one worker made those.
    pub(crate) fn count_calls(&mut self, arrivals: &[Arrival]) {
        let Self { trial, stretches, call_ends: ends, .. } = self;
        let ([[start, _], ..], []) = (&stretches[..], &trial.worker_ns[..]) else { return };
        let opened = start + trial.open_ns.unwrap_or(0);
        trial.call_requests = vec![0; ends.len()];
        trial.call_bytes = vec![0; ends.len()];
        for arrival in arrivals.iter().filter(|arrival| arrival.at >= opened && Some(&arrival.at) < ends.last()) {
            let call = ends.partition_point(|&end| end <= arrival.at);
            trial.call_requests[call] += 1;
            trial.call_bytes[call] += arrival.bytes;
        }
    }

    /// The outcome of workers that shared a trial, the leader first. It lasts from the first one's
    /// start to the last one's end.
    pub(crate) fn together(mut all: Vec<Self>) -> Self {
        if all.len() == 1 {
            return all.remove(0);
        }
        let sum = |figure: fn(&Trial) -> Option<u64>| all.iter().map(|one| figure(&one.trial)).sum();
        let most = |figure: fn(&Trial) -> Option<u64>| all.iter().filter_map(|one| figure(&one.trial)).max();
        let worker_ns = finishing_times(&all);
        let trial = Trial {
            wall_ns: worker_ns.iter().copied().max().unwrap_or(0),
            cpu_ns: sum(|trial| trial.cpu_ns),
            read_bytes: sum(|trial| trial.read_bytes),
            written_bytes: sum(|trial| trial.written_bytes),
            read_calls: sum(|trial| trial.read_calls),
            write_calls: sum(|trial| trial.write_calls),
            requests: sum(|trial| trial.requests),
            retries: sum(|trial| trial.retries),
            open_ns: most(|trial| trial.open_ns),
            finish_ns: most(|trial| trial.finish_ns),
            sync_ns: most(|trial| trial.sync_ns),
            call_ns: all.iter().flat_map(|one| one.trial.call_ns.iter().copied()).collect(),
            worker_ns,
            ..all[0].trial.clone()
        };
        let total = |figure: fn(&Self) -> Option<u64>| all.iter().map(figure).sum();
        Self {
            trial,
            stored_bytes: total(|one| one.stored_bytes),
            files: total(|one| one.files),
            peak_rss_bytes: total(|one| one.peak_rss_bytes),
            warning: all.iter().find_map(|one| one.warning.clone()),
            ..all[0].clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(workers: &[(&str, &[[u64; 2]])]) -> (u64, Vec<u64>) {
        let outcome = |(machine, stretches): &(&str, &[[u64; 2]])| Outcome {
            machine: (*machine).to_owned(),
            stretches: stretches.to_vec(),
            ..Outcome::default()
        };
        let trial = Outcome::together(workers.iter().map(outcome).collect()).trial;
        (trial.wall_ns, trial.worker_ns)
    }

    #[test]
    fn workers_that_take_turns_on_a_core_add_up() {
        assert_eq!(times(&[("a", &[[100, 110]]), ("a", &[[112, 120]])]), (20, vec![10, 20]));
    }

    #[test]
    fn the_pause_between_stretches_does_not_count() {
        assert_eq!(times(&[("a", &[[100, 110], [500, 505]]), ("a", &[[104, 120]])]), (25, vec![25, 20]));
    }

    #[test]
    fn each_request_counts_towards_the_call_in_which_it_came() {
        let trial = Trial { open_ns: Some(10), call_ns: vec![5, 5], ..Trial::default() };
        let mut outcome =
            Outcome { trial, stretches: vec![[100, 160]], call_ends: vec![130, 160], ..Outcome::default() };
        outcome
            .count_calls(&[(105, 1), (140, 2), (110, 4), (129, 8), (170, 16)].map(|(at, bytes)| Arrival { at, bytes }));
        assert_eq!([outcome.trial.call_requests, outcome.trial.call_bytes], [[2, 1], [12, 2]]);
    }

    #[test]
    fn the_clocks_of_two_machines_are_not_compared() {
        assert_eq!(times(&[("a", &[[100, 110]]), ("b", &[[9000, 9030]])]), (30, vec![10, 30]));
    }
}
