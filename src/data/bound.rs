//! The error that the user allows in one array: a value of `--max-error`.

use std::fmt;
use std::str::FromStr;

use super::Field;
use crate::base::error::{Error, Result};
use crate::base::text::named_enum;

named_enum! {
    /// How precision is given up.
    pub(crate) enum Method as "method" {
        /// As integers, with a scale and an offset that xarray applies.
        Packed = "packed",
        /// In the same type, with its last bits set to zero.
        Rounded = "rounded",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bound {
    pub name: String,
    /// As the user wrote it, such as `0.01` or `0.1%`.
    pub amount: String,
    /// In the array's units, or as a share of each value.
    pub size: f64,
    pub method: Option<Method>,
}

impl Bound {
    pub(crate) fn is_relative(&self) -> bool {
        self.amount.ends_with('%')
    }

    /// Whether it is for the array or the field of this name.
    pub(crate) fn is_for(&self, name: &str) -> bool {
        Field::safe_name(&self.name) == Field::safe_name(name)
    }

    pub(crate) fn refusal(&self, cause: impl fmt::Display) -> Error {
        Error::invalid(format!("--max-error {self}: {cause}"))
    }

    pub(crate) fn expect_one_each(all: &[Self]) -> Result<()> {
        let twice = all.iter().enumerate().find(|(at, bound)| all[..*at].iter().any(|other| other.is_for(&bound.name)));
        twice.map_or(Ok(()), |(_, bound)| Err(bound.refusal("that name has a bound already")))
    }
}

impl FromStr for Bound {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let (name, rest) = word.rsplit_once('=').ok_or_else(|| Error::invalid("write it like tas=0.01 or tas=0.1%"))?;
        let (amount, method) = rest.split_once(':').map_or((rest, None), |(amount, method)| (amount, Some(method)));
        let size = match amount.strip_suffix('%') {
            Some(percent) => {
                percent.parse().ok().filter(|percent| *percent < 100.0).map(|percent: f64| percent / 100.0)
            }
            None => amount.parse().ok(),
        };
        let size = size.filter(|size| *size > 0.0 && size.is_finite()).ok_or_else(|| {
            Error::invalid("the bound must be a number above 0 with no unit, or a percentage below 100%")
        })?;
        Ok(Self { name: name.to_owned(), amount: amount.to_owned(), size, method: method.map(str::parse).transpose()? })
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.amount)?;
        self.method.map_or(Ok(()), |method| write!(f, ":{method}"))
    }
}
