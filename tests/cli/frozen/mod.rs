//! What earlier releases promised. A release's folder is never edited: if a test here fails, the product must change.

#[path = "v0_1/backend.rs"]
mod v0_1;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Place, source};

const RELEASES: &[&str] = &["v0_1"];

fn frozen(release: &str, name: &str) -> String {
    std::fs::read_to_string(source(&format!("tests/cli/frozen/{release}/{name}"))).unwrap()
}

#[test]
fn stored_results_open_whole() {
    for release in RELEASES {
        let place = Place::new();
        place.write("old/results.jsonl", frozen(release, "results.jsonl"));
        assert!(!place.arraybench("report old").exits(0).stderr.contains("warning"));
        let cells = |text: &str| -> BTreeSet<(usize, String, String)> {
            let mut table = csv::Reader::from_reader(text.as_bytes());
            let names = table.headers().unwrap().clone();
            let rows = table.records().map(Result::unwrap).enumerate();
            let named = |(number, row): (usize, csv::StringRecord)| {
                names.iter().zip(&row).map(|(name, cell)| (number, name.into(), cell.into())).collect::<Vec<_>>()
            };
            rows.flat_map(named).collect()
        };
        let (then, now) = (
            cells(&frozen(release, "results.csv")),
            cells(&place.arraybench("export old --format csv").exits(0).stdout),
        );
        assert_eq!(then.difference(&now).next(), None);
    }
}

#[test]
fn a_suite_asks_for_the_same_cases_under_the_same_ids() {
    for release in RELEASES {
        let place = Place::new();
        place.write("suite.toml", frozen(release, "suite.toml"));
        place.write("old/results.jsonl", frozen(release, "results.jsonl"));
        let work = |records: Vec<Value>| -> BTreeSet<_> {
            records
                .iter()
                .map(|record| ["id", "section", "logical_bytes", "logical_rows"].map(|key| record[key].to_string()))
                .collect()
        };
        assert_eq!(work(place.measure("--suite suite.toml")), work(place.records("old")));
    }
}

#[test]
fn every_verb_keeps_its_flags() {
    for line in RELEASES.iter().map(|release| frozen(release, "flags.txt")).collect::<String>().lines() {
        let (verb, flags) = line.split_once(' ').unwrap_or((line, ""));
        let help = Place::new().arraybench(&format!("{verb} --help")).exits(0).stdout;
        let offered: BTreeSet<_> = help.lines().filter_map(|line| line.trim_start().split([' ', '[']).next()).collect();
        assert_eq!(flags.split_whitespace().find(|flag| !offered.contains(flag)), None, "{verb}");
    }
}
