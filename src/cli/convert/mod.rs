//! `arraybench convert`.

mod rows;
mod setting;
mod upload;
mod whole;

use std::path::Path;

use self::setting::Setting;
use super::Exit;
use crate::base::console::say;
use crate::base::error::{Context, Error, Result};
use crate::convert::{Job, Output, Split};
use crate::data::Bound;
use crate::formats::Registry;
use crate::plan::Options;
use crate::source::WholeInput;
use crate::storage::{EMBEDDED, OpenStorage, scheme, widen_pool};
use crate::sys::cluster::Launch;
use crate::sys::{interrupt, limits};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Do only job I's share, counting from 0; for Zarr, and for formats in shards [default: the MPI rank]
    #[arg(long, value_name = "I/N", value_parser = job)]
    job: Option<Job>,
    /// Put each row in one of several stores inside --out, at random: train=0.8,test=0.2
    #[arg(long, value_name = "NAME=SHARE,...")]
    split: Option<Split>,
    /// Write the rows in a random order, which follows from --seed [default: for class folders in a format that streams]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    shuffle: Option<bool>,
    /// The error to allow in an array, as tas=0.01 or tas=0.1%; add :packed or :rounded to say how [default: none]
    #[arg(long, value_delimiter = ',', value_name = "NAME=BOUND")]
    max_error: Vec<Bound>,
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
    options.running.storage_at(&out)?.open()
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

/// Converts the dataset as a whole where the options and its form allow that, and else as rows.
fn convert(registry: &Registry, arguments: &Arguments, setting: &Setting) -> Result<()> {
    let options = setting.options;
    let keeps_rows = arguments.split.is_none() && arguments.shuffle != Some(true) && whole::allows(options);
    let input =
        options.request()?.filter(|_| keeps_rows).map(|request| WholeInput::find(&request)).transpose()?.flatten();
    let name = options.backend.first().map(String::as_str).or_else(|| input.as_ref()?.backend()).ok_or_else(|| {
        Error::invalid(
            "convert needs --backend, unless it copies all of an HDF5, NetCDF, Zarr, Parquet or Arrow dataset",
        )
    })?;
    let backend = registry.get(name)?.in_interpreter(options.running.python.as_deref());
    if let Some(option) = options.layout.option.iter().find(|option| option.backend != name) {
        return Err(Error::invalid(format!("--option {}.{} has no effect on {name}", option.backend, option.key)));
    }
    if let Some(format) = backend.as_python().and(backend.format()) {
        let instead =
            |error| Error::invalid(format!("{name}: {error}; or --backend {} writes the same store", format.name()));
        backend.version().map_err(instead)?;
    }
    if let Some(bound) = setting.bounds.first().filter(|_| !backend.keeps_packing()) {
        return Err(bound.refusal(format!("only Zarr and HDF5 can record a bound, and {name} is neither")));
    }
    let write = |setting: &Setting| {
        let output = setting.output(arguments.force)?;
        let planned = input.as_ref().map(|input| whole::plan(input, &backend, &output, setting)).transpose()?.flatten();
        match planned.zip(input.as_ref()) {
            Some((planned, input)) => whole::convert(planned, input, output, setting),
            None => rows::convert(&backend, output, arguments.split.as_ref(), arguments.shuffle, setting),
        }
    };
    let is_hdf5 = backend.format().is_some_and(|format| format.name() == "hdf5");
    match setting.storage.root.object() {
        Some(object) if is_hdf5 && arguments.split.is_none() => upload::after(write, object, setting),
        _ => write(setting),
    }
}

pub(super) fn run(
    registry: &Registry,
    arguments: &Arguments,
    options: &Options,
    launch: Option<Launch>,
) -> Result<Exit> {
    options.refuse_grid("convert")?;
    options.admit(&arguments.max_error)?;
    let out =
        options.running.out.as_ref().ok_or_else(|| Error::invalid("convert needs --out, for the store to make"))?;
    limits::supervise(|| open_storage(out, options).iter().for_each(|storage| Output::sweep_beside(&storage.root)))?;
    let options = &within_address_space(options);
    if let Some(&threads) = options.layout.threads.first() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads as usize);
        pool.build_global().context(|| "cannot start the threads")?;
    } else if options.running.reads_bucket || scheme(out).is_some() {
        widen_pool();
    }
    let job = arguments.job.or(launch.map(|launch| Job { index: launch.rank as u64, count: launch.size as u64 }));
    if let Some(launch) = launch.filter(|_| arguments.job.is_none()) {
        launch.refuse_shell()?;
        say!("This job writes only its share of the store: {launch}");
    }
    if job.is_some() && options.running.s3_endpoint.as_deref() == Some(EMBEDDED) {
        return Err(Error::invalid("jobs cannot share the embedded server, since each would start its own"));
    }
    interrupt::catch()?;
    let storage = &open_storage(out, options)?;
    convert(registry, arguments, &Setting::new(options, storage, job, &arguments.max_error)?)
        .map_err(|error| storage.redact(error))?;
    Ok(Exit::Fine)
}
