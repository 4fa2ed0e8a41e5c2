//! `arraybench advise`.

use std::time::Duration;

use itertools::Itertools;

use super::Exit;
use super::dry_run::{self, DryRun};
use super::next_steps;
use crate::advise::{Adviser, MOST_FINALISTS};
use crate::analysis::advice::{Goal, rank};
use crate::base::console::{self, say};
use crate::base::error::{Error, Result};
use crate::base::text::{self, named_enum};
use crate::base::values;
use crate::formats::{Backend, Registry};
use crate::model::record::Record;
use crate::plan::{self, Options, Planner};
use crate::report;
use crate::report::advice::Advice;
use crate::runner::{Host, Preview, Runner};
use crate::sys::{clock, interrupt};
use crate::workload::Workload;

/// Unless `--rows` says otherwise, the trials take this many bytes of the data per second of budget.
const SAMPLE_RATE: f64 = 1e6;
const SMALLEST_SAMPLE: f64 = 16e6;
/// On S3 they take this share of that.
const S3_SHARE: f64 = 0.125;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// How long to take, such as 90s or 10m
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = values::duration)]
    budget: Duration,
    /// The largest store to accept, such as 20GB
    #[arg(long, value_name = "SIZE", value_parser = text::parse_bytes)]
    max_size: Option<u64>,
    /// The most files to accept
    #[arg(long, value_name = "N", value_parser = values::up_to::<{ u64::MAX }>)]
    max_files: Option<u64>,
    /// Writes of the dataset per pass of reading it: 0.01 if it is read 100 times
    #[arg(long, value_name = "WEIGHT", default_value = "0", value_parser = weight)]
    write_weight: f64,
    /// rust, or python to rank each format by its Python libraries
    #[arg(long, value_name = "LANGUAGE", default_value = "rust")]
    reader: Language,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    options: Options,
}

named_enum! {
    enum Language as "reader" {
        Rust = "rust",
        Python = "python",
    }
}

/// The Python backends that stand for the backends `given`, or for all formats.
fn peers_for(given: &[String], registry: &Registry) -> Result<Vec<String>> {
    let peers = || registry.iter().filter(|backend| backend.python().is_some());
    let stands_for =
        |peer: &Backend, name: &str| peer.name() == name || peer.format().is_some_and(|format| format.name() == name);
    if let Some(name) = given.iter().find(|name| !peers().any(|peer| stands_for(peer, name))) {
        return Err(Error::invalid(format!("{name} has no Python peer, so --reader python cannot rank it")));
    }
    let wanted = |peer: &&Backend| given.is_empty() || given.iter().any(|name| stands_for(peer, name));
    Ok(peers().filter(wanted).map(|peer| peer.name().to_owned()).collect())
}

/// The search has one store at a time. The finalists then have theirs all at once, beside `raw`'s.
fn peak_space(previews: &[Preview]) -> u64 {
    previews.iter().map(Preview::bytes).k_largest(MOST_FINALISTS + 1).fold(0, u64::saturating_add)
}

fn weight(word: &str) -> Result<f64> {
    word.parse()
        .ok()
        .filter(|weight| (0.0..=1e6).contains(weight))
        .ok_or_else(|| Error::invalid("it must be a number from 0 to 1000000"))
}

pub(super) fn run(registry: &Registry, host: &dyn Host, arguments: &Arguments, given: &Options) -> Result<Exit> {
    let start = clock::now();
    // Lists of backends, chunks, shards and codecs narrow the search.
    Options { backend: Vec::new(), ..given.without_layout() }.refuse_grid("advise")?;
    given.backend.iter().try_for_each(|name| registry.get(name).map(drop))?;
    let on_s3 = given.running.storage()?.is_s3();
    let given = &match arguments.reader {
        Language::Rust => given.clone(),
        Language::Python if on_s3 => {
            return Err(Error::invalid("--reader python needs a folder as --dir: the peers are not measured on S3"));
        }
        Language::Python => Options { backend: peers_for(&given.backend, registry)?, ..given.clone() },
    };
    if given.running.keep == Some(true) || given.running.trials.is_some() || given.running.timeout.is_some() {
        return Err(Error::invalid("advise takes --budget, and not --trials, --timeout or --keep"));
    }
    interrupt::catch()?;
    let mut source = plan::open_rows(given)?;
    let (fields, rows, row_size) = (source.fields().to_vec(), source.rows(), source.row_size()?);
    let workload = given.workload.first().copied().unwrap_or(Workload::Shuffle);
    let share = if on_s3 { S3_SHARE } else { 1.0 };
    let affordable =
        ((arguments.budget.as_secs_f64() * SAMPLE_RATE).max(SMALLEST_SAMPLE) * share / row_size as f64) as u64;
    let sample = if given.data.rows.is_empty() && !workload.traits().needs_all_rows {
        rows.min(affordable.max(16))
    } else {
        rows
    };
    let mut options = Options { workload: vec![workload], ..given.clone() };
    options.layout.batch = vec![plan::single_layout(&given.without_layout(), &fields, sample, row_size)?.layout.batch];
    options.data.rows = vec![sample];

    let mut planner = Planner::new(registry);
    planner.adopt(source, &options)?;
    planner.tasks(&options.without_layout())?;
    console::warn(&planner.warnings());
    let goal = Goal {
        workload,
        max_size: arguments.max_size,
        max_files: arguments.max_files,
        write_weight: arguments.write_weight,
        rows,
    };
    let runner = Runner::new(host, "interleaved");
    let mut adviser =
        Adviser { planner, runner: &runner, options, goal: goal.clone(), start, budget: arguments.budget };
    if arguments.dry_run.is_on {
        return dry_run::show("layouts that the search may try", &adviser.candidates()?, peak_space);
    }

    let folder = given.running.out.clone().unwrap_or_else(|| report::default_folder("advise"));
    let [search_path] = report::claim_files(&folder, [report::SEARCH_FILE])?;
    let mut final_file = report::claim(&folder)?;
    let mut search_file = report::claim(search_path.parent().unwrap_or(&folder))?;
    let (mut searched, mut finalists) = (Vec::new(), Vec::new());
    adviser.run(&mut |record| search_file.append(searched.push_mut(record.clone())), &mut |record| {
        final_file.append(finalists.push_mut(record))
    })?;

    let ranked = rank(&finalists, &goal);
    let Some(winner) = ranked.first() else {
        let reason =
            finalists.iter().chain(&searched).find_map(|record| record.reason.as_deref()).unwrap_or("no reason given");
        return Err(Error::failed(format!("no layout could be measured: {reason}")));
    };
    // A layout that was only too slow for the search is no news, but a fault in the user's own file is.
    let is_own =
        |record: &&Record| registry.get(&record.case.backend).is_ok_and(|backend| backend.python_file().is_some());
    super::say_failures(searched.iter().chain(&finalists).filter(is_own));
    let mut advice = Advice::new(&ranked, &searched, &goal);
    if winner.fits() {
        advice.rest.extend(next_steps::of(winner.entry.record, given, registry, &fields, rows)?);
    }
    console::print(advice.text())?;
    say!("\nReport: {}", advice.write(&finalists, &searched, &folder)?.display());
    Ok(if winner.fits() { Exit::Fine } else { Exit::Failed })
}
