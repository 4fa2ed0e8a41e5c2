//! The Python peers do the same verified work as the Rust backends, and fail on their own.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{ARRAYBENCH, Place, Ran, assert_ended, of, source, wait_until};

const PEERS: &str = "numpy,zarr-python,tensorstore,h5py,tiledb-py,webdataset-py,tfrecord-py";
/// Those whose formats hold rows as records or columns.
const OF_TABLES: &str = "pyarrow-parquet,pyarrow-ipc,lmdb,lance,files-py";
const OF_ARRAYS: &str = "zarrs-python,blosc2";

fn python() -> String {
    format!("--python {}", source("scripts/python").display())
}

/// Runs the peers beside `raw`, with nothing failing, and returns the records.
fn measure(place: &Place, arguments: &str) -> Vec<Value> {
    place.measure(&format!("--backend raw,{PEERS} {} {arguments}", python()))
}

fn with_status<'a>(records: &'a [Value], status: &str) -> BTreeSet<&'a str> {
    let peers = records.iter().filter(|record| record["status"] == status && record["backend"] != "raw");
    peers.map(|record| record["backend"].as_str().unwrap()).collect()
}

fn stores_of(arguments: &str) -> usize {
    stores_by(PEERS, arguments)
}

/// How many stores `backends` wrote, all of which have the recorded layout and `raw`'s data.
fn stores_by(backends: &str, arguments: &str) -> usize {
    let place = Place::new();
    let records =
        place.measure(&format!("--backend raw,{backends} {} --keep --rows 23 --batch 10 {arguments}", python()));
    let read = place.python("tests/python/read_stores.py", "out/results.jsonl").exits(0).stdout;
    let written = records.iter().filter(|record| record["status"] == "ok" && record["backend"] != "raw").count();
    assert_eq!(read.lines().count(), written);
    written
}

#[test]
fn peers_write_their_formats_stores() {
    assert_eq!(stores_of("--shape 3x5 --chunk 4 --dtype f16 --tuning stock,tuned,direct"), 21);
    assert_eq!(stores_of("--data blobs --shape 300 --chunk 4"), 5);
    assert_eq!(stores_of("--shape 6x6 --chunk 2x3x2 --dtype i64 --codec zstd:3"), 4);
    assert_eq!(stores_of("--shape 6x6 --chunk 2 --shard 8"), 4);
    assert_eq!(stores_of("--shape 6x6 --chunk 2 --shard 16 --option tensorstore.transactions=true,false"), 5);
    assert_eq!(stores_of("--shape 2 --dtype f32 --chunk 23"), 7);
}

#[test]
fn the_peers_of_tables_write_and_read_their_formats_stores() {
    let (all, shuffles) = (format!("{OF_TABLES},files"), "--workload shuffle --read-batch 9 --chunk 4");
    assert_eq!(stores_by(&all, &format!("{shuffles} --shape 3x5 --dtype f16 --tuning stock,tuned")), 12);
    assert_eq!(stores_by(&all, "--workload scan --read-batch 3 --data blobs --shape 300 --chunk 4"), 6);
    assert_eq!(stores_by(OF_TABLES, &format!("{shuffles} --shard 8 --codec zstd")), 3);
    assert_eq!(stores_by(OF_TABLES, "--workload scan --read-batch 5 --chunk 4 --shard 8 --codec lz4"), 3);
    assert_eq!(stores_by("lmdb,lance,files-py", "--workload append"), 3);
}

#[test]
fn peers_write_their_formats_codecs() {
    assert_eq!(stores_of("--data digits --dtype u16 --chunk 4 --codec lz4,gzip:1,blosc-zstd:3"), 2 + 5 + 3);
    assert_eq!(stores_of("--data digits --dtype u16 --chunk 4 --codec gzip:1,blosc-zstd:3 --tuning direct"), 5 + 3);
}

#[test]
fn peers_get_the_same_requests_and_count_their_work() {
    let place = Place::new();
    let records = measure(
        &place,
        "--workload scan,shuffle,approx-shuffle --rows 90 --batch 40 --chunk 16 --read-batch 7 --shuffle-buffer 9",
    );
    assert_eq!(with_status(&records, "unsupported"), ["webdataset-py"].into());
    for record in &records {
        let raw = records.iter().find(|raw| raw["backend"] == "raw" && raw["workload"] == record["workload"]).unwrap();
        if record["status"] == "ok" {
            let calls = |record: &Value| record["trials"][0]["call_ns"].as_array().unwrap().len();
            assert_eq!((&record["logical_bytes"], calls(record)), (&raw["logical_bytes"], calls(raw)));
            assert!(record["preparation"]["sync_ns"].is_u64(), "{record}");
            assert_eq!(record["trials"][0]["cached"], 1.0);
        }
    }
    assert_eq!(of(&records, "tensorstore")["format"], "zarr");
    assert!(of(&records, "h5py")["backend_version"].as_str().unwrap().starts_with("h5py 3."));
}

#[test]
fn peers_read_compressed_rows_bytes_and_regions() {
    let place = Place::new();
    let records =
        measure(&place, "--workload shuffle --rows 60 --batch 25 --chunk 8 --read-batch 9 --codec zstd:3 --workers 2");
    let direct =
        "--workload scan,shuffle --rows 60 --batch 25 --chunk 8 --read-batch 60 --codec none,zstd:3 --tuning direct";
    assert!(
        place
            .arraybench(&format!("run {direct} --backend h5py --trials 1 {}", python()))
            .exits(0)
            .stdout
            .contains(" own ")
    );
    assert_eq!(with_status(&records, "ok").len(), 4);
    let records = measure(&place, "--workload shuffle --data blobs --shape 200 --rows 60 --batch 25 --read-batch 9");
    assert_eq!(with_status(&records, "unsupported"), ["numpy", "tensorstore", "webdataset-py"].into());

    place.write("boxes.jsonl", "[[[0,3],[1,4],[2,6]], [[7,9],[0,6],[5,6]]]\n");
    let records =
        measure(&place, "--workload replay --requests boxes.jsonl --rows 9 --shape 6x6 --batch 9 --chunk 2,2x3x3");
    assert_eq!(with_status(&records, "ok").len(), 6);
    let emulated = records.iter().filter(|record| record["emulated"] == "regions");
    assert_eq!(emulated.count(), 2);
    let records =
        measure(&place, "--workload replay --requests boxes.jsonl --rows 9 --shape 6x6 --batch 2 --codec zstd");
    assert_eq!(with_status(&records, "ok").len(), 4);
}

#[test]
fn a_report_groups_libraries_by_format() {
    let arguments = format!("run --rows 20 --trials 1 --backend h5py,zarr,hdf5,tensorstore {}", python());
    let table = Place::new().arraybench(&arguments).exits(0).stdout;
    let rows = table.lines().filter_map(|line| line.split_whitespace().next());
    let formats: Vec<_> = rows.filter(|word| ["zarr", "hdf5"].contains(word)).collect();
    assert!(formats.len() == 4 && formats[0] == formats[1] && formats[2] == formats[3], "{table}");
}

/// A Python that runs `code` before the worker.
fn broken_python(place: &Place, code: &str) {
    place.write(
        "broken/start.py",
        format!(
            "import runpy, sys, os\n{code}\nsys.argv = sys.argv[1:]\nrunpy.run_path(sys.argv[0], run_name='__main__')\n"
        ),
    );
    place.script("python", &format!("exec {} broken/start.py \"$@\"", source("scripts/python").display()));
}

#[test]
fn a_missing_crashing_or_lying_peer_costs_only_its_rows() {
    let lie = "import h5py\nreal = h5py.Dataset.__getitem__\nh5py.Dataset.__getitem__ = lambda *a: real(*a) + 1";
    for (code, status, reason) in [
        ("sys.modules['h5py'] = None", "unavailable", "cannot import it"),
        ("import h5py\nh5py.File = lambda *a, **k: os.abort()", "failed", "SIGABRT"),
        ("import h5py\nh5py.File = None", "failed", "TypeError"),
        (lie, "failed", "wrong data: row 0 of image"),
    ] {
        let place = Place::new();
        broken_python(&place, code);
        place
            .arraybench("run --out out --rows 20 --trials 1 --backend hdf5,h5py,tfrecord-py --python ./python")
            .exits(1);
        let records = place.records("out");
        assert_ended(of(&records, "h5py"), status, reason);
        assert_eq!(with_status(&records, "ok"), ["hdf5", "tfrecord-py"].into());
    }
    let place = Place::new();
    place.arraybench("run --out out --rows 20 --trials 1 --backend hdf5,h5py --python ./none").exits(1);
    assert_ended(of(&place.records("out"), "h5py"), "unavailable", "cannot start ./none");
}

#[test]
fn a_hung_peer_does_not_outlive_the_run() {
    let place = Place::new();
    let hang = "open('pid.part', 'w').write(str(os.getpid())); os.rename('pid.part', 'pid'); time.sleep(3600)";
    broken_python(&place, &format!("import h5py, time\ndef hang(*a, **k): {hang}\nh5py.File = hang"));
    let mut run = place.command(ARRAYBENCH, "run --rows 20 --backend h5py --python ./python").spawn().unwrap();
    wait_until("the peer hangs", || place.path("pid").exists());
    run.kill().and_then(|()| run.wait()).unwrap();
    let status = format!("/proc/{}/status", place.read("pid"));
    wait_until("the peer ends", || std::fs::read_to_string(&status).map_or(true, |status| status.contains("(zombie)")));
}

#[test]
fn setup_installs_the_pinned_peers() {
    let place = Place::new();
    let arraybench = |arguments: &str| {
        let mut command = place.command(ARRAYBENCH, arguments);
        Ran::of(command.env("ARRAYBENCH_HOME", place.path("cache")))
    };
    let run = format!("run --rows 20 --trials 1 --backend {PEERS},{OF_TABLES},{OF_ARRAYS}");
    arraybench(&run).exits(1).prints("arraybench setup --peers");
    arraybench("setup --peers").exits(0).prints("tensorstore: ready, TensorStore 0.1.87");
    arraybench(&run).exits(0);
}

#[test]
fn advice_for_python_ranks_the_peers_and_converts_with_their_format() {
    let place = Place::new();
    let arguments =
        "advise --reader python --data digits --rows 300 --budget 10m --trials 1 --chunk 50 --shard none --codec none";
    let advice = place.arraybench(&format!("{arguments} --backend hdf5 --batches 2 {}", python())).exits(0);
    advice.prints("Use h5py (").prints("--backend hdf5").prints("Dataset(\"digits-h5py.h5\")");
    place.arraybench(&format!("{arguments} --backend hub")).exits(2).says("hub has no Python peer");
    place
        .arraybench("convert --backend h5py --out x --python ./none")
        .exits(2)
        .says("--backend hdf5 writes the same store");
    place.arraybench("run --backend h5py --option h5py.chunk_cache=big").exits(2).says("'big' is not a size");
    place.arraybench("run --backend tiledb-py --option tiledb-py.sm.no_such=1").exits(2).says("unknown tiledb option");
    place.arraybench("run --backend h5py --option h5py.fil=true").exits(2).says("did you mean 'fill'");
}

#[test]
fn each_peer_converts() {
    let place = Place::new();
    for peer in [PEERS, OF_TABLES, OF_ARRAYS].join(",").split(',') {
        place.arraybench(&format!("convert --rows 40 --chunk 8 --backend {peer} --out {peer} {}", python())).exits(0);
    }
}

#[test]
fn each_handed_reader_gives_the_right_rows_in_threads_event_loops_and_child_processes() {
    let arguments = format!("{ARRAYBENCH} {}", source("scripts/python").display());
    Place::new().python("tests/python/handed.py", &arguments).exits(0).prints("\nblosc2\n");
}

#[test]
fn blosc2_and_the_zarrs_pipeline_write_and_read_their_formats_stores() {
    let shuffles = "--workload shuffle --read-batch 9 --data digits --dtype u16";
    assert_eq!(stores_by(OF_ARRAYS, &format!("{shuffles} --chunk 4 --codec none,zstd,lz4,gzip:1,blosc-lz4")), 9);
    assert_eq!(stores_by(OF_ARRAYS, &format!("{shuffles} --chunk 2 --shard 8 --tuning stock,tuned")), 4);
    assert_eq!(stores_by(OF_ARRAYS, "--workload crops --crop 2x3x3 --shape 6x6 --chunk 2x3x2 --dtype f16"), 2);
    assert_eq!(stores_by(OF_ARRAYS, "--workload append --chunk 4 --codec blosc-zstd --filter bitshuffle"), 2);
}
