//! Writing a store through a backend in Python, which is sent the batches and verifies them itself.

use std::path::Path;

use indicatif::ProgressBar;
use itertools::Itertools;
use serde_json::{Value, json};

use super::feed::Feed;
use crate::backend::Spec;
use crate::base::error::{Error, Result};
use crate::data::Column;
use crate::formats::python::{PythonBackend, Reply};
use crate::sys::clock::Deadline;

/// The lengths by which Python splits a column's bytes: the whole column's for an array field, and
/// each row's for a bytes field.
fn sizes(column: &Column) -> Vec<usize> {
    match column.field().dtype() {
        Some(_) => vec![column.bytes().len()],
        None => (0..column.rows()).map(|row| column.row(row).len()).collect(),
    }
}

/// Writes all of the feed's target as `spec` says, calls `settle`, and reads it back.
pub(super) fn write(
    backend: &PythonBackend,
    python: Option<&Path>,
    spec: &Spec,
    feed: &mut Feed,
    settle: &dyn Fn() -> Result<()>,
    bar: &ProgressBar,
) -> Result<()> {
    let (mut process, deadline, path) = (backend.start(python)?, Deadline::never(), spec.path()?);
    backend.check_in(&mut process, spec, deadline)?;
    let store = path
        .to_str()
        .ok_or_else(|| Error::invalid(format!("Python needs a UTF-8 path, and {} is none", path.display())))?;
    let target = feed.target;
    let mut batches = target.batches(0..spec.rows);
    let mut reply = process.ask::<Value>(&json!({"convert": {"store": store}}), deadline)?;
    loop {
        reply = match reply {
            Reply::Next {} if let Some(rows) = batches.next() => {
                let values = feed.read(rows.clone())?;
                let (batch, count) = (values.batch(), rows.end - rows.start);
                let order = json!({"batch": {"rows": count, "sizes": batch.columns().iter().map(sizes).collect_vec()}});
                bar.inc(count);
                process.ask_with(&order, &batch.columns().iter().map(Column::bytes).collect_vec(), deadline)?
            }
            Reply::Sync {} => {
                settle()?;
                process.ask(&json!({"go": {}}), deadline)?
            }
            Reply::Done(_) => break,
            Reply::Next {} | Reply::Waiting {} => return Err(Error::failed("Python replied out of turn")),
        };
    }
    bar.inc(spec.rows);
    Ok(())
}
