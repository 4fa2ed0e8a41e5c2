//! Boxes at random places, as in training on volumes, or in a viewer.

use super::{AccessPattern, Draw, Pattern, Sampling, Traits, boxes};
use crate::base::error::Result;
use crate::base::values::{Shape, or};

const USUAL_SIDE: u64 = 64;

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Crops {
    /// crops: one length for each axis, rows first [default: 64 on each, or all of a shorter one]
    #[arg(long, value_delimiter = ',', value_name = "SHAPE")]
    pub crop: Vec<Shape>,
}

impl AccessPattern for Crops {
    fn traits(&self) -> Traits {
        boxes::TRAITS
    }

    fn flags(&self) -> Vec<(&'static str, usize)> {
        vec![("crop", self.crop.len())]
    }

    fn patterns(&self, _: &[usize], shape: &[u64]) -> Result<Vec<Pattern>> {
        let usual = Shape(shape.iter().map(|&extent| extent.min(USUAL_SIDE)).collect());
        or(&self.crop, usual).into_iter().map(|Shape(sides)| Pattern::Crops(sides).checked(shape)).collect()
    }

    fn draw(&self, sampling: &mut Sampling) -> Result<Vec<Draw>> {
        sampling.draw_each(self)
    }
}
