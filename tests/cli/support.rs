//! Running the programs in a folder of their own.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const ARRAYBENCH: &str = env!("CARGO_BIN_EXE_arraybench");

pub(crate) fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// An example program, built if `cargo test` was told to build only some targets.
pub(crate) fn example(name: &'static str) -> PathBuf {
    static BUILT: Mutex<Option<HashMap<&str, PathBuf>>> = Mutex::new(None);
    let build = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(source("")).args(["build", "--quiet", "--message-format=json", "--example", name]);
        // These describe this package, and some build scripts run again when they see them change.
        let is_of_package =
            |key: &str| ["CARGO_PKG", "CARGO_MANIFEST", "OUT_DIR"].iter().any(|start| key.starts_with(start));
        for (key, _) in std::env::vars().filter(|(key, _)| is_of_package(key)) {
            cargo.env_remove(key);
        }
        cargo.args(cfg!(feature = "mpi").then_some("--features=mpi"));
        let output = Ran::of(cargo.args((!cfg!(debug_assertions)).then_some("--release"))).exits(0);
        let mut messages = output.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        messages
            .find_map(|message| message["executable"].as_str().filter(|path| path.ends_with(name)).map(PathBuf::from))
            .unwrap()
    };
    BUILT.lock().unwrap().get_or_insert_default().entry(name).or_insert_with(build).clone()
}

/// A new folder on a real disk, which is the programs' current one.
pub(crate) struct Place(TempDir);

impl Place {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn script(&self, name: &str, body: &str) {
        // Written by a child, since a file that any of our threads has open for writing cannot be run.
        let mut shell = self.command("sh", "-c");
        Ran::of(shell.args([
            r#"mkdir -p "$(dirname "$0")"; printf '#!/bin/sh\n%s\n' "$1" > "$0"; chmod +x "$0""#,
            name,
            body,
        ]))
        .exits(0);
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The names in a folder, sorted.
    pub(crate) fn list(&self, name: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Everything below a folder: a file with its bytes, a link with its target, and a folder with nothing.
    pub(crate) fn tree(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let root = self.path(folder);
        let describe = |entry: walkdir::DirEntry| {
            let target = entry.path().read_link().map(|target| target.into_os_string().into_encoded_bytes());
            let name = entry.path().strip_prefix(&root).unwrap().display().to_string();
            (name, target.or_else(|_| std::fs::read(entry.path())).unwrap_or_default())
        };
        walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap).map(describe).collect()
    }

    /// Runs a line of shell, in which `$0` is arraybench.
    pub(crate) fn shell(&self, line: &str) -> Ran {
        Ran::of(self.command("sh", "-c").args([line, ARRAYBENCH]))
    }

    /// Runs Python statements, with the formats' libraries at hand.
    pub(crate) fn run_python(&self, code: &str) {
        Ran::of(self.command(source("scripts/python"), "-c").arg(code)).exits(0);
    }

    pub(crate) fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).args(arguments.split_whitespace()).env_remove("ARRAYBENCH_DIR");
        // No test may reach a real server, or use real keys.
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(name);
        }
        command
    }

    pub(crate) fn arraybench(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(ARRAYBENCH, arguments))
    }

    pub(crate) fn python(&self, script: &str, arguments: &str) -> Ran {
        Ran::of(self.command(source("scripts/python"), "").arg(source(script)).args(arguments.split_whitespace()))
    }

    /// The records in a results folder.
    pub(crate) fn records(&self, folder: &str) -> Vec<Value> {
        self.read(&format!("{folder}/results.jsonl")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One trial of each case, which must go well, and its records.
    pub(crate) fn measure(&self, arguments: &str) -> Vec<Value> {
        let _ = std::fs::remove_dir_all(self.path("out"));
        self.arraybench(&format!("run --out out --trials 1 {arguments}")).exits(0);
        self.records("out")
    }
}

pub(crate) fn of<'a>(records: &'a [Value], backend: &str) -> &'a Value {
    records.iter().find(|record| record["backend"] == backend).unwrap_or_else(|| panic!("no {backend} in {records:?}"))
}

#[track_caller]
pub(crate) fn assert_ended(record: &Value, status: &str, reason: &str) {
    assert!(record["status"] == status && record["reason"].as_str().unwrap_or_default().contains(reason), "{record}");
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(1);
    while !done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no '{text}' in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no '{text}' in:\n{}", self.stderr);
        self
    }
}

/// Runs one function of a script in `tests/python`, in a place of its own.
pub(crate) fn holds(script: &str, function: &str) {
    Place::new().python(&format!("tests/python/{script}.py"), &format!("{ARRAYBENCH} {function}")).exits(0);
}
