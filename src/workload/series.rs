//! All of one axis at one point of the others: a time series, or a spectrum.

use super::{AccessPattern, Draw, Pattern, Sampling, Traits, boxes};
use crate::base::error::Result;
use crate::base::values::or;

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Series;

impl AccessPattern for Series {
    fn traits(&self) -> Traits {
        boxes::TRAITS
    }

    fn patterns(&self, axes: &[usize], shape: &[u64]) -> Result<Vec<Pattern>> {
        or(axes, 0).into_iter().map(|axis| Pattern::Series(axis).checked(shape)).collect()
    }

    fn draw(&self, sampling: &mut Sampling) -> Result<Vec<Draw>> {
        sampling.draw_each(self)
    }
}
