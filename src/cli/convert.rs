//! `arraybench convert`.

use std::path::Path;

use super::Exit;
use crate::backend::{Spec, Tuning};
use crate::base::console::{self, say};
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::text;
use crate::convert::{self, Batching, Conversion, Job, Order, Origin, Output, Split, Target};
use crate::formats::{Backend, Registry};
use crate::measure::store;
use crate::plan::{self, Options};
use crate::runner;
use crate::source::DataRequest;
use crate::storage::{OpenStorage, Storage, scheme};
use crate::sys::cluster::Launch;
use crate::sys::{interrupt, limits};
use crate::workload::Workload;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Write only job I's share of the shards, counting from 0; for webdataset and tfrecord [default: the MPI rank]
    #[arg(long, value_name = "I/N", value_parser = job)]
    job: Option<Job>,
    /// Put each row in one of several stores inside --out, at random: train=0.8,test=0.2
    #[arg(long, value_name = "NAME=SHARE,...")]
    split: Option<Split>,
    /// Write the rows in a random order, which follows from --seed [default: for class folders in a format that streams]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    shuffle: Option<bool>,
    /// Replace the store, or the parts of a split, at --out
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: Options,
}

fn job(word: &str) -> Result<Job> {
    let job = word
        .split_once('/')
        .and_then(|(index, count)| Some(Job { index: index.parse().ok()?, count: count.parse().ok()? }));
    job.filter(|job| job.index < job.count).ok_or_else(|| Error::invalid("write it like 0/4, with I from 0 to N-1"))
}

/// Where the store goes: at `out`, which with an `s3://` --dir is a name in that prefix.
fn open_storage(out: &Path, options: &Options) -> Result<OpenStorage> {
    let dir = options.running.dir.as_ref().filter(|dir| scheme(dir).is_some() && scheme(out).is_none());
    if dir.is_some() && out.is_absolute() {
        return Err(Error::invalid("with --dir s3://, --out is the store's name inside that prefix"));
    }
    let out = dir.map_or_else(|| out.to_owned(), |dir| dir.join(out));
    // Other tools take that to mean "into", and here --force would replace all that is there.
    if scheme(&out).is_some() && out.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(Error::invalid(
            "--out ends in a slash; name the store itself, as in s3://bucket/datasets/mine.zarr",
        ));
    }
    Storage::new(&out, options.running.local_dir(), options.running.s3_endpoint.as_deref(), options.running.s3_latency)?
        .open()
}

/// Lowers `--memory` to a quarter of any limit on address space, which the program, its threads and every mapped file
/// count against too.
fn within_address_space(options: &Options) -> Options {
    let mut options = options.clone();
    if let Some(limit) = limits::address_space() {
        options.data.memory = Some(options.data.memory().min(limit / 4));
    }
    options
}

pub(super) fn run(
    registry: &Registry,
    arguments: &Arguments,
    options: &Options,
    launch: Option<Launch>,
) -> Result<Exit> {
    options.refuse_grid("convert")?;
    let (Some(name), Some(out)) = (options.backend.first(), &options.running.out) else {
        return Err(Error::invalid("convert needs --backend, and --out for the store to make"));
    };
    let backend = registry.get(name)?;
    if let Some(option) = options.layout.option.iter().find(|option| option.backend != *name) {
        return Err(Error::invalid(format!("--option {}.{} has no effect on {name}", option.backend, option.key)));
    }
    limits::supervise(|| open_storage(out, options).iter().for_each(|storage| Output::sweep_beside(&storage.root)))?;
    let options = &within_address_space(options);
    if let Some(&threads) = options.layout.threads.first() {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads as usize)
            .build_global()
            .context(|| "cannot start the threads")?;
    }
    let backend = &backend.in_interpreter(options.running.python.as_deref());
    if let Some(format) = backend.as_python().and(backend.format()) {
        let instead =
            |error| Error::invalid(format!("{name}: {error}; or --backend {} writes the same store", format.name()));
        backend.version().map_err(instead)?;
    }
    let job = arguments.job.or(launch.map(|launch| Job { index: launch.rank as u64, count: launch.size as u64 }));
    if let Some(launch) = launch.filter(|_| arguments.job.is_none()) {
        launch.refuse_shell()?;
        say!("This job writes only its share of the shards: {launch}");
    }
    if job.is_some() && options.running.s3_endpoint.as_deref() == Some("embedded") {
        return Err(Error::invalid("jobs cannot share the embedded server, since each would start its own"));
    }
    interrupt::catch()?;
    let storage = open_storage(out, options)?;
    convert(backend, &storage, job, arguments, options).map_err(|error| storage.redact(error))
}

/// In a run, a layout that the backend refuses is a row. Here it is all that the user asked for.
fn as_bad_usage(error: Error) -> Error {
    if error.kind() == ErrorKind::Unsupported { Error::invalid(error) } else { error }
}

fn convert(
    backend: &Backend,
    storage: &OpenStorage,
    job: Option<Job>,
    arguments: &Arguments,
    options: &Options,
) -> Result<Exit> {
    let name = backend.name();
    let out = &storage.root;
    let inputs = options.request()?.as_ref().map(DataRequest::inputs).unwrap_or_default();
    let output = Output::new(out, arguments.force, job.is_some(), &inputs)?;
    let mut source = plan::open_rows(options, true)?;
    if !backend.keeps_packing() {
        source.unpack().iter().for_each(|note| say!("{note}"));
    }

    let seed = options.data.seed.first().copied().unwrap_or(0);
    let parts = match &arguments.split {
        Some(split) => {
            split.apply(source.rows(), seed)?.into_iter().map(|(name, rows)| (Some(name), Some(rows))).collect()
        }
        None => vec![(None, None)],
    };
    let (row_size, mut targets) = (source.row_size()?, Vec::new());
    let (memory, scratch) = (options.data.memory(), options.running.local_dir());
    let mut is_streamed = false;
    for (part, rows) in parts {
        let params = plan::single_layout(
            options,
            source.fields(),
            rows.as_ref().map_or(source.rows(), |rows| rows.len() as u64),
            row_size,
        )?;
        // Batches here hold whole chunks and shards, whatever `--batch` says.
        let mut spec =
            Spec { batch: None, grows: options.workload == [Workload::Append], ..params.spec(out, source.fields()) };
        if options.layout.tuning.is_empty() && matches!(backend, Backend::BuiltIn(_)) {
            // It writes the store that `tuned` does, and sooner.
            spec.tuning = Tuning::Direct;
        }
        let settings = backend.settings(&spec).context(|| name).map_err(as_bad_usage)?;
        let batching = Batching::new(backend, &spec, &settings, params.library.batch, row_size, (memory, &scratch))?;
        console::warn(batching.warning.as_slice());
        if job.is_some() && !Job::suits(backend, &spec) {
            return Err(Error::invalid(format!(
                "--job and MPI ranks need shards that stand alone, as in webdataset and tfrecord, and {name} has none"
            )));
        }
        is_streamed |= settings.standalone_shard_rows.is_some() || settings.cannot_seek.is_some();
        let order =
            arguments.shuffle.unwrap_or(is_streamed && source.is_unordered()).then(|| Order::new(spec.rows, seed));
        targets.push(Target { name: part, rows, order, spec, batching });
    }
    if arguments.shuffle.is_none() && targets[0].order.is_some() {
        say!("The rows are shuffled, since {name} is read as a stream; --shuffle=false keeps them by class");
    } else if is_streamed && arguments.shuffle.is_none() && source.is_sorted_by_class() {
        say!(
            "warning: the rows are sorted by class, and {name} is read as a stream, so a shuffle buffer will give batches \
             of one or two classes; add --shuffle"
        );
    }
    for line in convert::meaning::fate(backend, &targets[0].spec, &source.meaning()) {
        say!("{line}");
    }
    backend.setup()?;

    let origin = Origin::new(options.data.arguments(), &inputs);
    let mut conversion = Conversion { backend, source, origin, targets, output, job, memory, scratch };
    let share = conversion.rows();
    let bar = runner::progress_bar(share * 2);
    let converted = conversion.run(&bar);
    bar.finish_and_clear();
    let rows = converted?;

    if rows < share {
        console::print(format!("Kept this job's finished shards, with {}", text::counted(share - rows, "row")))?;
    }
    if rows == 0 {
        return console::print("This job has no shards to write.").map(|()| Exit::Fine);
    }
    let size = job.is_none().then(|| store::size(&conversion.output.location())).transpose()?;
    let size = size
        .map(|(bytes, files)| format!(": {} in {}", text::bytes(bytes), text::counted(files, "file")))
        .unwrap_or_default();
    console::print(format!("Wrote and verified {} as {name} at {out}{size}", text::counted(rows, "row")))?;
    if let Some(job) = job.filter(|_| share < conversion.source.rows()) {
        let all = text::count(conversion.source.rows());
        console::print(format!(
            "That is job {}/{}. The store has its {all} rows once every job has run.",
            job.index, job.count
        ))?;
    }
    for target in &conversion.targets {
        target
            .name
            .as_ref()
            .map(|part| console::print(format!("  {part}: {}", text::counted(target.spec.rows, "row"))))
            .transpose()?;
    }
    if !conversion.source.classes().is_empty() {
        console::print(format!("The labels' names are in {}", conversion.output.classes()))?;
    }
    if storage.server.is_some() {
        console::print(format!("The embedded server has ended, and its copy is at {}", storage.keep(out).display()))?;
    }
    Ok(Exit::Fine)
}
