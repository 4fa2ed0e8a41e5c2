//! The command line: one file per verb.

mod advise;
mod backends;
mod bench;
mod compare;
mod convert;
mod export;
mod gate;
mod harness;
mod help;
mod report;
mod requests;
pub(crate) mod run;
mod setup;
mod trend;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
pub use harness::Harness;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::say;
use crate::formats::Registry;
use crate::plan::Options;
use crate::sys::cluster::{Launch, World};
use crate::sys::interrupt;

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
    /// Fetch libtiledb, and the Python peers, ahead of time
    Setup(setup::Arguments),
    /// Print a read workload's requests, one JSON array per batch and line
    Requests(Options),
    /// Decide whether this build is slower than another, in paired trials
    Gate(gate::Arguments),
    /// Compare two stored results: counters can fail, timings only advise
    Compare(compare::Arguments),
    /// Plot each case over stored results, and mark lasting steps
    Trend(trend::Arguments),
    /// Print stored results for another tool
    Export(export::Arguments),
    /// Find the best format and layout for your data and the way you read it
    Advise(advise::Arguments),
    /// Write data as a store of any backend at --out, and verify it
    Convert(convert::Arguments),
}

/// How a command that ran to its end went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Exit {
    #[default]
    Fine = 0,
    Failed = 1,
    Inconclusive = 3,
}

pub(crate) fn main(registry: &Registry) -> Result<Exit> {
    let matches = help::fit(Verb::command()).get_matches();
    let verb = Verb::from_arg_matches(&matches).map_err(Error::invalid)?;
    let sections = || crate::plan::sections(matches.subcommand().map_or(&matches, |(_, options)| options));
    let only = || match &sections()?[..] {
        [section] => Ok(section.options.clone()),
        _ => Err(Error::invalid("this verb takes a suite of one case")),
    };
    let launch = Launch::detect();
    match verb {
        Verb::Run(_) => match launch {
            Some(launch) => World::with(launch, |world| run::run(registry, sections()?, Some(world))),
            None => run::run(registry, sections()?, None),
        },
        Verb::Gate(_) | Verb::Advise(_) if let Some(launch) = launch => Err(Error::invalid(format!(
            "only run and convert share their work among ranks; start this verb once. {launch}"
        ))),
        Verb::Report(arguments) => report::run(&arguments),
        Verb::Backends(arguments) => backends::run(registry, &arguments),
        Verb::Gate(arguments) => gate::run(registry, &arguments, sections()?),
        Verb::Compare(arguments) => compare::run(&arguments),
        Verb::Trend(arguments) => trend::run(&arguments),
        Verb::Export(arguments) => export::run(&arguments),
        Verb::Advise(arguments) => advise::run(registry, &arguments, &only()?),
        Verb::Convert(arguments) => convert::run(registry, &arguments, &only()?, launch),
        Verb::Setup(arguments) => setup::run(registry, &arguments),
        Verb::Requests(_) => requests::run(registry, sections()?),
    }
}

pub(crate) fn exit_code(result: Result<Exit>) -> ExitCode {
    match result {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => {
            // After Ctrl-C a helper process may have died first, which is no fault of its own.
            let error = interrupt::check().err().filter(|_| error.kind() != ErrorKind::Interrupted).unwrap_or(error);
            let lines = error.to_string().lines().map(crate::base::text::printable).collect::<Vec<_>>();
            say!("error: {}", lines.join("\n"));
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
        say!("warning: {}", crate::base::text::printable(warning));
    }
}
