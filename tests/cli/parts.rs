//! Stores that are written in parts: by several jobs, and by runs that go on where one was killed.

use std::process::{Child, Stdio};

use crate::support::{ARRAYBENCH, Place, wait_until};

/// Each has a slow codec, so that a run can be killed in the middle.
const CONVERSIONS: [&str; 4] = [
    "--data frames.zarr --chunk 400x8x8 --codec zstd:19",
    "--data frames.zarr --backend zarr --rows 399 --chunk 10 --codec zstd:19 --shuffle",
    "--data frames.zarr --backend arrow --chunk 5 --shard 20 --codec zstd:19",
    "--data table.parquet --shard 20 --codec zstd:19",
];

fn with_frames() -> Place {
    let place = Place::new();
    place.run_python(
        "import numpy, zarr, pyarrow, pyarrow.parquet
frames = numpy.random.default_rng(0).integers(0, 16, (400, 128, 128), 'u1')
zarr.create_group('frames.zarr').create_array('frames', data=frames, chunks=(10, 128, 128))
pyarrow.parquet.write_table(pyarrow.table({'frame': [frame.tobytes() for frame in frames]}), 'table.parquet')",
    );
    place
}

/// Starts a conversion, and returns once the job with this number has finished a part.
fn start(place: &Place, arguments: &str, job: u64) -> Child {
    let child = place.command(ARRAYBENCH, arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let has_part = |name: &String| {
        place.path(&format!("{name}/{job}/journal")).read_dir().is_ok_and(|mut parts| parts.next().is_some())
    };
    wait_until("a part is finished", || place.list("").iter().any(has_part));
    child
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn four_jobs_and_a_run_that_was_killed_give_the_same_store_as_one() {
    let place = with_frames();
    for (number, conversion) in CONVERSIONS.iter().enumerate() {
        let convert = |out: &str| format!("convert {conversion} --out {out}{number}");
        kill(start(&place, &convert("one"), 0));
        place.arraybench(&convert("one")).exits(0).prints("that an earlier run had written");

        let job = |index: u64| format!("{} --job {index}/4", convert("four"));
        kill(start(&place, &job(2), 2));
        std::thread::scope(|scope| {
            for index in [0, 1, 3] {
                let (place, job) = (&place, &job);
                scope.spawn(move || place.arraybench(&job(index)).exits(0));
            }
        });
        if place.path(&format!("four{number}")).exists() {
            // The job was killed after its last part.
            place.arraybench(&job(2)).exits(0).prints("All jobs are done");
        } else {
            place.arraybench(&job(0)).exits(0).prints("appears once these jobs are done too: 2");
            place.arraybench(&job(2)).exits(0).prints("Compared with the source");
        }
        place.arraybench(&job(1)).exits(0).prints("All jobs are done");
        assert!(place.tree(&format!("four{number}")) == place.tree(&format!("one{number}")), "{conversion}");
        assert!(place.list("").iter().all(|name| !name.starts_with('.')), "{conversion}");
    }
    place.run_python(
        "import numpy, zarr, pyarrow.parquet
frames = zarr.open_array('frames.zarr/frames')[:]
assert numpy.array_equal(zarr.open_array('four0/frames')[:], frames)
assert pyarrow.parquet.read_table('four3').equals(pyarrow.parquet.read_table('table.parquet'))",
    );
}

#[test]
fn nothing_is_kept_of_a_run_whose_input_has_changed_or_whose_files_have_gone() {
    let place = with_frames();
    let convert = |conversion: &str| format!("convert {conversion} --codec zstd:19 --out out --force");
    for conversion in ["--data frames.zarr --chunk 20", "--data frames.zarr --backend zarr --batch 20"] {
        kill(start(&place, &convert(conversion), 0));
        place.shell("rm -r .arraybench-partial-*/0/store/frames").exits(0);
        assert!(!place.arraybench(&convert(conversion)).exits(0).stdout.contains("Kept"));
        kill(start(&place, &convert(conversion), 0));
        place.run_python("import zarr; zarr.open_array('frames.zarr/frames')[0] += 1");
        assert!(!place.arraybench(&convert(conversion)).exits(0).stdout.contains("Kept"));
        place.run_python(
            "import zarr; assert (zarr.open_array('out/frames')[:] == zarr.open_array('frames.zarr/frames')[:]).all()",
        );
        assert_eq!(place.list(""), ["frames.zarr", "out", "table.parquet"]);
    }
}

#[test]
fn jobs_refuse_what_they_cannot_share() {
    let place = Place::new();
    place.arraybench("convert --rows 9 --backend hdf5 --out a --job 0/2").exits(2).says("hdf5 has none");
    place.arraybench("convert --rows 9 --backend parquet --out a --job 0/2").exits(2).says("without --shard");
    let convert = |rest: &str| place.arraybench(&format!("convert --rows 9 --backend zarr --chunk 2 --out a {rest}"));
    convert("--job 0/2").exits(0);
    convert("--job 1/2 --seed 1").exits(2).says("other data, other options or another number of jobs");
    convert("--job 1/2").exits(0).prints("9 rows");
    convert("--job 1/2 --seed 1").exits(2).says("is there already");
}
