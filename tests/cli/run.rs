//! `run` on good input.

use serde_json::json;

use crate::support::{ARRAYBENCH, Place, Ran, assert_ended, example, of};

#[test]
fn a_default_run_measures_every_backend_and_leaves_only_results() {
    let place = Place::new();
    place.arraybench("run --rows 300 --batch 100,300 --trials 2").exits(0).prints("write 100x3").prints("x raw");
    assert_eq!(place.list(""), ["results"]);
    let folder = format!("results/{}", place.list("results")[0]);
    assert_eq!(place.list(&folder), ["index.html", "plots", "results.jsonl"]);
    for plot in ["throughput-1", "01-write-time", "01-write-batches", "02-write-size"] {
        assert!(place.read(&format!("{folder}/plots/{plot}.svg")).starts_with("<svg"));
        assert!(std::fs::read(place.path(&format!("{folder}/plots/{plot}.png"))).unwrap().starts_with(b"\x89PNG"));
    }
    let records = place.records(&folder);
    assert_eq!(records.len(), 20);
    for record in &records {
        assert_eq!((&record["status"], &record["logical_bytes"]), (&json!("ok"), &json!(300 * 785)), "{record}");
        assert_eq!(record["trials"].as_array().unwrap().len(), 2);
        assert!(record["stored_bytes"].as_u64() >= Some(300 * 785) && record.get("store").is_none(), "{record}");
    }
}

#[test]
fn a_record_has_resolved_parameters_a_stable_id_and_exact_counts() {
    let records = Place::new().measure("--backend raw --rows 50 --shape 3x2 --dtype f32 --batch 20 --chunk 999");
    let [record] = &records[..] else { panic!("{records:?}") };
    assert_eq!(
        record["id"],
        "write/raw/random/rows=50/shape=3x2/dtype=f32/seed=0/batch=20/chunk=50x3x2/codec=none/sync=durable"
    );
    assert_eq!((&record["params"]["chunk"], &record["params"]["workers"]), (&json!([50, 3, 2]), &json!(1)));
    assert_eq!((&record["stored_bytes"], &record["files"]), (&json!(1250), &json!(2)));
    let trial = &record["trials"][0];
    let counts = ["written_bytes", "write_calls", "read_bytes", "read_calls"].map(|key| trial[key].as_u64());
    assert_eq!(counts, [1250, 2, 0, 0].map(Some));
    assert_eq!(trial["call_ns"].as_array().unwrap().len(), 3);
    assert!(trial["sync_ns"].is_u64() && record["peak_rss_bytes"].is_u64() && record["run"]["file_system"].is_string());
}

#[test]
fn a_folder_that_is_not_there_yet_has_the_file_system_of_its_parent() {
    let [new, present] = ["--dir new/disk", "--dir ."]
        .map(|dir| Place::new().measure(&format!("--backend raw --rows 9 {dir}"))[0]["run"]["file_system"].clone());
    assert!(new.is_string() && new == present, "{new}, {present}");
}

#[test]
fn batches_capped_to_the_same_size_are_one_case() {
    assert_eq!(Place::new().measure("--backend raw --rows 10").len(), 1);
}

#[test]
fn buffered_leaves_out_the_sync_and_marks_libraries_that_sync_anyway() {
    let place = Place::new();
    let ran = place
        .arraybench("run --backend hdf5,zarr --tuning direct,stock --rows 9 --sync buffered --trials 1 --out out")
        .exits(0);
    let notes: Vec<_> = ran.stdout.lines().filter(|line| line.contains("the library syncs anyway")).collect();
    assert!(matches!(notes[..], [note] if note.trim().starts_with("zarr (stock): ")), "{notes:?}");
    assert!(place.records("out").iter().all(|record| record["trials"][0].get("sync_ns").is_none()));
}

#[test]
fn keep_leaves_each_last_store_under_dir() {
    let place = Place::new();
    place.write("disk/mine.txt", "mine");
    let records = place.measure("--backend raw,hdf5 --rows 9 --dir disk --keep");
    for record in &records {
        let store = std::path::Path::new(record["store"].as_str().unwrap());
        assert!(store.exists() && store.starts_with(place.path("disk").canonicalize().unwrap()), "{record}");
    }
    assert_eq!(place.read("disk/mine.txt"), "mine");
}

#[test]
fn arraybench_dir_names_the_disk() {
    let place = Place::new();
    Ran::of(
        place
            .command(ARRAYBENCH, "run --backend raw --rows 9 --trials 1 --keep --out out")
            .env("ARRAYBENCH_DIR", "disk"),
    )
    .exits(0);
    assert_eq!(place.list("disk").len(), 1);
}

#[test]
fn what_a_format_cannot_store_is_a_row_and_no_failure() {
    let records = Place::new().measure("--rows 9 --codec blosc-lz4");
    assert_ended(of(&records, "tiledb"), "unsupported", "no blosc-lz4: it has zstd, lz4 and gzip");
    assert_eq!(of(&records, "zarr")["params"]["codec"], "blosc-lz4");
    assert_eq!(
        (&of(&records, "raw")["status"], &of(&records, "raw")["params"]["codec"]),
        (&json!("ok"), &json!("none"))
    );
}

#[test]
fn data_over_the_budget_is_reused_and_verified() {
    let place = Place::new();
    let records = place.measure("--workload write,shuffle --backend raw,hdf5 --rows 5000 --batch 300 --memory 1MiB");
    assert!(records.iter().all(|record| record["status"] == "ok" && record["params"]["memory"] == 1 << 20));
    let arguments = "run --backend liar --rows 5000 --batch 300 --memory 1MiB --out lied";
    Ran::of(&mut place.command(example("faulty"), arguments)).exits(1).prints("wrong data");
}

#[test]
fn the_command_line_wins_over_a_suite() {
    let place = Place::new();
    place.write("s.toml", "\u{feff}rows = 40\r\nbackend = 'raw'\r\n[[case]]\r\nname = 'Small'\r\nbatch = [5, 8]\r\n[[case]]\r\nbatch = 10\r\n");
    let records = place.measure("--suite s.toml --rows 20");
    let mut found: Vec<_> = records
        .iter()
        .map(|record| (record["params"]["batch"].as_u64().unwrap(), record["section"].as_str()))
        .collect();
    found.sort_unstable();
    assert_eq!(found, [(5, Some("Small")), (8, Some("Small")), (10, None)]);
    assert!(records.iter().all(|record| record["params"]["rows"] == 20));
    assert_eq!(place.arraybench("report out").exits(0).stdout.matches("== Small ==").count(), 1);
}

#[test]
fn the_built_in_suite_runs() {
    let records = Place::new().measure("--suite cliffs --rows 200");
    let sections: std::collections::HashSet<_> =
        records.iter().map(|record| record["section"].as_str().unwrap()).collect();
    assert_eq!(sections.len(), 6);
    assert!(records.iter().all(|record| record["status"] == "ok"));
}

#[test]
fn earlier_results_are_replaced_only_in_results_latest() {
    let place = Place::new();
    let run = |rest: &str| place.arraybench(&format!("run --backend raw --rows 9 --trials 1 {rest}"));
    run("--out out").exits(0);
    let before = place.read("out/results.jsonl");
    run("--out out").exits(2).says("already holds results");
    assert_eq!(place.read("out/results.jsonl"), before);

    place.write("site/index.html", "mine");
    run("--out site").exits(2).says("not an arraybench report");
    assert_eq!(place.list("site"), ["index.html"]);

    run("--out results/latest --batch 3,9").exits(0);
    place.write("results/latest/plots/mine.png", "mine");
    run("--out results/latest").exits(0);
    assert_eq!(place.records("results/latest").len(), 1);
    let plots = place.list("results/latest/plots");
    assert!(plots.contains(&"mine.png".to_owned()) && !plots.contains(&"throughput-1.svg".to_owned()), "{plots:?}");
}

#[test]
fn an_outside_backend_gets_the_whole_tool() {
    let place = Place::new();
    let arguments = "run --backend raw,rows --workload write,shuffle --rows 99 --trials 1 --out out";
    Ran::of(&mut place.command(example("own_backend"), arguments)).exits(0).prints("rows: has no `gather`");
    Ran::of(&mut place.command(example("own_backend"), "run --backend rows --rows 9 --codec zstd"))
        .exits(0)
        .prints("unsupported");
}

#[test]
fn the_docs_table_of_backends_is_what_the_code_supports() {
    let table = Place::new().arraybench("backends --markdown").exits(0).stdout;
    assert!(include_str!("../../docs/backends.md").contains(&table), "docs/backends.md should have:\n{table}");
}

#[test]
fn backends_lists_versions_as_loaded() {
    Place::new().arraybench("backends").exits(0).prints("TileDB 2.").prints("HDF5 2.").prints("zarrs 0.");
}

#[test]
fn a_gzip_level_is_one_algorithm_in_every_format() {
    let layout = "--data digits --rows 1000 --batch 1000 --chunk 500 --codec gzip:1,gzip:6";
    let records = Place::new().measure(&format!("{layout} --backend zarr,hdf5,tiledb --tuning tuned,stock"));
    for codec in ["gzip:1", "gzip:6"] {
        let alike = records.iter().filter(|record| record["params"]["codec"] == codec);
        let sizes: Vec<u64> = alike.map(|record| record["stored_bytes"].as_u64().unwrap()).collect();
        let (least, most) = (sizes.iter().min().unwrap(), sizes.iter().max().unwrap());
        assert!(sizes.len() == 6 && *most < least * 108 / 100, "{codec}: {sizes:?}");
    }
}

#[test]
fn a_dry_run_foretells_the_statuses_and_the_sizes_of_the_run_and_leaves_nothing() {
    let place = Place::new();
    let cases = "--rows 2000 --batch 500 --chunk 500,2000 --workload shuffle --codec none,gzip:1 --tuning stock";
    let dry = place.arraybench(&format!("run {cases} --dry-run")).exits(0).prints("read from its start").stdout;
    assert!(place.list("").is_empty());
    let rows: Vec<_> = dry.lines().filter(|line| line.starts_with(" shuffle ")).collect();
    let records = place.measure(cases);
    assert_eq!(rows.len(), records.len());
    for record in records {
        let id: Vec<_> = record["id"].as_str().unwrap().split('/').collect();
        let words = |row: &str| row.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let is_its = |row: &&&str| {
            words(row)
                .iter()
                .take_while(|word| !["would", "unsupported"].contains(&word.as_str()))
                .all(|word| id.contains(&word.as_str()))
        };
        let row = words(rows.iter().find(is_its).unwrap());
        match record["stored_bytes"].as_f64() {
            None => assert_eq!(row[row.len() - 1], record["status"]),
            Some(size) => {
                let foretold = row[row.len() - 2].parse::<f64>().unwrap() * 1e6;
                // The zeros that pad TileDB's tiles do compress.
                let most = if record["params"]["codec"] == "none" { 1.3 } else { 4.0 };
                assert!((0.9..most).contains(&(foretold / size)), "{row:?}: {size}");
            }
        }
    }
}

#[test]
fn the_log_is_off_unless_it_is_asked_for() {
    let place = Place::new();
    let run = |flags: &str, filter: Option<&str>| {
        let mut command =
            place.command(crate::support::ARRAYBENCH, &format!("{flags} --rows 9 --backend raw --trials 1"));
        let said =
            crate::support::Ran::of(command.env_remove("RUST_LOG").envs(filter.map(|filter| ("RUST_LOG", filter))))
                .exits(0)
                .stderr;
        ["starting write/raw", "trial 1 took"].map(|line| said.contains(line))
    };
    assert_eq!([run("run", None), run("run -v", None), run("-vv run", None)], [[false; 2], [true, false], [true; 2]]);
    assert_eq!([run("run", Some("debug")), run("run -v", Some("off"))], [[true; 2], [false; 2]]);
}
