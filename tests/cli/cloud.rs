//! The cloud as Python's users meet it: their libraries on S3, their data in a bucket, `serve`, and prices.

use std::process::Command;

use crate::server::{Act, KEY_ID, SECRET, Server};
use crate::support::{ARRAYBENCH, Place, Ran, source};

/// Runs a function of `cloud.py` under `arraybench serve`.
fn holds_on_s3(function: &str) {
    let place = Place::new();
    std::fs::create_dir(place.path("arraybench")).unwrap();
    let python = source("scripts/python");
    let mut serve = place.command(ARRAYBENCH, "serve arraybench --s3-latency 0 --");
    serve.arg(&python).arg(source("tests/python/cloud.py")).arg(ARRAYBENCH).arg(&python).arg(function);
    Ran::of(&mut serve).exits(0);
    assert!(!place.list("").iter().any(|name| name.starts_with("arraybench-s3")));
}

#[test]
fn each_handed_reader_reads_a_bucket_and_holds_no_keys() {
    holds_on_s3("readers");
}

#[test]
fn the_stock_peers_write_and_scan_a_bucket() {
    holds_on_s3("stock");
}

#[test]
fn advice_for_zarr_in_a_bucket_gives_commands_and_lines_that_work() {
    holds_on_s3("with_xarray");
}

#[test]
fn parquet_is_read_in_place_in_a_bucket() {
    holds_on_s3("their_tables");
}

#[test]
fn advice_counts_and_prices_the_requests_of_one_read() {
    holds_on_s3("counts_of_rows");
}

#[test]
fn a_profile_counts_requests_and_offers_another_client() {
    holds_on_s3("profiles");
}

#[test]
fn serve_counts_what_another_client_fetches() {
    let place = Place::new();
    place.write("bucket/a/b", [7; 1000]);
    let program = "import s3fs
bucket = s3fs.S3FileSystem()
assert bucket.cat_file('bucket/a/b', start=10, end=310) == bytes([7] * 300)";
    let mut serve = place.command(ARRAYBENCH, "serve bucket --");
    serve.arg(source("scripts/python")).args(["-c", program]);
    Ran::of(&mut serve).exits(0).says("served 1 request: 300 bytes read, 0 bytes written");
    place.arraybench("serve bucket -- false").exits(1);
}

/// A server, and a Zarr store `theirs` in its bucket.
fn with_store(
    place: &Place,
    act: impl Fn(&hyper::Request<hyper::body::Incoming>) -> Act + Send + Sync + 'static,
) -> Server {
    let server = Server::start(&place.path("s3"), move |_, request| act(request));
    place.arraybench("convert --rows 30 --chunk 8 --backend zarr --out s3/bucket/theirs").exits(0);
    server
}

fn copies_it(place: &Place, command: &mut Command) {
    Ran::of(command.args("convert --data s3://bucket/theirs --backend raw --out copy".split(' '))).exits(0);
    place.arraybench("convert --rows 30 --backend raw --out wanted").exits(0);
    assert!(place.tree("copy")["image"] == place.tree("wanted")["image"]);
}

#[test]
fn a_public_bucket_needs_no_keys_and_is_only_read() {
    let place = Place::new();
    let server = with_store(&place, |request| {
        let is_read = ["GET", "HEAD"].contains(&request.method().as_str());
        if is_read && !request.headers().contains_key("authorization") { Act::ServeAnyone } else { Act::Say(403, "") }
    });
    let command = |arguments| {
        let mut command = place.command(ARRAYBENCH, arguments);
        command.env("AWS_ENDPOINT_URL", &server.url);
        command
    };
    copies_it(&place, &mut command(""));
    let advise = "advise --data s3://bucket/theirs --backend zarr --chunk 10 --codec none --s3-latency 0 --budget 10m --trials 1 --batches 2";
    Ran::of(&mut command(advise)).exits(0).prints("Real S3.").prints("A thousand reads cost $");
}

#[test]
fn the_aws_cli_says_what_a_profile_means() {
    let place = Place::new();
    let server = with_store(&place, |_| Act::Serve);
    let keys = format!(r#"{{"Version": 1, "AccessKeyId": "{KEY_ID}", "SecretAccessKey": "{SECRET}"}}"#);
    place
        .script("bin/aws", &format!(r#"test "$AWS_PROFILE" = lab && test "$2" = export-credentials && echo '{keys}'"#));
    let command = |profile: &str, arguments| {
        let mut command = place.command(ARRAYBENCH, arguments);
        command.env("AWS_ENDPOINT_URL", &server.url).env("AWS_PROFILE", profile).env("PATH", place.path("bin"));
        command
    };
    copies_it(&place, &mut command("lab", ""));
    Ran::of(&mut command("typo", "run --dir s3://bucket")).exits(2).says("AWS_PROFILE=typo needs");
}

#[test]
fn a_run_says_its_requests_and_their_price_before_it_starts() {
    let place = Place::new();
    let server = Server::start(&place.path("s3"), |_, _| Act::Serve);
    let prices = "name = 'Ours'\ndate = '2026'\nthousand-gets = 1000\nthousand-puts = 1000\ngigabyte-month = 0\ngigabyte-out = 0\n";
    let run = |prices: &str, more: &str| {
        place.write("prices.toml", prices);
        let arguments = format!(
            "run --dir s3://bucket --backend zarr --workload shuffle --rows 400 --chunk 4 --batches 2 --trials 2 --prices prices.toml {more}"
        );
        Ran::of(server.reach(&mut place.command(ARRAYBENCH, &arguments)))
    };
    let said = run(prices, "--out out").exits(0).says("At the prices of Ours from 2026").stderr;
    let told = |before: &str| said.split_once(before).unwrap().1.split(' ').next().unwrap().parse::<f64>().unwrap();
    let made = server.state.requests.load(std::sync::atomic::Ordering::SeqCst) as f64;
    assert!((0.5..2.0).contains(&(told("makes about ") / made)), "{made}: {said}");
    assert!((told("that is $") - told("makes about ")).abs() < 1.0, "{said}");
    run(&prices.replace("out = 0", "out = -1"), "--dry-run").exits(2).says("prices.toml: each price must be");
    run(&prices.replace("gets", "get"), "--dry-run").exits(2).says("unknown field `thousand-get`");
}
