//! `gate`, on everything but timing, which `scripts/calibrate-gate` measures.

use serde_json::Value;

use crate::support::{ARRAYBENCH, Place, Ran, example};

/// Gates the test program against itself, with a fault in each side's `sound` backend.
fn gate(faults: [&str; 2], arguments: &str) -> (Ran, Value, Place) {
    let place = Place::new();
    for (name, fault) in ["old", "new"].into_iter().zip(faults) {
        // No `exec`, so that the worker is not even the gate's own child.
        place.script(name, &format!("echo {name} >> started; FAULT={fault} '{}' \"$@\"", example("faulty").display()));
    }
    let ran = place.arraybench(&format!("gate --baseline old --candidate new --rows 20 --out out {arguments}"));
    let findings: Value = serde_json::from_str(&place.read("out/findings.json")).unwrap();
    (ran, findings[0].clone(), place)
}

#[test]
fn equal_builds_pass_through_fresh_processes_of_each_wrapper() {
    let (ran, finding, place) = gate(["none", "none"], "--backend sound --trials 22 --threshold 10000%");
    ran.exits(0).prints("1 unchanged");
    assert_eq!(finding["change"]["pairs"], 22);
    assert_eq!(place.read("started").lines().filter(|&side| side == "new").count(), 1 + 11);
    let trials = place.records("out/baseline")[0]["trials"].as_array().unwrap().clone();
    assert_eq!(trials.len(), 22);
    assert!(trials.iter().enumerate().all(|(number, trial)| trial["process"] == number / 2));
    assert!(
        place.read("out/summary.md").contains("| write sound | unchanged |")
            && place.read("out/index.html").contains("<svg")
    );
    assert_eq!(place.list(""), ["new", "old", "out", "started"]);
}

#[test]
fn a_gate_takes_enough_pairs_to_be_able_to_fail() {
    let (ran, finding, _) = gate(["none", "none"], "--backend sound --trials 2 --threshold 10000%");
    ran.exits(0).says("--trials 2 is too few pairs to show a regression, so the gate takes 22");
    assert_eq!(finding["change"]["pairs"], 22);
}

#[test]
fn builds_that_measure_differently_are_not_compared() {
    let place = Place::new();
    // Passes the protocol on, and names another revision.
    place.write(
        "relay.py",
        format!(
            r#"import os, re, socket, subprocess, sys, threading
ours, theirs = socket.socketpair()
subprocess.Popen([{ARRAYBENCH:?}, *sys.argv[1:]], stdin=theirs)
threading.Thread(target=lambda: [ours.sendall(line) for line in sys.stdin.buffer], daemon=True).start()
for line in ours.makefile("rb"):
    os.write(0, re.sub(rb',"revision":\d+', b',"revision":1', line))"#
        ),
    );
    place.script("old", r#"exec python3 relay.py "$@""#);
    let ran = place.arraybench("gate --baseline old --rows 20 --backend zarr --codec gzip --out out");
    ran.exits(3).prints("1 measured-differently").prints("revision 1 and revision 6");
    place.arraybench("compare out/baseline out").exits(0).prints("1 measured-differently");
}

#[test]
fn extra_calls_fail_the_gate_whatever_the_timing_says() {
    gate(["none", "piecemeal"], "--backend sound --trials 2")
        .0
        .exits(1)
        .prints("regressed")
        .prints("write calls rose from 2 to 158");
}

#[test]
fn a_case_that_worked_and_now_fails_fails_the_gate_and_a_mended_one_does_not() {
    gate(["none", "liar"], "--backend sound").0.exits(1).prints("it worked, and is now failed");
    assert_eq!(gate(["crash", "none"], "--backend sound").1["verdict"], "new");
    assert_eq!(gate(["crash", "crash"], "--backend sound").0.exits(1).status, Some(1));
    let (ran, finding, place) = gate(["none", "none"], "--backend sound --codec zstd");
    ran.exits(0).says("warning: nothing was compared");
    assert!(finding["verdict"] == "skipped" && place.read("out/summary.md").contains("nothing was compared"));
}

#[test]
fn a_backend_that_has_gone_fails_the_gate() {
    let place = Place::new();
    let mut command = place.command(ARRAYBENCH, "gate --backend sound --rows 20 --baseline");
    Ran::of(command.arg(example("faulty"))).exits(1).prints("regressed").prints("unknown backend 'sound'");
}

#[test]
fn a_baseline_that_is_no_compatible_worker_is_refused() {
    let place = Place::new();
    place.script("future", r#"echo '{"hello": {"protocol": 99}}' >&0; sleep 5"#);
    place.script("other", "echo 'usage: other' >&2; exit 64");
    for (baseline, named) in [("future", "protocol 99"), ("other", "usage: other"), ("./absent", "No such file")] {
        place.arraybench(&format!("gate --baseline {baseline}")).exits(2).says("cannot be used").says(named);
    }
    place.arraybench("gate --baseline other --threshold 0.05").exits(2).says("write 0.05% or 5%");
    assert_eq!(place.list(""), ["future", "other"]);
}
