//! Writing and reading a store through Python, batch by batch and untimed. `python/arraybench/worker/transfer.py` is the
//! other end.

use std::ops::Range;
use std::path::PathBuf;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::process::out_of_turn;
use super::{Imports, Process, PythonBackend, Reply};
use crate::backend::{Reader, Spec, Writer};
use crate::base::error::{Context, Error, Result};
use crate::data::{Batch, BatchMut, Column};
use crate::sys::clock::Deadline;

/// A process that has accepted the layout, and the order that starts its work on the store.
fn start(backend: &PythonBackend, spec: &Spec, verb: &str) -> Result<(Process, Reply<Value>)> {
    let path = spec.location.address();
    let store =
        path.to_str().ok_or_else(|| Error::invalid(format!("Python needs a UTF-8 path: {}", path.display())))?;
    let mut process = backend.start(Imports::ToWork, spec.location.object())?;
    backend.check_in(&mut process, spec, Deadline::never())?;
    let reply = process.ask(&json!({verb: {"store": store}}), Deadline::never())?;
    Ok((process, reply))
}

pub(super) fn create(backend: &PythonBackend, spec: &Spec) -> Result<Box<dyn Writer>> {
    let (process, reply) = start(backend, spec, "create")?;
    Ok(Box::new(PythonWriter { process, reply }))
}

pub(super) fn open(backend: &PythonBackend, spec: &Spec) -> Result<Box<dyn Reader>> {
    Ok(Box::new(PythonReader(start(backend, spec, "open")?.0)))
}

struct PythonWriter {
    process: Process,
    /// Python's last reply. It asks for each batch, and is done after the last.
    reply: Reply<Value>,
}

/// The lengths by which a column's bytes are split: the whole column's for an array field, and else each row's.
fn sizes(column: &Column) -> Vec<usize> {
    match column.field().dtype() {
        Some(_) => vec![column.bytes().len()],
        None => (0..column.rows()).map(|row| column.row(row).len()).collect(),
    }
}

impl Writer for PythonWriter {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        let Reply::Next {} = self.reply else { return Err(out_of_turn()) };
        let order = json!({"batch": {"sizes": batch.columns().iter().map(sizes).collect_vec()}});
        let payload = batch.columns().iter().map(Column::bytes).collect_vec();
        self.reply = self.process.ask_with(&order, &payload, Deadline::never())?;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        if let Reply::Done(_) = self.reply { Ok(()) } else { Err(out_of_turn()) }
    }
}

struct PythonReader(Process);

/// A batch that Python has read.
#[derive(Deserialize)]
struct Fetched {
    /// A file in memory with the columns, one after another.
    file: PathBuf,
    /// For each column, as [`sizes`] gives them.
    sizes: Vec<Vec<usize>>,
}

impl Reader for PythonReader {
    /// A backend that only streams gives its next rows, whichever they are.
    fn read(&mut self, rows: Range<u64>, out: &mut BatchMut) -> Result<()> {
        let order = json!({"fetch": {"start": rows.start, "stop": rows.end}});
        let Fetched { file, sizes } = self.0.answer(&order, Deadline::never())?;
        let bytes = std::fs::read(&file).at(&file)?;
        let mut rest = &bytes[..];
        for (column, sizes) in out.columns_mut().iter_mut().zip(sizes) {
            for size in sizes {
                let value = rest.split_off(..size).ok_or_else(out_of_turn)?;
                match column.field().dtype() {
                    Some(_) => column.bytes_mut().copy_from_slice(value),
                    None => column.push(value)?,
                }
            }
        }
        Ok(())
    }
}
