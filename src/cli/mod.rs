//! The command line: one file per verb.

mod backends;
mod report;
mod requests;
pub(crate) mod run;
mod setup;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::backend::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Options;

/// A fair, verified benchmark of array storage formats.
#[derive(Parser)]
#[command(name = "arraybench", version, max_term_width = 110)]
#[command(after_help = "Exit status: 0 fine, 1 a case failed or regressed, 2 bad usage or input, 3 inconclusive.")]
enum Verb {
    /// Measure a grid of cases, print a table, and write results and a report
    #[command(after_help = "A comma list makes a grid: --backend raw,zarr --batch 1000,7000 --codec none,zstd")]
    Run(Options),
    /// Draw the table and the report again from stored results
    Report(report::Arguments),
    /// List the backends, their versions, and what each supports
    Backends(backends::Arguments),
    /// Fetch libtiledb ahead of time
    Setup,
    /// Print a read workload's requests, one JSON array per batch and line
    Requests(Options),
}

/// How a command that ran to its end went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Fine = 0,
    Failed = 1,
}

pub(crate) fn main(registry: &Registry) -> Result<Exit> {
    let matches = Verb::command().get_matches();
    let verb = Verb::from_arg_matches(&matches).map_err(Error::invalid)?;
    let sections = || crate::plan::sections(matches.subcommand().map_or(&matches, |(_, options)| options));
    match verb {
        Verb::Run(_) => run::run(registry, &sections()?),
        Verb::Report(arguments) => report::run(&arguments),
        Verb::Backends(arguments) => backends::run(registry, &arguments),
        Verb::Setup => setup::run(registry),
        Verb::Requests(_) => requests::run(registry, sections()?),
    }
}

pub(crate) fn exit_code(result: Result<Exit>) -> ExitCode {
    match result {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => {
            let lines = error.to_string().lines().map(crate::text::printable).collect::<Vec<_>>();
            eprintln!("error: {}", lines.join("\n"));
            ExitCode::from(match error.kind() {
                ErrorKind::Invalid => 2,
                ErrorKind::Interrupted => 130,
                _ => 1,
            })
        }
    }
}

/// Writes results to standard output. A reader such as `head` may stop listening; that is no error.
pub(crate) fn output(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::from(error).about("standard output"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn print(text: impl std::fmt::Display) -> Result<()> {
    output(|out| writeln!(out, "{text}"))
}

pub(crate) fn warn(warnings: &[String]) {
    for warning in warnings {
        eprintln!("warning: {}", crate::text::printable(warning));
    }
}
