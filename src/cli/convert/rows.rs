//! A conversion that takes a dataset as rows of fields.

use std::sync::Arc;

use itertools::Itertools;

use super::setting::{Setting, as_bad_usage};
use crate::backend::{Spec, Tuning};
use crate::base::console::{self, say};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::base::values::or;
use crate::convert::{self, Batching, Conversion, Job, Order, Output, Split, Target};
use crate::data::{Bound, Loss};
use crate::formats::{Backend, FORM, NATIVE};
use crate::plan::{self, Options};
use crate::source::{DataRequest, RowStream};
use crate::workload::Workload;

/// The options, with the native form for a table unless they name one.
fn with_form(backend: &Backend, options: &Options) -> Result<(Options, bool)> {
    let name = backend.name();
    let mut options = options.clone();
    let is_table = matches!(backend, Backend::BuiltIn(_)) && ["parquet", "arrow"].contains(&name);
    options.backend = vec![name.to_owned()];
    if is_table && options.layout.option.iter().all(|option| option.key != FORM) {
        options.layout.option.push(format!("{name}.{FORM}={NATIVE}").parse()?);
    }
    let is_native_table =
        is_table && options.layout.option.iter().any(|option| option.key == FORM && option.values == [NATIVE]);
    Ok((options, is_native_table))
}

/// The rows, in the types that the backend has, and what they lose under `bounds`.
fn open(
    backend: &Backend,
    options: &Options,
    is_native_table: bool,
    bounds: &[Bound],
) -> Result<(RowStream, Vec<Arc<Loss>>)> {
    // With `--batch`, as in the commands of `advise`, the store has just the fields that were timed.
    let keeps_keys =
        options.layout.batch.is_empty() && backend.capabilities().varying_fields && backend.name() != "hdf5";
    let request = options.request()?.map(|request| DataRequest { is_converted: true, keeps_keys, ..request });
    let mut source = plan::open_rows(options, request)?;
    let RowStream::Files(files) = &mut source else { return Ok((source, Vec::new())) };
    let losses: Vec<_> = bounds.iter().map(|bound| files.round(bound)).try_collect()?;
    for loss in &losses {
        say!("{}", text::printable(&loss.note()));
    }
    let unpacked = if backend.keeps_packing() { Vec::new() } else { files.unpack() };
    let has_type =
        |values: &_, meaning: &_| matches!(backend, Backend::BuiltIn(format) if format.has_type(values, meaning));
    unpacked.iter().chain(&files.fit_types(has_type, backend.keeps_packing())).for_each(|note| say!("{note}"));
    if is_native_table {
        // Hugging Face's `ClassLabel` has no other type.
        files.widen_labels();
    }
    Ok((source, losses))
}

fn targets(
    backend: &Backend,
    source: &mut RowStream,
    split: Option<&Split>,
    shuffle: Option<bool>,
    setting: &Setting,
) -> Result<Vec<Target>> {
    let options = &setting.options.in_numbers(source.fields(), source.rows(), &source.meaning())?;
    let name = backend.name();
    let seed = options.data.seed.first().copied().unwrap_or(0);
    let parts = match split {
        Some(split) => {
            split.apply(source.rows(), seed)?.into_iter().map(|(name, rows)| (Some(name), Some(rows))).collect()
        }
        None => vec![(None, None)],
    };
    let row_size = source.row_size()?;
    let mut targets = Vec::new();
    let mut is_streamed = false;
    for (part, rows) in parts {
        let count = rows.as_ref().map_or(source.rows(), |rows| rows.len() as u64);
        let params = plan::single_layout(options, source.fields(), count, row_size)?;
        // Batches here hold whole chunks and shards, whatever `--batch` says.
        let mut spec = Spec {
            batch: None,
            grows: options.workload == [Workload::Append],
            classes: source.classes().to_vec(),
            ..params.spec(&setting.storage.root, source.fields())
        };
        if options.layout.tuning.is_empty() && matches!(backend, Backend::BuiltIn(_)) {
            // It writes the store that `tuned` does, and sooner.
            spec.tuning = Tuning::Direct;
        }
        let settings = backend.settings(&spec).context(|| name).map_err(as_bad_usage)?;
        let room = (options.data.memory(), &*options.running.local_dir());
        let batching = Batching::new(backend, &spec, &settings, params.library.batch, row_size, room)?;
        console::warn(batching.warning.as_slice());
        is_streamed |= settings.standalone_shard_rows.is_some() || settings.cannot_seek.is_some();
        let order = shuffle.unwrap_or(is_streamed && source.is_unordered()).then(|| Order::new(spec.rows, seed));
        targets.push(Target { name: part, rows, order, spec, batching });
    }
    if shuffle.is_none() && targets[0].order.is_some() {
        say!("The rows are shuffled, since {name} is read as a stream; --shuffle=false keeps them by class");
    } else if is_streamed && shuffle.is_none() && source.is_sorted_by_class() {
        say!(
            "warning: the rows are sorted by class, and {name} is read as a stream, so a shuffle buffer will give batches \
             of one or two classes; add --shuffle"
        );
    }
    Ok(targets)
}

pub(super) fn convert(
    backend: &Backend,
    output: Output,
    split: Option<&Split>,
    shuffle: Option<bool>,
    setting: &Setting,
) -> Result<()> {
    let (mut options, is_native_table) = with_form(backend, setting.options)?;
    if let Some(format) = backend.format().filter(|_| !setting.bounds.is_empty() && options.layout.codec.is_empty()) {
        let (codec, filter) = Loss::usual_coding(format.name());
        options.layout.codec = vec![codec];
        options.layout.filter = or(&options.layout.filter, filter);
    }
    let setting = &setting.with(&options);
    let (mut source, losses) = open(backend, &options, is_native_table, setting.bounds)?;
    let targets = targets(backend, &mut source, split, shuffle, setting)?;
    let meaning = source.meaning();
    if !meaning.variables.is_empty() && backend.meaning_files(&targets[0].spec, &meaning).is_none() {
        return Err(Error::invalid(format!(
            "{} has no place for {}, whose first dimension is not that of the rows; pass --ignore-columns {}, or convert to Zarr or HDF5",
            backend.name(),
            text::list(&meaning.variables, "and"),
            meaning.variables.join(",")
        )));
    }
    for line in convert::meaning::fate(backend, &targets[0].spec, &meaning) {
        say!("{line}");
    }
    // A job puts the shards of a record format straight into the store.
    let lone_job = setting.job.filter(|_| Job::suits(backend, &targets[0].spec));
    let mut conversion = Conversion {
        backend,
        source,
        origin: setting.origin(),
        targets,
        output,
        job: setting.job,
        memory: options.data.memory(),
        scratch: options.running.local_dir(),
    };
    setting.admit_jobs(backend.name(), conversion.has_parts())?;
    backend.setup()?;

    let share = conversion.rows();
    let (ending, written) = convert::with_progress(|bar| conversion.run(bar)).map_err(as_bad_usage)?;
    if written < share {
        console::print(format!("Kept {} that an earlier run had written", text::counted(share - written, "row")))?;
    }
    if !setting.is_published(&ending)? {
        return Ok(());
    }
    if lone_job.is_some() && written == 0 {
        return console::print("This job has no shards to write.");
    }
    let all = conversion.source.rows();
    let rows = text::counted(if lone_job.is_some() { written } else { all }, "row");
    let size = if lone_job.is_some() { String::new() } else { Setting::size_of(&conversion.output)? };
    console::print(format!("Wrote and verified {rows} as {} at {}{size}", backend.name(), setting.storage.root))?;
    if let Some(Job { index, count }) = lone_job.filter(|_| share < all) {
        console::print(format!(
            "That is job {index}/{count}. The store has its {} rows once every job has run.",
            text::count(all)
        ))?;
    }
    for (part, target) in conversion.targets.iter().filter_map(|target| Some((target.name.as_ref()?, target))) {
        console::print(format!("  {part}: {}", text::counted(target.spec.rows, "row")))?;
    }
    let fields = text::list(&conversion.source.fields().iter().map(crate::data::Field::name).collect_vec(), "and");
    let has_meaning = meaning.in_words().is_some() && convert::meaning::is_compared(backend, &setting.storage.root);
    let more = if has_meaning { ", with their dimensions, coordinates and attributes" } else { "" };
    setting.conclude(
        &conversion.output,
        !conversion.source.classes().is_empty(),
        &format!("{rows} of {fields}{more}"),
        &losses,
    )
}
