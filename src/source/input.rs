//! A dataset for cases to run on. Generated data is made when a case needs it, and freed when no case does.

use std::sync::{Arc, Mutex, PoisonError};

use crate::base::error::Result;
use crate::data::Field;
use crate::source::{Dataset, GeneratedData};
use crate::sys::interrupt;

pub(crate) enum Input {
    Generated {
        recipe: GeneratedData,
        /// The longest batch that will be written.
        batch: u64,
        loaded: Mutex<Option<Arc<Dataset>>>,
    },
    /// The user's data, which is read once and then kept.
    Staged(Arc<Dataset>),
}

impl Input {
    pub(crate) fn generated(recipe: GeneratedData, batch: u64) -> Self {
        Self::Generated { recipe, batch, loaded: Mutex::new(None) }
    }

    /// Whether this input holds the data that `wanted` describes, and can supply batches of `longest` rows.
    pub(crate) fn serves(&self, wanted: &GeneratedData, longest: u64) -> bool {
        matches!(self, Self::Generated { recipe, batch, .. } if recipe == wanted && (longest <= *batch || recipe.period().is_none()))
    }

    pub(crate) fn fields(&self) -> Vec<Field> {
        match self {
            Self::Generated { recipe, .. } => recipe.fields(),
            Self::Staged(dataset) => dataset.table.fields().to_vec(),
        }
    }

    /// The bytes in a row, on average.
    pub(crate) fn row_size(&self) -> u64 {
        match self {
            Self::Generated { recipe, .. } => recipe.row_size(),
            Self::Staged(dataset) => dataset.table.size().div_ceil(dataset.table.rows()),
        }
    }

    /// The share of the memory budget that loading this input takes. The user's data is
    /// already loaded, and counts as 0.
    pub(crate) fn weight(&self) -> f64 {
        match self {
            Self::Generated { recipe, batch, .. } => recipe.footprint(*batch) as f64 / recipe.memory as f64,
            Self::Staged(_) => 0.0,
        }
    }

    pub(crate) fn load(&self) -> Result<Arc<Dataset>> {
        match self {
            Self::Staged(dataset) => Ok(dataset.clone()),
            Self::Generated { recipe, batch, loaded } => {
                match &mut *loaded.lock().unwrap_or_else(PoisonError::into_inner) {
                    Some(dataset) => Ok(dataset.clone()),
                    none => Ok(none.insert(Arc::new(recipe.generate(*batch, interrupt::check)?)).clone()),
                }
            }
        }
    }

    pub(crate) fn release(&self) {
        if let Self::Generated { loaded, .. } = self {
            loaded.lock().unwrap_or_else(PoisonError::into_inner).take();
        }
    }
}
