//! `convert` and `advise`.

use std::collections::BTreeMap;

use crate::support::{ARRAYBENCH, Place, Ran, example};

/// Every file below a folder, with its bytes.
fn tree(place: &Place, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let root = place.path(folder);
    let files = walkdir::WalkDir::new(&root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files
        .map(|file| {
            (file.path().strip_prefix(&root).unwrap().display().to_string(), std::fs::read(file.path()).unwrap())
        })
        .collect()
}

#[test]
fn jobs_together_give_the_same_bytes_as_one() {
    for (backend, rest, shards) in [
        ("webdataset", "--shard 10", 19),
        ("tfrecord", "--shard 10 --codec gzip", 19),
        ("tfrecord", "--shard 70 --batch 16", 3),
        ("webdataset", "--shard 70 --codec gzip --split a=0.5,b=0.5", 4),
    ] {
        let place = Place::new();
        let convert = format!("convert --data digits --rows 185 --backend {backend} {rest}");
        place.arraybench(&format!("{convert} --out one")).exits(0);
        if shards < 10 {
            place.arraybench(&format!("{convert} --out many --job 0/10")).exits(0).prints("no shards");
            assert_eq!(place.list(""), ["one"]);
        }
        std::thread::scope(|scope| {
            for job in 0..10 {
                let (place, convert) = (&place, &convert);
                scope.spawn(move || place.arraybench(&format!("{convert} --out many --job {job}/10")).exits(0));
            }
        });
        assert!(tree(&place, "many") == tree(&place, "one"), "{backend} {rest}");
        assert_eq!(
            tree(&place, "one").keys().filter(|name| name.contains(".tar") || name.contains(".tfrecord")).count(),
            shards
        );
        place.arraybench(&format!("{convert} --out many --job 9/10")).exits(2).says("--force");
        place.arraybench(&format!("{convert} --out many --job 9/10 --force")).exits(0);
        assert!(tree(&place, "many") == tree(&place, "one") && place.list("") == ["many", "one"]);
    }
}

#[test]
fn a_split_puts_each_row_in_one_part() {
    let place = Place::new();
    let (_, all, _) = place.understood("--rows 50 --shape 8");
    let parts = |seed: &str| {
        place
            .arraybench(&format!(
                "convert --data plain.npy/image.npy --backend raw --split train=0.6,test=0.4 --out parts --force {seed}"
            ))
            .exits(0);
        ["train", "test"].map(|part| place.bytes(&format!("parts/{part}/image")))
    };
    place.arraybench("convert --rows 50 --shape 8 --backend npy --out plain.npy").exits(0);
    let [train, test] = parts("");
    let sorted = |bytes: &[u8]| bytes.chunks(8).map(<[u8]>::to_vec).collect::<std::collections::BTreeSet<_>>();
    assert_eq!((train.len(), test.len()), (30 * 8, 20 * 8));
    assert_eq!(sorted(&[train.clone(), test].concat()), sorted(&all));
    assert!(parts("")[0] == train && parts("--seed 1")[0] != train);
}

#[test]
fn nothing_is_replaced_unasked_and_no_input_at_all() {
    let place = Place::new();
    place.write("data/t.csv", "label,a\n1,2\n");
    place.write("out/mine", "mine");
    let convert = |rest: &str| place.arraybench(&format!("convert --data data/t.csv {rest}"));
    convert("--backend hdf5 --out out").exits(2).says("--force");
    assert_eq!(place.read("out/mine"), "mine");
    for out in ["data", "data/t.csv", "data/../data", ".", "nowhere/../data"] {
        convert(&format!("--backend hdf5 --force --out {out}")).exits(2);
    }
    for (rest, named) in [
        ("--backend zarr --job 0/2", "need shards that stand alone"),
        ("--backend tfrecord --job 2/2", "from 0 to N-1"),
        ("--backend zarr,hdf5", "one value of --backend"),
        ("--backend npy --codec zstd", "no zstd"),
        ("--backend npy --split a=0.5,b=0.4", "add up to 0.9"),
        ("--backend npy --split ../a=1", "plain names"),
        ("", "needs --backend"),
    ] {
        convert(&format!("{rest} --out new")).exits(2).says(named);
    }
    convert("--backend hdf5 --out out --force").exits(0);
    assert!(place.path("out").is_file() && place.list("") == ["data", "out"] && place.list("data") == ["t.csv"]);
}

#[test]
fn a_job_never_leaves_another_conversions_shards_among_its_own() {
    let place = Place::new();
    let convert =
        |rest: &str| place.arraybench(&format!("convert --backend webdataset --shard 10 --job 0/1 --out out {rest}"));
    convert("--rows 30").exits(0);
    convert("--rows 20 --force").exits(2).says("holds 0002.idx");
    convert("--rows 30 --codec gzip").exits(2).says("holds 0000.idx");
    assert_eq!(place.list("out").len(), 6);
    convert("--rows 30 --seed 1 --force").exits(0);
}

#[test]
fn a_store_that_reads_back_wrong_never_appears() {
    let place = Place::new();
    place.write("out", "mine");
    Ran::of(&mut place.command(example("faulty"), "convert --rows 30 --backend liar --out out --force"))
        .exits(1)
        .says("wrong data");
    assert!(place.read("out") == "mine" && place.list("") == ["out"]);
}

/// The indented lines under a heading of the advice.
fn block(advice: &str, heading: &str) -> String {
    let lines = advice.lines().skip_while(|line| *line != heading).skip(1).map_while(|line| line.strip_prefix("  "));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_advised_command_and_python_lines_work() {
    let place = Place::new();
    place.arraybench("convert --data digits --rows 40 --backend npy --out digits").exits(0);
    std::fs::rename(place.path("digits/image.npy"), place.path("it's $(mine).npy")).unwrap();
    let mut python = "import numpy\nwanted = numpy.load(\"it's $(mine).npy\")[0]\n".to_owned();
    for backend in ["zarr", "tiledb", "hdf5", "npy", "webdataset", "tfrecord"] {
        let arguments = format!("advise --budget 2s --workload scan --backend {backend} --out {backend} --data");
        let ran = Ran::of(place.command(crate::support::ARRAYBENCH, &arguments).arg("it's $(mine).npy")).exits(0);
        let advice = ran.prints(&format!("Use {backend} (")).prints("Why: ").prints("larger than memory").stdout;
        let command = block(&advice, "To write it:").replacen("arraybench", crate::support::ARRAYBENCH, 1);
        Ran::of(place.command("sh", "-c").arg(command)).exits(0).prints("Wrote and verified 40 rows");
        python += &(block(&advice, "To open it in Python:")
            + "\nassert (row == wanted).all() and row.shape == (28, 28)\nprint('read')\n");
    }
    place.write("open.py", python);
    place.python(place.path("open.py").to_str().unwrap(), "").exits(0).prints(&"read\n".repeat(6));
}

#[test]
fn advice_keeps_within_the_limits_or_says_that_nothing_does() {
    let place = Place::new();
    let advise = |rest: &str| {
        place.arraybench(&format!(
            "advise --data digits --rows 200 --backend npy,hdf5 --chunk 50 --codec none,zstd --budget 10s {rest}"
        ))
    };
    advise("--max-size 80kB --write-weight 0.1 --out small")
        .exits(0)
        .prints("Use hdf5 (chunk 50, zstd:3)")
        .prints("over limit");
    assert!(
        place.read("small/index.html").contains("--codec zstd:3")
            && place.path("small/plots/search-trade-off-1.png").exists()
    );
    assert_eq!(crate::support::of(&place.records("small/search"), "hdf5")["params"]["codec"], "zstd:3");
    assert!(place.records("small").iter().any(|record| record["workload"] == "write"));
    place
        .arraybench("advise --rows 50 --backend npy --max-files 1 --budget 2s")
        .exits(1)
        .prints("No layout keeps within");
    assert_eq!(place.list(""), ["results", "small"]);
}

#[test]
fn convert_takes_its_job_from_the_launcher_and_other_verbs_refuse_one() {
    let place = Place::new();
    let rank = |arguments: &str| {
        Ran::of(place.command(ARRAYBENCH, arguments).env("SLURM_PROCID", "1").env("SLURM_STEP_NUM_TASKS", "2"))
    };
    rank("convert --rows 40 --shard 10 --backend webdataset --out a").exits(0);
    assert_eq!(place.list("a"), ["0002.idx", "0002.tar", "0003.idx", "0003.tar"]);
    rank("convert --rows 40 --backend zarr --out b").exits(2).says("MPI ranks need shards");
    rank("advise").exits(2).says("start this verb once");
    #[cfg(not(feature = "mpi"))]
    rank("run").exits(2).says("--features mpi");
}
