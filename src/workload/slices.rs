//! One index of an axis and all of the others: a map at one time, or a plane of a volume.

use super::{AccessPattern, Draw, Pattern, Sampling, Traits, boxes};
use crate::base::error::Result;
use crate::base::values::or;

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Slices;

impl AccessPattern for Slices {
    fn traits(&self) -> Traits {
        boxes::TRAITS
    }

    fn patterns(&self, axes: &[usize], shape: &[u64]) -> Result<Vec<Pattern>> {
        or(axes, 0).into_iter().map(|axis| Pattern::Slices(axis).checked(shape)).collect()
    }

    fn draw(&self, sampling: &mut Sampling) -> Result<Vec<Draw>> {
        sampling.draw_each(self)
    }
}
