//! `report` on stored results, and the folder that holds them.

use crate::support::{ARRAYBENCH, Place, example, wait_until};

fn with_results() -> (Place, String) {
    let place = Place::new();
    place.measure("--backend raw,npy --rows 20 --batch 5,10");
    let results = place.read("out/results.jsonl");
    (place, results)
}

#[test]
fn the_report_is_drawn_from_the_results_file_alone() {
    let (place, results) = with_results();
    place.write("copy/results.jsonl", results.replace("{\"schema\":1,", "{\"schema\":1,\"from_the_future\":[1],"));
    place.arraybench("report copy").exits(0).prints("write 5x4");
    let page = place.read("copy/index.html");
    assert_eq!(page, place.read("out/index.html"));
    assert!(page.contains("<svg") && page.contains("Processor") && !page.contains("src=") && !page.contains("<link"));
}

#[test]
fn a_cut_off_last_line_is_a_warning_and_any_other_damage_an_error() {
    let (place, results) = with_results();
    for cut in [2, 40, 333] {
        place.write("cut/results.jsonl", &results[..results.len() - cut]);
        place.arraybench("report cut").exits(0).says("line 4 is cut off");
    }
    for (damaged, named) in [
        (results.replacen('}', "", 1), "line 1: not JSON"),
        (results.replace("\"schema\":1", "\"schema\":2"), "newer arraybench"),
        (results.replace("\"rows\":20", "\"rows\":\"many\""), "line 1"),
        (String::new(), "holds no results"),
    ] {
        place.write("bad/results.jsonl", damaged);
        place.arraybench("report bad").exits(2).says(named);
    }
}

#[test]
fn text_in_results_stays_text() {
    let (place, results) = with_results();
    let hostile = r#""</text><script>alert('&')</script>\u001b[2J""#;
    place.write(
        "odd/results.jsonl",
        results.replace("\"npy\"", hostile).replace("\"random\"", hostile).replace("\"interleaved\"", hostile),
    );
    assert!(!place.arraybench("report odd").exits(0).stdout.contains('\u{1b}'));
    let page = place.read("odd/index.html");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    place.write(
        "parse.py",
        "import glob, xml.dom.minidom as x\nprint(len([x.parse(p) for p in glob.glob('odd/plots/*.svg')]))",
    );
    place.python(place.path("parse.py").to_str().unwrap(), "").exits(0).prints("5");
}

#[test]
fn extreme_numbers_draw_without_a_panic() {
    let place = Place::new();
    let line = |backend: &str, number: u64| {
        let params = format!(r#"{{"rows": {number}, "batch": 0, "chunk": []}}"#);
        let trial = format!(
            r#"{{"wall_ns": {}, "call_ns": [0, {number}], "read_calls": {number}, "write_calls": {number}}}"#,
            number.max(1)
        );
        format!(
            r#"{{"schema": 1, "id": "x", "workload": "write", "backend": "{backend}", "params": {params}, "status": "ok", "logical_bytes": {number}, "stored_bytes": {number}, "files": 0, "trials": [{trial}]}}"#
        )
    };
    let writes = [line("raw", 0), line("a", 0), line("a", u64::MAX)].join("\n");
    place.write("odd/results.jsonl", format!("{writes}\n{}", writes.replace("\"write\"", "\"scan\"")));
    place.arraybench("report odd").exits(0);
}

#[test]
fn a_page_that_shows_more_than_the_results_stays_until_its_folder_is_used_again() {
    let place = Place::new();
    let gate = format!("gate --baseline {ARRAYBENCH} --trials 10 --threshold 10000%");
    for verb in [&gate, "advise --budget 2s"] {
        place.arraybench(&format!("{verb} --rows 20 --backend npy --out results/latest")).exits(0);
        let before = place.tree("results");
        place.arraybench("report results/latest").exits(0).prints("npy").says("stays as");
        assert!(place.tree("results") == before);
        place.arraybench("run --rows 20 --backend raw --trials 1 --out results/latest").exits(0);
        assert_eq!(place.list("results/latest"), ["index.html", "plots", "results.jsonl"]);
    }
}

#[test]
fn a_folder_has_one_run_at_a_time() {
    let place = Place::new();
    let mut first =
        place.command(example("faulty"), "run --rows 9 --backend hang --out results/latest").spawn().unwrap();
    wait_until("the first has the folder", || place.path("results/latest/results.jsonl").exists());
    let second = ["run", "advise", &format!("gate --baseline {ARRAYBENCH}")]
        .map(|verb| place.arraybench(&format!("{verb} --rows 9 --backend npy --out results/latest")));
    first.kill().and_then(|()| first.wait()).unwrap();
    for ran in second {
        ran.exits(2).says("another run is writing to results/latest");
    }
    place.arraybench("run --rows 9 --backend raw --trials 1 --out results/latest").exits(0);
}
