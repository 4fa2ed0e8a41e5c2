//! Turning stored numbers into values, by the attributes of the CF conventions and with the dtypes that xarray gives.

use std::fmt;

use itertools::Itertools;

use super::meaning::{ADD_OFFSET, FILL_VALUE, MISSING_VALUE, SCALE_FACTOR, UNSIGNED};
use super::{Attribute, Dtype, Variable};
use crate::base::error::{Error, Result};
use crate::base::text;

pub(crate) struct Packing {
    /// What the stored bytes are read as, which `_Unsigned` may make another type than the file's.
    stored: Dtype,
    /// The stored elements that mean "missing".
    gaps: Vec<Vec<u8>>,
    scale: Option<f64>,
    offset: Option<f64>,
    /// That of the values.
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
    pub(super) fn of(variable: &Variable, dtype: Dtype) -> Option<Self> {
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
        (!is_plain || stored != dtype).then_some(Self { stored, gaps, scale, offset, dtype: values })
    }

    /// The values of these stored elements.
    pub(crate) fn unpack(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        if !self.dtype.is_float() {
            return Ok(bytes.to_vec());
        }
        let mut numbers = Vec::new();
        self.stored.to_f64(bytes, &mut numbers);
        let (scale, offset) = (self.scale.unwrap_or(1.0), self.offset.unwrap_or(-0.0));
        let mut values = Vec::with_capacity(numbers.len() * self.dtype.size());
        for (element, number) in bytes.chunks(self.stored.size()).zip(numbers) {
            let number = if self.gaps.iter().any(|gap| gap == element) { f64::NAN } else { number };
            if !self.stored.is_float() && number.abs() >= (1_u64 << 53) as f64 {
                let integer = self.stored.integer(element);
                return Err(Error::invalid(format!(
                    "{integer} does not fit the floats that its fill value calls for; convert to Zarr or HDF5"
                )));
            }
            if self.dtype == Dtype::F32 {
                values.extend((number as f32 * scale as f32 + offset as f32).to_le_bytes());
            } else {
                values.extend((number * scale + offset).to_le_bytes());
            }
        }
        Ok(values)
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
