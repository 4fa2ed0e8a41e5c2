//! Pen-stroke digits that are as sparse as MNIST's, and so compress as they do.
//!
//! Only arithmetic that IEEE 754 defines exactly is used, so every machine draws the same pixels.

use crate::base::seed::SeededRng;

/// Each digit's stroke, through points on a grid of 5 across and 9 down.
const STROKES: [&[(u8, u8)]; 10] = [
    &[(2, 0), (0, 2), (0, 6), (2, 8), (4, 6), (4, 2), (2, 0)],
    &[(2, 0), (2, 4), (2, 8)],
    &[(0, 1), (2, 0), (4, 2), (0, 8), (4, 8)],
    &[(0, 0), (4, 1), (2, 4), (4, 6), (2, 8), (0, 7)],
    &[(1, 0), (0, 4), (4, 4), (3, 1), (3, 8)],
    &[(4, 0), (1, 0), (0, 3), (4, 5), (2, 8), (0, 7)],
    &[(3, 0), (0, 4), (1, 8), (4, 6), (3, 4), (1, 5)],
    &[(0, 0), (4, 0), (2, 4), (1, 8)],
    &[(2, 0), (0, 2), (4, 6), (2, 8), (0, 6), (4, 2), (2, 0)],
    &[(4, 2), (2, 0), (0, 2), (2, 4), (4, 2), (3, 8)],
];

/// The brightness, from 0 to 255, of each pixel of one shaky rendering of `digit`.
pub(super) fn draw(stream: &mut SeededRng, digit: u8, shape: &[u64]) -> Vec<f32> {
    let (height, width) = (shape[0] as usize, shape[1] as usize);
    let (scale_y, scale_x) = (height as f32 / 28.0, width as f32 / 28.0);
    let (across, down, slant) = (stream.between(2.0, 3.4), stream.between(1.9, 2.3), stream.between(-0.6, 0.3));
    let radius = stream.between(0.75, 1.55) * scale_x.min(scale_y);
    let ink = stream.between(252.0, 255.9).floor();
    let point = |&(x, y): &(u8, u8)| {
        let (x, y) = (f32::from(x) - 2.0, f32::from(y) - 4.0);
        let (shake_x, shake_y) = (stream.between(-1.2, 1.2), stream.between(-1.2, 1.2));
        ((13.5 + x * across + y * slant + shake_x) * scale_x, (13.5 + y * down + shake_y) * scale_y)
    };
    let points: Vec<_> = STROKES[usize::from(digit)].iter().map(point).collect();

    let mut pixels = vec![0.0_f32; height * width];
    for segment in points.windows(2) {
        let [(x0, y0), (x1, y1)] = [segment[0], segment[1]];
        let near = |a: f32, b: f32, extent: usize| {
            (a.min(b) - radius - 1.0) as usize..((a.max(b) + radius + 2.0) as usize).min(extent)
        };
        let (dx, dy) = (x1 - x0, y1 - y0);
        let squared = (dx * dx + dy * dy).max(1e-6);
        for y in near(y0, y1, height) {
            for x in near(x0, x1, width) {
                let (px, py) = (x as f32 - x0, y as f32 - y0);
                let along = ((px * dx + py * dy) / squared).clamp(0.0, 1.0);
                let (off_x, off_y) = (px - along * dx, py - along * dy);
                let cover = (radius + 0.6 - (off_x * off_x + off_y * off_y).sqrt()).clamp(0.0, 1.0);
                let pixel = &mut pixels[y * width + x];
                *pixel = pixel.max(f32::from((cover * ink) as u8));
            }
        }
    }
    pixels
}
