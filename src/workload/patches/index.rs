//! Finding each bin's candidate windows, in time that does not depend on a window's size.

use std::ops::Range;

use rayon::prelude::*;

use super::Sampler;
use super::score::MISSING;

/// For each patch, taken as an origin, whether any patch at `offsets` from it, along the three axes, is in `bin`.
fn holds(bins: &[u8], bin: u8, extent: [usize; 3], offsets: [Range<u64>; 3]) -> Vec<bool> {
    let mut marks: Vec<bool> = bins.iter().map(|&other| other == bin).collect();
    // The box is separable, so each axis takes one backward pass. The pass tracks the distance to the next mark along
    // the axis, and marks a position if there is a mark within `offsets` of it.
    let mut distances = vec![0_u64; marks.len()];
    for (axis, offsets) in offsets.into_iter().enumerate() {
        let stride: usize = extent[axis + 1..].iter().product();
        for at in (0..marks.len()).rev() {
            let ahead = |steps: u64| {
                (at / stride % extent[axis] + (steps as usize) < extent[axis]).then(|| at + steps as usize * stride)
            };
            distances[at] =
                if marks[at] { 0 } else { ahead(1).map_or(u64::MAX, |next| distances[next].saturating_add(1)) };
            marks[at] = ahead(offsets.start).is_some_and(|first| distances[first] < offsets.end - offsets.start);
        }
    }
    marks
}

/// For each bin, the origins of its candidate windows. A candidate has no missing patch, and has a patch of that bin at
/// a time step within `sample_range`.
pub(super) fn candidates(bins: &[u8], extent: [usize; 3], sampler: &Sampler) -> Vec<Vec<usize>> {
    let [steps, down, across] = sampler.window;
    let gaps = holds(bins, MISSING, extent, [0..steps, 0..down, 0..across]);
    let inside = |origin: usize| {
        let place = [origin / extent[2] / extent[1], origin / extent[2] % extent[1], origin % extent[2]];
        (0..3).all(|axis| place[axis] + sampler.window[axis] as usize <= extent[axis])
    };
    let of_bin = |bin: usize| {
        let held = holds(bins, bin as u8, extent, [sampler.sample_range.clone(), 0..down, 0..across]);
        (0..bins.len()).filter(|&origin| held[origin] && !gaps[origin] && inside(origin)).collect()
    };
    (0..=sampler.bins.len()).into_par_iter().map(of_bin).collect()
}
