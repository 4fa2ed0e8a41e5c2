//! A dataset that is made when a case needs it, and let go when none does.

use std::sync::{Arc, Mutex, PoisonError};

use crate::data::Field;
use crate::error::Result;
use crate::interrupt;
use crate::source::{Dataset, Recipe};

pub(crate) struct Input {
    recipe: Recipe,
    /// The longest batch that will be written.
    batch: u64,
    loaded: Mutex<Option<Arc<Dataset>>>,
}

impl Input {
    pub(crate) fn generated(recipe: Recipe, batch: u64) -> Self {
        Self { recipe, batch, loaded: Mutex::new(None) }
    }

    /// Whether this is the data of `recipe`, fit for batches of `batch` rows.
    pub(crate) fn serves(&self, recipe: &Recipe, batch: u64) -> bool {
        self.recipe == *recipe && (batch <= self.batch || recipe.period().is_none())
    }

    pub(crate) fn fields(&self) -> Vec<Field> {
        self.recipe.fields()
    }

    /// The share of the memory budget that the data takes.
    pub(super) fn weight(&self) -> f64 {
        self.recipe.footprint(self.batch) as f64 / self.recipe.memory as f64
    }

    pub(crate) fn load(&self) -> Result<Arc<Dataset>> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        match &*loaded {
            Some(dataset) => Ok(dataset.clone()),
            None => Ok(loaded.insert(Arc::new(self.recipe.generate(self.batch, interrupt::check)?)).clone()),
        }
    }

    pub(crate) fn release(&self) {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}
