//! A backend of your own, with the whole command line around it.
//!
//! ```text
//! cargo run --release --example own_backend -- run --backend raw,rows
//! cargo test --example own_backend
//! ```

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::process::ExitCode;

use arraybench::{ArrayBackend, Batch, BatchMut, Field, Harness, Reader, Result, Spec, Writer};

/// One file that holds each row's fields side by side.
struct Rows;

impl ArrayBackend for Rows {
    fn name(&self) -> &'static str {
        "rows"
    }

    fn version(&self) -> Result<String> {
        Ok("1".to_owned())
    }

    // The default `check` refuses codecs, shards, split rows, bytes fields, options and S3 for us.

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        Ok(Box::new(RowWriter(BufWriter::with_capacity(1 << 18, File::create_new(spec.path()?)?))))
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        let sizes = spec.fields().iter().filter_map(Field::row_size).collect();
        Ok(Box::new(RowReader { file: File::open(spec.path()?)?, sizes }))
    }
}

struct RowWriter(BufWriter<File>);

impl Writer for RowWriter {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        for row in 0..batch.rows() {
            for column in batch.columns() {
                self.0.write_all(column.row(row))?;
            }
        }
        // Each batch is handed over before the next. The fsync is the harness's job.
        Ok(self.0.flush()?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

struct RowReader {
    file: File,
    sizes: Vec<usize>,
}

impl Reader for RowReader {
    fn read(&mut self, rows: Range<u64>, out: &mut BatchMut) -> Result<()> {
        let row_size: usize = self.sizes.iter().sum();
        let mut bytes = vec![0; row_size * rows.clone().count()];
        self.file.read_exact_at(&mut bytes, rows.start * row_size as u64)?;
        for mut row in bytes.chunks(row_size) {
            for (column, &size) in out.columns_mut().iter_mut().zip(&self.sizes) {
                let (value, rest) = row.split_at(size);
                column.push(value)?;
                row = rest;
            }
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    Harness::new().backend(Rows).main()
}

#[test]
fn conforms() -> Result<()> {
    arraybench::check_conformance(&Rows, &std::env::temp_dir())
}
