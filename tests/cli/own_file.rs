//! A backend that is the user's own Python file.

use serde_json::Value;

use crate::support::{ARRAYBENCH, Place, Ran, assert_ended, of, source};

/// The file with which the docs start.
pub(crate) fn example() -> &'static str {
    let page = include_str!("../../docs/adding-a-backend.md");
    page.split("```python\n").nth(1).unwrap().split("```").next().unwrap()
}

/// A backend of any fields that only streams, from last batch to first.
const STREAM: &str = "import pickle
def write(path, batches, spec):
    with open(path, 'wb') as file:
        pickle.dump([dict(batch) for batch in batches], file)
class Dataset:
    def __init__(self, path):
        self.path = path
    def __iter__(self):
        with open(self.path, 'rb') as file:
            batches = pickle.load(file)[::-1]
        rows = [dict(zip(batch, row)) for batch in batches for row in zip(*batch.values())]
        yield from rows
";

fn with_python(place: &Place, arguments: &str) -> Ran {
    Ran::of(place.command(ARRAYBENCH, arguments).arg("--python").arg(source("scripts/python")))
}

/// Runs `code` as the backend `mine` beside `raw`, and returns its records.
fn run(code: &str, arguments: &str) -> (Ran, Vec<Value>) {
    let place = Place::new();
    place.write("mine.py", code);
    place.write("boxes", "[[[0,3],[1,4],[2,6]], [[7,9],[0,6],[5,6]]]\n");
    let ran = with_python(
        &place,
        &format!("run --backend raw,./mine.py --rows 50 --batch 20 --trials 1 --out out {arguments}"),
    );
    assert_eq!(place.list(""), ["boxes", "mine.py", "out"]);
    let (own, raw): (Vec<_>, Vec<_>) = place.records("out").into_iter().partition(|record| record["backend"] == "mine");
    assert!(raw.iter().all(|record| record["status"] != "failed"), "{raw:?}");
    (ran, own)
}

#[test]
fn the_example_is_short_and_serves_every_kind_of_request() {
    assert!(example().lines().count() < 30);
    let (ran, records) = run(example(), "--workload write,scan,shuffle,approx-shuffle,replay --requests boxes");
    ran.exits(0).prints("mine: has no `read`").prints("mine: has no `regions`");
    assert!(records.len() == 5 && records.iter().all(|record| record["status"] == "ok" && record["format"] == "mine"));
    let write = &records.iter().find(|record| record["workload"] == "write").unwrap()["trials"][0];
    assert!(write["sync_ns"].is_u64() && write["call_ns"].as_array().unwrap().len() == 3, "{write}");
    for (layout, what) in [("--codec zstd", "no zstd"), ("--shard 20", "shards"), ("--chunk 5x4x4", "split a row")] {
        assert_ended(&run(example(), layout).1[0], "unsupported", what);
    }
}

#[test]
fn wrong_rows_and_wrong_forms_are_caught_and_named() {
    for (right, wrong, workload, named) in [
        ("array[rows]", "array[sorted(rows)]", "shuffle", "wrong data: row"),
        ("return {name: array[rows]", "rows.sort()\n        return {name: array[rows]", "shuffle", "wrong data: row"),
        ("start += len(column)", "pass", "write", "wrong data: row 0 of image"),
        (
            "array[rows]",
            "array[rows].astype('f4')",
            "scan",
            "float32 and shape (20, 28, 28); expected a numpy array of dtype uint8",
        ),
        (
            "array[rows]",
            "array[rows].reshape(len(rows), -1)",
            "approx-shuffle",
            "shape (50, 784); expected a numpy array of dtype uint8 and shape (50, 28, 28)",
        ),
        ("array[rows]", "list(array[rows])", "shuffle", "as a list of 50 ndarray; expected a numpy array"),
        ("{name: array[rows]", "{name.upper(): array[rows]", "shuffle", "expected ['image', 'label']"),
        ("{name: array[rows] for name, array in self.arrays.items()}", "None", "shuffle", "expected a dict"),
        ("return len(next", "return 1 + len(next", "scan", "len(Dataset) is 51; expected 50"),
        ("in batches:", "in [next(batches)]:", "write", "write returned after 20 of 50 rows"),
        ("    Path(path).mkdir()", "    return list(batches)", "write", "write left nothing at its path"),
        ("def write(", "def save(", "write", "must define a function write(path, batches, spec)"),
        ("batches, spec)", "batches)", "write", "must define a function write(path, batches, spec)"),
        ("class Dataset", "class Loader", "write", "must define a class Dataset"),
        ("__len__", "length", "write", "both __len__ and __getitem__(rows)"),
        ("class Dataset", "def check(spec): pass\nclass Dataset", "write", "must return a dict"),
    ] {
        assert!(example().contains(right), "{right}");
        let (ran, records) = run(&example().replace(right, wrong), &format!("--workload {workload}"));
        assert_ended(&records[0], "failed", named);
        assert!(!ran.exits(1).stderr.contains("Traceback"), "{wrong}");
    }
}

#[test]
fn an_exception_shows_the_users_own_traceback_once() {
    for (right, wrong, status, named) in [
        ("array[rows]", "array[rows] + unknown", "failed", "NameError"),
        ("start += len(column)", "raise SystemExit(3)", "failed", "SystemExit"),
        ("import numpy as np", "import numpy as np,", "failed", "SyntaxError"),
        ("import numpy as np", "import no_such_library", "unavailable", "No module named 'no_such_library'"),
        ("class Dataset", "def check(spec): raise ValueError('mine')\nclass Dataset", "failed", "ValueError: mine"),
    ] {
        let (ran, records) = run(&example().replace(right, wrong), "--workload shuffle --seed 1,2");
        assert_ended(&records[1], status, named);
        let said = ran.exits(1).says("mine.py\", line").says(wrong.lines().next().unwrap()).stderr;
        assert!(said.matches("Traceback").count() == 1 && !said.contains("arraybench/worker"), "{said}");
    }
}

#[test]
fn check_sees_the_case_and_its_settings_reach_the_record_and_the_dataset() {
    let check = "FORMAT = 'npy'
def version(): return 'mine 7'
def check(spec):
    if spec.codec == 'lz4': raise NotImplementedError('no lz4 here')
    return {'spec': spec, 'level': int(spec['options']['level']), 'note': 'only a sketch'}
class Dataset(Dataset):
    def __init__(self, path, settings):
        assert settings['level'] == 3
        super().__init__(path)
";
    let (ran, records) =
        run(&format!("{}{check}", example()), "--workload scan --codec lz4,zstd --option mine.level=3 --threads 2");
    ran.exits(0).prints("mine (level=3): only a sketch");
    assert_ended(&records[0], "unsupported", "no lz4 here");
    let (record, seen) =
        (&records[1], serde_json::from_str::<Value>(records[1]["settings"]["spec"].as_str().unwrap()).unwrap());
    assert!(record["format"] == "npy" && record["backend_version"].as_str().unwrap().starts_with("mine 7, Python 3."));
    let field = |name, shape: &[u64]| {
        serde_json::json!({
            "name": name, "kind": "array", "dtype": "uint8", "shape": shape, "extension": null,
            "chunk": ([&[20], shape].concat()), "shard": null, "filter": "none",
        })
    };
    let wanted = serde_json::json!({
        "fields": [field("image", &[28, 28]), field("label", &[])], "rows": 50, "read_fields": ["image", "label"], "chunk": [20, 28, 28], "shard": null,
        "codec": "zstd:3", "threads": 2, "tuning": "tuned", "options": {"level": "3"}, "cache": "warm", "train": null,
        "filter": "none", "contiguous": false, "max_rows": null, "s3": false,
        "access": {
            "in_order": true, "by_rows": false, "chunk_bytes": 15_680, "calls": 3, "boxes": 3, "visits": 3, "pieces": 3,
            "wanted_bytes": 39_200, "spanned_bytes": 39_200, "chunks": 3, "cache_bytes": 8 << 20, "misses": 3,
        },
    });
    assert_eq!(seen, wanted);
}

#[test]
fn a_view_of_a_memory_map_is_copied_inside_the_timer() {
    // The last request spoils row 0 until the store is closed. Only a copy of the first result is still right.
    let read = "
    def read(self, start, stop):
        self.calls = getattr(self, 'calls', 0) + 1
        if self.calls == 3:
            self.arrays['label'][0] ^= 1
        return {name: array[start:stop] for name, array in self.arrays.items()}
    def close(self):
        self.arrays['label'][0] ^= 1
";
    let code = example().replace("mmap_mode=\"r\"", "mmap_mode=\"r+\"") + read;
    let (ran, records) = run(&code, "--workload scan");
    assert!(ran.exits(0).stdout.contains("mine") && records[0]["trials"][0]["read_bytes"].is_null());
}

#[test]
fn a_stream_may_give_its_rows_in_any_order_but_each_once() {
    for data in ["random", "blobs --shape 40", "random --shape 20000 --memory 900kB"] {
        let (ran, records) = run(
            STREAM,
            &format!("--data {data} --workload write,scan,approx-shuffle,shuffle --shuffle-buffer 7 --read-batch 9"),
        );
        ran.exits(0).prints("reads only in order");
        assert_eq!(records.iter().filter(|record| record["status"] == "ok").count(), 3);
    }
    assert_ended(&run(STREAM, "--workload scan --workers 2").1[0], "unsupported", "only streams");
    for (rows, named) in
        [("rows[1:] + rows[1:2]", "more than once"), ("rows[1:]", "ended after 49 of 50"), ("rows * 2", "went on")]
    {
        let (_, records) = run(&STREAM.replace("from rows", &format!("from {rows}")), "--workload scan");
        assert_ended(&records[0], "failed", named);
    }
}

#[test]
fn convert_writes_and_verifies_through_the_file() {
    let place = Place::new();
    place.write("mine.py", example());
    place.write("stream.py", STREAM);
    place.write("liar.py", example().replace("array[rows]", "array[rows[::-1]]"));
    place.write("lossy.py", STREAM.replace("from rows", "from rows[1:] + rows[1:2]"));
    let convert = |rest: &str| with_python(&place, &format!("convert --rows 3000 --batch 100 {rest}"));
    convert("--backend npy --out ours").exits(0);
    for _ in 0..2 {
        convert("--backend mine.py --out mine --force").exits(0).prints("3,000 rows as mine");
    }
    assert!(place.tree("mine") == place.tree("ours"));
    convert("--backend stream.py --data blobs --split a=0.5,b=0.5 --out stream").exits(0);
    convert("--backend liar.py --out never").exits(1).says("wrong data");
    convert("--backend lossy.py --out never").exits(1).says("wrong data");
    convert("--backend mine.py --data blobs --out never").exits(1).says("Traceback");
    convert("--backend mine.py --codec zstd --out never").exits(2).says("no zstd");
    convert("--backend mine.py --job 0/2 --out never").exits(2).says("files that can be written apart");
    assert!(place.list("").iter().all(|name| name != "never" && !name.starts_with('.')));
}

#[test]
fn advice_ranks_the_file_and_its_command_and_lines_work() {
    let place = Place::new();
    place.write("it's mine.py", example());
    place.write("broken.py", example().replace("array[rows]", "1 / 0"));
    let mut advise =
        place.command(ARRAYBENCH, "advise --reader python --rows 60 --chunk 60 --budget 10m --trials 1 --python");
    let ran = Ran::of(advise.arg(source("scripts/python")).args(["--backend", "it's mine.py,broken.py"]));
    let advice = ran.exits(0).prints("Use it_s_mine (").says("ZeroDivisionError").stdout;
    let command = crate::advice::block(&advice, "To write it:").replacen("arraybench", "\"$0\"", 1);
    place.shell(&command).exits(0);
    place.run_python(&(crate::advice::block(&advice, "To open it in Python:") + "\nassert row.shape == (28, 28)"));
}

#[test]
fn the_gate_runs_the_file_in_both_builds() {
    let place = Place::new();
    place.write("mine.py", example());
    let gate = format!("gate --baseline {ARRAYBENCH} --backend mine.py --rows 20 --trials 10 --threshold 10000%");
    with_python(&place, &format!("{gate} --out out")).exits(0).prints("1 unchanged");
    assert_eq!(of(&place.records("out/baseline"), "mine")["status"], "ok");
    place.write("mine.py", example().replace("array[rows]", "1 / 0"));
    with_python(&place, &gate).exits(1).says("ZeroDivisionError").says("mine.py\", line");
}

#[test]
fn a_file_that_is_absent_or_has_a_taken_name_is_bad_usage() {
    let place = Place::new();
    for name in ["zarr.py", "a/mine.py", "b/mine.py"] {
        place.write(name, example());
    }
    for (files, named) in
        [("./none.py", "none.py: No such file"), ("zarr.py", "name is taken"), ("a/mine.py,b/mine.py", "name is taken")]
    {
        place.arraybench(&format!("run --backend {files}")).exits(2).says(named);
    }
}

#[test]
fn a_file_that_hangs_or_dies_while_it_loads_costs_only_its_rows() {
    for (code, named) in
        [("import time; time.sleep(3600)", "timed out after 5 s"), ("import os; print('bye'); os._exit(9)", "bye")]
    {
        assert_ended(&run(code, "--timeout 5 --seed 1,2,3").1[2], "failed", named);
    }
}

#[test]
fn no_timed_read_is_the_first_of_its_process_to_hold_its_results() {
    let counting = "
import os, weakref
class Dataset(Dataset):
    given = ()
    def __getitem__(self, rows):
        batch = super().__getitem__(rows)
        self.given += (weakref.ref(batch['image']),)
        self.held = sum(result() is not None for result in self.given)
        return batch
    def close(self):
        with open('held', 'a') as log:
            print(os.getpid(), self.held, file=log)
";
    let place = Place::new();
    place.write("mine.py", example().to_owned() + counting);
    let case = "--backend ./mine.py --rows 50 --workload shuffle --read-batch 5 --batches 8";
    with_python(&place, &format!("run {case} --trials 6 --out out")).exits(0);
    let log = place.read("held");
    let reads: Vec<_> = log.lines().map(|line| line.split_once(' ').unwrap()).collect();
    let processes = reads.chunk_by(|a, b| a.0 == b.0).map(|reads| reads.iter().map(|read| read.1).collect::<Vec<_>>());
    // The first read lets each result go when the next has come. Only the fourth is timed.
    assert_eq!(processes.collect::<Vec<_>>(), [["2", "8", "8", "8"]; 6]);
}
