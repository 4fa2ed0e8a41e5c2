//! The command line: one file per verb.

mod advise;
mod backends;
#[cfg(feature = "criterion")]
mod bench;
#[cfg(feature = "criterion")]
mod bench_ids;
mod bill;
mod compare;
mod convert;
mod dry_run;
mod export;
mod gate;
mod harness;
mod help;
mod profile;
mod report;
mod requests;
mod run;
mod serve;
mod setup;
#[cfg(test)]
mod tests;
mod trend;

use std::collections::HashSet;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Command, CommandFactory, FromArgMatches, Parser};
pub use harness::Harness;

use crate::base::console::say;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text;
use crate::formats::Registry;
use crate::model::record::{Record, Status};
use crate::plan::{self, Options, Section};
use crate::runner::{Host, ThisMachine};
use crate::storage::mirror;
use crate::sys::cluster::{Launch, World};
use crate::sys::{interrupt, limits};

/// A fair, verified benchmark of array storage formats.
#[derive(Parser)]
#[command(name = "arraybench", version, max_term_width = 110)]
#[command(after_help = "Exit status: 0 fine, 1 a case failed or regressed, 2 bad usage or input, 3 inconclusive.")]
enum Verb {
    /// Run your program, find why it waits for data, and try cures
    #[command(before_help = profile::EXAMPLES)]
    Profile(profile::Arguments),
    /// Measure a grid of cases, print a table, and write results and a report
    #[command(after_help = "A comma list makes a grid: --backend raw,zarr --batch 1000,7000 --codec none,zstd")]
    Run(run::Arguments),
    /// Draw the table and the report again from stored results
    Report(report::Arguments),
    /// List the backends, their versions, and what each supports
    Backends(backends::Arguments),
    /// Fetch libtiledb, and the Python peers, ahead of time
    Setup(setup::Arguments),
    /// Print a read workload's requests, one JSON array per batch and line
    Requests(Options),
    /// Decide whether a build, a Python environment or your own loader got slower, in paired trials
    Gate(gate::Arguments),
    /// Compare two stored results or profiles: counters can fail, timings only advise
    Compare(compare::Arguments),
    /// Plot each case over stored results, and mark lasting steps
    Trend(trend::Arguments),
    /// Print stored results for another tool
    Export(export::Arguments),
    /// Find the best format and layout for your data and the way you read it
    Advise(advise::Arguments),
    /// Write data as a store of any backend at --out, and verify it
    Convert(convert::Arguments),
    /// Serve a folder as a bucket with the speed of S3, for your own programs
    Serve(serve::Arguments),
}

/// How a command that ran to its end went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Exit {
    #[default]
    Fine = 0,
    Failed = 1,
    Inconclusive = 3,
}

fn command() -> Command {
    let verbose = Arg::new("verbose").short('v').long("verbose").global(true).action(ArgAction::Count);
    help::fit(Verb::command()).arg(verbose.help("Log each step; -vv adds each trial, and RUST_LOG overrides both"))
}

/// Sends log messages to standard error. Workers have no logger, so nothing is logged while they are timed.
fn start_logging(verbosity: u8) {
    let filter = ["off", "arraybench=info", "arraybench=debug"][usize::from(verbosity.min(2))];
    // A program of the user's own may have set its logger already.
    let _ = env_logger::Builder::from_env(env_logger::Env::default().default_filter_or(filter)).try_init();
}

pub(crate) fn main(registry: &Registry) -> Result<Exit> {
    let matches = command().get_matches();
    start_logging(matches.get_count("verbose"));
    let launch = Launch::detect();
    // `convert` has its partial store to remove after a crash, and an MPI rank must be the process that was launched.
    // The user's program keeps its environment under `profile` and `serve`.
    if !matches!(matches.subcommand_name(), Some("convert" | "profile" | "serve")) && launch.is_none() {
        limits::supervise(|| ())?;
    }
    dispatch(registry, &ThisMachine, &matches, launch)
}

/// `registry` with the Python files that `sections` name, which from now on name those backends. `load_limit` is how
/// long a file may take to load, for a verb that has no `--timeout`.
fn with_files(registry: &Registry, sections: &mut [Section], load_limit: Option<Duration>) -> Result<Registry> {
    let mut registry = registry.clone();
    for Section { options, .. } in sections {
        registry.add_files(&mut options.backend, load_limit.unwrap_or(options.running.timeout()))?;
    }
    Ok(registry)
}

fn dispatch(registry: &Registry, host: &dyn Host, matches: &ArgMatches, launch: Option<Launch>) -> Result<Exit> {
    let verb = Verb::from_arg_matches(matches).map_err(Error::invalid)?;
    let load_limit = if let Verb::Advise(arguments) = &verb { Some(arguments.load_limit()) } else { None };
    let grids = || {
        let mut sections = plan::sections(matches.subcommand().map_or(matches, |(_, options)| options))?;
        with_files(registry, &mut sections, load_limit).map(|registry| (registry, sections))
    };
    let one_case = || {
        let (registry, sections) = grids()?;
        let [section] =
            <[Section; 1]>::try_from(sections).map_err(|_| Error::invalid("this verb takes a suite of one case"))?;
        Ok((registry, section.options))
    };
    match verb {
        Verb::Run(arguments) => {
            let run = |world: Option<&World>| {
                grids().and_then(|(registry, sections)| run::run(&registry, host, &arguments, sections, world))
            };
            launch.map_or_else(|| run(None), |launch| World::with(launch, |world| run(Some(world))))
        }
        Verb::Gate(_) | Verb::Advise(_) if let Some(launch) = launch => Err(Error::invalid(format!(
            "only run and convert share their work among ranks; start this verb once. {launch}"
        ))),
        Verb::Gate(arguments) => {
            grids().and_then(|(registry, sections)| gate::run(registry, host, &arguments, sections))
        }
        Verb::Advise(arguments) => {
            one_case().and_then(|(registry, options)| advise::run(&registry, host, &arguments, &options))
        }
        Verb::Convert(arguments) => {
            one_case().and_then(|(registry, options)| convert::run(&registry, &arguments, &options, launch))
        }
        Verb::Requests(_) => grids().and_then(|(registry, sections)| requests::run(&registry, sections)),
        Verb::Profile(arguments) => profile::run(&arguments),
        Verb::Serve(arguments) => serve::run(&arguments),
        Verb::Report(arguments) => report::run(&arguments),
        Verb::Backends(arguments) => backends::run(registry, &arguments),
        Verb::Compare(arguments) => compare::run(&arguments),
        Verb::Trend(arguments) => trend::run(&arguments),
        Verb::Export(arguments) => export::run(&arguments),
        Verb::Setup(arguments) => setup::run(registry, &arguments),
    }
}

/// Text of several lines, none of which can steer a terminal.
fn printable_lines(text: &str) -> String {
    itertools::join(text.lines().map(text::printable), "\n")
}

/// Says why cases failed. A Python traceback is shown once, however many cases it ended.
fn say_failures<'a>(records: impl IntoIterator<Item = &'a Record>) {
    let mut shown = HashSet::new();
    for record in records {
        let (whole, short) = (record.reason.as_deref().unwrap_or_default(), record.short_reason().unwrap_or_default());
        if record.status == Status::Failed || whole != short {
            let reason = if shown.insert(whole) { whole } else { short };
            say!("{}", printable_lines(&format!("{}: {}: {reason}", record.status, record.case.id)));
        }
    }
}

/// The status that a command ends with. It says the error, if there is one.
fn exit_status(result: Result<Exit>) -> u8 {
    let status = match result {
        Ok(exit) => exit as u8,
        Err(error) => {
            // After Ctrl-C a helper process may have died first, which is no fault of its own.
            let error = interrupt::check().err().filter(|_| error.kind() != ErrorKind::Interrupted).unwrap_or(error);
            say!("error: {}", printable_lines(&mirror::reword(&error.to_string())));
            match error.kind() {
                ErrorKind::Invalid => 2,
                ErrorKind::Interrupted => 130,
                _ => 1,
            }
        }
    };
    mirror::remove();
    status
}
