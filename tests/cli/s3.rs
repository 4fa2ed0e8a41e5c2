//! Stores in a bucket: on the embedded server, and on another that can be made to fail.

use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::convert::Stopped;
use crate::server::{Act, BUSY, KEY_ID, SECRET, Server};
use crate::support::{ARRAYBENCH, Place, Ran, assert_ended, of};

const EMBEDDED: &str = "--dir s3://bucket/prefix --s3-endpoint embedded --s3-latency 1ms";
const SMALL: &str = "--rows 200 --batch 50 --trials 1 --out out --dir s3://bucket/p";

fn on(server: &Server, place: &Place, arguments: &str) -> Command {
    let mut command = place.command(ARRAYBENCH, arguments);
    server.reach(&mut command);
    command
}

/// The objects in the bucket of a server on the folder `s3`.
fn objects(place: &Place) -> Vec<String> {
    let root = place.path("s3/bucket");
    let entries = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| file.path().strip_prefix(&root).unwrap().display().to_string()).collect()
}

#[track_caller]
fn assert_untold(secret: &str, place: &Place, ran: &Ran) {
    for text in [&ran.stdout, &ran.stderr, &place.read("out/results.jsonl"), &place.read("out/index.html")] {
        assert!(!text.contains(secret), "{text}");
    }
}

#[test]
fn the_embedded_server_needs_no_account_counts_traffic_and_leaves_nothing() {
    let place = Place::new();
    let records = place.measure(&format!("--workload write,shuffle --rows 200 --batch 50 {EMBEDDED}"));
    assert_eq!((records.len(), place.list("")), (20, vec!["out".to_owned()]));
    for record in &records {
        assert!(record["id"].as_str().unwrap().ends_with("/dir=s3/s3-endpoint=embedded/s3-latency=1ms"));
        if record["backend"] == "hdf5" || record["backend"] == "npy" {
            assert_ended(record, "unsupported", "needs a file system");
            continue;
        }
        let moved = &record["trials"][0][if record["workload"] == "write" { "written_bytes" } else { "read_bytes" }];
        assert!(moved.as_u64().unwrap() >= 200 * 785 && record["stored_bytes"].as_u64() >= Some(200 * 785), "{record}");
    }
    // Two objects of raw's; and three documents and eight chunks of Zarr's.
    assert_eq!([of(&records, "raw"), of(&records, "zarr")].map(|record| &record["trials"][0]["requests"]), [2, 11]);
    assert!(place.read("out/index.html").contains("S3 was emulated"));
}

#[test]
fn a_download_that_stops_early_counts_only_what_came() {
    let arguments =
        "--workload scan --backend tfrecord --codec gzip:1 --rows 5000 --batch 5000 --read-batch 1 --batches 1";
    let record = &Place::new().measure(&format!("{arguments} {EMBEDDED}"))[0];
    let (read, stored) =
        (record["trials"][0]["read_bytes"].as_u64().unwrap(), record["stored_bytes"].as_u64().unwrap());
    assert!((785..stored / 2).contains(&read), "{read} of {stored}");
}

#[test]
fn what_s3_cannot_do_is_an_unsupported_row() {
    let place = Place::new();
    for (arguments, reason) in [
        ("--backend raw --workload scan --cache cold", "cannot be made cold"),
        ("--backend raw --sync buffered", "no buffered writes"),
        ("--backend zarr --option zarr.direct_io=true", "a setting of files"),
        ("--backend numpy", "cannot write to S3"),
    ] {
        assert_ended(&place.measure(&format!("--rows 9 {arguments} {EMBEDDED}"))[0], "unsupported", reason);
    }
}

#[test]
fn a_suite_sets_s3_beside_a_folder_and_python_reads_the_kept_stores() {
    let place = Place::new();
    let suite = "rows = 50\nbatch = 20\nbackend = 'zarr,hub,tiledb,webdataset,tfrecord,raw'\nkeep = true\n[[case]]\n\
        [[case]]\ndir = 's3://bucket'\ns3-endpoint = 'embedded'\ns3-latency = '0'";
    place.write("s.toml", suite);
    let records = place.measure("--suite s.toml");
    assert!(place.read("out/plots/storage-1.svg").contains("zarr, emulated S3"));
    assert_eq!(records.iter().filter(|record| record["store"].as_str().unwrap().contains("/bucket/")).count(), 6);
    place.python("tests/python/read_stores.py", "out/results.jsonl").exits(0);
}

#[test]
fn the_requests_of_a_shuffled_batch_overlap() {
    for layout in ["zarr --codec zstd --chunk 1 --shard 100", "raw", "hub --chunk 10", "tfrecord", "tiledb --chunk 1"] {
        let place = Place::new();
        let is_small = |range: &hyper::header::HeaderValue| !range.as_bytes().starts_with(b"bytes=0-");
        let server = Server::start(&place.path("s3"), move |_, request| {
            if request.headers().get("range").is_some_and(is_small) { Act::ServeLate } else { Act::Serve }
        });
        let arguments = format!(
            "run --workload shuffle --rows 200 --shape 99x99 --batch 100 --read-batch 24 --batches 1 --threads 1 --trials 1 \
            --out out --dir s3://bucket --backend {layout}"
        );
        Ran::of(&mut on(&server, &place, &arguments)).exits(0);
        assert!(server.state.most_waiting.load(SeqCst) >= 8, "{layout}");
    }
}

#[test]
fn only_our_own_objects_are_deleted() {
    let place = Place::new();
    let server = Server::start(&place.path("s3"), |_, _| Act::Serve);
    let theirs = ["p/arraybench-notes", "p/zarr.json", "p2/a"];
    for name in theirs {
        place.write(&format!("s3/bucket/{name}"), "theirs");
    }
    let ran = Ran::of(&mut on(&server, &place, &format!("run {SMALL}"))).exits(0);
    assert!(objects(&place) == theirs && !ran.stderr.contains("warning"), "{ran:?}");
    let records = place.records("out");
    assert!(
        of(&records, "zarr")["trials"][0]["requests"] == 11
            && of(&records, "tiledb")["trials"][0]["requests"].is_null()
    );
    for secret in [KEY_ID, SECRET, &server.url] {
        assert_untold(secret, &place, &ran);
    }
}

#[test]
fn wrong_keys_and_a_missing_bucket_fail_each_row() {
    for (secret, bucket, reason) in [
        ("a-wrong-secret", "bucket", "403 Forbidden (SignatureDoesNotMatch); check AWS_"),
        (SECRET, "absent", "NoSuchBucket"),
    ] {
        let place = Place::new();
        let server = Server::start(&place.path("s3"), |_, _| Act::Serve);
        let arguments = format!("run --backend zarr,tiledb --rows 9 --out out --dir s3://{bucket}");
        let ran = Ran::of(on(&server, &place, &arguments).env("AWS_SECRET_ACCESS_KEY", secret)).exits(1);
        place.records("out").iter().for_each(|record| assert_ended(record, "failed", reason));
        assert_untold(secret, &place, &ran);
    }
}

#[test]
fn a_server_that_goes_away_stays_busy_or_quotes_keys_fails_the_row() {
    const QUOTES: Act = Act::Say(403, "<Error><Code>InvalidAccessKeyId</Code><Message>dummy-key-id</Message></Error>");
    let faults = [
        (Act::HangUp, "after 1 retries, the request to 127.0.0.1"),
        (BUSY, "after 1 retries, the server answered 503"),
        (QUOTES, "InvalidAccessKeyId"),
    ];
    for (fault, reason) in faults {
        let place = Place::new();
        let server = Server::start(&place.path("s3"), move |number, _| if number < 5 { Act::Serve } else { fault });
        let arguments = format!("run --backend zarr,tiledb --option tiledb.vfs.s3.connect_max_tries=1 {SMALL}");
        let arguments = format!("{arguments} --option zarr.direct_chunks=false,true");
        let ran =
            Ran::of(on(&server, &place, &arguments).env("AWS_MAX_ATTEMPTS", "2")).exits(1).says("may be left at s3://");
        let records = place.records("out");
        let zarr = records.iter().filter(|record| record["backend"] == "zarr");
        assert_eq!(zarr.inspect(|record| assert_ended(record, "failed", reason)).count(), 2);
        assert_eq!(of(&records, "tiledb")["status"], "failed");
        assert_untold(KEY_ID, &place, &ran);
    }
}

#[test]
fn retries_are_counted() {
    let place = Place::new();
    let puts = AtomicUsize::new(0);
    let server = Server::start(&place.path("s3"), move |_, request| {
        let is_first_try = request.method() == "PUT"
            && request.uri().path().ends_with("label")
            && puts.fetch_add(1, SeqCst).is_multiple_of(2);
        if is_first_try { BUSY } else { Act::Serve }
    });
    Ran::of(&mut on(&server, &place, &format!("run --backend raw {SMALL}"))).exits(0).prints("1 request that failed");
    let trial = &place.records("out")[0]["trials"][0];
    assert!(trial["requests"] == 3 && trial["retries"] == 1, "{trial}");
}

#[test]
fn instance_metadata_is_asked_only_when_the_user_says_so() {
    const ROLE: &str = r#"{"AccessKeyId": "dummy-key-id", "SecretAccessKey": "dummy-secret-key", "Token": "dummy-token",
        "Expiration": "2999-01-01T00:00:00Z"}"#;
    let place = Place::new();
    let server = Server::start(&place.path("s3"), |_, _| Act::Serve);
    let metadata = Server::start(&place.path("mock"), |_, request| {
        Act::Say(200, if request.uri().path().ends_with("/role") { ROLE } else { "role" })
    });
    let command = |arguments: &str| {
        let _ = std::fs::remove_dir_all(place.path("out"));
        let mut command = on(&server, &place, arguments);
        command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &metadata.url);
        command
    };
    let run = format!("run --backend raw,tiledb {SMALL}");
    Ran::of(&mut command(&run)).exits(0);
    Ran::of(&mut command("convert --rows 9 --backend tiledb --out s3://bucket/a")).exits(0);
    Ran::of(command(&run).env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY"))
        .exits(1)
        .says("no S3 keys");
    assert_eq!(metadata.state.requests.load(SeqCst), 0);

    let mut asked = command(&run);
    asked.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY").env("AWS_EC2_METADATA_DISABLED", "false");
    assert_untold("dummy-token", &place, &Ran::of(&mut asked).exits(0));
    assert!(metadata.state.requests.load(SeqCst) > 0);
}

#[test]
fn a_secret_on_the_command_line_is_refused_and_not_repeated() {
    for arguments in [
        "--dir s3://bucket --s3-endpoint http://me:hush@127.0.0.1:1",
        "--dir s3://me:hush@bucket --s3-endpoint embedded",
        "--option tiledb.vfs.s3.aws_secret_access_key=hush",
    ] {
        assert!(!Place::new().arraybench(&format!("run {arguments}")).exits(2).stderr.contains("hush"));
    }
}

#[test]
fn convert_puts_the_same_bytes_in_a_bucket_and_replaces_nothing_unasked() {
    let place = Place::new();
    let server = Server::start(&place.path("s3"), |_, _| Act::Serve);
    let convert =
        |arguments: &str| Ran::of(&mut on(&server, &place, &format!("convert --rows 30 --batch 8 {arguments}")));
    let same = |name: &str| Ran::of(&mut place.command("diff", &format!("-r {name} s3/bucket/p/{name}"))).exits(0);
    convert("--backend zarr --out a").exits(0);
    convert("--backend zarr --out s3://bucket/p/a --chunk 1").exits(0).prints("at s3://bucket/p/a");
    convert("--backend zarr --out a --dir s3://bucket/p").exits(2).says("s3://bucket/p/a is there already");
    convert("--backend zarr --out a --dir s3://bucket/p --force").exits(0);
    convert("--backend zarr --out s3://bucket/p/ --force").exits(2).says("ends in a slash");
    same("a");
    convert("--backend tfrecord --shard 8 --out b").exits(0);
    for job in ["0/2", "1/2"] {
        convert(&format!("--backend tfrecord --shard 8 --out s3://bucket/p/b --job {job}")).exits(0);
    }
    same("b");
    assert!(objects(&place).iter().all(|name| !name.contains("partial")));
}

#[test]
fn force_replaces_only_a_store_in_a_bucket() {
    let place = Place::new();
    let server = Server::start(&place.path("s3"), |_, _| Act::Serve);
    let convert = |rest: &str| {
        Ran::of(&mut on(&server, &place, &format!("convert --rows 30 --force --out s3://bucket/a {rest}")))
    };
    for backend in [
        "raw",
        "raw",
        "zarr --chunk 7",
        "hub",
        "tiledb",
        "tiledb --chunk 30x7x7",
        "parquet --shard 10 --chunk 10",
        "arrow --shard 10 --chunk 10",
        "webdataset",
        "tfrecord --shard 7",
    ] {
        let refused = backend == "zarr --chunk 7";
        convert(&format!("--backend {backend}")).exits(if refused { 2 } else { 0 });
        if refused {
            // Nothing in `raw`'s files says that they are a store.
            std::fs::remove_dir_all(place.path("s3/bucket/a")).unwrap();
            convert(&format!("--backend {backend}")).exits(0);
        }
        place.write("s3/bucket/a/notes.txt", "mine");
        let before = objects(&place);
        convert(&format!("--backend {backend}")).exits(2).says("s3://bucket/a holds notes.txt");
        assert_eq!(objects(&place), before);
        std::fs::remove_file(place.path("s3/bucket/a/notes.txt")).unwrap();
    }
}

#[test]
fn a_convert_that_fails_leaves_no_part_and_loses_no_store() {
    let place = Place::new();
    let server = Server::start(&place.path("s3"), |_, request| {
        if request.uri().path().ends_with("/a/label") { Act::Say(403, "") } else { Act::Serve }
    });
    let convert = "convert --rows 30 --backend raw --out s3://bucket/a --force";
    Ran::of(&mut on(&server, &place, convert)).exits(1).says("403");
    assert!(objects(&place).is_empty());
    place.write("s3/bucket/a/image", "old");
    Ran::of(&mut on(&server, &place, convert)).exits(1).says("the new store is whole, and is left at s3://bucket/");
    let left = objects(&place);
    assert_eq!(left.iter().filter(|name| name.contains("/store/")).count(), 2);
    Ran::of(&mut on(&server, &place, "convert --rows 30 --backend raw --out s3://bucket/b")).exits(0);
    assert!(objects(&place).starts_with(&left));
}

#[test]
fn force_spares_what_was_added_to_a_store_in_a_bucket() {
    let place = Place::new();
    let server = Server::start(&place.path("s3"), |_, _| Act::Serve);
    let convert = |backend: &str| {
        let arguments = format!("convert --rows 6 --force --backend {backend} --out s3://bucket/{backend}");
        Ran::of(&mut on(&server, &place, &arguments))
    };
    let backends = ["parquet", "zarr"];
    for backend in backends.repeat(2) {
        convert(backend).exits(0);
    }
    place.run_python(
        "import numpy, zarr, pyarrow.parquet as pq
pq.write_table(pq.read_table('s3/bucket/parquet').append_column('extra', [range(6)]), 's3/bucket/parquet')
zarr.open_group('s3/bucket/zarr')['extra'] = numpy.ones(2)",
    );
    let before = place.tree("s3/bucket");
    for backend in backends {
        convert(backend).exits(2).says("extra, which the new store lacks");
    }
    assert!(place.tree("s3/bucket") == before);
}

#[test]
fn jobs_in_a_bucket_keep_finished_shards_and_refuse_other_data() {
    let place = Place::new();
    let server = Server::start(&place.path("s3"), |_, _| Act::Serve);
    let job = |rest: &str| {
        let arguments = format!("convert --rows 40 --shard 10 --backend webdataset --out s3://bucket/a --job {rest}");
        Ran::of(&mut on(&server, &place, &arguments))
    };
    job("0/2").exits(0);
    job("1/2 --seed 1").exits(2).says("other data");
    job("0/1").exits(0).prints("Kept 20 rows");
    job("0/1 --seed 1 --force").exits(0);
    assert_eq!(objects(&place).len(), 9);
}

#[test]
fn a_conversion_outlasts_a_busy_server() {
    let place = Place::new();
    std::thread::scope(|scope| {
        for backend in ["zarr", "tiledb"] {
            let place = &place;
            scope.spawn(move || {
                let since = OnceLock::new();
                let server = Server::start(&place.path(backend), move |_, request| {
                    let is_data = request.method() == "PUT" && request.uri().path().contains("/store/");
                    if is_data && since.get_or_init(Instant::now).elapsed() < Duration::from_secs(4) {
                        BUSY
                    } else {
                        Act::Serve
                    }
                });
                let arguments = format!("convert --rows 30 --backend {backend} --out s3://bucket/a");
                Ran::of(&mut on(&server, place, &arguments)).exits(0);
            });
        }
    });
}

#[test]
fn a_conversion_outlasts_a_stalled_upload() {
    let place = Place::new();
    let puts = AtomicUsize::new(0);
    let server = Server::start(&place.path("s3"), move |_, request| {
        let is_data = request.method() == "PUT" && request.uri().path().ends_with("/label");
        if is_data && puts.fetch_add(1, SeqCst) == 0 { Act::Stall } else { Act::Serve }
    });
    let mut convert = on(&server, &place, "convert --rows 30 --backend raw --out s3://bucket/a");
    Ran::of(convert.env("AWS_TIMEOUT", "3s")).exits(0);
    assert_eq!(objects(&place), ["a/image", "a/label"]);
}

#[test]
fn a_server_that_was_never_there_gets_three_attempts() {
    let place = Place::new();
    let server = Server::start(&place.path("s3"), |_, _| Act::Serve);
    let mut convert = on(&server, &place, "convert --rows 30 --backend raw --out s3://bucket/a");
    // A socket that is bound and does not listen refuses connections, and keeps its port from other tests.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    Ran::of(convert.env("AWS_ENDPOINT_URL", format!("http://{}", closed.local_addr().unwrap())))
        .exits(1)
        .says("after 2 retries");
}

#[test]
fn an_object_too_large_for_s3_is_refused_before_any_upload() {
    let place = Place::new();
    let server =
        Server::start(
            &place.path("s3"),
            |_, request| {
                if request.method() == "GET" { Act::Serve } else { Act::Say(403, "") }
            },
        );
    for (layout, limit) in [
        ("raw", "83.9 GB"),
        ("parquet", "83.9 GB"),
        ("arrow", "83.9 GB"),
        ("tfrecord --shard 90000", "83.9 GB"),
        ("tiledb", "52.4 GB"),
        ("zarr --tuning tuned --chunk 1 --shard 5001", "5.00 GB"),
    ] {
        let arguments = format!("convert --rows 100000 --shape 1000x1000 --out s3://bucket/a --backend {layout}");
        Ran::of(&mut on(&server, &place, &arguments)).exits(2).says(&format!("over the limit of {limit}"));
    }
}

#[test]
fn the_next_conversion_removes_the_partial_store_of_a_killed_one_from_a_bucket() {
    let place = Place::new();
    let server = Server::start(&place.path("s3"), |_, _| Act::Serve);
    place.write("s3/bucket/p/.arraybench-partial-mine/store/notes", "mine");
    let convert = || Ran::of(&mut on(&server, &place, "convert --rows 9 --backend raw --force --out s3://bucket/p/a"));
    let owners = || objects(&place).iter().filter(|name| name.ends_with("owner.json")).count();
    let mut long = on(&server, &place, &format!("{} --out s3://bucket/p/long", Stopped::ARGUMENTS));
    let running = Stopped::start(&mut long, &place, "s3/bucket/p");
    convert().exits(0);
    assert_eq!(owners(), 1);
    drop(running);
    convert().exits(0);
    assert_eq!(objects(&place), ["p/.arraybench-partial-mine/store/notes", "p/a/image", "p/a/label"]);
}

#[test]
fn advice_on_s3_says_that_it_was_emulated_and_where_to_convert() {
    let arguments = format!(
        "advise --rows 300 --budget 10m --trials 1 --batches 2 --backend zarr,hdf5 --chunk 100 --codec none {EMBEDDED}"
    );
    Place::new()
        .arraybench(&arguments)
        .exits(0)
        .prints("Real S3.")
        .prints("--out s3://bucket/prefix/dataset-zarr.zarr");
}
