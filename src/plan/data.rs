//! The datasets that a grid's options ask for.

use std::sync::Arc;

use itertools::iproduct;

use super::Options;
use super::options::{Shape, or};
use crate::case::{Params, Workload};
use crate::error::{Error, Result};
use crate::runner::Input;
use crate::source::{Generator, Labels, Recipe};
use crate::{machine, text};

/// A dataset, and the parameters that name it.
pub(super) struct Data {
    pub input: Arc<Input>,
    pub params: Params,
}

/// The inputs of a run, so that cases on the same data share one.
#[derive(Default)]
pub(super) struct Inputs(Vec<Arc<Input>>);

impl Inputs {
    /// The data for one workload, fit for writing in batches of up to `batch` rows.
    pub(super) fn resolve(&mut self, options: &Options, workload: Workload, batch: u64) -> Result<Vec<Data>> {
        let memory = options.memory();
        if let Some(installed) =
            machine::memory_bytes().filter(|&installed| options.memory.is_some() && memory > installed)
        {
            return Err(Error::invalid(format!(
                "--memory {} is more than this machine's {}",
                text::bytes(memory),
                text::bytes(installed)
            )));
        }
        let named = options.data.iter().flat_map(|word| word.split(',')).map(str::parse).collect::<Result<Vec<_>>>()?;
        let labels = if workload == Workload::Pk { Labels::Identities } else { Labels::Classes };
        let mut data = Vec::new();
        for generator in or(&named, if workload == Workload::Patches { Generator::Radar } else { Generator::Random }) {
            let (rows, shape, dtype) = generator.defaults();
            let grid = iproduct!(
                or(&options.rows, rows),
                or(&options.shape, Shape(shape)),
                or(&options.dtype, dtype),
                or(&options.seed, 0)
            );
            for (rows, Shape(shape), dtype, seed) in grid {
                data.push(
                    self.generated(Recipe { generator, rows, shape, dtype, seed, labels, memory }, batch.min(rows))?,
                );
            }
        }
        Ok(data)
    }

    fn generated(&mut self, recipe: Recipe, batch: u64) -> Result<Data> {
        recipe.check(batch)?;
        let params = Params {
            data: recipe.generator.to_string(),
            rows: recipe.rows,
            shape: recipe.shape.clone(),
            dtype: recipe.fields()[0].dtype(),
            seed: recipe.seed,
            memory: recipe.period().map(|_| recipe.memory),
            ..Params::default()
        };
        let known = self.0.iter().find(|input| input.serves(&recipe, batch)).cloned();
        let input = known.unwrap_or_else(|| self.0.push_mut(Arc::new(Input::generated(recipe, batch))).clone());
        Ok(Data { input, params })
    }

    /// Lets go of every dataset but one, so that planning holds no more than a run does.
    pub(super) fn keep_only(&self, kept: &Arc<Input>) {
        self.0.iter().filter(|input| !Arc::ptr_eq(input, kept)).for_each(|input| input.release());
    }
}
