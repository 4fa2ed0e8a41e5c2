//! Getting libtiledb, and doing without it.

use std::process::{Command, Stdio};

use crate::support::{ARRAYBENCH, Place, Ran, assert_ended, of, wait_until};

fn with_empty_cache(place: &Place, arguments: &str) -> Command {
    let mut command = place.command(ARRAYBENCH, arguments);
    command
        .env("ARRAYBENCH_HOME", place.path("cache"))
        .env_remove("ARRAYBENCH_OFFLINE")
        .env_remove("ARRAYBENCH_TILEDB_LIB");
    command
}

fn with_pip(place: &Place, script: &str) -> Command {
    place.script("bin/python3", script);
    let mut command = with_empty_cache(place, "setup");
    command.env("PATH", format!("{}:{}", place.path("bin").display(), std::env::var("PATH").unwrap()));
    command
}

#[test]
fn offline_tiledb_is_a_row_that_fails_only_when_named() {
    let place = Place::new();
    let offline = |arguments: &str| Ran::of(with_empty_cache(&place, arguments).env("ARRAYBENCH_OFFLINE", "1"));
    offline("run --rows 9 --trials 1 --out all").exits(0).prints("unavailable").prints("arraybench setup");
    let records = place.records("all");
    assert_ended(of(&records, "tiledb"), "unavailable", "ARRAYBENCH_OFFLINE");
    assert_eq!(of(&records, "hdf5")["status"], "ok");
    offline("run --backend tiledb --rows 9 --out named").exits(1);
    offline("backends").exits(0).prints("ARRAYBENCH_TILEDB_LIB");
    offline("setup").exits(1);
    assert!(!place.path("cache").exists());
}

#[test]
fn a_library_of_ones_own_that_is_none_is_unavailable() {
    let place = Place::new();
    place.write("text.so", "text");
    for (library, reason) in [("absent.so", "is not a file"), ("text.so", "does not load as libtiledb")] {
        let mut command = with_empty_cache(&place, &format!("run --backend tiledb --rows 9 --out {library}.out"));
        Ran::of(command.env("ARRAYBENCH_TILEDB_LIB", library)).exits(1).prints(reason);
    }
}

#[test]
fn a_wheel_with_another_hash_is_refused() {
    let place = Place::new();
    Ran::of(&mut with_pip(&place, r#"for last; do :; done; echo forged > "$last/tiledb.whl""#))
        .exits(1)
        .says("not the pinned");
    assert!(place.list("cache").iter().all(|name| name.contains(".lock")));
}

#[test]
fn the_fetch_survives_being_killed_and_then_two_runs_at_once() {
    let place = Place::new();
    let stalling = r#"for last; do :; done; echo half > "$last/tiledb.whl"; touch started; exec sleep 5"#;
    let mut killed = with_pip(&place, stalling).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the download starts", || place.path("started").exists());
    killed.kill().unwrap();
    killed.wait().unwrap();

    let runs = std::thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| Ran::of(&mut with_empty_cache(&place, "setup")).exits(0).prints("TileDB 2.30")))
            .map(|run| run.join().unwrap())
    });
    assert_eq!(runs.iter().filter(|ran| ran.stderr.contains("Fetching libtiledb")).count(), 1);
    let library = place.path(&format!("cache/{}/libtiledb.so", place.list("cache")[0]));
    let mut own = with_empty_cache(&place, "run --backend tiledb --rows 9 --trials 1");
    Ran::of(own.env("ARRAYBENCH_HOME", "elsewhere").env("ARRAYBENCH_TILEDB_LIB", library)).exits(0);
    assert!(!place.path("elsewhere").exists());
}
