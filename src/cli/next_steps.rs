//! The end of the advice: the command that writes the winning layout, and the Python that opens it.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::backend::Spec;
use crate::base::error::Result;
use crate::base::text;
use crate::data::Field;
use crate::formats::{Backend, Registry};
use crate::model::Params;
use crate::model::record::Record;
use crate::plan::Options;
use crate::report::rows_or_shape;
use crate::storage::Location;

/// A flag and its value as a shell takes them. A value that looks like a flag is joined to its own.
fn quoted((flag, value): &(String, Option<String>)) -> String {
    match value.as_deref().map(shlex::try_quote) {
        Some(Ok(value)) if value.trim_start_matches(['\'', '"']).starts_with('-') => format!("--{flag}={value}"),
        Some(Ok(value)) => format!("--{flag} {value}"),
        _ => format!("--{flag}"),
    }
}

/// The `convert` command with which `writer` puts the winner's layout at `out`.
fn command(winner: &Record, writer: &Backend, params: &Params, options: &Options, out: &Location) -> Result<String> {
    let (layout, running, mut words) = (&params.layout, &options.running, options.data.arguments());
    let mut add = |flag: &str, value: String| words.push((flag.to_owned(), Some(value)));
    match writer.python_file() {
        Some(file) => {
            add("backend", file.display().to_string());
            running.python.iter().for_each(|python| add("python", python.display().to_string()));
        }
        None => add("backend", writer.name().to_owned()),
    }
    add("batch", layout.batch.to_string());
    if !winner.settings.has_no_chunks {
        add("chunk", rows_or_shape(&layout.chunk, params));
    }
    layout.shard.iter().for_each(|shard| add("shard", rows_or_shape(shard, params)));
    add("codec", layout.codec.to_string());
    layout.option.iter().for_each(|(key, value)| add("option", format!("{}.{key}={value}", writer.name())));
    options.layout.tuning.iter().for_each(|tuning| add("tuning", tuning.to_string()));
    if let Some(url) = running.s3_endpoint.clone()
        && !running.storage()?.is_embedded()
    {
        add("s3-endpoint", url);
    }
    add("out", out.to_string());
    Ok(format!("arraybench convert {}", words.iter().map(quoted).join(" ")))
}

/// The paragraphs for a dataset of `rows` rows of `fields`.
pub(super) fn of(
    winner: &Record,
    options: &Options,
    registry: &Registry,
    fields: &[Field],
    rows: u64,
) -> Result<Vec<String>> {
    let (reader, python) = (registry.get(&winner.case.backend)?, options.running.python.as_deref());
    // A peer's store is written by its format's Rust backend, which needs no Python.
    let writer = if reader.python_file().is_some() { reader } else { registry.get(winner.format())? };
    let (name, storage) = (format!("dataset.{}", writer.name()), options.running.storage()?);
    let copy = Location::Local(name.clone().into());
    let out = if storage.is_s3() { storage.address()?.join(&name) } else { copy.clone() };

    // Of a peer's options, those that its format's backend lacks do not change the store.
    let mut params = winner.case.params.clone();
    let plain = params.spec(&out, fields);
    params.layout.option.retain(|key, value| {
        let options = BTreeMap::from([(key.clone(), value.clone())]);
        writer.python().is_some() || writer.check(&Spec { options, ..plain.clone() }, None).is_ok()
    });
    let mut steps = vec![format!("To write it:\n  {}", command(winner, writer, &params, options, &out)?)];
    if !options.data.rows.is_empty() && options.request()?.is_some() {
        steps.push(format!(
            "That command converts only the first {} rows, since --rows made them the dataset. Leave --rows out to convert all.",
            text::count(rows)
        ));
    }

    let places = [
        (out, "To open it in Python:".to_owned()),
        (copy, format!("To open a copy in Python, once it is downloaded as {name}:")),
    ];
    steps.extend(places.into_iter().find_map(|(place, lead)| {
        let lines = reader.python_lines(&Spec { rows, ..params.spec(&place, fields) }, python)?;
        Some(format!("{lead}\n{}", lines.lines().map(|line| format!("  {line}")).join("\n")))
    }));
    Ok(steps)
}
