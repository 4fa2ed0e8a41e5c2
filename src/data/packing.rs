//! Turning stored numbers into values, by the attributes of the CF conventions and with the dtypes that xarray gives.

use std::fmt;

use itertools::Itertools;

use super::meaning::{ADD_OFFSET, FILL_VALUE, MISSING_VALUE, SCALE_FACTOR, UNSIGNED};
use super::{Attribute, Dtype, Variable};
use crate::base::error::{Error, Result};
use crate::base::text;

#[derive(Clone)]
pub(crate) struct Packing {
    /// What the stored bytes are read as, which `_Unsigned` may make another type than the file's.
    pub(super) stored: Dtype,
    /// The stored elements that mean "missing".
    gaps: Vec<Vec<u8>>,
    pub(super) scale: Option<f64>,
    pub(super) offset: Option<f64>,
    /// The type in which values are worked out, and that in which they are given.
    pub(super) own: Dtype,
    pub dtype: Dtype,
}

/// The integer type of the same size as `dtype`, with the sign that `_Unsigned` asks for.
fn with_sign(dtype: Dtype, variable: &Variable) -> Dtype {
    let said =
        variable.attributes.get(UNSIGNED).and_then(|said| said.words().first()?.to_lowercase().parse::<bool>().ok());
    let is_wanted =
        |other: &Dtype| !other.is_float() && other.size() == dtype.size() && Some(!other.is_signed()) == said;
    Dtype::ALL.iter().copied().find(is_wanted).filter(|_| !dtype.is_float()).unwrap_or(dtype)
}

impl Packing {
    /// `None` if the numbers of `dtype` that `variable` describes are its values.
    pub(crate) fn of(variable: &Variable, dtype: Dtype) -> Option<Self> {
        let stored = with_sign(dtype, variable);
        let marks = [FILL_VALUE, MISSING_VALUE].into_iter().filter_map(|name| variable.attributes.get(name));
        let marks = marks.map(Attribute::to_json).flat_map(|mark| mark.as_array().cloned().unwrap_or(vec![mark]));
        let gap = |mark| match Attribute::element(&mark, dtype).or_else(|| Attribute::element(&mark, stored))? {
            element if element.number().is_some_and(f64::is_nan) => None,
            Attribute::Numbers(_, bytes) => Some(bytes),
            _ => None,
        };
        let gaps = marks.filter_map(gap).unique().collect_vec();
        let [scale, offset] = [SCALE_FACTOR, ADD_OFFSET].map(|name| variable.attributes.get(name));
        let is_single = |given: &Attribute| matches!(given, Attribute::Numbers(Dtype::F32, _));
        let needs_double = match (scale, offset) {
            (None, None) => stored.size() > if stored.is_float() { 4 } else { 2 },
            (Some(scale), offset) => {
                !is_single(scale) || !offset.is_none_or(is_single) || stored.size() > 2 && stored != Dtype::F32
            }
            (None, Some(_)) => true,
        };
        let number = |given: &Attribute| given.number().or_else(|| given.words().first()?.parse().ok());
        let scale = scale.and_then(number).filter(|scale| scale.total_cmp(&1.0).is_ne());
        let offset = offset.and_then(number).filter(|offset| *offset != 0.0);
        let is_plain = gaps.is_empty() && scale.is_none() && offset.is_none();
        let values = match (is_plain, needs_double) {
            (true, _) => stored,
            (false, true) => Dtype::F64,
            (false, false) => Dtype::F32,
        };
        (!is_plain || stored != dtype).then_some(Self { stored, gaps, scale, offset, own: values, dtype: values })
    }

    /// That of numbers which are their own values.
    pub(crate) fn plain(dtype: Dtype) -> Self {
        Self { stored: dtype, gaps: Vec::new(), scale: None, offset: None, own: dtype, dtype }
    }

    /// The same values as floats of `dtype`, which is no narrower.
    pub(crate) fn widened(self, dtype: Dtype) -> Self {
        Self { dtype, ..self }
    }

    /// The type that holds the values of several arrays, each with its stored type. `None` if they are stored alike.
    pub(crate) fn common(all: &[(Dtype, Option<Self>)]) -> Option<Dtype> {
        let are_alike = all.iter().map(|(dtype, packing)| (dtype, packing.as_ref().map(Self::to_string))).all_equal();
        let is_single =
            |(dtype, packing): &(Dtype, Option<Self>)| packing.as_ref().map_or(*dtype, |own| own.dtype) == Dtype::F32;
        (!are_alike).then(|| if all.iter().all(is_single) { Dtype::F32 } else { Dtype::F64 })
    }

    /// The values of these stored elements.
    pub(crate) fn unpack(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        if !self.dtype.is_float() {
            return Ok(bytes.to_vec());
        }
        let mut numbers = Vec::new();
        self.stored.to_f64(bytes, &mut numbers);
        let mut marks = Vec::new();
        self.stored.to_f64(&self.gaps.concat(), &mut marks);
        if self.stored.size() == 8 && !self.stored.is_float() {
            let is_rounded = |(element, number): &(&[u8], &f64)| {
                number.abs() >= (1_u64 << 53) as f64 && !self.gaps.iter().any(|gap| gap == element)
            };
            if let Some((element, _)) = bytes.chunks(8).zip(&numbers).find(is_rounded) {
                let integer = self.stored.integer(element);
                return Err(Error::invalid(format!(
                    "{integer} does not fit the floats that its fill value calls for; convert to Zarr or HDF5"
                )));
            }
        }
        // One pass for each step lets the compiler work on several numbers at once.
        for mark in marks {
            for number in &mut numbers {
                #[expect(clippy::float_cmp, reason = "a mark is one exact number")]
                let is_gap = *number == mark;
                *number = if is_gap { f64::NAN } else { *number };
            }
        }
        let scale = self.scale.unwrap_or(1.0);
        let offset = self.offset.unwrap_or(-0.0);
        let single = |number: f64| number as f32 * scale as f32 + offset as f32;
        let numbers = numbers.into_iter();
        Ok(match (self.own, self.dtype) {
            (_, Dtype::F32) => numbers.map(|number| single(number).to_le_bytes()).collect_vec().into_flattened(),
            (Dtype::F32, _) => {
                numbers.map(|number| f64::from(single(number)).to_le_bytes()).collect_vec().into_flattened()
            }
            _ => numbers.map(|number| (number * scale + offset).to_le_bytes()).collect_vec().into_flattened(),
        })
    }
}

impl fmt::Display for Packing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gaps = self.gaps.iter().map(|gap| format!("{} is NaN", Attribute::Numbers(self.stored, gap.clone())));
        let steps = gaps
            .chain(self.scale.map(|scale| format!("the scale is {scale}")))
            .chain(self.offset.map(|offset| format!("the offset is {offset}")))
            .collect_vec();
        f.write_str(&if steps.is_empty() { format!("as {UNSIGNED} says") } else { text::list(&steps, "and") })
    }
}
