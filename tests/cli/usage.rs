//! Bad usage exits with 2, names the cause, and leaves nothing behind.

use crate::support::Place;

#[test]
fn bad_usage_is_named_before_any_trial() {
    let place = Place::new();
    place.write("in/typo.toml", "bacth = 5");
    place.write("in/range.jsonl", "[1, 2]\n[3, 70000]\n");
    place.write("in/broken.jsonl", "[1, 2]\n1 2 3\n");
    place.write("in/pairs.txt", "0,0.5\n1,0.7\n");
    place.write("in/disks.toml", "[[case]]\ndir = 'a'\n[[case]]\ndir = 'b'");
    let many = (1..=50).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    for (arguments, named) in [
        ("run --bakend raw", "--backend"),
        ("reprot", "report"),
        ("run --backend zar", "did you mean 'zarr'"),
        ("run --workload shufle", "did you mean 'shuffle'"),
        ("run --dtype float32", "f32"),
        ("run --sync durabel", "did you mean 'durable'"),
        ("run --codec zstd:40", "from 1 to 22"),
        ("run --data digts", "did you mean 'digits'"),
        ("run --suite in/typo.toml", "unknown key 'bacth'; did you mean 'batch'"),
        ("run --suite in/none.toml", "in/none.toml"),
        ("run --option hdf5.chunk_cash=1", "did you mean 'chunk_cache'"),
        ("run --option hdf5.chunk_cache=big", "'big' is not a size"),
        ("run --option tiledb.sm.no_such_setting=1", "unknown tiledb option"),
        ("run --option raw.x=1", "unknown raw option"),
        ("run --backend zarr --option hdf5.fill=true", "no effect without --backend hdf5"),
        ("run --rows 0", "--rows"),
        ("run --rows -5", "--rows"),
        ("run --batch 0", "--batch"),
        ("run --trials 0", "--trials"),
        ("run --timeout nan", "--timeout"),
        ("run --shape 28x0", "--shape"),
        ("run --shape 99999999999x99999999999", "over the limit"),
        ("run --rows 999999999999 --batch 1", "over the limit"),
        ("run --rows 9000000 --batch 9000000", "raise --memory"),
        ("run --chunk 1x28", "like the data's 70000x28x28"),
        (&format!("run --batch {many} --chunk {many}"), "over the limit of 2000"),
        ("run --workload replay", "--requests FILE"),
        ("run --requests in/range.jsonl", "no effect without --workload replay"),
        ("run --workload replay --requests in/range.jsonl", "in/range.jsonl: line 2: 70000 is not a row"),
        ("run --workload replay --requests in/broken.jsonl", "line 2: not a JSON array"),
        ("run --workload pk --rows 2000 --identities 125", "--identities 125 is more than the 124"),
        ("run --workload patches --window 4x9x2", "--window 4x9x2 is larger than the data"),
        ("run --workload patches --bins 5,1", "rising"),
        ("run --workload patches --sample-range 2:9", "--sample-range"),
        ("run --workload patches --dtype u8 --scale-table in/pairs.txt", "one number on each line"),
        ("run --workload shuffle --batches 99999999999", "lower --batches"),
        ("run --workers 2", "--workers has no effect without --workload scan"),
        ("run --workload shuffle --batches 2 --workers 3", "leaves a worker with nothing to read"),
        ("run --dir gs://bucket", "gs:// is not a folder or s3://"),
        ("run --dir s3:// --s3-endpoint embedded", "a bucket's name"),
        ("run --dir s3://Bucket --s3-endpoint embedded", "lower-case"),
        ("run --dir s3://bucket/a/../b --s3-endpoint embedded", "the prefix 'a/../b'"),
        ("run --dir s3://bucket/a?b --s3-endpoint embedded", "none of ?"),
        ("run --dir s3://bucket --s3-endpoint embeded", "or write embedded"),
        ("run --s3-endpoint embedded", "no effect without --dir s3://"),
        ("run --s3-latency 30ms", "no effect without --s3-endpoint embedded"),
        ("run --dir s3://bucket --s3-endpoint embedded --s3-latency 30", "with its unit"),
        ("run --out s3://bucket/results", "--out is a folder"),
        ("run --suite in/disks.toml", "two folders"),
        ("convert --backend zarr --data s3://me:hush@bucket/a --out a", "and not in a URL"),
        ("serve absent", "absent: "),
        ("convert --backend zarr --out s3://bucket --s3-endpoint embedded", "a whole bucket"),
        ("convert --backend npy --out s3://bucket/a --s3-endpoint embedded", "needs a file system"),
        ("requests", "name a read workload"),
        ("requests --workload shuffle --seed 1,2", "grid"),
        ("report nowhere", "nowhere"),
    ] {
        let ran = place.arraybench(arguments).exits(2).says(named);
        assert!(ran.stdout.is_empty() && place.list("") == ["in"], "{arguments}");
    }
}

#[test]
fn the_docs_name_every_option() {
    let docs = include_str!("../../docs/command-line.md");
    let place = Place::new();
    let help = place.arraybench("--help").exits(0).stdout;
    let verbs = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for verb in verbs
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|&verb| verb != "help")
    {
        let help = place.arraybench(&format!("{verb} --help")).exits(0).stdout;
        let flags =
            help.lines().filter_map(|line| line.split_whitespace().next()).filter(|word| word.starts_with("--"));
        for word in flags.map(|flag| flag.split('[').next().unwrap()).chain([verb]) {
            assert!(docs.contains(&format!("`{word}")), "docs/command-line.md lacks {word} of {verb}");
        }
    }
}

#[test]
fn a_verb_offers_only_the_options_that_it_uses() {
    for (verb, used, unused) in
        [("convert", "--codec", "--patch"), ("requests", "--patch", "--dir"), ("advise", "--budget", "--timeout")]
    {
        let help = Place::new().arraybench(&format!("{verb} --help")).exits(0).stdout;
        assert!(help.contains(&format!("  {used} <")) && !help.contains(&format!("  {unused} <")), "{help}");
    }
}
