//! Giving up precision within a bound. Each new value is read back as xarray would read it, and compared with the old one.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use half::f16;
use itertools::{Itertools, izip};
use serde::Serialize;

use super::meaning::{ADD_OFFSET, FILL_VALUE, PACKING, SCALE_FACTOR};
use super::{Attribute, Bound, Codec, Dtype, Field, Filter, Meaning, Method, Packing, ValueType, Variable};
use crate::base::error::{Error, Result};
use crate::base::text;

/// The attribute that records an array's bound. After several conversions it is their sum, as in `0.01 + 0.05`.
const RECORD: &str = "arraybench_max_error";
/// The bits of an `f64` that give the largest power of two that is not above it.
const EXPONENT: u64 = 0x7ff << 52;

/// The types for packed integers, each with the number that they are multiples of, the best first. Multiples of 8 leave
/// the noise in the low byte and the trend in the high one, which saves about an eighth after a shuffle.
const INTEGERS: [(Dtype, f64); 6] =
    [(Dtype::I16, 8.0), (Dtype::I16, 4.0), (Dtype::I16, 2.0), (Dtype::I16, 1.0), (Dtype::I32, 8.0), (Dtype::I32, 1.0)];

/// The least and the greatest of some values.
pub(crate) type Extent = [f64; 2];

/// What was lost of one array: in its units, or under a relative bound in percent of each value.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Errors {
    pub field: String,
    pub bound: String,
    pub method: Method,
    pub largest: f64,
    pub mean: f64,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    largest: f64,
    sum: f64,
    count: u64,
}

/// A packed value is `(first + integer / spread) * step`. So zero stays zero, and no value changes its sign.
#[derive(Clone, Copy)]
struct Steps {
    step: f64,
    first: f64,
    spread: f64,
}

pub(crate) struct Loss {
    bound: Bound,
    /// How the old and the new elements become values.
    source: Packing,
    target: Packing,
    steps: Option<Steps>,
    /// Whether its codec works on bytes. pcodec works on numbers, and gains nothing from [`INTEGERS`]' multiples.
    pub is_shuffled: bool,
    /// The stored numbers outside which netCDF's library sees gaps, and the one that stands for what was never written.
    valid: Extent,
    fill: Option<f64>,
    /// The new array's.
    pub dtype: Dtype,
    pub variable: Variable,
    tally: Mutex<Tally>,
}

fn numbers_of(dtype: Dtype, bytes: &[u8]) -> Vec<f64> {
    let mut numbers = Vec::new();
    dtype.to_f64(bytes, &mut numbers);
    numbers
}

/// A number that the type cannot hold comes out as another.
fn elements(dtype: Dtype, numbers: impl Iterator<Item = f64>) -> Vec<u8> {
    match dtype {
        Dtype::F64 => numbers.map(f64::to_le_bytes).collect_vec().into_flattened(),
        Dtype::F32 => numbers.map(|number| (number as f32).to_le_bytes()).collect_vec().into_flattened(),
        Dtype::F16 => numbers.map(|number| f16::from_f64(number).to_le_bytes()).collect_vec().into_flattened(),
        _ => numbers.flat_map(|number| (number as i64).to_le_bytes().into_iter().take(dtype.size())).collect(),
    }
}

fn reading(variable: &Variable, dtype: Dtype) -> Packing {
    Packing::of(variable, dtype).unwrap_or_else(|| Packing::plain(dtype)).widened(Dtype::F64)
}

/// The values of stored elements, by their [`reading`].
fn values_of(reading: &Packing, bytes: &[u8]) -> Result<Vec<f64>> {
    Ok(numbers_of(Dtype::F64, &reading.unpack(bytes)?))
}

fn valid_extent(variable: &Variable) -> Extent {
    let given = |name: &str| match variable.attributes.get(name) {
        Some(Attribute::Numbers(dtype, bytes)) => numbers_of(*dtype, bytes),
        _ => Vec::new(),
    };
    let range = given("valid_range");
    let least = range.first().copied().or(given("valid_min").pop());
    let most = range.get(1).copied().or(given("valid_max").pop());
    [least.unwrap_or(f64::NEG_INFINITY), most.unwrap_or(f64::INFINITY)]
}

/// The type of an array that may have a bound.
fn admit(bound: &Bound, values: Option<&ValueType>, variable: &Variable) -> Result<Dtype> {
    let has = |name: &str| variable.attributes.contains_key(name);
    let is_label =
        bound.is_for(Field::LABEL) || has("flag_values") || has("flag_masks") || variable.text("dtype") == Some("bool");
    let cause = match values {
        _ if is_label || matches!(values, Some(ValueType::Enum(..))) => "it holds labels, which must stay exact",
        _ if variable.text("units").is_some_and(|units| units.contains(" since ")) => {
            "it holds times, which must stay exact"
        }
        Some(ValueType::Number(Dtype::I64 | Dtype::U64)) => {
            "errors are counted in floats, which cannot hold all of its 64-bit integers"
        }
        Some(ValueType::Number(dtype))
            if !(dtype.is_float() || has(SCALE_FACTOR) || bound.is_relative()) && bound.size < 1.0 =>
        {
            "it holds integers, of which a bound below 1 can change none"
        }
        Some(ValueType::Number(dtype)) => return Ok(*dtype),
        _ => "it holds neither integers nor floats",
    };
    Err(bound.refusal(cause))
}

impl Loss {
    pub(crate) const COORDINATE: &str = "it is a coordinate, which must stay exact";
    /// Why nothing but a whole translation packs.
    pub(crate) const AS_ROWS: &str = "the data is taken as rows, and not as a whole";

    /// The codec and the filter in `format` for an array that would have none, since rounding alone saves nothing.
    pub(crate) fn usual_coding(format: &str) -> (Codec, Filter) {
        if format == "zarr" { (Codec::BloscZstd(3), Filter::None) } else { (Codec::Gzip(6), Filter::Shuffle) }
    }

    /// Rounding, which keeps any bound: what it cannot round stays exact. `fill` is one stored element, or empty.
    pub(crate) fn rounding(
        bound: &Bound,
        values: Option<&ValueType>,
        variable: &Variable,
        fill: &[u8],
    ) -> Result<Self> {
        let dtype = admit(bound, values, variable)?;
        let source = reading(variable, dtype);
        let earlier = variable.text(RECORD).map(|earlier| format!("{earlier} + ")).unwrap_or_default();
        let mut variable = variable.clone();
        variable.attributes.insert(RECORD.to_owned(), Attribute::Text(earlier + &bound.amount));
        Ok(Self {
            bound: bound.clone(),
            target: source.clone(),
            steps: None,
            is_shuffled: true,
            valid: valid_extent(&variable),
            fill: numbers_of(source.stored, fill).pop(),
            source,
            dtype,
            variable,
            tally: Mutex::default(),
        })
    }

    /// The rounding of the one of `fields` that `bound` names, with its number.
    pub(crate) fn of_field(bound: &Bound, fields: &[Field], meaning: &Meaning) -> Result<(usize, Self)> {
        let is_coordinate = |name: &String| bound.is_for(name) && !meaning.variables.contains(name);
        let Some((index, field)) = fields.iter().find_position(|field| bound.is_for(field.name())) else {
            let unknown = text::unknown("field", &bound.name, &fields.iter().map(Field::name).collect_vec());
            return Err(if meaning.coordinates.keys().any(is_coordinate) {
                bound.refusal(Self::COORDINATE)
            } else {
                bound.refusal(unknown)
            });
        };
        let variable = meaning.fields.get(field.name()).cloned().unwrap_or_default();
        if variable.dimensions == [field.name()] {
            return Err(bound.refusal(Self::COORDINATE));
        }
        Ok((index, Self::rounding(bound, field.value_type().as_ref(), &variable, &[])?))
    }

    /// That of the values of these stored elements, and of the values `so_far`.
    pub(crate) fn extent(&self, bytes: &[u8], so_far: Option<Extent>) -> Result<Option<Extent>> {
        let values = values_of(&self.source, bytes)?;
        let all = values.into_iter().filter(|value| !value.is_nan()).chain(so_far.into_iter().flatten());
        Ok(all.minmax().into_option().map(Extent::from))
    }

    /// Why it cannot be packed, whatever its values.
    fn against_packing(&self) -> Option<&'static str> {
        let has_wide_floats = [Dtype::F32, Dtype::F64].contains(&self.dtype);
        let is_scaled = self.source.scale.is_some();
        let causes = [
            (self.bound.is_relative(), "its steps are all of one size, and a percentage is of each value"),
            (!has_wide_floats && !is_scaled, "that is for floats of 32 or 64 bits"),
            (self.valid.iter().any(|limit| limit.is_finite()), "its valid range would lose its meaning"),
        ];
        causes.into_iter().find(|(applies, _)| *applies).map(|(_, cause)| cause)
    }

    /// The steps and the integers for values of this extent, or why there are none.
    fn steps_for(&self, [least, most]: Extent) -> Result<(Steps, Dtype), &'static str> {
        let reach = least.abs().max(most.abs()) + self.bound.size;
        // It must hold for a reader that turns the values into their old type too.
        let slack = reach * if self.source.own == Dtype::F32 { f32::EPSILON.into() } else { 8.0 * f64::EPSILON };
        let step = 2.0 * (self.bound.size - slack);
        let [low, high] = [least, most].map(|value| (value / step).round_ties_even());
        let most_steps = |&(dtype, spread): &(Dtype, f64)| (*dtype.integer_range().end() as f64 / spread).floor();
        let mut integers = INTEGERS.into_iter().filter(|(_, spread)| self.is_shuffled || *spread < 2.0);
        match integers.find(|own| high - low <= 2.0 * most_steps(own)) {
            _ if least.is_infinite() || most.is_infinite() => Err("integers have no infinity"),
            _ if self.source.scale.is_some_and(|scale| step <= scale.abs()) => {
                Err("it is packed more coarsely already")
            }
            Some(own @ (dtype, spread))
                if 4.0 * slack <= self.bound.size && (step / spread).is_normal() && (4.0 * reach).is_finite() =>
            {
                Ok((Steps { step, first: low.max(high - most_steps(&own)), spread }, dtype))
            }
            _ => Err("its values are too large for steps of that size"),
        }
    }

    /// The packing in its place, where that is asked for, or is the better and is undone by the usual readers. `extent`
    /// gives that of all the array's values. `obstacle` is why the caller cannot pack.
    pub(crate) fn or_packing(
        mut self,
        obstacle: Option<&'static str>,
        extent: impl FnOnce(&Self) -> Result<Option<Extent>>,
    ) -> Result<Self> {
        let is_asked = self.bound.method == Some(Method::Packed);
        // Only data with named dimensions is likely to be read with xarray.
        if !is_asked && (self.bound.method.is_some() || self.variable.dimensions.is_empty()) {
            return Ok(self);
        }
        let found = match obstacle.or(self.against_packing()) {
            Some(cause) => Err(cause),
            None => self.steps_for(extent(&self)?.unwrap_or_default()),
        };
        let (steps, dtype) = match found {
            Ok(found) => found,
            Err(cause) if is_asked => return Err(self.bound.refusal(format!("it cannot be packed, since {cause}"))),
            Err(_) => return Ok(self),
        };
        self.variable.attributes.retain(|name, _| !PACKING.contains(&name.as_str()));
        self.dtype = dtype;
        let packing = [
            (FILL_VALUE, Attribute::Numbers(dtype, elements(dtype, [self.gap()].into_iter()))),
            (SCALE_FACTOR, Attribute::floats(&[steps.step / steps.spread])),
            (ADD_OFFSET, Attribute::floats(&[steps.first * steps.step])),
        ];
        self.variable.attributes.extend(packing.map(|(name, value)| (name.to_owned(), value)));
        Ok(Self { target: reading(&self.variable, dtype), steps: Some(steps), ..self })
    }

    pub(crate) fn method(&self) -> Method {
        if self.steps.is_some() { Method::Packed } else { Method::Rounded }
    }

    /// The packed integer that means "missing".
    fn gap(&self) -> f64 {
        *self.dtype.integer_range().start() as f64
    }

    fn allowed(&self, value: f64) -> f64 {
        self.bound.size * if self.bound.is_relative() { value.abs() } else { 1.0 }
    }

    /// The stored `number` of `value` as a multiple of the largest power of two that the bound allows.
    fn rounded(&self, number: f64, value: f64) -> f64 {
        let Packing { scale, offset, .. } = self.source;
        // One format has a scale in 32 bits, and another in 64.
        let slack = scale
            .or(offset)
            .map_or(0.0, |_| 4.0 * f64::from(f32::EPSILON) * (value.abs() + offset.unwrap_or(0.0).abs()));
        let room = (self.allowed(value) - slack).max(0.0) / scale.unwrap_or(1.0).abs();
        let step = f64::from_bits((2.0 * room).to_bits() & EXPONENT);
        let rounded = (number / step).round_ties_even() * step + 0.0;
        let is_valid = |number| (self.valid[0]..=self.valid[1]).contains(&number);
        let stays = !rounded.is_finite() || Some(number) == self.fill || is_valid(number) != is_valid(rounded);
        if stays { number } else { rounded }
    }

    fn encode(&self, bytes: &[u8]) -> Result<(Vec<u8>, Tally)> {
        let old = values_of(&self.source, bytes)?;
        let mut out = if let Some(Steps { step, first, spread }) = self.steps {
            let packed = |value: &f64| {
                if value.is_nan() { self.gap() } else { ((value / step).round_ties_even() - first) * spread }
            };
            elements(self.dtype, old.iter().map(packed))
        } else {
            let numbers = numbers_of(self.source.stored, bytes).into_iter().zip(&old);
            elements(self.dtype, numbers.map(|(number, &value)| self.rounded(number, value)))
        };
        let new = values_of(&self.target, &out)?;
        let is_relative = self.bound.is_relative();
        let mut tally = Tally::default();
        for (old, new, from, to) in
            izip!(old, new, bytes.chunks(self.source.stored.size()), out.chunks_mut(self.dtype.size()))
        {
            let error = (new - old).abs();
            let keeps_sign = new == 0.0 || old != 0.0 && (old < 0.0) == (new < 0.0);
            if error <= self.allowed(old) && keeps_sign {
                let error = if is_relative && error > 0.0 { 100.0 * (error / old.abs()) } else { error };
                tally.largest = tally.largest.max(error);
                tally.sum += error;
            } else if self.steps.is_none() {
                // A gap, an infinity, or a value that would have become one or would have passed zero.
                to.copy_from_slice(from);
            } else if !(old.is_nan() && new.is_nan()) {
                return Err(Error::failed(format!(
                    "{old} would be {new}, which is past the bound; did the input change?"
                )));
            }
            tally.count += u64::from(old.is_finite());
        }
        Ok((out, tally))
    }

    /// The new elements for these stored ones, whose errors count from now on.
    pub(crate) fn apply(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let (out, more) = self.encode(bytes)?;
        let mut all = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        *all = Tally { largest: all.largest.max(more.largest), sum: all.sum + more.sum, count: all.count + more.count };
        Ok(out)
    }

    /// The new element for what was never written. If the steps do not reach it, the array has no such place.
    pub(crate) fn of_fill(&self, fill: &[u8]) -> Vec<u8> {
        self.encode(fill).map_or_else(|_| elements(self.dtype, [self.gap()].into_iter()), |(fill, _)| fill)
    }

    /// Of all that it was applied to.
    pub(crate) fn errors(&self) -> Errors {
        let Tally { largest, sum, count } = *self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        let Bound { name, amount, .. } = self.bound.clone();
        Errors { field: name, bound: amount, method: self.method(), largest, mean: sum / count.max(1) as f64 }
    }

    /// What a reader of the new array should know.
    pub(crate) fn note(&self) -> String {
        let name = &self.bound.name;
        match self.method() {
            Method::Packed => format!(
                "{name} is packed into {}, which xarray and netCDF4 unpack to f64. For h5py or zarr-python alone, pass --max-error {}:rounded",
                self.dtype,
                Bound { method: None, ..self.bound.clone() }
            ),
            Method::Rounded => format!("{name} is rounded, and stays {}", self.dtype),
        }
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.bound.ends_with('%') { "%" } else { "" };
        let [largest, mean] = [self.largest, self.mean].map(|error| match error {
            1e-4..1e6 | 0.0 => text::figure(error),
            _ => format!("{error:.2e}"),
        });
        write!(
            f,
            "{} is within {}: the largest error is {largest}{unit}, and the mean {mean}{unit}",
            self.field, self.bound
        )
    }
}
