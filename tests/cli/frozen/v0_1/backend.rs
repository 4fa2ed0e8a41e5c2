//! An outside backend, written against release 0.1. It uses every public item.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use arraybench::{
    ArrayBackend, Batch, BatchMut, Codec, Column, ColumnMut, Dtype, Element, Error, Field, Harness, Reader, Region,
    Result, Spec, Writer, check_conformance,
};

/// A file for each row of each field.
struct Loose;

struct Store {
    folder: PathBuf,
    written: u64,
    rows: u64,
}

impl Store {
    fn of(spec: &Spec) -> Result<Box<Self>> {
        Ok(Box::new(Self { folder: spec.path()?.to_owned(), written: 0, rows: spec.rows() }))
    }

    fn file(&self, field: &Field, row: u64) -> PathBuf {
        self.folder.join(format!("{}-{row}", field.name()))
    }
}

impl ArrayBackend for Loose {
    fn name(&self) -> &'static str {
        "loose"
    }

    fn version(&self) -> Result<String> {
        Ok("1".to_owned())
    }

    fn setup(&self) -> Result<()> {
        std::env::current_dir().map(drop).map_err(Error::unavailable)
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        if let Some((key, _)) = spec.options().next() {
            return Err(Error::invalid(format!("there is no option {key}")));
        }
        let (first, url): (&Field, Option<String>) = (&spec.fields()[0], spec.url());
        let (chunk, shard): (Vec<u64>, Option<Vec<u64>>) = (spec.chunk(first), spec.shard(first));
        match spec.codec() {
            Codec::None if url.is_none() && shard.is_none() && chunk[1..] == *first.shape() => {}
            Codec::Zstd(level) | Codec::Gzip(level) | Codec::BloscZstd(level) | Codec::BloscLz4(level) => {
                return Err(Error::unsupported(format!("no level {}", u8::max(level, 1))));
            }
            codec if codec == Codec::Lz4 => return Err(Error::unsupported(codec)),
            _ => return Err(Error::unsupported("only plain rows in a folder")),
        }
        let (threads, tuned): (usize, bool) = (spec.threads(), spec.tuned());
        Ok(BTreeMap::from([("given".to_owned(), format!("{threads} {tuned} {:?}", spec.clone()))]))
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        fs::create_dir(spec.path()?)?;
        Ok(Store::of(spec)?)
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        Ok(Store::of(spec)?)
    }

    fn python(&self, spec: &Spec) -> Option<String> {
        Some(format!("row = open('{}').read()", spec.path().ok()?.display()))
    }
}

fn elements<T: Element>(column: &Column) -> Result<usize> {
    let view: ndarray::ArrayViewD<T> = column.view()?;
    Ok(view.len())
}

/// A column's size, worked out from its typed view.
fn size(column: &Column) -> Result<usize> {
    let Some(dtype) = column.field().dtype() else { return Ok(column.bytes().len()) };
    let count = match dtype {
        Dtype::U8 => elements::<u8>,
        Dtype::U16 | Dtype::F16 => elements::<u16>,
        Dtype::U32 => elements::<u32>,
        Dtype::U64 => elements::<u64>,
        Dtype::I8 => elements::<i8>,
        Dtype::I16 => elements::<i16>,
        Dtype::I32 => elements::<i32>,
        Dtype::I64 => elements::<i64>,
        Dtype::F32 => elements::<f32>,
        Dtype::F64 => elements::<f64>,
        _ => return Ok(column.bytes().len()),
    };
    Ok(count(column)? * dtype.size())
}

impl Writer for Store {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        for column in batch.columns() {
            assert_eq!(size(column)?, column.bytes().len());
            for index in 0..batch.rows() {
                fs::write(self.file(column.field(), self.written + index as u64), column.row(index))?;
            }
        }
        self.written += batch.rows() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        if self.written == self.rows { Ok(()) } else { Err(Error::failed("rows are missing")) }
    }
}

/// Appends the box `ranges` of an array of `shape`.
fn crop(bytes: &[u8], shape: &[u64], ranges: &[Range<u64>], out: &mut Vec<u8>) {
    let Some((extent, inner)) = shape.split_first() else { return out.extend(bytes) };
    for index in ranges[0].clone() {
        crop(bytes.chunks(bytes.len() / *extent as usize).nth(index as usize).unwrap(), inner, &ranges[1..], out);
    }
}

impl Reader for Store {
    fn read(&mut self, rows: Range<u64>, out: &mut BatchMut) -> Result<()> {
        self.gather(&rows.collect::<Vec<_>>(), out)
    }

    fn gather(&mut self, rows: &[u64], out: &mut BatchMut) -> Result<()> {
        for column in out.columns_mut() {
            for &row in rows {
                let bytes = fs::read(self.file(column.field(), row))?;
                assert!(column.field().row_size().is_none_or(|size| size == bytes.len()));
                column.push(&bytes)?;
            }
        }
        Ok(())
    }

    fn regions(&mut self, regions: &[Region], out: &mut BatchMut) -> Result<()> {
        let (column, mut boxes): (&mut ColumnMut, _) = (&mut out.columns_mut()[0], Vec::new());
        for ranges in regions.iter().map(Region::ranges) {
            for row in ranges[0].clone() {
                crop(&fs::read(self.file(column.field(), row))?, column.field().shape(), &ranges[1..], &mut boxes);
            }
        }
        column.bytes_mut().copy_from_slice(&boxes);
        Ok(())
    }
}

#[test]
fn it_conforms_and_a_harness_takes_it() {
    fn is_an_error<T: std::error::Error + Clone + Send + Sync + 'static>(_: &T) {}
    check_conformance(&Loose, &std::env::temp_dir()).inspect_err(is_an_error).unwrap();
    let _: fn() -> Harness = Harness::new;
    let _: fn(Harness) -> ExitCode = Harness::main;
    let _: fn(Harness, &str) -> ExitCode = Harness::bench;
    assert!(format!("{:?}", Harness::default().backend(Loose)).contains("loose"));
    assert_eq!(
        ("zstd:3".parse::<Codec>().unwrap(), "u8".parse::<Dtype>().unwrap().to_string()),
        (Codec::Zstd(3), "u8".into())
    );
}

#[test]
fn the_data_types_keep_their_serialised_forms() {
    let text = r#"[{"name":"image","dtype":"u8","shape":[2,3]},[[0,4],[1,2]],"zstd:3","f16"]"#;
    let parsed: (Field, Region, Codec, Dtype) = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&parsed).unwrap(), text);
}
