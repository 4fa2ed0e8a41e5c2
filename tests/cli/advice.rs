//! `advise`: its figures and its code hold for the whole dataset.
//!
//! The budgets are far more than any machine needs, and `--trials` ends the advice, so no outcome depends on the clock.

use serde_json::Value;

use crate::support::{ARRAYBENCH, Place, Ran, of, source};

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
    for backend in ["zarr", "tiledb", "hdf5", "webdataset", "tfrecord"] {
        let arguments =
            format!("advise --budget 10m --trials 1 --workload scan --backend {backend} --out {backend} --data");
        let ran = Ran::of(place.command(ARRAYBENCH, &arguments).arg("it's $(mine).npy")).exits(0);
        let advice = ran.prints(&format!(" {backend} (")).prints("Why: ").prints("larger than memory").stdout;
        let command = block(&advice, "To write it:").replacen("arraybench", ARRAYBENCH, 1);
        Ran::of(place.command("sh", "-c").arg(command)).exits(0).prints("Wrote and verified 40 rows");
        python += &(block(&advice, "To open it in Python:")
            + "\nassert (row == wanted).all() and row.shape == (28, 28)\nprint('read')\n");
    }
    place.write("open.py", python);
    place.python(place.path("open.py").to_str().unwrap(), "").exits(0).prints(&"read\n".repeat(5));
}

#[test]
fn the_printed_command_names_a_path_with_line_breaks_and_control_characters() {
    for (shell, name) in [("sh", "-a\n b's 100%\\n\t\u{1b}[0m$(é).npy"), ("bash", "ends\n\n")] {
        let place = Place::new();
        place.arraybench("convert --rows 40 --backend npy --out data").exits(0);
        std::fs::copy(place.path("data/image.npy"), place.path(name)).unwrap();
        let mut advise =
            place.command(ARRAYBENCH, "advise --budget 10m --trials 1 --backend webdataset --workload scan");
        let advice = Ran::of(advise.arg(format!("--data={name}"))).exits(0).stdout;
        let command = block(&advice, "To write it:").replacen("arraybench", ARRAYBENCH, 1);
        assert!(!command.contains(char::is_control), "{command}");
        Ran::of(place.command(shell, "-c").arg(command)).exits(0).prints("Wrote and verified 40 rows");
    }
}

#[test]
fn advice_from_the_embedded_server_sends_nothing_to_another() {
    let place = Place::new();
    let ask = "advise --rows 40 --backend zarr --budget 10m --trials 1 --dir s3://demo/try --s3-endpoint embedded --s3-latency 0";
    let advice = place.arraybench(ask).exits(0).stdout;
    let command = block(&advice, "To write it:");
    // This comes first, since the command must not run without it.
    assert!(command.contains(" --s3-endpoint embedded "), "{command}");
    let converted = place.shell(&command.replacen("arraybench", "\"$0\"", 1)).exits(0).stdout;
    let copy = converted.split_once("its copy is at ").unwrap().1.lines().next().unwrap();
    std::fs::rename(place.path(copy), place.path("dataset-zarr.zarr")).unwrap();
    let lines = block(&advice, "To open it in Python:");
    assert!(!lines.contains("s3://"), "{lines}");
    place.run_python(&(lines + "\nassert row.shape == (28, 28) and row.any()"));
}

#[test]
fn the_lines_for_a_dataset_file_give_a_row_in_each_way_of_reading() {
    let place = Place::new();
    place.run_python("import numpy as np; np.savez('d.npz', X=np.arange(1, 54) / 7)");
    for (workload, backend) in [("scan", "tfrecord-py"), ("approx-shuffle", "webdataset-py"), ("shuffle", "h5py")] {
        let ask = format!("--field X=d.npz:X --workload {workload} --backend {backend} --budget 10m --trials 1");
        let (_, advice) = advise(&place, workload, &ask);
        convert(&place, &advice["winner"]);
        let is_shuffled = advice["winner"]["convert"].to_string().contains("--shuffle");
        let wanted = if is_shuffled { "[n / 7 for n in range(1, 54)]" } else { "[1 / 7]" };
        let lines = advice["winner"]["python"].as_str().unwrap();
        place.run_python(&format!("{lines}\nassert row.dtype == 'f8' and row in {wanted}"));
    }
}

#[test]
fn advice_on_the_first_rows_says_that_its_command_converts_no_more() {
    let place = Place::new();
    place.arraybench("convert --rows 90 --backend npy --out data").exits(0);
    let advise = "advise --data data/image.npy --workload scan --backend hdf5 --budget 10m --trials 1";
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
            "advise --data digits --rows 200 --backend npy,hdf5 --chunk 50 --codec none,zstd --budget 10m --trials 1 {rest}"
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
    assert_eq!(of(&place.records("small/search"), "hdf5")["params"]["codec"], "zstd:3");
    assert!(place.records("small").iter().any(|record| record["workload"] == "write"));
    place
        .arraybench("advise --rows 50 --backend npy --max-files 1 --budget 10m --trials 1")
        .exits(1)
        .prints("No layout keeps within");
    assert_eq!(place.list(""), ["results", "small"]);
}

/// Asks for advice on Python, and returns what was printed and `advice.json`.
fn advise(place: &Place, out: &str, arguments: &str) -> (Ran, Value) {
    let mut command = place.command(ARRAYBENCH, &format!("advise --reader python --out {out} {arguments} --python"));
    let ran = Ran::of(command.arg(source("scripts/python"))).exits(0);
    (ran, serde_json::from_str(&place.read(&format!("{out}/advice.json"))).unwrap())
}

/// Runs an entry's command, and returns the store's name.
fn convert<'a>(place: &Place, entry: &'a Value) -> &'a str {
    let words: Vec<_> = entry["convert"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    Ran::of(place.command(ARRAYBENCH, "").args(&words[1..])).exits(0);
    words[words.len() - 1]
}

fn entries(advice: &Value) -> &[Value] {
    advice["formats"].as_array().unwrap()
}

#[test]
fn every_format_has_an_entry_and_each_dataset_file_reads_all_that_its_command_writes() {
    let place = Place::new();
    place.arraybench("convert --data digits --rows 300 --backend npy --out wanted").exits(0);
    let (ran, advice) =
        advise(&place, "out", "--data digits --rows 300 --chunk 20 --codec none --budget 10m --trials 1");
    ran.prints("- webdataset-py (unsupported): its Dataset has no __getitem__").prints("- hub (unsupported)");
    assert!(advice["schema"] == 1 && advice["present"].is_null() && advice["winner"] == entries(&advice)[0]);
    let mut program = "import runpy, numpy\n".to_owned();
    for entry in entries(&advice) {
        for key in "backend format status reason params rows_per_second stored_bytes files convert dataset".split(' ') {
            assert!(entry.get(key).is_some(), "{key} in {entry}");
        }
        let Some(file) = entry["dataset"].as_str() else { continue };
        let store = convert(&place, entry);
        let lines = format!(
            "found = runpy.run_path('out/{file}')['Dataset']('{store}')[list(range(300))]['image']\n\
             assert (found == numpy.load('wanted/image.npy')).all()\nprint('read')\n"
        );
        program += &lines;
    }
    place.write("read.py", program);
    place.python(place.path("read.py").to_str().unwrap(), "").exits(0).prints(&"read\n".repeat(7));
    let timed = place.records("out/search");
    assert!(timed.iter().all(|record| record["run"]["allocator"].as_object().unwrap().is_empty()));
    assert_eq!([&of(&timed, "numpy")["revision"], &of(&timed, "h5py")["revision"]], [7, 7]);
}

#[test]
fn sizes_and_files_are_those_of_the_whole_data_though_its_start_is_unlike_the_rest() {
    let place = Place::new();
    // The first rows hardly take space, and the last tenth does not compress at all.
    place.run_python(
        "import numpy as np\nrows = np.zeros((24_011, 1000), 'u1')\nrandom = np.random.default_rng(0)\n\
         rows[9000:, :300] = random.integers(0, 16, (15_011, 300))\nrows[-2400:] = random.integers(0, 256, (2400, 1000))\n\
         np.save('rows.npy', rows)",
    );
    for (number, layout) in [
        "--backend zarr,hdf5,tiledb,hub --chunk 100 --codec zstd --shard none",
        "--backend zarr --chunk 10 --shard 1000 --codec zstd",
        "--backend webdataset,tfrecord --codec gzip:1",
        "--backend hdf5,zarr,tiledb --chunk 1700 --codec none --shard none --tuning stock --batch 1700",
    ]
    .iter()
    .enumerate()
    {
        place
            .arraybench(&format!(
                "advise --data rows.npy --workload scan --memory 4MB --budget 10m --trials 1 --out {number} {layout}"
            ))
            .exits(0);
        let advice: Value = serde_json::from_str(&place.read(&format!("{number}/advice.json"))).unwrap();
        for entry in entries(&advice) {
            let store = convert(&place, entry);
            let files =
                walkdir::WalkDir::new(place.path(store)).into_iter().map(|file| file.unwrap().metadata().unwrap());
            let sizes: Vec<u64> = files.filter_map(|file| file.is_file().then_some(file.len())).collect();
            let ratio = entry["stored_bytes"].as_f64().unwrap() / sizes.iter().sum::<u64>() as f64;
            assert!((0.9..1.1).contains(&ratio) && entry["files"] == sizes.len(), "{ratio}, {}: {entry}", sizes.len());
            assert!(entry["extrapolated"].as_f64().unwrap() > 7.0);
            place.shell(&format!("rm -r {store}")).exits(0);
        }
    }
}

#[test]
fn the_present_layout_is_timed_and_read_where_it_is() {
    let place = Place::new();
    place.run_python(
        "import numpy as np, h5py, zarr\nx = np.arange(200 * 12, dtype='f4').reshape(200, 3, 4)\ny = np.arange(200) % 3\n\
         np.save('x.npy', x); np.save('y.npy', y)\n\
         with h5py.File('d.h5', 'w') as f:\n    f.create_dataset('g/x', data=x, chunks=(8, 3, 4), compression='gzip', shuffle=True); f['y'] = y\n\
         zarr.create_array('two.zarr', data=x, chunks=(8, 3, 2), zarr_format=2)\n\
         zarr.create_array('three.zarr', name='x', data=x, chunks=(4, 3, 4), shards=(40, 3, 4))",
    );
    for (number, (data, layout)) in [
        ("x.npy --labels y.npy --backend numpy", "uncompressed"),
        ("d.h5 --backend h5py --chunk 8 --codec gzip:4 --filter shuffle", "chunk 8, gzip:4 with shuffle"),
        ("two.zarr --backend tensorstore --chunk 8x3x2 --shard none --codec zstd", "chunk 8x3x2, zstd:3"),
        ("three.zarr --backend zarr-python --chunk 4 --shard 40 --codec zstd", "chunk 4, shard 40, zstd:3"),
    ]
    .iter()
    .enumerate()
    {
        let (ran, advice) = advise(&place, &number.to_string(), &format!("--budget 10m --trials 1 --data {data}"));
        assert!(advice["present"]["is_in_place"] == true && advice["present"]["layout"] == *layout, "{advice}");
        let says_keep = ran.stdout.starts_with("Keep what you have") && !ran.stdout.contains("arraybench convert");
        assert_eq!(advice["keep"], says_keep, "{ran:?}");
        let labels = if number < 2 { "assert list(data[[5, 199]].values())[1].tolist() == [2, 1]" } else { "" };
        let check = format!(
            "\nassert len(data) == 200 and row[2, 3] == 11 and next(iter(data[[199]].values()))[0, 0, 0] == 2388\n{labels}"
        );
        place.run_python(&format!("{}{check}", advice["present"]["python"].as_str().unwrap()));
    }
}

#[test]
fn the_present_layout_is_compared_or_its_absence_is_explained() {
    let place = Place::new();
    place.run_python(
        "import numpy as np, h5py\nx = np.zeros((300, 4), 'u1')\nwith h5py.File('d.h5', 'w') as f:\n    f['whole'] = x\n    \
         f.create_dataset('scaled', data=x, scaleoffset=0)\n    f.create_dataset('big', data=x, chunks=(300, 4), compression=9)",
    );
    let ask = |member: &str| {
        place
            .arraybench(&format!("advise --data d.h5:{member} --backend npy --budget 10m --trials 1 --out {member}"))
            .exits(0)
    };
    ask("big").prints("now with hdf5").prints("chunk 300, gzip:9").prints("yours now");
    ask("whole").prints("contiguous, uncompressed");
    ask("scaled").prints("Your present layout (unsupported): it is coded with filter 6");
}

#[test]
fn data_larger_than_memory_is_measured_cold_or_the_advice_says_why_not() {
    let place = Place::new();
    let ask =
        "advise --rows 100000000000 --backend numpy --reader python --budget 10m --trials 1 --memory 8MB --python";
    let ask = format!("{ask} {}", source("scripts/python").display());
    place
        .arraybench(&format!("{ask} --out cold"))
        .exits(0)
        .prints("The data is larger than memory")
        .prints("so reads were measured cold");
    let record = of(&place.records("cold"), "numpy").clone();
    assert!(
        record["trials"][0]["cached"] == 0.0 && record["trials"][0]["cached_after"].as_f64().unwrap() < 0.6,
        "{record}"
    );
    assert_eq!(record["settings"]["read_ahead"], "false");
    place.arraybench(&format!("{ask} --out given --cache warm")).exits(0).prints("Every read came from the page cache");
    let in_memory = format!(
        r#"mkdir memory; unshare -Urm sh -c 'mount -t tmpfs tmpfs memory; "$0" {ask} --dir memory --out warm' "$0""#
    );
    place.shell(&in_memory).exits(0).prints("cannot be proven cold, so reads were measured warm");
}

#[test]
fn the_page_names_the_data_as_text_and_a_changed_dataset_file_is_never_replaced() {
    let place = Place::new();
    place.arraybench("convert --rows 50 --backend npy --out data").exits(0);
    std::fs::rename(place.path("data/image.npy"), place.path("<b>&x.npy")).unwrap();
    let ask = || advise(&place, "results/latest", "--data <b>&x.npy --backend numpy --budget 10m --trials 1");
    ask();
    let page = place.read("results/latest/index.html");
    assert!(
        page.contains("Which format for &lt;b&gt;&amp;x.npy?")
            && !page.contains("<b>&x")
            && page.contains("def loader(")
    );
    place.write("results/latest/datasets/__pycache__/numpy_dataset.pyc", "");
    ask();
    place.write("results/latest/datasets/numpy_dataset.py", "mine");
    let again = "advise --rows 50 --backend npy --budget 10m --trials 1 --out results/latest";
    place.arraybench(again).exits(2).says("numpy_dataset.py is yours, or you changed it");
    assert!(place.path("results/latest/advice.json").exists());
    assert_eq!(place.read("results/latest/datasets/numpy_dataset.py"), "mine");
}

#[test]
fn a_sample_that_is_small_beside_a_request_still_gives_advice_on_whole_requests() {
    let place = Place::new();
    let ask = |out: &str, rest: &str| {
        let data = "--rows 100000 --shape 100x1000 --memory 9MB --backend npy --cache warm --budget 10m --trials 1";
        place.arraybench(&format!("advise {data} --out {out} {rest}")).exits(0);
        let advice: Value = serde_json::from_str(&place.read(&format!("{out}/advice.json"))).unwrap();
        let timed = of(&place.records(out), "npy").clone();
        assert_eq!(timed["logical_rows"].as_u64().unwrap() % timed["params"]["read-batch"].as_u64().unwrap(), 0);
        (advice["winner"]["params"].clone(), timed["params"].clone())
    };
    assert_eq!(ask("shuffle", "").0["read-batch"], 64);
    assert_eq!(ask("scan", "--workload scan --workers 4").0["workers"], 4);
    let (quoted, timed) = ask("train", "--workload train --step 64ms --workers 2");
    assert_eq!([&quoted["step"], &timed["step"]], ["64ms", "11ms"]);
    assert_eq!([&quoted["read-batch"], &timed["read-batch"]], [64, 11]);
    place.arraybench("advise --rows 99 --shape 1000x1000 --memory 9MB").exits(2).says("a sample of 16 rows");
}

#[test]
fn the_command_has_the_data_and_the_options_that_were_timed() {
    let place = Place::new();
    place
        .arraybench("advise --workload patches --rows 8 --backend npy --budget 10m --trials 1")
        .exits(0)
        .prints("--data radar");
    place.arraybench("advise --rows 9 --option hdf.fill=true").exits(2).says("did you mean 'hdf5'");
    place
        .arraybench("advise --rows 9 --reader python --option hdf5.fill=true")
        .exits(2)
        .says("has no effect on the backends");
    place.run_python("import numpy as np; np.save('x.npy', np.zeros((90, 4))); np.save('y.npy', np.arange(90) // 30)");
    let sorted = place.arraybench(
        "advise --data x.npy --labels y.npy --workload approx-shuffle --backend npy --budget 10m --trials 1",
    );
    sorted.exits(0).prints("Use npy").prints(" --shuffle ").prints("sorted by class");
}
