//! Generated datasets. Each row depends only on the seed and its number.

use rayon::prelude::*;

use super::{Conditions, Dataset, blobs, digits, radar, random};
use crate::base::error::{Error, Result};
use crate::base::seed::{Purpose, SeededRng};
use crate::base::text::{self, named_enum};
use crate::data::{Dtype, Field, Rows, TableBuilder, steps};

named_enum! {
    pub(crate) enum Generator as "generated data" {
        Random = "random",
        Digits = "digits",
        Radar = "radar",
        Blobs = "blobs",
    }
}

impl Generator {
    /// The rows, shape and dtype where the options give none.
    pub(crate) fn defaults(self) -> (u64, Vec<u64>, Dtype) {
        match self {
            Self::Random | Self::Digits => (70_000, vec![28, 28], Dtype::U8),
            Self::Radar => (240, vec![256, 256], Dtype::F32),
            Self::Blobs => (5_000, vec![10_000], Dtype::U8),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Labels {
    /// 0 to 9, at random.
    Classes,
    /// As in the CASIA-B gait dataset: people in order, each in every condition from every view.
    Identities,
}

const IDENTITIES: u64 = 124;
const CONDITIONS: [&str; 10] =
    ["nm-01", "nm-02", "nm-03", "nm-04", "nm-05", "nm-06", "bg-01", "bg-02", "cl-01", "cl-02"];
const VIEWS: u64 = 11;

/// Everything that decides a generated dataset.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GeneratedData {
    pub generator: Generator,
    pub rows: u64,
    /// The shape of one row. For `blobs`, the mean length of a row in bytes.
    pub shape: Vec<u64>,
    pub dtype: Dtype,
    pub seed: u64,
    pub labels: Labels,
    /// The memory budget in bytes.
    pub memory: u64,
}

impl GeneratedData {
    pub(crate) fn fields(&self) -> Vec<Field> {
        let image = Field::array(Field::IMAGE, self.dtype, &self.shape);
        let label = Field::array(Field::LABEL, Dtype::U8, &[]);
        match self.generator {
            Generator::Random | Generator::Digits => vec![image, label],
            Generator::Radar => vec![image],
            Generator::Blobs => vec![Field::bytes(Field::IMAGE, "bin"), Field::bytes("meta", "json"), label],
        }
    }

    /// The size of a row in bytes, on average.
    pub(super) fn row_size(&self) -> u64 {
        self.shape.iter().fold(self.dtype.size() as u64, |size, &extent| size.saturating_mul(extent)).saturating_add(1)
    }

    fn size(&self) -> u64 {
        self.row_size().saturating_mul(self.rows)
    }

    /// The number of rows after which the data repeats, if all of it would not fit in the memory budget. The distinct
    /// rows take half of the budget, and leave the other half for batches and verification. The period is odd, so that
    /// a chunk that a backend stores in the wrong place is unlikely to hold the expected rows and pass verification.
    pub(crate) fn period(&self) -> Option<u64> {
        (self.size() > self.memory).then(|| (self.memory / 2 / self.row_size()).saturating_sub(1) | 1)
    }

    /// The memory that the data takes, when it is written in batches of up to `batch` rows.
    pub(crate) fn footprint(&self, batch: u64) -> u64 {
        self.period().map_or(self.rows, |period| period + batch).saturating_mul(self.row_size())
    }

    /// Refuses what cannot be generated, or written in batches of `batch` rows within the budget.
    pub(crate) fn check(&self, batch: u64) -> Result<()> {
        let (name, shape) = (self.generator, text::shape(&self.shape));
        let problem = match name {
            Generator::Digits | Generator::Radar if self.shape.len() != 2 => {
                format!("--data {name} needs a --shape like 28x28, not {shape}")
            }
            Generator::Blobs if self.shape.len() != 1 || self.dtype != Dtype::U8 => {
                "--data blobs takes its mean length in bytes as --shape, and no --dtype".to_owned()
            }
            Generator::Radar if self.labels == Labels::Identities => {
                "--data radar has no identities for --workload pk".to_owned()
            }
            _ if self.size() > 1 << 50 => {
                format!("--rows {} of --shape {shape} are over the limit of 1 PiB", self.rows)
            }
            _ if self.period().is_some_and(|period| batch > period || self.row_size() > self.memory / 2) => format!(
                "a batch of {} of {shape} takes {}, over half of the memory budget of {}; lower --batch or raise --memory",
                text::counted(batch, "row"),
                text::bytes(batch.saturating_mul(self.row_size())),
                text::bytes(self.memory),
            ),
            _ => return Ok(()),
        };
        Err(Error::invalid(problem))
    }

    /// Which identity, condition and view a row shows, as one number.
    fn sequence(&self, row: u64) -> u64 {
        let sequences = IDENTITIES * CONDITIONS.len() as u64 * VIEWS;
        (u128::from(row) * u128::from(sequences) / u128::from(self.period().unwrap_or(self.rows))) as u64
    }

    fn push_row(&self, row: u64, rows: &mut Rows) {
        let mut stream = SeededRng::new(self.seed, Purpose::Row, row);
        let label = match self.labels {
            Labels::Classes => SeededRng::new(self.seed, Purpose::Label, row).below(10),
            Labels::Identities => self.sequence(row) / VIEWS / CONDITIONS.len() as u64,
        } as u8;
        let size = self.row_size() as usize - 1;
        match self.generator {
            Generator::Random => random::fill(&mut stream, self.dtype, rows.grow(0, size)),
            Generator::Digits => {
                self.dtype.fill(rows.grow(0, size), &digits::draw(&mut stream, label % 10, &self.shape));
            }
            Generator::Radar => return radar::fill(self.seed, row, &self.shape, self.dtype, rows.grow(0, size)),
            Generator::Blobs => {
                blobs::push(&mut stream, row, size, rows);
                return rows.push(2, &[label]);
            }
        }
        rows.push(1, &[label]);
    }

    pub(super) fn make(&self, numbers: impl Iterator<Item = u64>) -> Rows {
        let mut rows = Rows::new(&self.fields());
        numbers.for_each(|row| self.push_row(row, &mut rows));
        rows
    }

    /// Makes the data, for writing in batches of up to `batch` rows.
    pub(crate) fn generate(&self, batch: u64, mut go_on: impl FnMut() -> Result<()>) -> Result<Dataset> {
        let fields = self.fields();
        let period = self.period().unwrap_or(self.rows);
        let held = (period + batch).min(self.rows);
        let block = ((1 << 20) / self.row_size()).max(1);
        let mut table = TableBuilder::in_memory(&fields)?;
        for round in steps(0..held, block * 16) {
            go_on()?;
            let blocks: Vec<_> = steps(round, block).collect();
            let made = blocks.into_par_iter().map(|numbers| self.make(numbers.map(|row| row % period)));
            made.collect::<Vec<_>>().iter().try_for_each(|rows| table.push(&rows.batch()))?;
        }
        let condition = |row: u64| (self.sequence(row % period) / VIEWS % CONDITIONS.len() as u64) as u32;
        Ok(Dataset {
            table: table.repeat(self.rows, period)?,
            conditions: match self.labels {
                Labels::Classes => Conditions::default(),
                Labels::Identities => Conditions {
                    names: CONDITIONS.map(str::to_owned).to_vec(),
                    of_row: (0..self.rows).map(condition).collect(),
                },
            },
            missing: radar::missing(self.dtype).filter(|_| self.generator == Generator::Radar),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use sha2::{Digest, Sha256};

    use super::*;

    fn generated(generator: Generator, rows: u64) -> GeneratedData {
        let (_, shape, dtype) = generator.defaults();
        GeneratedData { generator, rows, shape, dtype, seed: 0, labels: Labels::Classes, memory: 1 << 30 }
    }

    #[test]
    fn digits_all_differ_and_compress_like_mnist() {
        let table = generated(Generator::Digits, 3000).generate(1, || Ok(())).unwrap().table;
        assert_eq!((0..3000).map(|row| table.value(0, row)).collect::<HashSet<_>>().len(), 3000);
        let images = table.batch(0..1000).columns()[0].bytes();
        let ratio = images.len() as f64 / zstd::bulk::compress(images, 3).unwrap().len() as f64;
        assert!((4.0..=5.5).contains(&ratio), "{ratio}");
    }

    /// Case ids name generated data by its seed, so its bytes must never change.
    #[test]
    fn generated_bytes_are_frozen() {
        let digest = |&generator: &Generator| {
            let table = generated(generator, 20).generate(1, || Ok(())).unwrap().table;
            let bytes: Vec<_> = table.batch(0..20).columns().iter().map(crate::data::Column::bytes).collect();
            hex::encode(&Sha256::digest(bytes.concat())[..4])
        };
        assert_eq!(
            Generator::ALL.iter().map(digest).collect::<Vec<_>>(),
            ["4b09b57e", "9f747e6a", "adeace05", "293e3a12"]
        );
    }

    #[test]
    fn data_over_the_budget_repeats_and_batches_cross_the_seam() {
        let generated = GeneratedData { memory: 785 * 200, ..generated(Generator::Random, 1000) };
        let (period, table) = (generated.period().unwrap(), generated.generate(30, || Ok(())).unwrap().table);
        assert!(generated.footprint(30) <= generated.memory);
        let across = table.batch(3 * period - 10..3 * period + 20);
        assert_eq!(across.columns()[0].row(10), table.value(0, 0));
        assert_ne!(table.value(0, 0), table.value(0, 1));
        assert!(generated.check(period + 1).unwrap_err().to_string().contains("--memory"));
    }

    #[test]
    fn identities_have_every_condition_from_eleven_views() {
        let generated =
            GeneratedData { labels: Labels::Identities, shape: vec![1], ..generated(Generator::Random, 13_640) };
        let data = generated.generate(1, || Ok(())).unwrap();
        let pairs: Vec<_> =
            (0..13_640).map(|row| (data.table.value(1, row)[0], data.conditions.of_row[row as usize])).collect();
        assert!(pairs.is_sorted());
        assert_eq!(pairs.chunk_by(|a, b| a == b).map(<[_]>::len).collect::<Vec<_>>(), [11; 1240]);
    }
}
