//! Advice under `--max-error`: the samples as each method leaves them, and how size weighs against speed.

use itertools::Itertools;

use super::candidate::Candidate;
use super::own_files;
use super::question::{Question, Variant};
use crate::base::error::Result;
use crate::base::text;
use crate::data::{Batch, Bound, Codec, Coding, Column, Field, Filter, Loss, Method, Table};
use crate::data::{DEFAULT_FIELD, TableBuilder, aligned, compress};
use crate::model::advice::Language;
use crate::plan::{Data, Sample};
use crate::source::Dataset;

/// The bytes of a sample that are changed at once.
const STEP: u64 = 4 << 20;

/// The rows of `table` in steps.
fn batches(table: &Table) -> impl Iterator<Item = Batch<'_>> {
    aligned(0..table.rows(), (STEP * table.rows() / table.size().max(1)).max(1)).map(|rows| table.batch(rows))
}

/// `table` with each loss on the field of its number.
fn changed(table: &Table, losses: &[(usize, Loss)]) -> Result<Table> {
    let mut fields = table.fields().to_vec();
    for (index, loss) in losses {
        fields[*index] = Field::array(fields[*index].name(), loss.dtype, fields[*index].shape());
    }
    let mut builder = TableBuilder::in_memory(&fields)?;
    for batch in batches(table) {
        let mut columns = batch.columns().to_vec();
        let new: Vec<_> = losses.iter().map(|(index, loss)| loss.apply(columns[*index].bytes())).try_collect()?;
        for ((index, _), bytes) in losses.iter().zip(&new) {
            columns[*index] = Column::new(&fields[*index], bytes, &[]);
        }
        builder.push(&Batch::new(columns))?;
    }
    builder.finish()
}

/// The compressed size of the first field.
fn compressed(table: &Table) -> Result<f64> {
    let coding = Coding::new(Codec::BloscZstd(3), Filter::None, &table.fields()[DEFAULT_FIELD]);
    let size = |batch: Batch| Ok(compress::encode(coding, batch.columns()[DEFAULT_FIELD].bytes())?.len() as f64);
    batches(table).map(size).sum()
}

impl Question {
    /// Refuses bounds that no trial could show, before the samples are read.
    pub(super) fn check_bounds(&self) -> Result<()> {
        let Some(first) = self.bounds.first() else { return Ok(()) };
        self.bounds.iter().try_for_each(|bound| Loss::of_field(bound, &self.fields, &self.meaning).map(drop))?;
        let read = self.fields[DEFAULT_FIELD].name();
        if self.regions.is_some() && !self.bounds.iter().any(|bound| bound.is_for(read)) {
            return Err(first
                .refusal(format!("regions are read of {read} alone; name the other as --data FILE:{}", first.name)));
        }
        Ok(())
    }

    /// Why the advised command could not pack, or its reader not unpack.
    fn against_packing(&self) -> Result<Option<&'static str>> {
        Ok(if self.goal.reader != Language::Xarray {
            Some("only --reader xarray would unpack it")
        } else if own_files::whole_input(&self.options)?.map(|whole| whole.tree(false)).transpose()?.flatten().is_none()
        {
            Some(Loss::AS_ROWS)
        } else {
            None
        })
    }

    /// The samples under `bounds`, of which `staged` are the exact ones, the largest last.
    fn variant(
        &self,
        bounds: Vec<Bound>,
        staged: &[(Dataset, String)],
        obstacle: Option<&'static str>,
    ) -> Result<Variant> {
        let largest = &staged[staged.len() - 1].0.table;
        let mut meaning = self.meaning.clone();
        let mut losses = Vec::new();
        for bound in bounds.iter().filter(|bound| largest.fields().iter().any(|field| bound.is_for(field.name()))) {
            let (index, loss) = Loss::of_field(bound, largest.fields(), &self.meaning)?;
            let mut all = staged.iter().flat_map(|(dataset, _)| batches(&dataset.table));
            let extent =
                |loss: &Loss| all.try_fold(None, |so_far, batch| loss.extent(batch.columns()[index].bytes(), so_far));
            let loss = loss.or_packing(obstacle, extent)?;
            meaning.fields.insert(largest.fields()[index].name().to_owned(), loss.variable.clone());
            losses.push((index, loss));
        }
        let method = if losses.iter().any(|(_, loss)| loss.method() == Method::Packed) {
            Method::Packed
        } else {
            Method::Rounded
        };
        let tables: Vec<_> = staged.iter().map(|(dataset, _)| changed(&dataset.table, &losses)).try_collect()?;

        let exact = self
            .fields
            .iter()
            .filter(|field| self.regions.is_some() && !bounds.iter().any(|bound| bound.is_for(field.name())));
        let share = exact.filter_map(Field::row_size).sum::<usize>() as f64 / self.row_size() as f64;
        let gain = if share > 0.0 { compressed(&staged[0].0.table)? / compressed(&tables[0])? } else { 1.0 };
        let sample = |(table, (dataset, name)): (Table, &(Dataset, String))| {
            let dataset = Dataset { table, conditions: dataset.conditions.clone(), missing: dataset.missing };
            Sample::Staged(Data::staged((dataset, format!("{name}-{method}")), self.seed()))
        };
        Ok(Variant {
            method,
            bounds,
            samples: tables.into_iter().zip(staged).map(sample).collect(),
            meaning,
            errors: losses.iter().map(|(_, loss)| loss.errors()).collect(),
            growth: 1.0 + share * (gain - 1.0),
        })
    }

    /// The data as `convert` would leave it under the bounds as given, and where that packs it, rounded too.
    pub(super) fn variants(&self, staged: &[(Dataset, String)]) -> Result<Vec<Variant>> {
        if self.bounds.is_empty() {
            return Ok(Vec::new());
        }
        let rounded =
            self.bounds.iter().map(|bound| Bound { method: Some(Method::Rounded), ..bound.clone() }).collect_vec();
        let usual = self.variant(self.bounds.clone(), staged, self.against_packing()?)?;
        Ok(match usual.method {
            // The command must not pack what was timed as rounded.
            Method::Rounded => vec![Variant { bounds: rounded, ..usual }],
            Method::Packed if self.bounds.iter().any(|bound| bound.method == Some(Method::Packed)) => vec![usual],
            Method::Packed => vec![usual, self.variant(rounded, staged, None)?],
        })
    }

    pub(super) fn variant_of(&self, method: Option<Method>) -> Option<&Variant> {
        self.variants.iter().find(|variant| Some(variant.method) == method)
    }

    /// Whether size counts in the ranking. With `--max-size`, the user has said how much it matters.
    pub(super) fn weighs_size(&self) -> bool {
        !self.bounds.is_empty() && self.goal.max_size.is_none()
    }

    /// The factor on the time of a store of `size` bytes. A tenth less size is worth about a quarter more time.
    pub(super) fn weight_of(&self, size: u64) -> f64 {
        if self.weighs_size() { (size as f64 / self.data.bytes as f64).powi(2) } else { 1.0 }
    }
}

/// A layout beside the winner, as in `(chunk 100, zstd:3) is 1.16 MB, and is read 3.3 times as fast`.
fn beside(question: &Question, own: &Candidate, winner: &Candidate) -> String {
    let time = own.cost.median / winner.cost.median;
    let pace = if time < 1.0 {
        format!("{} as fast", text::times(1.0 / time))
    } else {
        format!("{} as slowly", text::times(time))
    };
    format!("({}) is {}, and is read {pace}", own.choice.describe(question), text::bytes(own.figures.size))
}

/// What the first of `ranked` loses, and the best layout of the other kind: lossless, or lossy.
pub(super) fn in_words(question: &Question, ranked: &[Candidate]) -> Option<String> {
    let winner = ranked.first().filter(|winner| winner.fits() && !question.bounds.is_empty())?;
    let other = ranked.iter().find(|own| own.choice.loss.is_some() != winner.choice.loss.is_some());
    let other = other.map(|other| beside(question, other, winner));
    let Some(variant) = question.variant_of(winner.choice.loss) else {
        let lossy =
            other.map(|other| format!(" The best lossy layout {other}. To have that, ask again with --max-size."));
        return Some(format!("None, since this layout is exact.{}", lossy.unwrap_or_default()));
    };
    let measured = if question.extrapolation(winner.params()) > 1.0 { "In the sample, " } else { "" };
    let sentences = [
        Some(format!("{measured}{}.", variant.errors.iter().join("; "))),
        (variant.method == Method::Packed).then(|| "The store has integers, which xarray unpacks to f64.".to_owned()),
        other.map(|other| format!("The best lossless layout {other}.")),
    ];
    Some(sentences.into_iter().flatten().join(" "))
}
