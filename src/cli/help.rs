//! What `--help` says of the options that the verbs share.

/// Leaves out of a verb's help the options that mean nothing to it. They still parse, so that one
/// command line or suite serves every verb.
pub(super) fn fit(command: clap::Command) -> clap::Command {
    let hide = |verb: clap::Command, unused: &[&str]| {
        verb.mut_args(|option| {
            let is_unused =
                [option.get_help_heading(), option.get_long()].iter().flatten().any(|name| unused.contains(name));
            option.hide(is_unused)
        })
    };
    let convert = ["Reads", "Samplers", "workload", "memory", "sync", "trials", "timeout", "keep", "python"];
    let requests = ["Storage", "backend", "option", "trials", "timeout", "out", "keep", "python"];
    command
        .mut_subcommand("advise", |verb| hide(verb, &["trials", "timeout", "keep"]))
        .mut_subcommand("convert", |verb| {
            hide(verb, &convert)
                .mut_arg("backend", |option| option.help("The format to write; see `arraybench backends`"))
                .mut_arg("batch", |option| option.help("Rows per write call [default: 7000, or fewer large rows]"))
                .mut_arg("out", |option| {
                    option.help("The store to make: a path or s3://bucket/key").value_name("STORE")
                })
        })
        .mut_subcommand("gate", |verb| hide(verb, &["keep"]))
        .mut_subcommand("requests", |verb| hide(verb, &requests))
}
