//! The three tunings: whose code runs, the settings that follow the requests, and the programs that show them.

use serde_json::Value;

use crate::support::{Place, Ran, assert_ended, example, source};

fn python() -> String {
    format!("--python {}", source("scripts/python").display())
}

fn in_tuning<'a>(records: &'a [Value], backend: &str, tuning: &str) -> &'a Value {
    records.iter().find(|record| record["backend"] == backend && record["params"]["tuning"] == tuning).unwrap()
}

fn count(record: &Value, counter: &str) -> u64 {
    record["trials"][0][counter].as_u64().unwrap()
}

#[test]
fn only_code_that_goes_round_a_library_or_has_none_is_own() {
    let backends = "raw,zarr,hdf5,tiledb,npy,hub,webdataset,tfrecord,h5py,tensorstore,webdataset-py";
    let line = format!("--workload scan --rows 20 --batch 10 --tuning stock,tuned,direct --backend {backends}");
    for record in Place::new().measure(&format!("{line} {}", python())) {
        let (backend, tuning) = (record["backend"].as_str().unwrap(), &record["params"]["tuning"]);
        let is_own = match backend {
            "tiledb" | "tensorstore" => false,
            "zarr" | "hdf5" | "h5py" | "webdataset-py" => tuning == "direct",
            _ => true,
        };
        assert_eq!(record["code"], if is_own { "own" } else { "library" }, "{}", record["id"]);
        assert!(record["status"] == "ok" && record["settings"]["code"].is_null(), "{record}");
    }
}

#[test]
fn an_option_that_goes_round_the_library_makes_the_record_own() {
    let options = "--option hdf5.direct_chunks=true --option zarr.direct_chunks=true";
    let records = Place::new().measure(&format!("--rows 20 --backend zarr,hdf5 {options}"));
    assert!(records.iter().all(|record| record["code"] == "own"), "{records:?}");
}

#[test]
fn tuned_zarr_leaves_syncing_to_the_end_unless_it_adds_to_files() {
    let settings = |work: &str| {
        let record = &Place::new().measure(&format!("--rows 20 --batch 5 --backend zarr {work}"))[0];
        [&record["settings"]["file_sync"], &record["code"]].map(|value| value.as_str().unwrap().to_owned())
    };
    assert_eq!(settings(""), ["false", "library"]);
    assert_eq!(settings("--shard 20"), ["true", "library"]);
    assert_eq!(settings("--workload append"), ["true", "library"]);
    assert_eq!(settings("--shard 20 --option zarr.file_sync=false"), ["false", "own"]);
}

#[test]
fn tuned_zarr_stores_a_field_under_its_own_name_in_any_script() {
    let place = Place::new();
    place.run_python("import numpy; numpy.save('a.npy', numpy.arange(40).reshape(10, 4))");
    place.arraybench("convert --field größe=a.npy --backend zarr --tuning tuned --batch 5 --out a.zarr").exits(0);
    assert!(place.path("a.zarr/größe/zarr.json").exists());
}

#[test]
fn hdf5_reads_a_batch_of_contiguous_rows_as_one_selection_and_decodes_on_its_own_threads() {
    let place = Place::new();
    let work = "--backend hdf5 --threads 2 --rows 3000 --batch 3000";
    let record = &place.measure(&format!("{work} --workload shuffle --chunk contiguous --batches 5"))[0];
    // Each image is one read, and the labels of a batch are one in all.
    assert!((300..350).contains(&count(record, "read_calls")), "{record}");
    for record in place.measure(&format!("{work} --workload scan --data digits --codec none,gzip,zstd,lz4 --chunk 50"))
    {
        let threads = if record["params"]["codec"] == "none" { "0" } else { "2" };
        assert!(record["status"] == "ok" && record["settings"]["internal_threads"] == threads, "{record}");
    }
}

#[test]
fn peak_memory_comes_from_a_process_that_has_done_nothing_else() {
    let place = Place::new();
    // TileDB holds a whole tile of 3.9 MB, whose room the write of the store would have left in the heap.
    let work = format!("--rows 5000 --batch 5000 --workload shuffle --batches 1 {}", python());
    place.arraybench(&format!("run {work} --backend tiledb,tiledb-py --trials 6 --out six")).exits(0);
    for record in place.records("six") {
        assert!(record["peak_rss_bytes"].as_u64().unwrap() > 3_900_000, "{record}");
    }
    assert!(place.measure(&format!("{work} --backend tiledb"))[0]["peak_rss_bytes"].is_null());
}

#[test]
fn tuned_reads_take_thin_slices_in_few_calls_and_scattered_rows_in_few_bytes() {
    let place = Place::new();
    place.write("slices", "[[[0,64],[0,128],[5,6]]]\n[[[0,64],[0,128],[99,100]]]\n");
    let backends = format!("--backend hdf5,zarr,h5py --tuning stock,tuned {}", python());
    let data = "--rows 64 --shape 128x128 --batch 64 --chunk 16x64x64";
    let records = place.measure(&format!("{data} --workload replay --requests slices {backends}"));
    for backend in ["hdf5", "zarr", "h5py"] {
        // The slices are 16,384 pieces of one byte, in 16 chunks.
        assert!(count(in_tuning(&records, backend, "tuned"), "read_calls") < 100, "{backend}");
    }

    let shuffle = "--rows 30000 --batch 30000 --chunk 3000 --workload shuffle --batches 2 --read-batch 5";
    let records = Place::new().measure(&format!("{shuffle} {backends}"));
    for backend in ["hdf5", "zarr", "h5py"] {
        assert!(count(in_tuning(&records, backend, "tuned"), "read_bytes") < 100_000, "{backend}");
    }
    // zarrs' usual call also reads only what is wanted. HDF5's default cache loads whole chunks.
    assert!(count(in_tuning(&records, "zarr", "stock"), "read_bytes") < 100_000);
    assert!(count(in_tuning(&records, "hdf5", "stock"), "read_bytes") > 2_000_000);
}

#[test]
fn requests_that_come_back_to_a_chunk_decode_it_once() {
    let work = "--data digits --rows 2000 --batch 1000 --codec zstd --workload scan --read-batch 20";
    for record in Place::new().measure(&format!("{work} --backend zarr,hdf5 --tuning tuned,direct")) {
        assert!(count(&record, "read_bytes") < record["stored_bytes"].as_u64().unwrap() * 2, "{}", record["id"]);
    }
}

#[test]
fn batches_smaller_than_a_shard_are_added_to_it() {
    let records = Place::new()
        .measure("--rows 2000 --batch 100 --chunk 50 --shard 2000 --backend zarr --tuning stock,tuned,direct");
    let size = &in_tuning(&records, "zarr", "stock")["stored_bytes"];
    for (tuning, copies) in [("stock", 10), ("tuned", 1), ("direct", 1)] {
        let record = in_tuning(&records, "zarr", tuning);
        assert_eq!((&record["stored_bytes"], count(record, "written_bytes") / size.as_u64().unwrap()), (size, copies));
    }
}

#[test]
fn raw_reads_in_either_way_and_says_which() {
    let work = "--workload scan,shuffle --rows 200 --backend raw --option raw.read_method=pread,mmap";
    for data in ["random", "blobs --shape 99"] {
        for record in Place::new().measure(&format!("{work} --data {data}")) {
            let is_counted = record["trials"][0]["read_bytes"].is_u64();
            assert_eq!(record["settings"]["read_method"], if is_counted { "pread" } else { "mmap" });
        }
    }
    let place = Place::new();
    let ran =
        place.arraybench("run --workload shuffle --rows 200 --backend raw --workers 2 --trials 1 --out out").exits(0);
    let record = &place.records("out")[0];
    let is_mapped = record["settings"]["read_method"] == "mmap";
    assert_eq!(record["trials"][0]["read_bytes"].is_null(), is_mapped);
    ran.prints(if is_mapped { "raw: used a memory map, the faster" } else { "raw: used plain reads, the faster" });

    let records = Place::new().measure("--workload scan --rows 20 --backend zarr --option zarr.read_method=mmap");
    assert_ended(&records[0], "unsupported", "our own reads");
}

#[test]
fn an_append_keeps_the_settings_with_which_a_library_protects_earlier_rows() {
    let work = "--workload write,append --rows 30 --batch 10 --backend tensorstore,lmdb";
    for record in Place::new().measure(&format!("{work} {}", python())) {
        let settings = &record["settings"];
        let is_safe =
            settings["sync"] == "true" || settings["file_io_sync"] == "true" && settings["file_io_locking"] == "os";
        assert_eq!(is_safe, record["workload"] == "append", "{record}");
    }
}

#[test]
fn each_librarys_example_writes_and_reads_back_its_rows() {
    let place = Place::new();
    place.arraybench("setup").exits(0);
    let home =
        |name: &str, under: &str| std::env::var_os(name).map(|folder| std::path::PathBuf::from(folder).join(under));
    let cache =
        home("ARRAYBENCH_HOME", "").or(home("XDG_CACHE_HOME", "arraybench")).or(home("HOME", ".cache/arraybench"));
    let fetched =
        || cache?.read_dir().ok()?.flatten().map(|entry| entry.path().join("libtiledb.so")).find(|path| path.exists());
    let libtiledb = std::env::var_os("ARRAYBENCH_TILEDB_LIB").map(Into::into).or_else(fetched).unwrap();
    // Less than a chunk, one chunk, and a last chunk and shard that are not full.
    for (rows, order) in [(30, "F"), (7000, "C"), (10_050, "F")] {
        for name in ["tuned_zarrs", "tuned_hdf5", "tuned_tiledb"] {
            let mut command = place.command(example(name), &format!("store {rows}"));
            Ran::of(command.env("ARRAYBENCH_TILEDB_LIB", &libtiledb)).exits(0).prints("write ").prints("shuffle ");
        }
        for library in ["h5py", "tensorstore", "zarr_python", "tiledb_py", "webdataset", "tfrecord"] {
            // The formats of records have no chunks, and are slow.
            if rows != 7000 || !["webdataset", "tfrecord"].contains(&library) {
                let script = format!("examples/tuned/with_{library}.py");
                place.python(&script, &format!("store {rows} {order}")).exits(0).prints("write ");
            }
        }
    }
    assert!(place.list("").is_empty());
}
