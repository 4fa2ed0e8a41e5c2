//! A dataset for cases to run on. Generated data is made when a case needs it, and freed when no case does.

use std::sync::{Arc, Mutex, PoisonError};

use crate::base::error::Result;
use crate::data::Field;
use crate::source::{Dataset, GeneratedData};
use crate::sys::interrupt;

pub(crate) enum Input {
    Generated {
        generated: GeneratedData,
        /// The longest batch that will be written.
        batch: u64,
        loaded: Mutex<Option<Arc<Dataset>>>,
    },
    /// The user's data, which is read once and then kept.
    Staged(Arc<Dataset>),
}

impl Input {
    pub(crate) fn generated(generated: GeneratedData, batch: u64) -> Self {
        Self::Generated { generated, batch, loaded: Mutex::new(None) }
    }

    /// Whether this input holds the data that `wanted` describes, and can supply batches of `longest` rows.
    pub(crate) fn serves(&self, wanted: &GeneratedData, longest: u64) -> bool {
        matches!(self, Self::Generated { generated, batch, .. } if generated == wanted && (longest <= *batch || generated.period().is_none()))
    }

    pub(crate) fn fields(&self) -> Vec<Field> {
        match self {
            Self::Generated { generated, .. } => generated.fields(),
            Self::Staged(dataset) => dataset.table.fields().to_vec(),
        }
    }

    /// The bytes in a row, on average.
    pub(crate) fn row_size(&self) -> u64 {
        match self {
            Self::Generated { generated, .. } => generated.row_size(),
            Self::Staged(dataset) => dataset.table.size().div_ceil(dataset.table.rows()),
        }
    }

    /// The share of the memory budget that loading this input takes. The user's data is
    /// already loaded, and counts as 0.
    pub(crate) fn weight(&self) -> f64 {
        match self {
            Self::Generated { generated, batch, .. } => generated.footprint(*batch) as f64 / generated.memory as f64,
            Self::Staged(_) => 0.0,
        }
    }

    pub(crate) fn load(&self) -> Result<Arc<Dataset>> {
        match self {
            Self::Staged(dataset) => Ok(dataset.clone()),
            Self::Generated { generated, batch, loaded } => {
                match &mut *loaded.lock().unwrap_or_else(PoisonError::into_inner) {
                    Some(dataset) => Ok(dataset.clone()),
                    none => Ok(none.insert(Arc::new(generated.generate(*batch, interrupt::check)?)).clone()),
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
