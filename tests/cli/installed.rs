//! The program where pip puts it: in the `bin` folder of a Python environment. `scripts/check-install` tests the wheel.

use crate::support::{ARRAYBENCH, Place, Ran, assert_ended, of, source};

/// A place with the virtual environment `env`, which has the program and numpy.
fn installed() -> Place {
    let place = Place::new();
    place.run_python(
        "import glob, numpy, os, venv\nvenv.create('env')\n[packages] = glob.glob('env/lib/*/site-packages')\n\
         for path in glob.glob(numpy.__path__[0] + '*'): os.symlink(path, f'{packages}/{os.path.basename(path)}')",
    );
    std::fs::hard_link(ARRAYBENCH, place.path("env/bin/arraybench")).unwrap();
    place
}

fn arraybench(place: &Place, arguments: &str) -> Ran {
    let mut command = place.command(place.path("env/bin/arraybench"), arguments);
    Ran::of(command.env("ARRAYBENCH_HOME", place.path("cache")).env("ARRAYBENCH_OFFLINE", "1").env("PATH", ""))
}

#[test]
fn it_uses_its_environments_libraries_and_names_the_extra_for_a_missing_one() {
    let place = installed();
    arraybench(&place, "run --rows 20 --trials 1 --backend numpy,h5py --out out").exits(1);
    let records = place.records("out");
    assert_eq!(of(&records, "numpy")["status"], "ok");
    assert_ended(of(&records, "h5py"), "unavailable", "No module named 'h5py'; run `pip install 'arraybench[h5py]'`");
    arraybench(&place, "setup --peers").prints("numpy: ready").says("arraybench[lmdb]");
    assert!(!place.path("cache").exists());
}

#[test]
fn another_python_can_still_be_named() {
    let place = installed();
    let mut command =
        place.command(place.path("env/bin/arraybench"), "run --rows 20 --trials 1 --backend h5py --python");
    Ran::of(command.arg(source("scripts/python"))).exits(0);
}

#[test]
fn every_peer_has_an_extra() {
    let project: toml::Table = std::fs::read_to_string(source("pyproject.toml")).unwrap().parse().unwrap();
    let mut extras = project["project"]["optional-dependencies"].as_table().unwrap().clone();
    extras.remove("peers").unwrap();
    let listed = Place::new().arraybench("backends --markdown").exits(0).stdout;
    let names = listed.lines().filter_map(|line| line.split('|').nth(1)).map(str::trim);
    let mut peers: Vec<_> = names.skip_while(|&name| name != "numpy").collect();
    peers.sort_unstable();
    assert_eq!(extras.keys().collect::<Vec<_>>(), peers);
}
