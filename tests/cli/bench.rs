//! The Criterion hook, on a suite that is small enough for a test.

use crate::support::{Place, Ran, assert_ended, example, of};

fn bench(place: &Place, backends: &str, arguments: &str) -> Ran {
    let mut command = place.command(example("faulty"), &format!("--bench {arguments}"));
    let suite = format!("rows = 40\nbatch = [10, 40]\nbackend = '{backends}'");
    Ran::of(command.env("FAULTY_SUITE", suite).env("CRITERION_HOME", place.path("criterion")))
}

const BRIEF: &str = "--warm-up-time 0.001 --measurement-time 0.001 --noplot";

#[test]
fn listing_starts_nothing_and_testing_keeps_nothing() {
    let place = Place::new();
    bench(&place, "raw,hang", "--list").exits(0).prints("write/10x4/hang: benchmark").prints("write/40x1/raw-again");
    bench(&place, "raw,sound", "--test").exits(0).prints("Success");
    bench(&place, "raw,liar", "--test").exits(1).says("wrong data");
    assert!(place.list("").iter().all(|name| name == "criterion"));
}

#[test]
fn filters_baselines_and_the_bencher_format_work() {
    let place = Place::new();
    bench(&place, "sound,hang", &format!("{BRIEF} --save-baseline old 10x4/sound"))
        .exits(0)
        .prints("thrpt")
        .prints("x raw");
    bench(&place, "sound,hang", &format!("{BRIEF} --baseline old 10x4/sound")).exits(0).prints("change");
    bench(&place, "sound,hang", "--quick --measurement-time 0.05 --noplot 40x1/sound").exits(0).prints("thrpt");
    let ran = bench(&place, "sound,hang", &format!("{BRIEF} --output-format bencher 40x1/sound")).exits(0);
    assert!(
        ran.stdout.trim().starts_with("test write/40x1/sound ... bench:") && ran.stdout.trim().lines().count() == 1,
        "{ran:?}"
    );
    assert_eq!(place.records("results/latest").len(), 1);
}

#[test]
fn a_crash_is_a_row_and_the_limit_is_measured_on_both_sides() {
    let place = Place::new();
    bench(&place, "raw,crash,sound", &format!("{BRIEF} 10x4")).exits(1).prints("write/10x4/raw-again");
    let records = place.records("results/latest");
    assert_ended(of(&records, "crash"), "failed", "SIGABRT");
    assert!(records.len() == 3 && of(&records, "raw")["trials"].as_array().unwrap().len() >= 20);
    assert_eq!(place.list(""), ["criterion", "results"]);
}
