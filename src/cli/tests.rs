//! What each verb prints, with fake workers. After a change on purpose, run these with
//! `INSTA_UPDATE=always`, and read the difference in `snapshots/`.

use insta::assert_snapshot;
use tempfile::TempDir;

use super::{command, dispatch, exit_status};
use crate::base::console::capture;
use crate::base::error::Error;
use crate::formats::Registry;
use crate::runner::testing::FakeHost;

const SMALL: &str = "--rows 100 --batch 50 --threads 2 --dir DIR";

struct Terminal(TempDir);

impl Terminal {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A command line, what it printed, and its status. `DIR` stands for the test's folder.
    fn on(&self, host: &FakeHost, line: &str) -> String {
        let folder = self.0.path().to_str().unwrap();
        let words =
            std::iter::once("arraybench").chain(line.split_whitespace()).map(|word| word.replace("DIR", folder));
        let matches = command().try_get_matches_from(words).unwrap();
        let (status, printed) = capture::during(|| exit_status(dispatch(&Registry::built_in(), host, &matches, None)));
        // Some machines keep their temporary files in memory.
        let caution =
            "The storage under test was memory, not a disk. Name a folder on a disk with --dir or ARRAYBENCH_DIR.";
        let printed = printed.replace(&format!("\n\n{caution}"), "").replace(folder, "DIR");
        format!("$ arraybench {line}\n{printed}exit {status}\n")
    }

    fn run(&self, line: &str) -> String {
        self.on(&FakeHost::usual(), line)
    }

    /// Stores results in `DIR/name`, in which Zarr takes `percent` of its usual time.
    fn measure(&self, name: &str, percent: u64) {
        let host = FakeHost::new(move |trial| {
            Ok(trial.usual_time() * if trial.case.backend == "zarr" { percent } else { 100 } / 100)
        });
        let line = format!("run {SMALL} --backend raw,zarr --trials 6 --out DIR/{name}");
        assert!(self.on(&host, &line).ends_with("exit 0\n"));
    }
}

#[test]
fn run() {
    let line = format!("run {SMALL} --workload write,shuffle --backend raw,zarr,hdf5,npy --codec zstd --out DIR/out");
    assert_snapshot!(Terminal::new().run(&line));
}

#[test]
fn run_with_a_failure() {
    let failure = "KeyError: 'x'\nTraceback (most recent call last):\n  File \"mine.py\", line 3";
    let host =
        FakeHost::new(move |trial| if trial.case.backend == "raw" { Ok(100) } else { Err(Error::failed(failure)) });
    assert_snapshot!(Terminal::new().on(&host, &format!("run {SMALL} --backend raw,zarr,hdf5 --out DIR/out")));
}

#[test]
fn dry_runs() {
    let (terminal, host) = (Terminal::new(), FakeHost::usual());
    let lines = [
        "run --workload write,shuffle --backend raw,zarr,npy,webdataset --codec none,gzip",
        "gate --baseline old --backend zarr,hdf5 --shard 100",
        "advise --backend hdf5,npy --codec zstd",
    ];
    assert_snapshot!(
        lines.map(|line| terminal.on(&host, &format!("{line} {SMALL} --out DIR/out --dry-run"))).join("\n")
    );
    assert!(host.trials.borrow().is_empty() && terminal.0.path().read_dir().unwrap().next().is_none());
}

#[test]
fn gate() {
    let slower = |build: &str, backend: &str| build.is_empty() && backend == "zarr";
    let host = FakeHost::new(move |trial| {
        Ok(trial.usual_time() + if slower(&trial.build, &trial.case.backend) { 70 } else { 0 })
    });
    assert_snapshot!(
        Terminal::new().on(&host, &format!("gate --baseline old {SMALL} --backend zarr,hdf5 --out DIR/out"))
    );
}

#[test]
fn advise() {
    assert_snapshot!(Terminal::new().run(&format!("advise {SMALL} --backend zarr,hdf5,npy --budget 1m --out DIR/out")));
}

#[test]
fn report_and_export() {
    let terminal = Terminal::new();
    terminal.measure("out", 100);
    let exports = ["bencher", "github-action-benchmark", "csv", "markdown"]
        .map(|format| format!("export DIR/out --format {format}"));
    assert_snapshot!(terminal.run("report DIR/out") + "\n" + &exports.map(|line| terminal.run(&line)).join("\n"));
}

#[test]
fn compare_and_trend() {
    let terminal = Terminal::new();
    for (name, percent) in [("a", 100), ("b", 100), ("c", 150)] {
        terminal.measure(name, percent);
    }
    let lines = [
        "compare DIR/a DIR/c",
        "compare DIR/a DIR/c --markdown",
        "trend DIR/a DIR/b DIR/c DIR/c DIR/c --out DIR/trend",
    ];
    assert_snapshot!(lines.map(|line| terminal.run(line)).join("\n"));
}

#[test]
fn convert() {
    let terminal = Terminal::new();
    std::fs::write(terminal.0.path().join("pets.csv"), "label,a,b\ncat,1,2\ndog,3,4\ncat,5,6\ndog,7,8\n").unwrap();
    let line = "convert --data DIR/pets.csv --backend npy --split train=0.75,test=0.25 --out DIR/out";
    assert_snapshot!([line, line].map(|line| terminal.run(line)).join("\n"));
}

#[test]
fn requests() {
    assert_snapshot!(Terminal::new().run("requests --rows 10 --workload shuffle --read-batch 4"));
}

#[test]
fn backends_and_setup() {
    let terminal = Terminal::new();
    // The versions change with the libraries.
    let without_version = |line: &str| line.split_once(": ready, ").map_or(line, |(name, _)| name).to_owned();
    // Only a machine's first setup fetches anything.
    let is_result = |line: &&str| !line.starts_with("2> Fetching");
    assert_snapshot!(
        terminal.run("backends --markdown")
            + &itertools::join(terminal.run("setup").lines().filter(is_result).map(without_version), "\n")
    );
}
