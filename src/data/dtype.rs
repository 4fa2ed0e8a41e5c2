//! The element types of array fields.

use half::f16;

use crate::base::text::named_enum;

named_enum! {
    /// The type of an array field's elements. Values are little-endian, in C order.
    #[non_exhaustive]
    pub enum Dtype as "dtype" {
        /// Unsigned 8-bit integer.
        U8 = "u8",
        /// Unsigned 16-bit integer.
        U16 = "u16",
        /// Unsigned 32-bit integer.
        U32 = "u32",
        /// Unsigned 64-bit integer.
        U64 = "u64",
        /// Signed 8-bit integer.
        I8 = "i8",
        /// Signed 16-bit integer.
        I16 = "i16",
        /// Signed 32-bit integer.
        I32 = "i32",
        /// Signed 64-bit integer.
        I64 = "i64",
        /// IEEE 754 half precision.
        F16 = "f16",
        /// IEEE 754 single precision.
        F32 = "f32",
        /// IEEE 754 double precision.
        F64 = "f64",
    }
}

impl Dtype {
    /// Bytes per element.
    #[must_use]
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// `uint8`, as NumPy and Zarr v3 name it.
    pub(crate) fn numpy_name(self) -> String {
        let family = if self.is_float() {
            "float"
        } else if self.is_signed() {
            "int"
        } else {
            "uint"
        };
        format!("{family}{}", self.size() * 8)
    }

    /// `|u1` or `<f4`, as `.npy` files and Zarr v2 name it.
    pub(crate) fn typestr(self) -> String {
        let order = if self.size() == 1 { '|' } else { '<' };
        format!("{order}{}{}", &self.name()[..1], self.size())
    }

    /// The smallest and largest value of an integer type.
    pub(crate) fn integer_range(self) -> std::ops::RangeInclusive<i128> {
        let bits = self.size() * 8;
        if self.is_signed() { -(1 << (bits - 1))..=(1 << (bits - 1)) - 1 } else { 0..=(1 << bits) - 1 }
    }

    /// The value of one element of an integer type.
    pub(crate) fn integer(self, element: &[u8]) -> i128 {
        let negative = self.is_signed() && element.last().is_some_and(|top| top & 0x80 != 0);
        element.iter().rev().fold(-i128::from(negative), |value, &byte| value << 8 | i128::from(byte))
    }

    /// Appends the values of the elements in `bytes` to `values`.
    pub(crate) fn to_f64(self, bytes: &[u8], values: &mut Vec<f64>) {
        fn each<const N: usize>(bytes: &[u8], values: &mut Vec<f64>, read: impl Fn([u8; N]) -> f64) {
            values.extend(bytes.as_chunks().0.iter().map(|&element| read(element)));
        }
        match self {
            Self::U8 => each(bytes, values, |b| u8::from_le_bytes(b).into()),
            Self::U16 => each(bytes, values, |b| u16::from_le_bytes(b).into()),
            Self::U32 => each(bytes, values, |b| u32::from_le_bytes(b).into()),
            Self::U64 => each(bytes, values, |b| u64::from_le_bytes(b) as f64),
            Self::I8 => each(bytes, values, |b| i8::from_le_bytes(b).into()),
            Self::I16 => each(bytes, values, |b| i16::from_le_bytes(b).into()),
            Self::I32 => each(bytes, values, |b| i32::from_le_bytes(b).into()),
            Self::I64 => each(bytes, values, |b| i64::from_le_bytes(b) as f64),
            Self::F16 => each(bytes, values, |b| f16::from_le_bytes(b).into()),
            Self::F32 => each(bytes, values, |b| f32::from_le_bytes(b).into()),
            Self::F64 => each(bytes, values, f64::from_le_bytes),
        }
    }

    /// Writes `values` as elements, truncating and saturating as `as` does. For generated data only.
    pub(crate) fn fill(self, bytes: &mut [u8], values: &[f32]) {
        fn each<const N: usize>(bytes: &mut [u8], values: &[f32], write: impl Fn(f32) -> [u8; N]) {
            for (element, &value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
                *element = write(value);
            }
        }
        match self {
            Self::U8 => each(bytes, values, |v| (v as u8).to_le_bytes()),
            Self::U16 => each(bytes, values, |v| (v as u16).to_le_bytes()),
            Self::U32 => each(bytes, values, |v| (v as u32).to_le_bytes()),
            Self::U64 => each(bytes, values, |v| (v as u64).to_le_bytes()),
            Self::I8 => each(bytes, values, |v| (v as i8).to_le_bytes()),
            Self::I16 => each(bytes, values, |v| (v as i16).to_le_bytes()),
            Self::I32 => each(bytes, values, |v| (v as i32).to_le_bytes()),
            Self::I64 => each(bytes, values, |v| (v as i64).to_le_bytes()),
            Self::F16 => each(bytes, values, |v| f16::from_f32(v).to_le_bytes()),
            Self::F32 => each(bytes, values, f32::to_le_bytes),
            Self::F64 => each(bytes, values, |v| f64::from(v).to_le_bytes()),
        }
    }
}

/// A Rust number that a column can be viewed as. An `f16` column is viewed as its `u16` bits.
pub trait Element: sealed::Sealed {}

mod sealed {
    #[expect(unnameable_types, reason = "this keeps `Element` closed and bytemuck out of the API")]
    pub trait Sealed: bytemuck::Pod {
        const DTYPES: &[super::Dtype];
    }
}

macro_rules! elements {
    ($($number:ty => $($dtype:ident)|+,)+) => {$(
        impl Element for $number {}
        impl sealed::Sealed for $number {
            const DTYPES: &[Dtype] = &[$(Dtype::$dtype),+];
        }
    )+};
}

elements! {
    u8 => U8, u16 => U16 | F16, u32 => U32, u64 => U64,
    i8 => I8, i16 => I16, i32 => I32, i64 => I64,
    f32 => F32, f64 => F64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_every_dtype() {
        for &dtype in Dtype::ALL {
            let mut bytes = vec![0; dtype.size() * 3];
            dtype.fill(&mut bytes, &[0.0, 7.0, 127.0]);
            let mut values = Vec::new();
            dtype.to_f64(&bytes, &mut values);
            assert_eq!(values, [0.0, 7.0, 127.0], "{dtype}");
        }
    }

    #[test]
    fn integers_keep_their_sign() {
        assert_eq!(Dtype::I16.integer(&(-2_i16).to_le_bytes()), -2);
        assert_eq!(Dtype::U64.integer(&[0xff; 8]), *Dtype::U64.integer_range().end());
        assert_eq!(Dtype::I8.integer_range(), -128..=127);
    }
}
