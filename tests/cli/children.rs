//! The processes that a Python backend starts end with the command, and a backend that hangs does not hold it up.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::faults::is_running;
use crate::own_file::example;
use crate::support::{ARRAYBENCH, Place, source, wait_until};

/// Each import starts a child, one in a session of its own, and an orphan. Their ids go to the file `started`.
const SPAWNS: &str = "
import subprocess
with open('started', 'a') as log:
    for detached in False, True:
        print(subprocess.Popen(['sleep', '300'], start_new_session=detached).pid, file=log, flush=True)
    subprocess.run('sleep 300 & echo $!', shell=True, stdout=log, start_new_session=True)
";

/// A `write` that never returns, and holds the interpreter's lock all the while.
const HANGS: &str = "
def write(path, batches, spec):
    import ctypes
    open('hangs', 'w').close()
    ctypes.PyDLL(None).sleep(300)
";

fn with_mine(verb: &str) -> String {
    format!("{verb} --rows 20 --backend mine.py --python {}", source("scripts/python").display())
}

fn still_running(place: &Place) -> Vec<String> {
    let started = place.read("started");
    assert!(started.lines().count() >= 3, "{started}");
    started.lines().filter(|id| is_running(id)).map(str::to_owned).collect()
}

#[test]
fn they_end_with_every_verb() {
    let gate = format!("gate --baseline {ARRAYBENCH} --trials 10 --threshold 10000%");
    for verb in ["run --trials 1", "run --dry-run", "convert --out store", "advise --reader python --budget 12s", &gate]
    {
        let place = Place::new();
        place.write("mine.py", example().to_owned() + SPAWNS);
        place.arraybench(&with_mine(verb)).exits(0);
        wait_until(&format!("they have ended after {verb}"), || still_running(&place).is_empty());
    }
}

#[test]
fn they_end_when_the_backend_crashes_or_the_command_is_stopped() {
    for verb in ["run --trials 1", "convert --out store"] {
        let place = Place::new();
        place.write("mine.py", format!("{}{SPAWNS}def write(*_): __import__('os').abort()", example()));
        place.arraybench(&with_mine(verb)).exits(1).says("SIGABRT");
        wait_until("they have ended after a crash", || still_running(&place).is_empty());

        for signal in [Signal::INT, Signal::KILL] {
            let place = Place::new();
            place.write("mine.py", format!("{}{SPAWNS}{HANGS}", example()));
            let mut command = place.command(ARRAYBENCH, &with_mine(verb));
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            wait_until("it hangs", || place.path("hangs").exists());
            assert!(!still_running(&place).is_empty());
            kill_process(Pid::from_child(&child), signal).unwrap();
            child.wait().unwrap();
            wait_until(&format!("they have ended after {signal:?}"), || still_running(&place).is_empty());
        }
    }
}

#[test]
fn advice_gives_up_on_a_file_that_hangs_at_import_after_half_of_its_budget() {
    let place = Place::new();
    place.write("mine.py", format!("{SPAWNS}import time; time.sleep(300)"));
    place.arraybench(&with_mine("advise --budget 5s --out out --backend npy")).exits(0).prints("Use npy");
    let advice: Value = serde_json::from_str(&place.read("out/advice.json")).unwrap();
    let entry = &advice["formats"][1];
    assert!(entry["status"] == "out-of-time" && entry["reason"].to_string().contains("after 2.5 s"), "{entry}");
    assert_eq!(place.read("started").lines().count(), 3, "it is imported only once");
    assert_eq!(still_running(&place), [""; 0]);
}
