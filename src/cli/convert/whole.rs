//! A conversion that takes a dataset's arrays or columns as they are.

use std::sync::Arc;

use super::setting::{Setting, as_bad_usage};
use crate::backend::{Layout, Spec};
use crate::base::console::{self, say};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::base::values::Sides;
use crate::convert::{self, Job, Output, Plan, WholeConversion};
use crate::data::{Dtype, Field, Loss};
use crate::formats::tables::TableCopy;
use crate::formats::tree::changes::{Changes, Wanted};
use crate::formats::{Backend, Format, hdf5, zarr};
use crate::plan::Options;
use crate::source::WholeInput;
use crate::workload::Workload;

const ZARR_FORMAT: &str = "format";

/// Whether the options say nothing of rows, or of how a library is to be given them.
pub(super) fn allows(options: &Options) -> bool {
    let layout = &options.layout;
    options.data.takes_arrays_whole()
        && layout.batch.is_empty()
        && layout.tuning.is_empty()
        && layout.option.iter().all(|option| option.key == ZARR_FORMAT)
        && options.workload != [Workload::Append]
}

/// The layout that the options ask for, if the backend has such layouts.
fn changes(backend: &Backend, setting: &Setting) -> Result<Changes> {
    let given = &setting.options.layout;
    let wanted = |sides: Option<&Option<Sides>>| {
        sides.map_or(Wanted::Unchanged, |sides| sides.clone().map_or(Wanted::Without, Wanted::Shape))
    };
    let changes = Changes {
        chunk: wanted(given.chunk.first().map(|chunk| &chunk.0)),
        shard: wanted(given.shard.first().map(|shard| &shard.0)),
        codec: given.codec.first().copied(),
        filter: given.filter.first().copied(),
    };
    // The backend judges the same layout for one integer.
    let layout = Layout {
        chunk: vec![1],
        shard: matches!(changes.shard, Wanted::Shape(_)).then(|| vec![1]),
        contiguous: changes.chunk == Wanted::Without,
        codec: changes.codec.unwrap_or_default(),
        filter: changes.filter.unwrap_or_default(),
    };
    let plain = Spec::plain(&setting.storage.root, &[Field::array(Field::IMAGE, Dtype::I32, &[])], 1);
    let spec = Spec { layout, options: given.library_options(backend.name()).remove(0), ..plain };
    backend.settings(&spec).context(|| backend.name()).map_err(as_bad_usage).map(|_| changes)
}

pub(super) struct Planned {
    plan: Plan,
    format: &'static dyn Format,
    is_copy: bool,
    /// All that decides the store besides its source.
    layout: String,
    losses: Vec<Arc<Loss>>,
}

/// `None` if the backend can take this input only as rows.
pub(super) fn plan(
    input: &WholeInput,
    backend: &Backend,
    output: &Output,
    setting: &Setting,
) -> Result<Option<Planned>> {
    let name = backend.name();
    let &Backend::BuiltIn(format) = backend else { return Ok(None) };
    if !["hdf5", "zarr", "parquet", "arrow"].contains(&name) {
        return Ok(None);
    }
    let changes = &changes(backend, setting)?;
    let version = setting.options.layout.option.first().map(|option| &option.values[0]);
    // Version 2 has no shards, which only a copy must keep to.
    let may_be_old = input.to_copy(name).is_some() || !matches!(changes.shard, Wanted::Shape(_));
    let is_v2 = version.map_or(input.is_old_zarr() && may_be_old, |version| version == "2");
    let keeps_version = is_v2 == input.is_old_zarr() || name != "zarr";
    let original = input.to_copy(name).filter(|_| keeps_version && setting.bounds.is_empty());
    let mut losses = Vec::new();
    let mut tree = |keeps_images| {
        let Some(mut tree) = input.tree(keeps_images)? else { return Ok(None) };
        losses = tree.allow(setting.bounds, name, changes.codec)?;
        Ok::<_, Error>(Some(tree))
    };
    let plan = match (name, original) {
        ("hdf5", Some(path)) => {
            Some(Plan::Arrays(hdf5::copy::plan(path, changes, &output.folder().address()).in_input(path)?))
        }
        ("zarr", Some(path)) => Some(Plan::Arrays(zarr::copy::plan(path, changes).in_input(path)?)),
        ("hdf5", None) => tree(false)?.map(|tree| hdf5::tree::plan(tree, changes)).transpose()?.map(Plan::Arrays),
        ("zarr", None) => {
            tree(keeps_version)?.map(|tree| zarr::tree::plan(tree, changes, is_v2)).transpose()?.map(Plan::Arrays)
        }
        _ => {
            let copy = input
                .table(name, changes)?
                .map(|table| TableCopy::plan(table, name, changes, &setting.options.running.local_dir()));
            copy.transpose()?.map(Box::new).map(Plan::Table)
        }
    };
    Ok(plan.map(|plan| Planned {
        plan,
        format,
        is_copy: original.is_some(),
        layout: format!("{changes:?} {is_v2}"),
        losses,
    }))
}

pub(super) fn convert(planned: Planned, input: &WholeInput, output: Output, setting: &Setting) -> Result<()> {
    let Planned { plan, format, is_copy, layout, losses } = planned;
    let options = setting.options;
    plan.notes().iter().for_each(|note| say!("{}", text::printable(note)));
    let conversion = WholeConversion {
        plan,
        format,
        inputs: options.request()?.unwrap_or_default().files()?,
        origin: setting.origin(),
        layout,
        classes: input.classes()?,
        output,
        job: setting.job.unwrap_or(Job::ALL),
        memory: options.data.memory(),
        scratch: options.running.local_dir(),
    };
    setting.admit_jobs(format.name(), conversion.has_parts())?;
    let (ending, kept) = convert::with_progress(|bar| conversion.run(bar)).map_err(as_bad_usage)?;
    if kept > 0 {
        console::print(format!("Kept {} that an earlier run had written", text::counted(kept as u64, "part")))?;
    }
    if !setting.is_published(&ending)? {
        return Ok(());
    }
    let what = if is_copy { "a copy" } else { "the dataset" };
    let size = Setting::size_of(&conversion.output)?;
    console::print(format!("Wrote and verified {what} as {} at {}{size}", format.name(), setting.storage.root))?;
    setting.conclude(&conversion.output, !conversion.classes.is_empty(), &conversion.plan.in_words(), &losses)
}
