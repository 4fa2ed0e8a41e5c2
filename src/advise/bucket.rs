//! The bucket in which layouts are tried: how long it is expected to take, and what it charges.

use std::time::Duration;

use itertools::Itertools;

use super::cost::Model;
use crate::base::error::Result;
use crate::model::advice::{Cloud, Language};
use crate::plan::Options;
use crate::storage::IN_FLIGHT;
use crate::storage::embedded::model::USUAL_LATENCY;
use crate::storage::s3::Prices;

/// The requests and the bytes of one read.
pub(super) type Fetched = [f64; 2];

pub(super) struct Bucket {
    pub is_real: bool,
    /// The median wait for a first byte. Of a real bucket that is a guess, which the trials correct.
    latency: Duration,
    pub prices: Prices,
}

impl Bucket {
    pub(super) fn of(options: &Options) -> Result<Option<Self>> {
        let storage = options.running.storage()?;
        let latency = if storage.is_embedded() { storage.latency() } else { USUAL_LATENCY };
        let prices = options.running.prices()?;
        Ok(storage.is_s3().then_some(Self { is_real: storage.is_real_bucket(), latency, prices }))
    }

    pub(super) fn guess(&self, backend: &str, reader: Language, is_plain: bool, is_sharded: bool) -> Model {
        let in_flight = match backend {
            "h5py" | "xarray-netcdf" => 1,
            // zarr-python takes the chunks of a shard one after another.
            "zarr-python" | "xarray-zarr" if is_sharded => 2,
            _ => IN_FLIGHT,
        };
        Model::guess_on_s3(self.latency.max(Duration::from_micros(200)), in_flight as f64, reader, is_plain)
    }

    /// `fetched` has one read of each pattern, and `shares` each pattern's part of all reads.
    pub(super) fn costs(&self, fetched: &[Fetched], shares: &[f64], stored_bytes: u64) -> Cloud {
        let [requests, bytes] = [0, 1].map(|at| fetched.iter().map(|one| one[at]).collect_vec());
        let in_thousand = |each: &[f64]| 1000.0 * each.iter().zip(shares).map(|(one, share)| one * share).sum::<f64>();
        let reading = self.prices.of_traffic(in_thousand(&requests), 0.0, in_thousand(&bytes));
        Cloud {
            dollars_per_thousand_reads: (!fetched.is_empty()).then_some(reading),
            requests,
            bytes,
            dollars_per_month: self.prices.of_month(stored_bytes),
        }
    }
}
