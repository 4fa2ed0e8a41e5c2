//! Two ranks under `mpirun`.

#[path = "../cli/support.rs"]
#[expect(dead_code, reason = "these tests need only some of it")]
mod support;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use support::{ARRAYBENCH, Place, Ran, assert_ended, example, of, wait_until};

fn mpirun(place: &Place, arguments: &str) -> Command {
    let mut command = place.command("mpirun", &format!("--oversubscribe --timeout 120 {arguments}"));
    command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    command
}

fn two_ranks(place: &Place, program: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = mpirun(place, "-n 2");
    command.arg(program.as_ref()).args(arguments.split_whitespace());
    command
}

/// Two ranks, of which the second first runs `prelude` in its shell.
fn unlike_ranks(place: &Place, prelude: &str, arguments: &str) -> Command {
    let program = example("faulty");
    place.script("rank", &format!("[ $OMPI_COMM_WORLD_RANK = 0 ] || {prelude}\nexec '{}' \"$@\"", program.display()));
    two_ranks(place, "./rank", arguments)
}

#[test]
fn ranks_write_a_store_each_and_read_one_together() {
    let place = Place::new();
    let arguments = "run --workload write,scan --backend raw,zarr --rows 400 --batch 50 --workers 2 --trials 2 --keep --out out --dir d";
    let ran = Ran::of(&mut two_ranks(&place, ARRAYBENCH, arguments)).exits(0).prints("the slowest");
    assert_eq!(ran.stdout.matches("In every case").count(), 1);
    let records = place.records("out");
    assert_eq!(records.len(), 4);
    for record in &records {
        let (trial, writes) = (&record["trials"][0], record["workload"] == "write");
        let times: Vec<u64> = serde_json::from_value(trial["rank_ns"].clone()).unwrap();
        assert_eq!((times.len(), times.iter().max()), (2, trial["wall_ns"].as_u64().as_ref()));
        assert_eq!(trial["worker_ns"].as_array().unwrap().len(), if writes { 2 } else { 4 });
        assert!(record["logical_rows"] == if writes { 800 } else { 400 } && record["params"]["ranks"] == 2);
        assert!(record["stored_bytes"].as_u64() >= record["logical_bytes"].as_u64());
    }
    let stores = place.list(&format!("d/{}", place.list("d")[0]));
    assert_eq!(stores, ["001-raw-rank0", "001-raw-rank1", "002-zarr-rank0", "002-zarr-rank1", "003-raw", "004-zarr"]);
}

#[test]
fn ranks_and_workers_both_read_each_row_once_per_epoch() {
    for (workload, is_mpi) in [("scan", true), ("shuffle", true), ("approx-shuffle", true), ("shuffle", false)] {
        let place = Place::new();
        let rows = if workload == "approx-shuffle" { 20_000 } else { 300 };
        let arguments = format!("run --backend sound --workload {workload} --rows {rows} --batch 50 --trials 1");
        let mut command = if is_mpi {
            two_ranks(&place, example("faulty"), &arguments)
        } else {
            place.command(example("faulty"), &(arguments + " --workers 2"))
        };
        Ran::of(command.env("FAULTY_READS", place.path("reads"))).exits(0);
        let log = place.read("reads");
        let reads: Vec<_> = log.lines().map(|line| line.split_once(' ').unwrap()).collect();
        assert_eq!(reads.iter().map(|(process, _)| process).collect::<BTreeSet<_>>().len(), 2);
        // The warm-up is one epoch, and the trial another.
        assert_eq!(reads.len(), 2 * rows);
        for epoch in reads.chunks(rows) {
            assert_eq!(epoch.iter().map(|(_, row)| row).collect::<BTreeSet<_>>().len(), rows);
        }
    }
}

#[test]
fn ranks_share_the_embedded_server() {
    let place = Place::new();
    let arguments = "run --workload write,shuffle --backend raw,tiledb --rows 200 --trials 1 --out out --dir s3://bucket --s3-endpoint embedded --s3-latency 0";
    Ran::of(&mut two_ranks(&place, ARRAYBENCH, arguments)).exits(0);
    assert!(of(&place.records("out"), "raw")["trials"][0]["requests"] == 4 && place.list("") == ["out"]);
}

#[test]
fn a_worker_that_fails_on_one_rank_costs_one_row() {
    let place = Place::new();
    let arguments = "run --backend sound,raw --rows 50 --trials 1 --out out --dir d";
    Ran::of(&mut unlike_ranks(&place, "export FAULT=crash", arguments)).exits(1);
    let records = place.records("out");
    assert_ended(of(&records, "sound"), "failed", "rank 1: the worker crashed");
    assert!(of(&records, "raw")["status"] == "ok" && place.list("d").is_empty());
}

#[test]
fn a_rank_that_cannot_plan_ends_the_job() {
    let place = Place::new();
    place.write("s.toml", "rows = 50\nbackend = 'raw'");
    Ran::of(&mut unlike_ranks(&place, "cd /", "run --suite s.toml --dir d")).exits(2).says("rank 1: s.toml");
    assert!(place.list("d").is_empty());
}

#[test]
fn a_rank_that_is_killed_ends_the_job() {
    let place = Place::new();
    let mut command =
        unlike_ranks(&place, "{ echo $$ > pid; export FAULT=hang; }", "run --backend sound --rows 50 --dir d");
    let mut job = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let began = |scratch: &String| place.path(&format!("d/{scratch}/001-sound-rank1")).exists();
    wait_until("rank 1 writes", || place.path("d").exists() && place.list("d").iter().any(began));
    kill_process(Pid::from_raw(place.read("pid").trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    wait_until("the job ends", || job.try_wait().unwrap().is_some());
    assert!(!job.wait().unwrap().success());
}

#[test]
fn ranks_convert_what_one_job_would() {
    let place = Place::new();
    let arguments = "convert --rows 50 --shard 10 --backend tfrecord --out";
    place.arraybench(&format!("{arguments} one")).exits(0);
    Ran::of(&mut two_ranks(&place, ARRAYBENCH, &format!("{arguments} two")))
        .exits(0)
        .prints("20 rows")
        .prints("30 rows");
    Ran::of(&mut place.command("diff", "-r one two")).exits(0);
}
