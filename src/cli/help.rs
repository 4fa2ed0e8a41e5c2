//! What `--help` says of the options that the verbs share.

use clap::Command;

/// A verb, the options and headings that mean nothing to it, and its own words for others.
type VerbHelp = (&'static str, &'static [&'static str], &'static [(&'static str, &'static str)]);

const BATCH: (&str, &str) = ("batch", "Rows per write call [default: 7000, or fewer where rows are large]");

const VERB_HELP: [VerbHelp; 4] = [
    (
        "advise",
        &["trials", "timeout", "keep"],
        &[
            ("workload", "How the data will be read, or write [default: shuffle]"),
            ("backend", "The formats to try, or your own FILE.py [default: all]"),
            ("rows", "Rows to measure with [default: as many as suit the budget]"),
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
            ("backend", "The format to write, or your own FILE.py; see `arraybench backends`"),
            (
                "batch",
                "Rows per write call, rounded to whole chunks or shards [default: 7000, or fewer where rows are large]",
            ),
            ("memory", "The most to hold of chunks that split rows, to read or write each only once [default: 1GiB]"),
            ("dir", "A folder for temporary files, or an s3:// prefix in which --out is a name"),
            ("out", "The store to make: a path, or s3://bucket/key"),
        ],
    ),
    (
        "gate",
        &["keep"],
        &[
            ("backend", "Backends to gate, or your own FILE.py [default: zarr,tiledb,hdf5]"),
            ("batch", "Rows per write call [default: 7000]"),
            ("trials", "The most pairs in one round; an alarm takes two rounds [default: 120]"),
        ],
    ),
    ("requests", &["Storage", "backend", "option", "trials", "timeout", "out", "keep", "python"], &[]),
];

/// Options that are left out still parse, so that one command line or suite serves every verb.
pub(super) fn fit(command: Command) -> Command {
    VERB_HELP.iter().fold(command, |command, &(verb, unused, reworded)| {
        let fit = |option: clap::Arg| {
            let names = [option.get_help_heading(), option.get_long()];
            let is_unused = names.iter().flatten().any(|name| unused.contains(name));
            match reworded.iter().find(|(name, _)| option.get_long() == Some(name)) {
                Some(&(_, help)) => option.help(help),
                None => option.hide(is_unused),
            }
        };
        command.mut_subcommand(verb, |verb| verb.mut_args(fit))
    })
}
