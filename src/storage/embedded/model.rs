//! How long S3 takes to answer a machine in its own region. docs/s3.md has the sources of the figures.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use s3s::Body;
use s3s::dto::StreamingBlob;
use statrs::distribution::{ContinuousCDF, Normal};
use tokio::time::{Instant, sleep_until};

/// The median wait for an answer's first byte.
pub(crate) const USUAL_LATENCY: Duration = Duration::from_millis(27);
/// The waits are log-normal. With this deviation, the 95th percentile is 75 ms where the median is 27.
const SPREAD: f64 = 0.621;
/// In bytes per second.
pub(crate) const CONNECTION_RATE: f64 = 85e6;
pub(crate) const MACHINE_RATE: f64 = 625e6;
/// The timer is no finer than this, so a shorter wait is carried over to the next.
const TICK: Duration = Duration::from_millis(1);

pub(super) struct Model {
    median: Duration,
    requests: AtomicU64,
    /// When the machine's link will have carried all that it was given.
    link: Mutex<Instant>,
}

/// About how many median waits it takes until `requests` are answered, if `in_flight` of them overlap.
pub(crate) fn waits(requests: f64, in_flight: f64) -> f64 {
    let mean = (SPREAD * SPREAD / 2.0).exp();
    let together = requests.min(in_flight);
    // The power is fitted to the slowest of up to 64 waits.
    mean * (together.min(1.0) * together.max(1.0).powf(0.31) + (requests - together) / in_flight)
}

async fn wait_until(moment: Instant) {
    if moment > Instant::now() + TICK {
        sleep_until(moment).await;
    }
}

impl Model {
    pub(super) fn new(median: Duration) -> Self {
        Self { median, requests: 0.into(), link: Instant::now().into() }
    }

    /// The next request's wait. Steps of the golden ratio give even a short trial its share of the slow ones.
    fn first_byte(&self) -> Duration {
        let step = (self.requests.fetch_add(1, Relaxed) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let quantile = (step as f64 / u64::MAX as f64).clamp(1e-4, 1.0 - 1e-4);
        self.median.mul_f64((SPREAD * Normal::standard().inverse_cdf(quantile)).exp())
    }

    /// When `bytes` have arrived that set out on one connection at `start`.
    fn carry(&self, start: Instant, bytes: u64) -> Instant {
        let at = |rate: f64| Duration::from_secs_f64(bytes as f64 / rate);
        let mut link = self.link.lock().unwrap_or_else(PoisonError::into_inner);
        // A timer that fired late must not leave the link idle.
        *link = (*link).max(Instant::now() - 4 * TICK) + at(MACHINE_RATE);
        (start + at(CONNECTION_RATE)).max(*link)
    }

    /// Holds back the answer to a request that came at `arrival` with a body of `up` bytes, and paces the answer's body.
    pub(super) async fn delay(self: Arc<Self>, arrival: Instant, up: u64, body: Body) -> Body {
        let sent = if up > 0 { self.carry(arrival, up) } else { arrival };
        let mut due = sent + self.first_byte();
        wait_until(due).await;
        if body.bytes().is_some() {
            return body;
        }
        let paced = body.then(move |piece| {
            due = self.carry(due, piece.as_ref().map_or(0, |bytes| bytes.len() as u64));
            async move {
                wait_until(due).await;
                piece.map_err(std::io::Error::other)
            }
        });
        StreamingBlob::wrap(paced).into()
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_few_hundred_waits_have_the_median_and_the_tail_of_s3() {
        let model = Model::new(USUAL_LATENCY);
        let waits = (0..400).map(|_| model.first_byte().as_millis()).sorted().collect_vec();
        assert!((26..=27).contains(&waits[200]) && (73..=77).contains(&waits[380]), "{waits:?}");
    }

    #[test]
    fn one_connection_has_its_own_rate_and_many_share_the_machines() {
        let model = Model::new(USUAL_LATENCY);
        let start = Instant::now();
        let seconds = (0..25).map(|_| (model.carry(start, 85_000_000_000) - start).as_secs_f64().round() as u64);
        let seconds = seconds.collect_vec();
        assert_eq!(seconds[..7], [1000; 7]);
        assert!((3400..3410).contains(&seconds[24]), "{seconds:?}");
    }

    #[test]
    fn the_formula_for_overlapping_waits_is_near_the_slowest_of_the_models() {
        let model = Model::new(Duration::from_secs(1));
        for count in [1, 4, 16, 64] {
            let slowest = (0..500).filter_map(|_| (0..count).map(|_| model.first_byte()).max());
            let mean = slowest.sum::<Duration>().as_secs_f64() / 500.0;
            assert!((0.8..1.2).contains(&(waits(f64::from(count), 64.0) / mean)), "{count}: {mean}");
        }
    }
}
