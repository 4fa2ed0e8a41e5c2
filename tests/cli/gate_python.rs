//! `gate` between two Pythons, and between two versions of the user's file.

use crate::support::{ARRAYBENCH, Place, Ran, source};

/// A backend that leaves its work to the library `shelf`.
const LOADER: &str = "import shelf\nwrite, Dataset = shelf.write, shelf.Dataset\n";

/// Makes the Python `name`. It has the formats' libraries, and unless `shelf` is `None`, that version and text of `shelf`.
fn environment(place: &Place, name: &str, shelf: Option<(&str, &str)>) {
    if let Some((version, text)) = shelf {
        place.write(&format!("{name}/shelf.py"), text);
        place.write(
            &format!("{name}/shelf-{version}.dist-info/METADATA"),
            format!("Metadata-Version: 2.1\nName: Shelf\nVersion: {version}\n"),
        );
    }
    let start =
        format!("import runpy, sys; sys.path.append('{name}'); runpy.run_path(sys.argv[1], run_name='__main__')");
    place.script(
        &format!("{name}/python"),
        &format!("exec {} -c \"{start}\" \"$@\"", source("scripts/python").display()),
    );
}

fn working() -> String {
    crate::own_file::example().to_owned()
}

fn gate(loader: &str, shelves: [Option<&str>; 2], arguments: &str) -> (Ran, Place) {
    let place = Place::new();
    place.write("mine.py", loader);
    environment(&place, "old", shelves[0].map(|text| ("1.0", text)));
    environment(&place, "new", shelves[1].map(|text| ("2.0", text)));
    let sides = "--baseline-python old/python --candidate-python new/python";
    (place.arraybench(&format!("gate {sides} --rows 20 --out out {arguments}")), place)
}

#[test]
fn each_side_runs_in_its_own_python_and_the_summary_names_the_packages_that_differ() {
    let bloated =
        working() + "\nplain = write\ndef write(path, *rest):\n    plain(path, *rest)\n    open(path + '/x', 'w')\n";
    let (ran, place) = gate(LOADER, [Some(&working()), Some(&bloated)], "--backend mine.py");
    ran.exits(1).prints("files rose from 2 to 3").prints("packages that differ: shelf 1.0 to 2.0\n");
    assert!(place.read("out/summary.md").contains("shelf 1.0 to 2.0"));
}

#[test]
fn a_broken_environment_never_passes() {
    let (working, lazy) = (working(), "def write(*arguments):\n    import shelf\n    shelf.write(*arguments)\n");
    let lazy = format!("{working}\n{lazy}");
    let mismatched = "raise ValueError('numpy.dtype size changed')";
    for loader in [LOADER, &lazy] {
        for broken in [None, Some(mismatched)] {
            let verdict = |shelves| gate(loader, shelves, "--backend mine.py").0;
            verdict([Some(&working), broken]).exits(1).prints("it worked, and is now unavailable");
            verdict([broken, Some(&working)]).exits(3).prints("1 inconclusive").prints("it was unavailable");
            verdict([broken, broken]).exits(1).prints("1 failed");
        }
    }
}

#[test]
fn the_earlier_file_is_the_baseline_and_imports_its_own_neighbours() {
    let place = Place::new();
    for (name, shelf) in [("base", working()), ("head", working().replace("array[rows]", "array[rows] + 1"))] {
        place.write(&format!("{name}/shelf.py"), shelf);
        place.write(&format!("{name}/{name}.py"), LOADER);
    }
    let gate = |sides: &str| {
        let python = source("scripts/python");
        Ran::of(place.command(ARRAYBENCH, &format!("gate {sides} --workload shuffle --rows 20 --python")).arg(python))
    };
    gate("--baseline-backend base/base.py --backend head/head.py").exits(1).prints("is now failed: wrong data");
    gate("--baseline-backend head/head.py --backend base/base.py").exits(0).says("nothing was compared");
    gate("--baseline-backend base/base.py --backend h5py").exits(2).says("name it as --backend FILE.py");
    gate("--baseline-backend absent.py --backend head/head.py").exits(2).says("--baseline-backend: absent.py");
}

#[test]
fn sides_that_cannot_differ_or_cannot_start_are_refused() {
    let (ran, place) = gate(LOADER, [None, None], "--backend zarr,hdf5");
    ran.exits(2).says("both sides run the same code for zarr and hdf5");
    place.arraybench("gate --baseline-python absent/python").exits(2).says("--baseline-python absent/python cannot");
    place.arraybench("gate --candidate-python new/python").exits(2).says("--baseline-python");
    place.script("bare", r#"exec python3 -S "$@""#);
    place.arraybench("gate --baseline-python bare --candidate-python bare").exits(2).says("neither Python");
    assert!(!place.path("out").exists());
}

#[test]
fn between_two_pythons_the_usual_cases_are_the_peers_that_either_has() {
    let place = Place::new();
    let only = |name: &str, libraries: &str| {
        place.run_python(&format!(
            "import os, numpy, glob\nos.mkdir('{name}')\n\
             for library in '{libraries}'.split():\n    \
             for path in glob.glob(f'{{numpy.__path__[0]}}/../{{library}}*'): os.symlink(path, '{name}/' + os.path.basename(path))"
        ));
        place.script(&format!("{name}/python"), &format!(r#"PYTHONPATH={name} exec python3 -S "$@""#));
    };
    only("old", "numpy lmdb");
    only("new", "numpy h5py");
    let ran = place.arraybench("gate --baseline-python old/python --candidate-python new/python --rows 20 --dry-run");
    ran.exits(1).prints("2 of 3 cases").prints("write numpy").prints("write h5py").prints("write lmdb");
}
