//! `arraybench advise`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::Exit;
use crate::advise::Adviser;
use crate::analysis::advice::{Goal, rank};
use crate::base::error::{Error, Result};
use crate::base::text::{self, named_enum, say};
use crate::formats::Registry;
use crate::formats::peers::Peer;
use crate::model::record::{NO_CHUNKS, Record};
use crate::plan::{self, Options, Planner};
use crate::report;
use crate::report::advice::Advice;
use crate::runner::Runner;
use crate::storage::Location;
use crate::sys::interrupt;
use crate::workload::Workload;

/// Unless `--rows` says otherwise, the trials take this many bytes of the data per second of budget.
const SAMPLE_RATE: f64 = 1e6;
const SMALLEST_SAMPLE: f64 = 16e6;
/// On S3 they take this share of that.
const S3_SHARE: f64 = 0.125;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// How long to take, such as 90s or 10m
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = plan::duration)]
    budget: Duration,
    /// The largest store to accept, such as 20GB
    #[arg(long, value_name = "SIZE", value_parser = text::parse_bytes)]
    max_size: Option<u64>,
    /// The most files to accept
    #[arg(long, value_name = "N", value_parser = plan::up_to::<{ u64::MAX }>)]
    max_files: Option<u64>,
    /// Writes of the dataset per pass of reading it: 0.01 if it is read 100 times
    #[arg(long, value_name = "WEIGHT", default_value = "0", value_parser = weight)]
    write_weight: f64,
    /// rust, or python to rank each format by its Python libraries
    #[arg(long, value_name = "LANGUAGE", default_value = "rust")]
    reader: Language,
    #[command(flatten)]
    options: Options,
}

named_enum! {
    enum Language as "reader" {
        Rust = "rust",
        Python = "python",
    }
}

/// The peers that stand for the backends `given`, or for all formats.
fn peers_for(given: &[String], registry: &Registry) -> Result<Vec<String>> {
    let stands_for = |peer: &Peer, name: &str| peer.name == name || peer.format.name() == name;
    if let Some(name) = given.iter().find(|name| !registry.peers().any(|peer| stands_for(peer, name))) {
        return Err(Error::invalid(format!("{name} has no Python peer, so --reader python cannot rank it")));
    }
    let wanted = |peer: &&Peer| given.is_empty() || given.iter().any(|name| stands_for(peer, name));
    Ok(registry.peers().filter(wanted).map(|peer| peer.name.to_owned()).collect())
}

fn weight(word: &str) -> Result<f64> {
    word.parse()
        .ok()
        .filter(|weight| (0.0..=1e6).contains(weight))
        .ok_or_else(|| Error::invalid("it must be a number from 0 to 1000000"))
}

/// The command that writes the winning layout, and the Python that opens it.
fn next_steps(
    winner: &Record,
    options: &Options,
    registry: &Registry,
    fields: &[crate::data::Field],
    rows: u64,
) -> Result<Vec<String>> {
    let (backend, mut params) = (winner.format(), winner.case.params.clone());
    let (name, storage) = (format!("dataset.{backend}"), options.storage()?);
    let copy = Location::Local(name.clone().into());
    let out = if storage.is_s3() { storage.address()?.join(&name) } else { copy.clone() };
    // Of a peer's options, those that its format's backend lacks do not change the store.
    let plain = crate::backend::Spec { options: BTreeMap::new(), ..params.spec(&out, fields) };
    params.option.retain(|key, value| {
        let options = BTreeMap::from([(key.clone(), value.clone())]);
        registry.check(backend, &crate::backend::Spec { options, ..plain.clone() }).is_ok()
    });
    let params = &params;
    let mut words = options.data_arguments();
    let mut add = |flag: &str, value: String| words.push((flag.to_owned(), Some(value)));
    add("backend", backend.to_owned());
    add("batch", params.batch.to_string());
    if !winner.settings.contains_key(NO_CHUNKS) {
        add("chunk", report::rows_or_shape(&params.chunk, params));
    }
    params.shard.iter().for_each(|shard| add("shard", report::rows_or_shape(shard, params)));
    add("codec", params.codec.to_string());
    params.option.iter().for_each(|(key, value)| add("option", format!("{backend}.{key}={value}")));
    options.tuning.iter().for_each(|tuning| add("tuning", tuning.to_string()));
    options.s3_endpoint.iter().filter(|_| !storage.is_embedded()).for_each(|url| add("s3-endpoint", url.clone()));
    add("out", out.to_string());
    let word = |(flag, value): &(String, Option<String>)| match value.as_deref().map(shlex::try_quote) {
        Some(Ok(value)) if value.trim_start_matches(['\'', '"']).starts_with('-') => format!("--{flag}={value}"),
        Some(Ok(value)) => format!("--{flag} {value}"),
        _ => format!("--{flag}"),
    };
    let mut steps = vec![format!("To write it:\n  arraybench convert {}", words.iter().map(word).join(" "))];
    if !options.rows.is_empty() && options.request()?.is_some() {
        steps.push(format!(
            "That command converts only the first {} rows, since --rows made them the dataset. Leave --rows out to convert all.",
            text::count(rows)
        ));
    }
    let spec = crate::backend::Spec { rows, ..params.spec(&out, fields) };
    let own = registry.get(backend)?;
    let python = |spec: &crate::backend::Spec| {
        registry.peer(&winner.case.backend).map_or_else(|| own.python(spec), |peer| peer.python(spec))
    };
    let lead = format!("To open a copy in Python, once it is downloaded as {name}:");
    let python = python(&spec)
        .map(|lines| ("To open it in Python:".to_owned(), lines))
        .or_else(|| Some((lead, python(&crate::backend::Spec { location: copy, ..spec.clone() })?)));
    steps.extend(
        python.map(|(lead, lines)| format!("{lead}\n{}", lines.lines().map(|line| format!("  {line}")).join("\n"))),
    );
    Ok(steps)
}

pub(super) fn run(registry: &Registry, arguments: &Arguments, given: &Options) -> Result<Exit> {
    let start = Instant::now();
    // Lists of backends, chunks, shards and codecs narrow the search.
    plan::refuse_grid(
        "advise",
        &Options { backend: Vec::new(), chunk: Vec::new(), shard: Vec::new(), codec: Vec::new(), ..given.clone() },
    )?;
    given.backend.iter().try_for_each(|name| registry.know(name))?;
    let on_s3 = given.storage()?.is_s3();
    let given = &match arguments.reader {
        Language::Rust => given.clone(),
        Language::Python if on_s3 => {
            return Err(Error::invalid("--reader python needs a folder as --dir: the peers are not measured on S3"));
        }
        Language::Python => Options { backend: peers_for(&given.backend, registry)?, ..given.clone() },
    };
    if given.keep == Some(true) || given.trials.is_some() || given.timeout.is_some() {
        return Err(Error::invalid("advise takes --budget, and not --trials, --timeout or --keep"));
    }
    interrupt::catch()?;
    let mut feed = plan::feed(given)?;
    let (fields, rows, row_size) = (feed.fields().to_vec(), feed.rows(), feed.row_size()?);
    let workload = given.workload.first().copied().unwrap_or(Workload::Shuffle);
    let share = if on_s3 { S3_SHARE } else { 1.0 };
    let affordable =
        ((arguments.budget.as_secs_f64() * SAMPLE_RATE).max(SMALLEST_SAMPLE) * share / row_size as f64) as u64;
    let sample =
        if given.rows.is_empty() && workload != Workload::Replay { rows.min(affordable.max(16)) } else { rows };
    let batch = plan::single_layout(
        &Options { chunk: Vec::new(), shard: Vec::new(), ..given.clone() },
        &fields[0],
        sample,
        row_size,
    )?
    .batch;
    let options = Options { workload: vec![workload], rows: vec![sample], batch: vec![batch], ..given.clone() };

    let mut planner = Planner::new(registry);
    planner.adopt(feed, &options)?;
    planner.tasks(&Options { chunk: Vec::new(), shard: Vec::new(), ..options.clone() })?;
    super::warn(&planner.warnings());
    let folder = given.out.clone().unwrap_or_else(|| report::default_folder("advise"));
    let [search_path] = report::claim_files(&folder, [report::SEARCH_FILE])?;
    let mut final_file = report::claim(&folder)?;
    let mut search_file = report::claim(search_path.parent().unwrap_or(&folder))?;
    let (mut searched, mut finalists) = (Vec::new(), Vec::new());
    let goal = Goal {
        workload,
        max_size: arguments.max_size,
        max_files: arguments.max_files,
        write_weight: arguments.write_weight,
        rows,
    };
    let runner = Runner::new(registry, "interleaved");
    let mut adviser =
        Adviser { planner, runner: &runner, options, goal: goal.clone(), start, budget: arguments.budget };
    adviser.run(&mut |record| search_file.append(searched.push_mut(record.clone())), &mut |record| {
        final_file.append(finalists.push_mut(record))
    })?;

    let ranked = rank(&finalists, &goal);
    let Some(winner) = ranked.first() else {
        let reason =
            finalists.iter().chain(&searched).find_map(|record| record.reason.as_deref()).unwrap_or("no reason given");
        return Err(Error::failed(format!("no layout could be measured: {reason}")));
    };
    let mut advice = Advice::new(&ranked, &searched, &goal);
    if winner.fits() {
        advice.rest.extend(next_steps(winner.entry.record, given, registry, &fields, rows)?);
    }
    super::print(advice.text())?;
    say!("\nReport: {}", advice.write(&finalists, &searched, &folder)?.display());
    Ok(if winner.fits() { Exit::Fine } else { Exit::Failed })
}
