//! `arraybench advise`.

use std::path::Path;
use std::time::Duration;

use itertools::Itertools;

use super::Exit;
use super::dry_run::{self, DryRun};
use crate::advise::{Adviser, Plan, Question, Verdict, Wishes, workload_of};
use crate::base::console::{self, say};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{text, values};
use crate::data::Bound;
use crate::formats::Registry;
use crate::model::advice::{Language, Standing};
use crate::model::record::Record;
use crate::plan::Options;
use crate::report;
use crate::runner::{Host, Preview, Runner};
use crate::sys::{clock, interrupt};
use crate::workload::Workload;
use crate::workload::train::Loader;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// How long to take, such as 90s or 10m
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = values::duration)]
    budget: Duration,
    /// The largest store to accept, such as 20GB
    #[arg(long, value_name = "SIZE", value_parser = text::parse_bytes)]
    max_size: Option<u64>,
    /// The error to allow in a field, as tas=0.01 or tas=0.1%, for a smaller store
    #[arg(long, value_delimiter = ',', value_name = "NAME=BOUND")]
    max_error: Vec<Bound>,
    /// The most files to accept
    #[arg(long, value_name = "N", value_parser = values::up_to::<{ u64::MAX }>)]
    max_files: Option<u64>,
    /// Writes of the dataset per pass of reading it: 0.01 if it is read 100 times
    #[arg(long, value_name = "WEIGHT", default_value = "0", value_parser = weight)]
    write_weight: f64,
    /// What will read the data: xarray, python or rust [default: xarray for named dimensions, and else python]
    #[arg(long, value_name = "NAME")]
    reader: Option<Language>,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    options: Options,
}

impl Arguments {
    /// How long a Python file may take to load. It is loaded again for the search, so one that takes more than half of
    /// the budget cannot be measured in time, and the other backends need what is left.
    pub(super) fn load_limit(&self) -> Duration {
        (self.budget / 2).max(Duration::from_secs(2))
    }
}

fn weight(word: &str) -> Result<f64> {
    word.parse()
        .ok()
        .filter(|weight| (0.0..=1e6).contains(weight))
        .ok_or_else(|| Error::invalid("it must be a number from 0 to 1000000"))
}

/// Refuses options that `advise` has no use for, before any data is read.
fn check(registry: &Registry, reader: Option<Language>, given: &Options) -> Result<()> {
    // Lists of backends, chunks, shards, codecs and filters narrow the search, and in training so do those of workers.
    let mut single = Options { backend: Vec::new(), ..given.without_layout() };
    single.reading.workers.retain(|_| workload_of(given) != Workload::Train);
    if workload_of(given) == Workload::Mix {
        (single.workload, single.reading.axis, single.reading.workloads.crops.crop) = Default::default();
    }
    single.refuse_grid("advise")?;
    given.backend.iter().try_for_each(|name| registry.get(name).map(drop))?;
    if given.running.keep == Some(true) || given.running.timeout.is_some() {
        return Err(Error::invalid("advise takes --budget, and not --timeout or --keep"));
    }
    match reader {
        Some(Language::Rust) if given.backend.is_empty() && given.reading.workloads.train.loader == [Loader::Torch] => {
            Err(Error::invalid("--loader torch runs only backends in Python; leave --reader out"))
        }
        _ => Ok(()),
    }
}

/// Measures, with the records in `folder`. After an interruption nothing is left there.
fn measure(adviser: &mut Adviser, plan: Plan, folder: &Path) -> Result<Verdict> {
    let [search_path, ..] = report::claim_files(folder, report::ADVICE_FILES)?;
    report::check_datasets(folder)?;
    let search_folder = search_path.parent().unwrap_or(folder);
    let mut final_file = report::claim(folder)?;
    let mut search_file = report::claim(search_folder)?;
    let verdict =
        adviser.run(plan, folder, &mut |record| search_file.append(record), &mut |record| final_file.append(record));
    if verdict.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
        [search_folder, folder].into_iter().for_each(report::abandon);
    }
    verdict
}

pub(super) fn run(registry: &Registry, host: &dyn Host, arguments: &Arguments, given: &Options) -> Result<Exit> {
    let Arguments { budget, max_size, max_files, write_weight, reader, .. } = *arguments;
    let start = clock::now();
    let mut given = given.clone();
    given.running.models_bucket = given.running.reads_bucket && given.running.dir.is_none();
    let given = &given;
    check(registry, reader, given)?;
    given.admit(&arguments.max_error)?;
    super::bill::of_advice(budget, given)?;
    interrupt::catch()?;

    let question = Question::new(
        registry,
        given,
        Wishes { reader, max_size, max_files, write_weight, bounds: &arguments.max_error },
        start,
        budget,
    )?;
    let runner = Runner::new(host, "interleaved");
    let mut adviser = Adviser::new(registry, &runner, question, (start, budget));
    let candidates = adviser.plan()?;
    if arguments.dry_run.is_on {
        // The search has one store at a time. The finalists then have theirs all at once, beside `raw`'s.
        let largest = |previews: &[Preview]| {
            previews.iter().map(Preview::bytes).k_largest(adviser.most_finalists() + 1).fold(0, u64::saturating_add)
        };
        let peak = |previews: &[Preview]| largest(previews).saturating_mul(adviser.growth());
        return dry_run::show("layouts that the search may try", &candidates.tasks(), peak);
    }

    let folder = given.running.out.clone().unwrap_or_else(|| report::default_folder("advise"));
    let Verdict { advice, files, records: [finalists, searched] } = measure(&mut adviser, candidates, &folder)?;

    // A layout that was only too slow for the search is no news, but a fault in the user's own file is.
    let is_own =
        |record: &&Record| registry.get(&record.case.backend).is_ok_and(|backend| backend.python_file().is_some());
    super::say_failures(searched.iter().chain(&finalists).filter(is_own));
    console::print(report::advice::text(&advice))?;
    let described = if finalists.is_empty() { &searched } else { &finalists };
    say!("\nReport: {}", report::advice::write(&advice, &files, described, &folder)?.display());
    if advice.formats.iter().all(|entry| entry.details.is_none()) {
        let worst = advice.formats.iter().min_by_key(|entry| entry.status == Standing::Unsupported);
        let reason = worst.and_then(|entry| entry.reason.as_deref()).unwrap_or_default();
        return Err(Error::failed(format!("no layout could be measured: {reason}")));
    }
    Ok(if advice.winner.is_some() { Exit::Fine } else { Exit::Failed })
}
