//! The Criterion hook, on a suite that is small enough for a test.

use serde_json::Value;

use crate::support::{Place, Ran, assert_ended, example, of};

fn bench(place: &Place, backends: &str, arguments: &str) -> Ran {
    let mut command = place.command(example("faulty"), &format!("--bench {arguments}"));
    let suite = format!("rows = 40\nbatch = [10, 40]\nbackend = '{backends}'");
    Ran::of(command.env("FAULTY_SUITE", suite).env("CRITERION_HOME", place.path("criterion")))
}

const BRIEF: &str = "--noplot";

#[test]
fn listing_starts_nothing_and_testing_keeps_nothing() {
    let place = Place::new();
    bench(&place, "raw,hang", "--list").exits(0).prints("write/10x4/hang: benchmark").prints("write/40x1/raw: ");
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
    bench(&place, "sound,hang", "--quick --measurement-time 5 --noplot 40x1/sound").exits(0).prints("thrpt");
    bench(&place, "sound,hang", &format!("{BRIEF} --load-baseline old --baseline old 10x4/sound"))
        .exits(0)
        .prints("change");
    let ran = bench(&place, "sound,hang", &format!("{BRIEF} --output-format bencher 40x1/sound")).exits(0);
    assert!(
        ran.stdout.trim().starts_with("test write/40x1/sound ... bench:") && ran.stdout.trim().lines().count() == 1,
        "{ran:?}"
    );
    assert_eq!(place.records("results/latest").len(), 1);
}

#[test]
fn a_crash_is_a_row_and_criterion_gets_each_interleaved_trial_as_a_sample() {
    let place = Place::new();
    let ran = bench(&place, "raw,crash,sound", &format!("{BRIEF} --sample-size 14 10x4")).exits(1);
    assert!(!ran.stderr.contains("Unable to complete"), "{ran:?}");
    let records = place.records("results/latest");
    assert_ended(of(&records, "crash"), "failed", "SIGABRT");
    assert!(records.len() == 3 && records.iter().all(|record| record["run"]["order"] == "interleaved"));
    assert_eq!(place.list(""), ["criterion", "results"]);

    let sorted = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times
    };
    let trials = of(&records, "sound")["trials"].as_array().unwrap().iter();
    let trials = sorted(trials.map(|trial| trial["wall_ns"].as_f64().unwrap()).collect());
    let saved: Value = serde_json::from_str(&place.read("criterion/write_10x4/sound/new/sample.json")).unwrap();
    let sample = |number: usize| saved["times"][number].as_f64().unwrap() / saved["iters"][number].as_f64().unwrap();
    assert_eq!(sorted((0..14).map(sample).collect()), trials);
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
        for backend in ["raw", "zarr", "tiledb"] {
            assert!(listed.lines().any(|line| line == format!("{group}/{backend}: benchmark")), "{group}: {listed}");
        }
    }
}

#[test]
fn a_read_is_spread_over_processes_and_borrows_the_limit_of_another_layout() {
    let place = Place::new();
    let suite = "rows = 40\nbatch = 10\nworkload = 'shuffle'\nread-batch = 4
        [[case]]\nbackend = ['raw', 'hdf5']\n[[case]]\nbackend = 'hdf5'\nchunk = 'contiguous'";
    let table = with_suite(&place, suite, "--noplot").stdout;
    assert_eq!(table.lines().filter(|line| line.contains(" limit ")).count(), 2, "{table}");
    for record in place.records("results/latest") {
        assert!(record["trials"][11]["process"] == 5 && record["peak_rss_bytes"].is_u64(), "{record}");
    }
}
