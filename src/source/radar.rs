//! Frames of rain rate in mm/h: mostly dry, with drifting rain cells, a few of them heavy, and gaps of missing data.

use crate::base::seed::{Purpose, SeededRng};
use crate::data::Dtype;

/// The number of frames that one rain cell lasts.
const LIFE: u64 = 24;
/// A frame has one rain cell for every this many pixels.
const AREA_PER_CELL: usize = 6000;

/// What marks a gap in integer data: the largest value. Floats use NaN.
pub(super) fn missing(dtype: Dtype) -> Option<f64> {
    (!dtype.is_float()).then(|| *dtype.integer_range().end() as f64)
}

pub(super) fn fill(seed: u64, time: u64, shape: &[u64], dtype: Dtype, out: &mut [u8]) {
    let (height, width) = (shape[0] as usize, shape[1] as usize);
    let mut frame = vec![0.0_f32; height * width];
    let cells = (height * width).div_ceil(AREA_PER_CELL) as u64;
    for slot in 0..cells {
        // A slot starts a new cell when its last one ends. The slots' clocks are offset, so that
        // the cells do not all start together.
        let clock = time + slot * 7;
        let mut stream = SeededRng::new(seed, Purpose::Storm, clock / LIFE * cells + slot);
        let age = (clock % LIFE) as f32;
        let x = stream.between(0.0, width as f32) + (age - 12.0) * stream.between(0.5, 2.0);
        let y = stream.between(0.0, height as f32) + (age - 12.0) * stream.between(-0.8, 0.8);
        let radius = stream.between(6.0, 22.0);
        // The cell's peak rate is drawn from a Pareto distribution, and grows and fades over the cell's life.
        let peak = 1.5 / stream.between(0.01, 1.0) * (age + 1.0) * (LIFE as f32 - age) / 156.0;
        let near =
            |centre: f32, extent: usize| (centre - radius) as usize..((centre + radius + 1.0) as usize).min(extent);
        for row in near(y, height) {
            for column in near(x, width) {
                let (dx, dy) = ((column as f32 - x) / radius, (row as f32 - y) / radius);
                let falloff = (1.0 - dx * dx - dy * dy).max(0.0);
                // Real radar products are quantized, so the rate is rounded down to a multiple of 1/32.
                let rate = (peak * falloff * falloff * 32.0) as u32 as f32 / 32.0;
                let pixel = &mut frame[row * width + column];
                *pixel = (*pixel + rate).min(120.0);
            }
        }
    }

    let mut stream = SeededRng::new(seed, Purpose::Row, time);
    if stream.below(12) == 0 {
        let gap = if dtype.is_float() { f32::NAN } else { f32::INFINITY };
        let (top, left) = (stream.index(height), stream.index(width));
        for row in frame.chunks_mut(width).skip(top).take(height.div_ceil(3)) {
            row[left..width.min(left + width.div_ceil(3))].fill(gap);
        }
    }
    dtype.fill(out, &frame);
}
