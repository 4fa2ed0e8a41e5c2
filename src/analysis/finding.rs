//! What changed in one case between an older and a newer side, apart from its paired timings.

use itertools::Itertools;
use serde::Serialize;

use super::{Change, Entry, Verdict};
use crate::base::text;
use crate::model::record::{Record, Status, Trial};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Finding {
    pub id: String,
    pub verdict: Verdict,
    pub change: Option<Change>,
    pub remarks: Vec<String>,
}

/// A count's name, its value in one trial, and a change too small to mean anything.
type Counter = (&'static str, fn(&Record, &Trial) -> Option<u64>, u64);

const COUNTERS: [Counter; 7] = [
    ("requests", |_, trial| trial.requests?.checked_sub(trial.retries?), 2),
    ("bytes written", |_, trial| trial.written_bytes, 4096),
    ("bytes read", |_, trial| trial.read_bytes, 4096),
    ("write calls", |_, trial| trial.write_calls, 2),
    ("read calls", |_, trial| trial.read_calls, 2),
    ("stored bytes", |record, _| record.stored_bytes, 512),
    ("files", |record, _| record.files, 0),
];

/// A count's least and greatest value, if the trials agree to within 1% or its slack.
fn stable(record: &Record, (_, value, slack): &Counter) -> Option<(u64, u64)> {
    let values: Option<Vec<u64>> = record.trials.iter().map(|trial| value(record, trial)).collect();
    values?.into_iter().minmax().into_option().filter(|(least, most)| most - least <= (least / 100).max(*slack))
}

impl Finding {
    /// Judges the statuses and the stable counters. Where those are alike, the verdict is `Unchanged`.
    pub(crate) fn of(id: &str, old: Option<&Record>, new: Option<&Record>, threshold: f64) -> Self {
        let finding = |verdict, remarks| Self { id: id.to_owned(), verdict, change: None, remarks };
        let state =
            |record: &Record| format!("{}: {}", record.status, record.short_reason().unwrap_or("no reason given"));
        let works = |record: &&Record| record.status == Status::Ok;
        let (old, new) = match (old.filter(works), new) {
            (Some(old), Some(new)) if works(&new) => (old, new),
            (Some(_), Some(new)) => {
                return finding(Verdict::Regressed, vec![format!("it worked, and is now {}", state(new))]);
            }
            (Some(_), None) => return finding(Verdict::Regressed, vec!["it worked, and has gone".to_owned()]),
            (None, Some(new)) if works(&new) => {
                return finding(Verdict::New, old.map(|old| format!("it was {}", state(old))).into_iter().collect());
            }
            (None, Some(new)) if new.status == Status::Failed => return finding(Verdict::Failed, vec![state(new)]),
            (None, new) => return finding(Verdict::Skipped, new.map(state).into_iter().collect()),
        };
        if old.revision != new.revision {
            let (before, after) = (old.revision.0, new.revision.0);
            let remark = format!("revision {before} and revision {after} do other work, or time it in another way");
            return finding(Verdict::MeasuredDifferently, vec![remark]);
        }
        let mut finding = finding(Verdict::Unchanged, Vec::new());
        for counter @ (name, _, slack) in &COUNTERS {
            let (Some(before), Some(after)) = (stable(old, counter), stable(new, counter)) else { continue };
            let exceeds =
                |more: u64, less: u64| more.saturating_sub(less) > (*slack).max((less as f64 * threshold) as u64);
            let rose = exceeds(after.0, before.1);
            if rose || exceeds(before.0, after.1) {
                let way = if rose { "rose" } else { "fell" };
                finding.remarks.push(format!(
                    "{name} {way} from {} to {}",
                    text::count(before.0),
                    text::count(after.0)
                ));
            }
            if rose {
                finding.verdict = Verdict::Regressed;
            }
        }
        finding
    }
}

/// Stored results, case by case. Their timings were not paired, so they only advise.
pub(crate) fn compare(old: &[Record], new: &[Record], threshold: f64) -> Vec<Finding> {
    let ids = old.iter().chain(new).map(|record| record.case.id.as_str()).unique();
    let finding = |id: &str| {
        let [old, new] = [old, new].map(|records| records.iter().find(|record| record.case.id == id));
        let mut finding = Finding::of(id, old, new, threshold);
        if finding.verdict != Verdict::MeasuredDifferently
            && let [Some(before), Some(after)] = [old, new].map(|record| Entry::new(record?).time)
        {
            let ratio = after.median / before.median;
            finding.change = Some(Change {
                ratio,
                interval: Some([after.low / before.high, after.high / before.low]),
                pairs: 0,
                processes: 0,
                spread: None,
            });
            if !after.overlaps(&before) && ratio.ln().abs() > threshold.ln_1p() {
                let way = if ratio > 1.0 { "slower" } else { "faster" };
                finding.remarks.push(format!("it looks {way}, but separate runs drift; `gate` can tell"));
            }
        }
        finding
    };
    ids.map(finding).collect()
}

/// How the two sides' machines and libraries differ.
pub(crate) fn differences(old: &[Record], new: &[Record]) -> Vec<String> {
    let facts = |records: &[Record]| {
        let of_record = |record: &Record| {
            let run =
                serde_json::to_value(&record.run).ok().and_then(|run| run.as_object().cloned()).unwrap_or_default();
            let machine = run.into_iter().filter(|(key, _)| key != "time" && key != "commit");
            let machine = machine.map(|(key, value)| {
                (key.replace('_', " "), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            });
            machine
                .chain(record.backend_version.clone().map(|version| (record.case.backend.clone(), version)))
                .collect_vec()
        };
        records.iter().flat_map(of_record).unique().into_group_map()
    };
    let (old, new) = (facts(old), facts(new));
    let differ = |(key, before): (&String, &Vec<String>)| {
        new.get(key)
            .filter(|after| *after != before)
            .map(|after| format!("{key} was {}, and is {}", before.join(" and "), after.join(" and ")))
    };
    old.iter().filter_map(differ).sorted().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::record;

    fn with_calls(calls: [u64; 2]) -> Record {
        let mut record = record("a", &[10, 10]);
        record.trials.iter_mut().zip(calls).for_each(|(trial, calls)| trial.write_calls = Some(calls));
        record
    }

    #[test]
    fn only_a_stable_counter_that_rises_past_the_threshold_fails() {
        let verdict = |old, new| Finding::of("a", Some(&with_calls(old)), Some(&with_calls(new)), 0.05).verdict;
        assert_eq!(verdict([100, 100], [106, 106]), Verdict::Regressed);
        for (old, new) in [([100, 100], [105, 105]), ([100, 100], [50, 50]), ([100, 150], [200, 200]), ([0, 0], [1, 1])]
        {
            assert_eq!(verdict(old, new), Verdict::Unchanged, "{old:?} {new:?}");
        }
    }

    #[test]
    fn stored_timings_only_advise() {
        let [finding] = &compare(&[record("a", &[10, 11])], &[record("a", &[30, 33])], 0.05)[..] else { panic!() };
        assert!(finding.verdict == Verdict::Unchanged && finding.remarks[0].contains("looks slower"));
    }
}
