//! The read workloads.

use serde_json::Value;

use crate::support::{Place, Ran, assert_ended, example, of};

fn amplification(record: &Value) -> f64 {
    record["trials"][0]["read_bytes"].as_f64().unwrap() / record["logical_bytes"].as_f64().unwrap()
}

#[test]
fn every_backend_serves_every_workload() {
    let place = Place::new();
    let rows =
        place.measure("--workload scan,shuffle,approx-shuffle,pk --rows 1500 --shape 4x4 --batch 200 --batches 3");
    let windows = place.measure("--workload patches --rows 8 --shape 96x128 --batch 2 --batches 2 --read-batch 5");
    assert_eq!((rows.len(), windows.len()), (40, 10));
    for record in rows.iter().chain(&windows) {
        assert!(record["status"] == "ok" && record["trials"][0]["open_ns"].is_u64(), "{record}");
        assert_eq!(record["trials"][0]["call_ns"].as_array().unwrap().len(), record["params"]["batches"]);
    }
    assert_eq!(windows[0]["logical_bytes"], 2 * 5 * 4 * 64 * 64 * 4);
    assert!(of(&windows, "tfrecord")["emulated"] == "regions" && of(&windows, "tiledb").get("emulated").is_none());
}

#[test]
fn printed_requests_replay_as_the_same_work() {
    let place = Place::new();
    for (workload, data) in
        [("shuffle", "--rows 300"), ("patches --read-batch 3", "--data radar --rows 9 --shape 64x96")]
    {
        let printed = place.arraybench(&format!("requests --workload {workload} {data} --batches 4")).exits(0).stdout;
        assert_eq!(printed.lines().count(), 4);
        place.write("mine.jsonl", &printed);
        assert_eq!(
            place.arraybench(&format!("requests --workload replay --requests mine.jsonl {data}")).exits(0).stdout,
            printed
        );
        let drawn = place
            .measure(&format!("--backend raw --option raw.read_method=pread --workload {workload} {data} --batches 4"));
        let replayed = place.measure(&format!(
            "--backend raw --option raw.read_method=pread --workload replay --requests mine.jsonl {data}"
        ));
        assert_eq!(drawn[0]["trials"][0]["read_bytes"], replayed[0]["trials"][0]["read_bytes"]);
        assert_eq!(drawn[0]["logical_bytes"], replayed[0]["logical_bytes"]);
    }
    assert_eq!(
        place.arraybench("requests --workload scan --rows 5 --read-batch 2").exits(0).stdout,
        "[0,1]\n[2,3]\n[4]\n"
    );
}

#[test]
fn cold_and_warm_are_proven() {
    let records = Place::new().measure("--workload scan --cache cold,warm --rows 500 --backend raw,npy,zarr");
    for record in &records {
        let wanted = if record["params"]["cache"] == "cold" { 0.0 } else { 1.0 };
        assert_eq!(record["trials"][0]["cached"], wanted, "{record}");
    }
    assert!(of(&records, "npy")["trials"][0].get("read_bytes").is_none(), "a memory map is not counted");
}

#[test]
fn a_request_reads_each_compressed_chunk_once_and_keeps_none_for_chance() {
    let place = Place::new();
    place.write("twice.jsonl", "[1, 450, 3, 1, 499]\n[707]\n");
    let records = place.measure(
        "--workload replay --requests twice.jsonl --rows 2000 --batch 500 --codec zstd --backend zarr,tiledb,hdf5,hub",
    );
    for record in &records {
        let chunks = record["trials"][0]["read_bytes"].as_f64().unwrap() / (500.0 * 785.0);
        assert!((2.0..2.2).contains(&chunks), "{chunks} in {record}");
    }
}

#[test]
fn a_chunk_cache_lasts_for_one_trial() {
    let place = Place::new();
    place.write("twice.jsonl", "[1]\n[7]\n");
    let options = "--backend zarr,hdf5 --option zarr.chunk_cache=9MB --option hdf5.chunk_cache=9MB";
    for record in place
        .measure(&format!("--workload replay --requests twice.jsonl --rows 2000 --batch 500 --codec zstd {options}"))
    {
        let chunks = record["trials"][0]["read_bytes"].as_f64().unwrap() / (500.0 * 785.0);
        assert!((1.0..1.1).contains(&chunks), "{chunks} in {record}");
    }
}

#[test]
fn shards_and_uncompressed_chunks_are_read_in_part() {
    let place = Place::new();
    let shuffle = "--workload shuffle --rows 4000 --batch 2000 --read-batch 8 --batches 40";
    let plain = place.measure(&format!("{shuffle} --backend zarr,hdf5,hub --option hdf5.chunk_cache=0"));
    let sharded = place.measure(&format!("{shuffle} --backend zarr --chunk 1 --shard 2000 --codec none,zstd"));
    for record in plain.iter().chain(&sharded) {
        assert!(amplification(record) < 1.7, "{} in {record}", amplification(record));
    }
}

#[test]
fn gzip_shards_allow_only_the_approximate_shuffle() {
    let place = Place::new();
    let arguments = "run --workload shuffle,approx-shuffle --backend tfrecord --codec gzip --rows 300 --shard 50 --shuffle-buffer 20";
    place.arraybench(&format!("{arguments} --trials 1 --out out")).exits(0).prints("approximate shuffle: ");
    let records = place.records("out");
    assert_ended(
        records.iter().find(|record| record["workload"] == "shuffle").unwrap(),
        "unsupported",
        "approx-shuffle",
    );
    assert!(records.iter().any(|record| record["workload"] == "approx-shuffle" && record["status"] == "ok"));
}

#[test]
fn consolidation_leaves_fewer_files_and_shows_its_cost() {
    let records = Place::new()
        .measure("--workload scan --backend tiledb --rows 100 --batch 10 --option tiledb.consolidate=false,true --option tiledb.order=row-major");
    let files = |value: &str| {
        records.iter().find(|record| record["settings"]["consolidate"] == value).unwrap()["files"].as_u64()
    };
    assert!(files("true") < Some(10) && files("false") > Some(40));
    assert!(records.iter().all(|record| record["preparation"]["finish_ns"].is_u64()));
}

#[test]
fn a_sweep_of_chunks_is_plotted() {
    let place = Place::new();
    place.measure(
        "--workload shuffle --data digits --rows 400 --batch 400 --chunk 10,100 --codec none,zstd --backend raw,hdf5",
    );
    assert!(place.read("out/plots/chunk-size-2.svg").contains("rows per chunk"));
}

#[test]
fn workers_share_an_epoch_and_their_scaling_is_plotted() {
    let place = Place::new();
    let records = place.measure(
        "--workload scan,shuffle,approx-shuffle --backend zarr,tfrecord --rows 600 --batch 50 --shard 100 --workers 1,3",
    );
    assert_eq!(records.len(), 12);
    for record in records.iter().filter(|record| record["params"]["workers"] == 3) {
        let trial = &record["trials"][0];
        let times: Vec<u64> = serde_json::from_value(trial["worker_ns"].clone()).unwrap();
        assert_eq!((times.len(), times.iter().max()), (3, trial["wall_ns"].as_u64().as_ref()));
        assert!(record["logical_rows"] == 600 && amplification(record) >= 1.0, "{record}");
        assert!(record["id"].as_str().unwrap().contains("/workers=3") && trial["cached"] == 1.0);
    }
    assert!(place.read("out/plots/scaling-3.svg").contains("reader processes"));
}

#[test]
fn one_worker_that_reads_wrongly_fails_the_case() {
    let place = Place::new();
    let arguments = "run --workload scan --backend liar,sound --rows 30 --batch 5 --workers 2 --trials 1 --out out";
    Ran::of(&mut place.command(example("faulty"), arguments)).exits(1);
    assert_ended(of(&place.records("out"), "liar"), "failed", "row 17");
    assert_eq!(of(&place.records("out"), "sound")["status"], "ok");
}

#[test]
fn tiledb_shuffles_bytes_fields() {
    let records = Place::new().measure("--data blobs --rows 900 --batch 300 --chunk 1,300 --workload shuffle,scan --backend tiledb --tuning tuned,stock");
    assert!(records.len() == 8 && records.iter().all(|record| record["status"] == "ok"));
}
