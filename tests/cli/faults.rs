//! What goes wrong in one case costs that case's row, and nothing else.

use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{ARRAYBENCH, Place, Ran, assert_ended, example, of, wait_until};

#[test]
fn a_crash_a_panic_and_wrong_bytes_each_fail_their_own_row() {
    let place = Place::new();
    let arguments = "run --backend crash,panic,liar,idle,chatty,raw --rows 50 --trials 2 --keep --out out --dir disk";
    let ran = Ran::of(&mut place.command(example("faulty"), arguments)).exits(1);
    assert!(!ran.stdout.contains("C libraries print"));
    let records = place.records("out");
    assert_ended(of(&records, "crash"), "failed", "(SIGABRT)");
    assert_ended(of(&records, "crash"), "failed", "free(): invalid pointer");
    assert_ended(of(&records, "panic"), "failed", "a bug in the backend");
    assert_ended(of(&records, "liar"), "failed", "wrong data: row 17 of image");
    assert_ended(of(&records, "idle"), "failed", "wrong data: row 0 of image");
    assert_eq!(of(&records, "liar")["trials"], serde_json::json!([]));
    assert!(of(&records, "chatty")["status"] == "ok" && of(&records, "raw")["status"] == "ok");
    assert_eq!(place.list(&format!("disk/{}", place.list("disk")[0])), ["005-chatty", "006-raw"]);
}

#[test]
fn wrong_bytes_fail_every_kind_of_read() {
    let place = Place::new();
    let arguments = "run --backend liar --workload scan,shuffle,approx-shuffle --rows 50 --out out";
    Ran::of(&mut place.command(example("faulty"), arguments)).exits(1);
    let arguments = "run --backend liar --workload replay --requests regions --rows 50 --out regions-out";
    place.write("regions", "[[[16, 19], [0, 2], [0, 3]]]");
    Ran::of(&mut place.command(example("faulty"), arguments)).exits(1);
    let records = [place.records("out"), place.records("regions-out")].concat();
    assert_eq!(records.len(), 4);
    for record in &records {
        assert_ended(record, "failed", "wrong data");
    }
}

#[test]
fn a_hang_ends_at_the_time_limit() {
    let place = Place::new();
    Ran::of(
        &mut place.command(example("faulty"), "run --backend hang,sound --rows 9 --trials 1 --timeout 8 --out out"),
    )
    .exits(1);
    let records = place.records("out");
    assert_ended(of(&records, "hang"), "failed", "timed out after 8 s");
    assert_eq!(of(&records, "sound")["status"], "ok");
    assert_eq!(place.list(""), ["out"]);
}

/// Runs arraybench with `disk` as a tmpfs of its own, and lists what is left there.
fn on_tmpfs(place: &Place, mount_options: &str, arguments: &str) -> Ran {
    std::fs::create_dir(place.path("disk")).unwrap();
    let script = format!(
        r#"mount -t tmpfs -o {mount_options} tmpfs disk && "$0" {arguments} --dir disk --out out; s=$?; ls -A disk > left; exit $s"#
    );
    let ran = Ran::of(place.command("unshare", "-Urm sh -c").args([&script, ARRAYBENCH]));
    assert_eq!(place.read("left"), "");
    ran
}

#[test]
fn a_full_disk_fails_the_large_cases_in_every_backend_and_the_small_ones_still_run() {
    let place = Place::new();
    on_tmpfs(&place, "size=1m", "run --rows 3000,20 --batch 500 --trials 1").exits(1);
    let records = place.records("out");
    assert_eq!(records.len(), 20);
    for record in &records {
        match record["params"]["rows"].as_u64() {
            Some(20) => assert_eq!(record["status"], "ok", "{record}"),
            _ => assert_ended(record, "failed", "No space left on device"),
        }
    }
}

#[test]
fn an_unwritable_folder_fails_each_row() {
    let place = Place::new();
    on_tmpfs(&place, "ro", "run --backend raw,zarr --rows 9").exits(1);
    let records = place.records("out");
    assert_eq!(records.len(), 2);
    for record in &records {
        assert_ended(record, "failed", "cannot write in disk: Read-only file system");
    }
}

#[test]
fn memory_cannot_be_cold() {
    let place = Place::new();
    on_tmpfs(&place, "size=1m", "run --backend raw --rows 9 --workload scan --cache cold").exits(0);
    assert_ended(&place.records("out")[0], "unsupported", "tmpfs is memory");
}

/// A run in which `sound` has finished and a worker hangs, with that worker's process number.
fn hanging(place: &Place) -> (Child, String) {
    // A different size under a small budget puts the hang in a later wave.
    place.write("s.toml", "memory = '1MiB'\nbatch = 100\n[[case]]\nbackend = 'sound'\nrows = 1000\n[[case]]\nbackend = 'hang'\nrows = 1001");
    let mut command = place.command(example("faulty"), "run --suite s.toml --trials 2 --out out --dir disk");
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let hung = || place.list("disk").iter().any(|scratch| place.path(&format!("disk/{scratch}/002-hang")).exists());
    wait_until("the worker hangs", || place.path("disk").exists() && hung());
    let parent = child.id().to_string();
    let is_worker = |pid: &String| {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.split(' ').nth(3) == Some(&parent))
    };
    let worker = place.list("/proc").into_iter().find(is_worker).unwrap();
    (child, worker)
}

pub(crate) fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(Path::new("/proc").join(pid).join("stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn ctrl_c_stops_the_workers_removes_scratch_data_and_keeps_finished_rows() {
    let place = Place::new();
    let (mut child, worker) = hanging(&place);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(!is_running(&worker) && place.list("disk").is_empty());
    let records = place.records("out");
    assert!(records.len() == 1 && of(&records, "sound")["status"] == "ok" && place.path("out/index.html").exists());
}

#[test]
fn a_worker_dies_with_a_parent_that_is_killed() {
    let place = Place::new();
    let (mut child, worker) = hanging(&place);
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until("the worker is gone", || !is_running(&worker));
}
