//! `convert` and `advise`.

use crate::support::{Place, Ran, example};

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
fn a_seed_gives_the_split_of_release_1() {
    let place = Place::new();
    place.write("rows.csv", format!("n\n{}", itertools::join(0..20, "\n")));
    let splits: [(u64, [&[u8]; 3]); 2] = [
        (0, [&[2, 3, 4, 6, 9, 11, 12, 14, 17, 19], &[5, 7, 13, 15, 16, 18], &[0, 1, 8, 10]]),
        (7, [&[0, 2, 5, 6, 10, 11, 13, 15, 16, 19], &[3, 4, 7, 9, 14, 17], &[1, 8, 12, 18]]),
    ];
    for (seed, wanted) in splits {
        let convert = "convert --data rows.csv --backend raw --split a=0.5,b=0.3,c=0.2";
        place.arraybench(&format!("{convert} --seed {seed} --out {seed}")).exits(0);
        assert_eq!(["a", "b", "c"].map(|part| place.bytes(&format!("{seed}/{part}/image"))), wanted);
    }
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
    convert("--backend hdf5 --out out --force").exits(2).says("out holds mine");
    std::fs::remove_file(place.path("out/mine")).unwrap();
    convert("--backend hdf5 --out out --force").exits(0);
    assert!(place.path("out").is_file() && place.list("") == ["data", "out"] && place.list("data") == ["t.csv"]);
}

#[test]
fn a_store_that_reads_back_wrong_never_appears() {
    let place = Place::new();
    place.arraybench("convert --rows 9 --backend hdf5 --out out").exits(0);
    let old = place.bytes("out");
    Ran::of(&mut place.command(example("faulty"), "convert --rows 30 --backend liar --out out --force"))
        .exits(1)
        .says("wrong data");
    assert!(place.bytes("out") == old && place.list("") == ["out"]);
}

/// The indented lines under a heading of the advice.
pub(crate) fn block(advice: &str, heading: &str) -> String {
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
fn advice_on_the_first_rows_says_that_its_command_converts_no_more() {
    let place = Place::new();
    place.arraybench("convert --rows 90 --backend npy --out data").exits(0);
    let advise = "advise --data data/image.npy --workload scan --backend npy --budget 2s";
    place
        .arraybench(&format!("{advise} --rows 30"))
        .exits(0)
        .prints("--rows 30")
        .prints("converts only the first 30 rows");
    assert!(!place.arraybench(advise).exits(0).stdout.contains("converts only"));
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
