//! What requests, transfers and storage cost.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Error, Result};
use crate::base::textfile;

const GIGABYTE: f64 = (1_u64 << 30) as f64;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) struct Prices {
    name: String,
    date: String,
    thousand_gets: f64,
    thousand_puts: f64,
    gigabyte_month: f64,
    gigabyte_out: f64,
}

/// For a reader in the bucket's region, and for one on the internet.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Dollars {
    pub inside: f64,
    pub outside: f64,
}

impl Prices {
    /// Those in the user's file, or else the built-in ones.
    pub(crate) fn load(file: Option<&Path>) -> Result<Self> {
        let text = file.map_or_else(|| Ok(include_str!("prices.toml").to_owned()), textfile::read)?;
        let parse = || {
            let prices: Self = toml::from_str(&text).map_err(|error| Error::invalid(error.to_string().trim_end()))?;
            let all = [prices.thousand_gets, prices.thousand_puts, prices.gigabyte_month, prices.gigabyte_out];
            let is_sound = all.iter().all(|price| (0.0..1e6).contains(price));
            is_sound.then_some(prices).ok_or_else(|| Error::invalid("each price must be a number of 0 or more"))
        };
        parse().in_input(file.unwrap_or(Path::new("prices.toml")))
    }

    pub(crate) fn of_traffic(&self, gets: f64, puts: f64, bytes_read: f64) -> Dollars {
        let inside = (gets * self.thousand_gets + puts * self.thousand_puts) / 1000.0;
        Dollars { inside, outside: inside + bytes_read / GIGABYTE * self.gigabyte_out }
    }

    pub(crate) fn of_month(&self, bytes: u64) -> f64 {
        bytes as f64 / GIGABYTE * self.gigabyte_month
    }
}

impl std::fmt::Display for Prices {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the prices of {} from {}", self.name, self.date)
    }
}

impl std::fmt::Display for Dollars {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [inside, outside] = [self.inside, self.outside].map(crate::base::text::dollars);
        write!(f, "{inside} inside the region and {outside} outside it")
    }
}
