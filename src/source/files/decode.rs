//! A PNG or JPEG file, checked, and decoded to the array that Pillow gives.

use std::io::Cursor;

use image::ImageFormat;
use image::metadata::Orientation;
use png::{ColorType, Transformations};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::content::obstacle;
use crate::base::error::{Context, Error, Result, without_panics};
use crate::base::text::named_enum;
use crate::data::{Dtype, Field};
use crate::formats::foreign::LARGEST_ROW;

named_enum! {
    /// What `--color` makes of every image.
    pub(crate) enum Color as "color" {
        Gray = "gray",
        Rgb = "rgb",
    }
}

/// What is wanted of an image.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Encoded,
    Pixels(Option<Color>),
}

/// Something about an image's pixels that its user may not expect.
pub(super) type Remark = &'static str;

const PALETTE: Remark = "has a palette, and is read as its indices; --color rgb gives the colours";
const ONE_BIT: Remark = "has 1 bit per pixel, and is read as 0 and 1; --color gray gives 0 and 255";
const TRANSPARENT: Remark = "marks colours as transparent, and gets no alpha channel for that";
const DEEP: Remark = "has 16 bits per channel and keeps them, where Pillow gives the upper 8";
const NARROWED: Remark = "has 16 bits per channel, of which --color keeps the upper 8";
const CMYK: Remark = "is CMYK, and is converted to RGB";
const TURNED: Remark = "has an EXIF orientation, and is read as it is stored, without that turn or flip";

pub(super) struct Image {
    pub field: Field,
    pub value: Vec<u8>,
    pub remarks: Vec<Remark>,
}

struct Pixels {
    /// The height, the width and the channels.
    shape: [u64; 3],
    dtype: Dtype,
    bytes: Vec<u8>,
    remarks: Vec<Remark>,
}

pub(super) fn format(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes).ok().filter(|format| matches!(format, ImageFormat::Png | ImageFormat::Jpeg))
}

/// `Some` if the CRC of every PNG chunk is right, up to and including the closing `IEND` chunk.
fn png_is_whole(bytes: &[u8]) -> Option<()> {
    let mut rest = bytes.get(8..)?;
    loop {
        let length = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?) as usize;
        let (chunk, sum) = (rest.split_off(..4 + length)?, rest.split_off(..4)?);
        (crc_fast::crc32_iso_hdlc(chunk).to_be_bytes() == sum).then_some(())?;
        if chunk.starts_with(b"IEND") {
            return Some(());
        }
    }
}

/// `Some` if the end-of-image marker follows the image's first scan. Earlier segments are skipped, since they may hold
/// a whole thumbnail. A decoder would not refuse a cut-off image, but paint the missing part grey.
fn jpeg_is_whole(bytes: &[u8]) -> Option<()> {
    let mut rest = bytes.get(2..)?;
    loop {
        match *rest {
            [0xff, 0xda, ..] => return rest.windows(2).rev().any(|pair| pair == [0xff, 0xd9]).then_some(()),
            [0xff, 0x01..=0xfe, high, low, ..] => {
                rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..)?;
            }
            _ => rest = rest.get(1..)?,
        }
    }
}

fn buffer(size: Option<usize>) -> Result<Vec<u8>> {
    let size = size.filter(|&size| size as u64 <= LARGEST_ROW);
    size.map(|size| vec![0; size]).ok_or_else(|| Error::invalid("its pixels are over the limit of 1 GiB"))
}

fn is_turned(exif: Option<&[u8]>) -> bool {
    exif.and_then(Orientation::from_exif_chunk).is_some_and(|turn| turn != Orientation::NoTransforms)
}

/// Checks the header, and returns the pixels if `form` asks for them.
fn png(file: &[u8], form: Form) -> Result<Option<Pixels>> {
    let mut decoder = png::Decoder::new_with_limits(Cursor::new(file), png::Limits { bytes: LARGEST_ROW as usize });
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    if matches!(form, Form::Pixels(Some(_))) {
        decoder.set_transformations(Transformations::normalize_to_color8());
    }
    let mut reader = decoder.read_info().map_err(Error::invalid)?;
    let Form::Pixels(color) = form else { return Ok(None) };
    if reader.info().animation_control.is_some_and(|animation| animation.num_frames > 1) {
        return Err(Error::invalid("it is animated, and a row holds one frame"));
    }
    let mut bytes = buffer(reader.output_buffer_size())?;
    let frame = reader.next_frame(&mut bytes).map_err(Error::invalid)?;
    bytes.truncate(frame.buffer_size());
    let (info, bits, channels) = (reader.info(), frame.bit_depth as u8, frame.color_type.samples());
    let has_palette = frame.color_type == ColorType::Indexed;
    if bits == 16 {
        bytes.as_chunks_mut::<2>().0.iter_mut().for_each(|sample| sample.reverse());
    } else if bits < 8 {
        // Pillow stretches grey levels of 2 and 4 bits to 255, and leaves indices and single bits as they are.
        let most = (1 << bits) - 1;
        let step = if has_palette || bits == 1 { 1 } else { 255 / most };
        let mut samples = buffer((frame.width as usize).checked_mul(frame.height as usize))?;
        for (line, packed) in samples.chunks_mut(frame.width as usize).zip(bytes.chunks(frame.line_size)) {
            for (sample, bit) in line.iter_mut().zip((0..).step_by(bits.into())) {
                *sample = (packed[bit / 8] >> (8 - bits - (bit % 8) as u8) & most) * step;
            }
        }
        bytes = samples;
    }
    let remarks = [
        (has_palette, PALETTE),
        (bits == 1 && !has_palette, ONE_BIT),
        (info.trns.is_some() && color.is_none(), TRANSPARENT),
        (bits == 16 && channels > 1, DEEP),
        (info.bit_depth as u8 > bits && bits == 8, NARROWED),
        (is_turned(info.exif_metadata.as_deref()), TURNED),
    ];
    Ok(Some(Pixels {
        shape: [frame.height.into(), frame.width.into(), channels as u64],
        dtype: if bits == 16 { Dtype::U16 } else { Dtype::U8 },
        bytes,
        remarks: remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)).collect(),
    }))
}

/// As [`png()`].
fn jpeg(file: &[u8], form: Form) -> Result<Option<Pixels>> {
    let options = DecoderOptions::default().set_strict_mode(false).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(Error::invalid)?;
    if form == Form::Encoded {
        return Ok(None);
    }
    let stored = decoder.input_colorspace().unwrap_or(ColorSpace::Unknown);
    let wanted = if stored == ColorSpace::Luma { stored } else { ColorSpace::RGB };
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let mut bytes = buffer(Some(width * height * wanted.num_components()))?;
    let mut decode = |is_strict: bool| {
        let options = options.jpeg_set_out_colorspace(wanted).set_strict_mode(is_strict);
        JpegDecoder::new_with_options(ZCursor::new(file), options).decode_into(&mut bytes)
    };
    // Real datasets have stray bytes between the headers, which change no pixel. What a decoder makes of a damaged scan is
    // its own invention.
    if let Err(fault) = decode(true) {
        if JpegDecoder::new_with_options(ZCursor::new(file), options.set_strict_mode(true)).decode_headers().is_ok() {
            return Err(Error::invalid(fault));
        }
        decode(false).map_err(Error::invalid)?;
    }
    let remarks = [(stored.num_components() == 4, CMYK), (is_turned(decoder.exif().map(Vec::as_slice)), TURNED)];
    Ok(Some(Pixels {
        shape: [height, width, wanted.num_components()].map(|extent| extent as u64),
        dtype: Dtype::U8,
        bytes,
        remarks: remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)).collect(),
    }))
}

impl Pixels {
    /// As Pillow's `convert`, which drops the alpha channel and weighs the colours as ITU-R 601 does.
    fn convert(&mut self, color: Color) {
        let channels = std::mem::replace(&mut self.shape[2], if color == Color::Gray { 1 } else { 3 }) as usize;
        let pixels = self.bytes.chunks_exact(channels);
        let luma = |pixel: &[u8]| {
            let [red, green, blue] = [0, 1, 2].map(|channel| u32::from(pixel[channel]));
            ((red * 19_595 + green * 38_470 + blue * 7471 + 0x8000) >> 16) as u8
        };
        self.bytes = match (color, channels) {
            (Color::Gray, 1) | (Color::Rgb, 3) => return,
            (Color::Gray, 2) => pixels.map(|pixel| pixel[0]).collect(),
            (Color::Gray, _) => pixels.map(luma).collect(),
            (Color::Rgb, 1 | 2) => pixels.flat_map(|pixel| [pixel[0]; 3]).collect(),
            (Color::Rgb, _) => pixels.flat_map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect(),
        };
    }
}

impl Image {
    pub(super) fn of(file: Vec<u8>, form: Form) -> Result<Self> {
        let is_png = ImageFormat::Png
            == format(&file)
                .ok_or_else(|| Error::invalid(obstacle(&file).as_deref().unwrap_or("it is not a PNG or JPEG image")))?;
        let whole = if is_png { png_is_whole(&file) } else { jpeg_is_whole(&file) };
        whole.ok_or_else(|| Error::invalid("the image is cut off or damaged"))?;
        let read = without_panics(|| if is_png { png(&file, form) } else { jpeg(&file, form) });
        let Some(mut pixels) = read.context(|| "the image cannot be decoded")? else {
            let field = Field::bytes(Field::IMAGE, if is_png { "png" } else { "jpg" });
            return Ok(Self { field, value: file, remarks: Vec::new() });
        };
        if let Form::Pixels(Some(color)) = form {
            pixels.convert(color);
        }
        let field = Field::array(Field::IMAGE, pixels.dtype, &pixels.shape[..if pixels.shape[2] == 1 { 2 } else { 3 }]);
        Ok(Self { field, value: pixels.bytes, remarks: pixels.remarks })
    }
}
