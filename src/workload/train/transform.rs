//! `--transform`: what a loader does to each batch after reading it.

use std::fmt;
use std::str::FromStr;

use serde_with::DeserializeFromStr;

use crate::base::error::{Error, Result};
use crate::base::values::Shape;
use crate::data::{Field, default_field};

const LARGEST_SIDE: u64 = 16_384;

#[derive(Clone, Copy, Debug, Default, PartialEq, DeserializeFromStr)]
pub(crate) struct Transform {
    /// Whether PNG and JPEG become RGB pixels. Arrays are pixels already, and stay as they are.
    pub decode: bool,
    /// The height and the width of a crop of the default field, and of each other field of its size. A smaller image is padded with zeros.
    pub crop: Option<[u64; 2]>,
}

impl Transform {
    pub(crate) fn decodes(&self, field: &Field) -> bool {
        self.decode && field.is_encoded_image()
    }

    /// Whether a field of images that stands beside others may be a mask. Its PNG files of one channel keep their values.
    pub(crate) fn may_be_mask(&self, field: &Field, fields: &[Field]) -> bool {
        let is_picture = |other: &Field| other.is_encoded_image() || other.shape().len() >= 2;
        let has_partner = fields.iter().any(|other| other != field && is_picture(other));
        self.decodes(field) && field.name() != Field::IMAGE && has_partner
    }

    pub(super) fn check(&self, fields: &[Field]) -> Result<()> {
        let field = default_field(fields);
        let problem = match (field.dtype(), self.crop, field.shape()) {
            (None, ..) if *self != Self::default() && !field.is_encoded_image() => "is not PNG or JPEG",
            (None, Some(_), _) if !self.decode => "must be decoded first; put decode+ before the crop",
            (Some(_), Some(_), [] | [_]) => "has no height and width to crop",
            (Some(_), Some([height, width]), &[rows, columns, ..]) if height > rows || width > columns => {
                "is smaller than the crop in its first two axes"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("--transform {self}: {field} {problem}")))
    }
}

impl FromStr for Transform {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let crop = |step: &str| {
            let sides: [u64; 2] = step.strip_prefix("crop:")?.parse::<Shape>().ok()?.0.try_into().ok()?;
            sides.iter().all(|&side| side <= LARGEST_SIDE).then_some(sides)
        };
        let parsed = match word.split('+').map(str::trim).collect::<Vec<_>>()[..] {
            ["none"] => Some((false, None)),
            ["decode"] => Some((true, None)),
            ["decode", step] => crop(step).map(|sides| (true, Some(sides))),
            [step] => crop(step).map(|sides| (false, Some(sides))),
            _ => None,
        };
        parsed.map(|(decode, crop)| Self { decode, crop }).ok_or_else(|| {
            Error::invalid(format!(
                "write it as none, decode, crop:224x224 or decode+crop:224x224, with sides of up to {LARGEST_SIDE}"
            ))
        })
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.decode, self.crop) {
            (false, None) => f.write_str("none"),
            (true, None) => f.write_str("decode"),
            (decode, Some([height, width])) => {
                write!(f, "{}crop:{height}x{width}", if decode { "decode+" } else { "" })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_round_trip_and_others_are_refused() {
        for word in ["none", "decode", "crop:3x4", "decode+crop:224x224"] {
            assert_eq!(word.parse::<Transform>().unwrap().to_string(), word);
        }
        for word in ["", "crop:3", "crop:0x4", "crop:3x4x5", "crop:3x4+decode", "decode+decode", "crop:99999x1"] {
            assert!(word.parse::<Transform>().is_err(), "{word}");
        }
    }
}
