//! `compare`, `trend` and `export`, on stored results.

use serde_json::{Value, json};

use crate::support::Place;

fn store(place: &Place, folder: &str, records: &[Value], change: impl Fn(&mut Value)) {
    let line = |record: &Value| {
        let mut record = record.clone();
        change(&mut record);
        format!("{record}\n")
    };
    place.write(&format!("{folder}/results.jsonl"), records.iter().map(line).collect::<String>());
}

fn scale(record: &mut Value, key: &str, factor: u64) {
    record["trials"][0][key] = json!(record["trials"][0][key].as_u64().unwrap() * factor);
}

#[test]
fn in_compare_counters_can_fail_and_timings_only_advise() {
    let place = Place::new();
    let records = place.measure("--backend raw,npy --rows 50");
    store(&place, "slow", &records, |record| {
        scale(record, "wall_ns", 3);
        (record["run"]["cpu"], record["backend_version"]) = (json!("Other CPU"), json!("9.9"));
    });
    place
        .arraybench("compare out slow")
        .exits(0)
        .prints("+200.0%")
        .prints("looks slower")
        .prints("and is Other CPU")
        .prints("and is 9.9");
    store(&place, "more", &records, |record| scale(record, "written_bytes", 2));
    place
        .arraybench("compare out more --markdown")
        .exits(1)
        .prints("| write raw | regressed |")
        .prints("bytes written rose");
    place.arraybench("compare more out").exits(0).prints("bytes written fell");
    store(&place, "fewer", &records[..1], |_| ());
    place.arraybench("compare out fewer").exits(1).prints("has gone");
    place.arraybench("compare fewer out").exits(0).prints("1 new");
}

#[test]
fn trend_marks_a_lasting_step_and_not_a_spike() {
    let place = Place::new();
    let records = place.measure("--backend raw --rows 50");
    for (run, factor) in [1, 1, 5, 1, 1, 2, 2, 2].into_iter().enumerate() {
        store(&place, &format!("r{run}"), &records, |record| {
            scale(record, "wall_ns", factor);
            record["run"]["commit"] = json!(format!("c0ffee{run}"));
        });
    }
    place.arraybench("trend r0 r1 r2 r3 r4 r5 r6 r7 --out trend").exits(0).prints("Lasting steps: 1").prints("c0ffee5");
    assert!(place.read("trend/plots/trend-1.svg").contains("a lasting step of +100.0% from c0ffee5"));
    place.arraybench("trend r0 r1 --out r1").exits(2);
}

#[test]
fn exports_have_their_tools_shapes_and_keep_text_inert() {
    let place = Place::new();
    let records = place.measure("--backend zarr,npy --rows 50 --codec zstd");
    let zarr = crate::support::of(&records, "zarr");
    let (id, time) = (zarr["id"].as_str().unwrap(), zarr["trials"][0]["wall_ns"].as_f64().unwrap());
    let export =
        |folder: &str, format: &str| place.arraybench(&format!("export {folder} --format {format}")).exits(0).stdout;

    let latency = json!({"value": time, "lower_value": time, "upper_value": time});
    let wanted = json!({id: {"latency": latency, "file-size": {"value": zarr["stored_bytes"]}}});
    assert_eq!(serde_json::from_str::<Value>(&export("out", "bencher")).unwrap(), wanted);
    let entries: Vec<Value> = serde_json::from_str(&export("out", "github-action-benchmark")).unwrap();
    assert!(entries.len() == 1 && entries[0]["name"] == id && entries[0]["unit"] == "ms");
    assert!((entries[0]["value"].as_f64().unwrap() * 1e6 - time).abs() < 1.0);

    store(&place, "odd", &records, |record| record["backend"] = json!("=cmd|'/c',\"x\"\n<b>"));
    place.write("odd.csv", export("odd", "csv"));
    place.write(
        "read.py",
        "import csv\nprint([row['backend'] for row in csv.DictReader(open('odd.csv'), strict=True)][1])",
    );
    place.python(place.path("read.py").to_str().unwrap(), "").exits(0).prints("'=cmd|'/c',\"x\" <b>");
    assert!(export("odd", "markdown").contains(r#"| =cmd\|'/c',"x" \<b\> |"#));
    place.arraybench("export out --format cvs").exits(2).says("did you mean 'csv'");
}

#[test]
fn across_revisions_nothing_has_regressed_or_stepped() {
    let place = Place::new();
    let records = place.measure("--backend raw --rows 50");
    for run in 0..8 {
        store(&place, &format!("r{run}"), &records, |record| {
            record.as_object_mut().unwrap().remove("revision");
            if run >= 4 {
                record["revision"] = json!(2);
                scale(record, "wall_ns", 3);
                scale(record, "written_bytes", 3);
            }
        });
    }
    assert!(!place.arraybench("compare r0 r7").exits(0).prints("1 measured-differently").stdout.contains('+'));
    let trend = place.arraybench("trend r0 r1 r2 r3 r4 r5 r6 r7 --out trend").exits(0);
    trend.prints("Lasting steps: 0").prints("measured-differently");
    assert!(place.read("trend/plots/trend-1.svg").contains("measured differently from r4"));
}
