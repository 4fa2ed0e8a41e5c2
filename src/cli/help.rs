//! What `--help` says of the options that the verbs share.

use clap::Command;

/// A verb, the options and headings that mean nothing to it, and its own words for others.
type VerbHelp = (&'static str, &'static [&'static str], &'static [(&'static str, &'static str)]);

const BATCH: (&str, &str) = ("batch", "Rows per write call [default: 7000, or fewer where rows are large]");

const VERB_HELP: [VerbHelp; 4] = [
    (
        "advise",
        &["timeout", "keep"],
        &[
            ("trials", "The most trials of one layout, so that advice may end early [default: as --budget allows]"),
            ("data", "Your data: a file, a folder, a pattern, or several of them"),
            (
                "workload",
                "How you read it: shuffle, scan, train, or some of slices, series and crops [default: shuffle; for xarray, slices,series]",
            ),
            ("backend", "The formats to try, or your own FILE.py [default: all that keep the dataset's metadata]"),
            ("step", "Your model's time for one batch, such as 50ms [default: 0, which times loading alone]"),
            ("transform", "Your work on each sample: decode, crop:224x224 or FILE.py:FUNCTION, joined by +"),
            ("loader", "torch, or own for loaders of arraybench [default: torch, if it is installed]"),
            ("out", "The folder for the page and the readers [default: a new one in results]"),
            ("rows", "Take the first N rows as the dataset [default: all]"),
            ("memory", "The most to hold of samples of the data [default: 1GiB]"),
            ("cache", "warm or cold [default: cold if the data is larger than the memory]"),
            ("workers", "Reader processes; for train, the numbers of loaders to try [default: 1; for train, a search]"),
            ("batches", "Requests per trial [default: as many as suit each layout and the budget]"),
            BATCH,
            ("chunk", "The chunks to try, as rows or shapes [default: a search]"),
            ("shard", "The shards to try, as rows, shapes or none [default: a search]"),
            ("codec", "The codecs to try [default: a search]"),
        ],
    ),
    (
        "convert",
        &["Reads", "Samplers", "workload", "sync", "trials", "timeout", "keep"],
        &[
            (
                "backend",
                "The format to write, or your own FILE.py; see `arraybench backends` [default: that of the data]",
            ),
            ("batch", "Take the data as rows of fields, with about this many in each write call"),
            (
                "chunk",
                "Dimensions such as time=-1,lat=8, a number of rows, a full shape, or contiguous [default: as in the data]",
            ),
            (
                "shard",
                "Dimensions, a number of rows, a full shape, or none [default: as in the data; 10000 in record formats]",
            ),
            (
                "codec",
                "none, zstd:3, lz4, gzip:6, blosc-zstd:3, blosc-lz4:5, snappy or pcodec [default: as in the data; for rows, none]",
            ),
            (
                "filter",
                "none, shuffle, bitshuffle or delta; join them as in delta+shuffle [default: as in the data; for rows, none]",
            ),
            ("memory", "The most to hold while chunks change their shape, and for --shuffle [default: 1GiB]"),
            ("dir", "A folder for temporary files, or an s3:// prefix in which --out is a name"),
            ("out", "The store to make: a path, or s3://bucket/key"),
        ],
    ),
    (
        "gate",
        &["keep"],
        &[
            (
                "backend",
                "Backends to gate, or your own FILE.py [default: zarr,tiledb,hdf5; between two Pythons, the peers that they have]",
            ),
            ("rows", "Number of rows [default: 28000, or with a layout given 70000, or all of a file's]"),
            ("batches", "Requests per trial [default: up to 20]"),
            ("batch", "Rows per write call [default: 7000]"),
            ("trials", "The most pairs of one case [default: as many as --budget allows]"),
        ],
    ),
    ("requests", &["Storage", "backend", "option", "trials", "timeout", "out", "keep", "python"], &[]),
];

const ADVISE_EXAMPLES: &str = "Examples:
  arraybench advise --data train.h5
  arraybench advise --data era5/ --workload slices,series
  arraybench advise --data photos/ --transform augment.py:prepare --step 20ms";
/// The options that most people need, in the order in which the help of `advise` opens with them.
const ADVISE_FIRST: [&str; 9] =
    ["data", "workload", "transform", "step", "read-fields", "reader", "backend", "budget", "out"];

fn common_options_first(advise: Command) -> Command {
    let place = |option: clap::Arg| match ADVISE_FIRST.iter().position(|name| option.get_long() == Some(name)) {
        Some(place) => option.help_heading(None).display_order(place),
        None if option.get_help_heading().is_none() => option.help_heading("Limits and weights"),
        None => option,
    };
    advise.before_help(ADVISE_EXAMPLES).mut_args(place)
}

/// Options that are left out still parse, so that one command line or suite serves every verb.
pub(super) fn fit(command: Command) -> Command {
    VERB_HELP.iter().fold(
        command.mut_subcommand("advise", common_options_first),
        |command, &(verb, unused, reworded)| {
            let fit = |option: clap::Arg| {
                let names = [option.get_help_heading(), option.get_long()];
                let is_unused = names.iter().flatten().any(|name| unused.contains(name));
                match reworded.iter().find(|(name, _)| option.get_long() == Some(name)) {
                    Some(&(_, help)) => option.help(help),
                    None => option.hide(is_unused),
                }
            };
            command.mut_subcommand(verb, |verb| verb.mut_args(fit))
        },
    )
}
