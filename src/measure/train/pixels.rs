//! Decoding and cropping, inside the timer. The `image` crate is not optimised in our builds, so this calls its decoders.

use std::borrow::Cow;
use std::io::Cursor;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::base::error::{Context, Result};
use crate::base::seed::SeededRng;
use crate::data::Column;

const PNG: &[u8] = b"\x89PNG";

struct Image<'a> {
    height: usize,
    width: usize,
    pixels: Cow<'a, [u8]>,
}

fn damaged() -> &'static str {
    "an image cannot be decoded"
}

/// The values of a PNG file that has one channel, with no palette applied.
fn decode_mask(file: &[u8]) -> Result<Option<Image<'static>>> {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info().context(damaged)?;
    if reader.info().color_type.samples() > 1 {
        return Ok(None);
    }
    let mut pixels = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let frame = reader.next_frame(&mut pixels).context(damaged)?;
    let (height, width, bits) = (frame.height as usize, frame.width as usize, frame.bit_depth as usize);
    if bits < 8 {
        let value = |line: &[u8], bit: usize| (line[bit / 8] << (bit % 8)) >> (8 - bits);
        let lines = pixels.chunks(frame.line_size);
        pixels = lines.flat_map(|line| (0..width).map(move |column| value(line, column * bits))).collect();
    }
    Ok(Some(Image { height, width, pixels: pixels.into() }))
}

/// A PNG or JPEG file as 8-bit RGB.
fn decode(file: &[u8]) -> Result<Image<'static>> {
    let (pixels, (width, height)) = if file.starts_with(PNG) {
        let mut decoder = png::Decoder::new(Cursor::new(file));
        decoder.set_transformations(png::Transformations::normalize_to_color8());
        let mut reader = decoder.read_info().context(damaged)?;
        let mut pixels = vec![0; reader.output_buffer_size().unwrap_or(0)];
        let frame = reader.next_frame(&mut pixels).context(damaged)?;
        pixels.truncate(frame.buffer_size());
        (pixels, (frame.width as usize, frame.height as usize))
    } else {
        let options = DecoderOptions::default().set_max_width(u16::MAX.into()).set_max_height(u16::MAX.into());
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
        (decoder.decode().context(damaged)?, decoder.dimensions().unwrap_or_default())
    };
    let pixels = match pixels.len() / (width * height).max(1) {
        channels @ (1 | 2) => pixels.chunks(channels).flat_map(|pixel| [pixel[0]; 3]).collect(),
        4 => pixels.chunks(4).flat_map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect(),
        _ => pixels,
    };
    Ok(Image { height, width, pixels: pixels.into() })
}

/// Where an image of this height and width is cropped.
#[derive(Clone, Copy)]
struct Window {
    image: [usize; 2],
    top: usize,
    left: usize,
}

impl Window {
    fn draw(image: &Image, [height, width]: [usize; 2], random: &mut SeededRng) -> Self {
        let top = random.index(image.height.saturating_sub(height) + 1);
        let left = random.index(image.width.saturating_sub(width) + 1);
        Self { image: [image.height, image.width], top, left }
    }
}

/// Appends a crop, padded with zeros where the image is smaller.
fn crop(image: &Image, [height, width]: [usize; 2], Window { top, left, .. }: Window, out: &mut Vec<u8>) {
    let pixel = image.pixels.len() / (image.height * image.width).max(1);
    let end = out.len() + height * width * pixel;
    for line in image.pixels.chunks((image.width * pixel).max(1)).skip(top).take(height) {
        let line_end = out.len() + width * pixel;
        out.extend_from_slice(&line[left * pixel..(left + width).min(image.width) * pixel]);
        out.resize(line_end, 0);
    }
    out.resize(end, 0);
}

/// Transforms the columns of one batch, the default field's first.
pub(super) struct Transformer {
    sides: Option<[usize; 2]>,
    random: SeededRng,
    /// For each row, the default field's.
    windows: Vec<Window>,
}

impl Transformer {
    pub(super) fn new(sides: Option<[u64; 2]>, random: SeededRng) -> Self {
        Self { sides: sides.map(|sides| sides.map(|side| side as usize)), random, windows: Vec::new() }
    }

    /// Replaces `out` with the column's rows, decoded if they are files, and cropped if they have the first column's size.
    pub(super) fn apply(&mut self, column: &Column, may_be_mask: bool, out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        for number in 0..column.rows() {
            let row = column.row(number);
            let image = match *column.field().shape() {
                [height, width, ..] => Image { height: height as usize, width: width as usize, pixels: row.into() },
                _ if may_be_mask
                    && row.starts_with(PNG)
                    && let Some(mask) = decode_mask(row)? =>
                {
                    mask
                }
                _ => decode(row)?,
            };
            if let Some(sides) = self.sides.filter(|_| number == self.windows.len()) {
                self.windows.push(Window::draw(&image, sides, &mut self.random));
            }
            match self.sides.zip(self.windows.get(number)) {
                Some((sides, &window)) if window.image == [image.height, image.width] => {
                    crop(&image, sides, window, out);
                }
                _ => out.extend_from_slice(&image.pixels),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use image::{DynamicImage, ImageFormat, RgbaImage};

    use super::*;
    use crate::base::seed::Purpose;
    use crate::data::{Dtype, Field, Rows};

    #[test]
    fn every_kind_of_image_decodes_to_its_rgb() {
        let source = DynamicImage::from(RgbaImage::from_fn(16, 8, |x, y| [x as u8 * 9, y as u8 * 20, 77, 200].into()));
        let (png, jpeg) = (ImageFormat::Png, ImageFormat::Jpeg);
        let [gray, rgb] = [DynamicImage::from(source.to_luma8()), source.to_rgb8().into()];
        let deep = source.to_luma_alpha16().into();
        for (image, format) in [(&source, png), (&gray, png), (&rgb, png), (&deep, png), (&gray, jpeg), (&rgb, jpeg)] {
            let mut file = Cursor::new(Vec::new());
            image.write_to(&mut file, format).unwrap();
            let (found, wanted) = (decode(file.get_ref()).unwrap(), image.to_rgb8());
            assert_eq!((found.width, found.height, found.pixels.len()), (16, 8, wanted.len()));
            let slack = if format == png { 1 } else { 12 };
            assert!(
                found.pixels.iter().zip(wanted.iter()).all(|(a, b)| a.abs_diff(*b) <= slack),
                "{:?}",
                image.color()
            );
        }
    }

    #[test]
    fn a_palette_mask_keeps_its_classes_and_gets_the_crop_of_its_image() {
        let classes = [0, 1, 2, 3, 3, 2, 1, 0, 1, 1, 0, 2];
        let mut mask = Vec::new();
        let mut encoder = png::Encoder::new(&mut mask, 4, 3);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_depth(png::BitDepth::Two);
        encoder.set_palette(vec![200; 12]);
        let packed: Vec<u8> =
            classes.chunks(4).map(|line| line.iter().fold(0, |byte, class| byte << 2 | class)).collect();
        encoder.write_header().unwrap().write_image_data(&packed).unwrap();
        let fields = [Field::array(Field::IMAGE, Dtype::U8, &[3, 4]), Field::bytes("mask", "png")];
        let mut rows = Rows::new(&fields);
        for _ in 0..20 {
            rows.push(0, &classes);
            rows.push(1, &mask);
        }
        let mut transformer = Transformer::new(Some([2, 2]), SeededRng::new(0, Purpose::Crop, 0));
        let [images, masks] = [0, 1].map(|field| {
            let mut out = Vec::new();
            transformer.apply(&rows.batch().columns()[field], field == 1, &mut out).unwrap();
            out
        });
        assert!(images.len() == 80 && images.chunks(4).any(|crop| crop != &images[..4]));
        assert_eq!(masks, images);
    }

    #[test]
    fn a_crop_is_a_window_of_the_image_and_is_padded_where_that_is_smaller() {
        let image = Image { height: 3, width: 2, pixels: (1..=12).collect::<Vec<u8>>().into() };
        let mut random = SeededRng::new(0, Purpose::Crop, 0);
        let mut cropped = || {
            let mut out = Vec::new();
            crop(&image, [2, 3], Window::draw(&image, [2, 3], &mut random), &mut out);
            out
        };
        let seen: std::collections::BTreeSet<_> = (0..20).map(|_| cropped()).collect();
        assert_eq!(
            Vec::from_iter(seen),
            [[1, 2, 3, 4, 0, 0, 5, 6, 7, 8, 0, 0], [5, 6, 7, 8, 0, 0, 9, 10, 11, 12, 0, 0]]
        );
    }
}
