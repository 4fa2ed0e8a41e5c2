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

fn with_suite(place: &Place, suite: &str, arguments: &str) -> Ran {
    let mut command = place.command(example("faulty"), &format!("--bench {arguments}"));
    Ran::of(command.env("FAULTY_SUITE", suite).env("CRITERION_HOME", place.path("criterion"))).exits(0)
}

#[test]
fn no_two_cases_of_a_suite_share_an_id() {
    let suite = "rows = 40\nbatch = 10\nbackend = ['raw', 'zarr']\nworkload = ['write', 'shuffle']
        [[case]]\ncodec = ['none', 'zstd:1', 'zstd:2']\nsync = ['durable', 'buffered']\nseed = [1, 2]
        [[case]]\nchunk = ['10x7x7', '10x14x14']\ndata = ['random', 'digits']\ncache = ['warm', 'cold']
        [[case]]\nthreads = [1, 2, 3, 4]\ntuning = ['stock', 'direct']
        [[case]]\ntuning = 'stock'";
    let place = Place::new();
    let listed = with_suite(&place, suite, "--list").stdout;
    let ids: Vec<_> = listed.lines().filter(|line| line.ends_with(": benchmark")).collect();
    assert_eq!(ids.iter().collect::<std::collections::BTreeSet<_>>().len(), ids.len(), "{listed}");

    place.write("suite.toml", suite);
    let planned = place.arraybench("run --suite suite.toml --dry-run").exits(0).stdout;
    let zarr = planned.lines().filter(|line| line.contains(" zarr ")).count();
    assert_eq!(ids.iter().filter(|id| id.contains("/zarr")).count(), zarr);
}

#[test]
fn the_ids_of_release_1_stay() {
    let listed = with_suite(&Place::new(), include_str!("../../benches/storage.toml"), "--list").stdout;
    for group in
        ["write/100x700", "write/70000x1", "scan/1000x70", "shuffle/1000x70", "write/1000x7", "shuffle/1000x7-s3"]
    {
        for backend in ["raw", "zarr", "tiledb", "raw-again"] {
            assert!(listed.lines().any(|line| line == format!("{group}/{backend}: benchmark")), "{group}: {listed}");
        }
    }
}

#[test]
fn a_slow_case_gets_its_samples_without_a_warning() {
    let place = Place::new();
    let ran = with_suite(&place, "rows = 7000\nbatch = 7000\nbackend = 'zarr'\ncodec = 'zstd'", "--noplot");
    assert!(!ran.stderr.contains("Unable to complete"), "{ran:?}");
    assert!(place.records("results/latest")[0]["trials"].as_array().unwrap().len() >= 10);
}
