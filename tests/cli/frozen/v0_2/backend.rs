//! An outside backend, written against release 0.2. It uses every public item that release 0.1 lacks.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use arraybench::{
    ArrayBackend, Batch, BatchMut, Codec, Dtype, Error, Feature, Field, Filter, Reader, Result, Spec, Writer,
    check_conformance,
};

const FEATURES: [Feature; 7] = [
    Feature::Filters,
    Feature::Contiguous,
    Feature::SplitFields,
    Feature::Appends,
    Feature::Text,
    Feature::Ragged,
    Feature::Snappy,
];

/// A file for each row of each field. It is shown every layout, and takes the plain ones.
struct Growing;

/// The store's folder, and the rows that are still to be written.
struct Store(PathBuf, Range<u64>);

impl Store {
    fn file(&self, field: &Field, row: u64) -> PathBuf {
        self.0.join(format!("{}-{row}", field.name()))
    }
}

impl ArrayBackend for Growing {
    fn name(&self) -> &'static str {
        "growing"
    }

    fn version(&self) -> Result<String> {
        Ok("2".to_owned())
    }

    fn accepts(&self, feature: Feature) -> bool {
        FEATURES.contains(&feature)
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        if let Some((key, _)) = spec.options().next() {
            return Err(Error::invalid(format!("there is no option {key}")));
        }
        let first = &spec.fields()[0];
        match (spec.filter(first), spec.codec()) {
            (Filter::None, Codec::None) if spec.shard(first).is_none() && spec.chunk(first)[1..] == *first.shape() => {
                Ok(BTreeMap::from([("contiguous".to_owned(), spec.is_contiguous().to_string())]))
            }
            (Filter::Shuffle | Filter::BitShuffle, _) => Err(Error::unsupported("no shuffle")),
            (Filter::Delta | Filter::DeltaShuffle | Filter::DeltaBitShuffle, _) => Err(Error::unsupported("no delta")),
            (_, Codec::Snappy) => Err(Error::unsupported("no snappy")),
            _ => Err(Error::unsupported("only plain rows")),
        }
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        self.extend(spec, 0..spec.rows())
    }

    fn extend(&self, spec: &Spec, rows: Range<u64>) -> Result<Box<dyn Writer>> {
        fs::create_dir_all(spec.path()?)?;
        Ok(Box::new(Store(spec.path()?.to_owned(), rows)))
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Store(spec.path()?.to_owned(), 0..0)))
    }
}

impl Writer for Store {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        for index in 0..batch.rows() {
            let row = self.1.next().ok_or_else(|| Error::failed("too many rows"))?;
            for column in batch.columns() {
                let (field, value) = (column.field(), column.row(index));
                let ragged: Option<(Dtype, &[u64])> = field.ragged();
                assert!(ragged.is_none_or(|(dtype, _)| value.len().is_multiple_of(dtype.size())));
                assert!(!field.is_text() || str::from_utf8(value).is_ok());
                fs::write(self.file(field, row), value)?;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        if self.1.is_empty() { Ok(()) } else { Err(Error::failed("rows are missing")) }
    }
}

impl Reader for Store {
    fn read(&mut self, rows: Range<u64>, out: &mut BatchMut) -> Result<()> {
        for column in out.columns_mut() {
            for row in rows.clone() {
                column.push(&fs::read(self.file(column.field(), row))?)?;
            }
        }
        Ok(())
    }
}

#[test]
fn it_conforms() {
    check_conformance(&Growing, &std::env::temp_dir()).unwrap();
}

#[test]
fn the_new_data_types_keep_their_forms() {
    let text = r#"[{"name":"tokens","shape":[],"ragged":{"dtype":"u16","shape":[2]}},"snappy","delta+shuffle","text"]"#;
    let parsed: (Field, Codec, Filter, Feature) = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&parsed).unwrap(), text);
    assert_eq!(parsed.0.ragged(), Some((Dtype::U16, &[2][..])));
    assert_eq!(("delta+shuffle".parse::<Filter>().unwrap(), Filter::default().to_string()), (parsed.2, "none".into()));
}
