//! The program as the wheel installs it, behind a script in a Python environment. `scripts/check-install` tests the wheel.

use crate::support::{ARRAYBENCH, Place, Ran, assert_ended, of, source};

/// A place with the virtual environment `env`, which has the program and numpy.
fn installed() -> Place {
    let place = Place::new();
    place.run_python(
        "import glob, numpy, os, venv\nvenv.create('env')\n[packages] = glob.glob('env/lib/*/site-packages')\n\
         for path in glob.glob(numpy.__path__[0] + '*'): os.symlink(path, f'{packages}/{os.path.basename(path)}')\n\
         os.mkdir(record := f'{packages}/arraybench-0.dist-info'); open(f'{record}/METADATA', 'w').write('Name: arraybench')\n\
         open(f'{record}/RECORD', 'w').write('../../../../elsewhere/arraybench-native,,')",
    );
    // As under `uv run --with`, the program lies outside the environment whose libraries it is to measure.
    std::fs::create_dir(place.path("elsewhere")).unwrap();
    std::fs::hard_link(ARRAYBENCH, place.path("elsewhere/arraybench-native")).unwrap();
    let script = source("python/wheel/scripts/arraybench");
    place.script(
        "env/bin/arraybench",
        &format!(r#"exec {} {} "$@""#, place.path("env/bin/python").display(), script.display()),
    );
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
    extras.retain(|name, _| !["peers", "xarray", "s3", "pcodec"].contains(&name));
    let listed = Place::new().arraybench("backends --markdown").exits(0).stdout;
    let names = listed.lines().filter_map(|line| line.split('|').nth(1)).map(str::trim);
    let mut peers: Vec<_> = names.skip_while(|&name| name != "numpy").collect();
    peers.sort_unstable();
    assert_eq!(extras.keys().collect::<Vec<_>>(), peers);
}

#[test]
fn each_peer_asks_for_the_versions_that_its_extra_does() {
    let project = std::fs::read_to_string(source("pyproject.toml")).unwrap();
    let plans =
        source("python/arraybench/backends").read_dir().unwrap().map(|folder| folder.unwrap().path().join("plan.py"));
    for plan in plans.filter_map(|plan| std::fs::read_to_string(plan).ok()) {
        let line = plan.lines().find_map(|line| line.strip_prefix("REQUIRES = ")).unwrap();
        for (package, least) in serde_json::from_str::<std::collections::BTreeMap<String, String>>(line).unwrap() {
            assert!(project.contains(&format!("\"{package}>={least}\"")), "{line}");
        }
    }
}
