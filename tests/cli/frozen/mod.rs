//! What users stored with earlier releases. That data is never edited: if a test here fails, the product must change.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Place, Ran, source};

const RELEASES: &[&str] = &["v0_1", "v0_2"];

fn frozen(release: &str, name: &str) -> String {
    std::fs::read_to_string(source(&format!("tests/cli/frozen/{release}/{name}"))).unwrap()
}

/// A place with release 0.2's backend file, and a script `python` that has its libraries.
fn with_python_file() -> Place {
    let place = Place::new();
    place.write("pickled.py", frozen("v0_2", "pickled.py"));
    place.script("python", &format!(r#"exec {} "$@""#, source("scripts/python").display()));
    place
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
        let place = with_python_file();
        place.write("suite.toml", frozen(release, "suite.toml"));
        place.write("old/results.jsonl", frozen(release, "results.jsonl"));
        let work = |records: Vec<Value>| -> BTreeSet<_> {
            records
                .iter()
                .map(|record| ["id", "section", "logical_bytes", "logical_rows"].map(|key| record[key].to_string()))
                .collect()
        };
        assert_eq!(work(place.measure("--suite suite.toml --python ./python")), work(place.records("old")));
    }
}

/// The path and the type of each value. The items of a list share one path.
fn typed_paths(value: &Value, path: &str) -> BTreeSet<String> {
    match value {
        Value::Null => [format!("{path}: null")].into(),
        Value::Object(all) => {
            all.iter().flat_map(|(key, value)| typed_paths(value, &format!("{path}.{key}"))).collect()
        }
        Value::Array(all) => all.iter().flat_map(|value| typed_paths(value, &format!("{path}[]"))).collect(),
        Value::Bool(_) => [format!("{path}: boolean")].into(),
        Value::Number(_) => [format!("{path}: number")].into(),
        Value::String(_) => [format!("{path}: text")].into(),
    }
}

#[test]
fn advice_keeps_its_keys_and_their_types() {
    let place = with_python_file();
    let question = "--data digits --rows 2000 --reader python --backend ./pickled.py --budget 20s";
    place.arraybench(&format!("advise {question} --python ./python --out out")).exits(0);
    let [then, now] = [frozen("v0_2", "advice.json"), place.read("out/advice.json")]
        .map(|text| typed_paths(&serde_json::from_str(&text).unwrap(), ""));
    // What the budget left no time for is null.
    let unmeasured: Vec<_> = now.iter().filter_map(|entry| entry.strip_suffix(": null")).collect();
    let mut lost = then.difference(&now).filter(|entry| !entry.ends_with(": null"));
    assert_eq!(lost.find(|entry| !unmeasured.iter().any(|path| entry.starts_with(&format!("{path}:")))), None);
}

/// Each archive has one dataset as that release's `convert` wrote it in every format, and as it is, in `npy`.
#[test]
fn stores_open_as_data() {
    for archive in ["v0_2/stores-0.1.tar.gz", "v0_2/stores-0.2.tar.gz"] {
        let place = Place::new();
        Ran::of(place.command("tar", "-xzf").arg(source(&format!("tests/cli/frozen/{archive}")))).exits(0);
        let stores = place.list("stores");
        assert!(stores.len() >= 7, "{stores:?}");
        for store in stores {
            place.arraybench(&format!("convert --data stores/{store} --backend npy --out copies/{store}")).exits(0);
            assert!(place.tree(&format!("copies/{store}")) == place.tree("stores/npy"), "{store} in {archive}");
        }
    }
}
