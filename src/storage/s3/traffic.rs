//! Counting requests and their bytes, in the client or in the embedded server.

use std::sync::Mutex;

use hyper::header::CONTENT_LENGTH;
use hyper::{HeaderMap, Method, StatusCode};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub requests: u64,
    /// The requests that failed in a way that a client tries again.
    pub retries: u64,
    /// The bytes in the requests' bodies.
    pub up: u64,
    /// The bytes in the answers' bodies.
    pub down: u64,
}

impl std::ops::Add for Traffic {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            requests: self.requests + more.requests,
            retries: self.retries + more.retries,
            up: self.up + more.up,
            down: self.down + more.down,
        }
    }
}

pub(crate) struct TrafficCounter(Mutex<Traffic>);

/// The traffic of all the requests that this process has made through object_store.
pub(crate) static CLIENT: TrafficCounter = TrafficCounter::new();

/// The length of a body. AWS's own libraries use chunked encoding, and give the length in a header of their own.
pub(crate) fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get("x-amz-decoded-content-length").or(headers.get(CONTENT_LENGTH))?.to_str().ok()?.parse().ok()
}

impl TrafficCounter {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Traffic { requests: 0, retries: 0, up: 0, down: 0 }))
    }

    /// Counts a request with a body of `up` bytes, and its answer's status and length if one came. Returns the bytes
    /// in that answer.
    pub(crate) fn count(&self, method: &Method, up: u64, answer: Option<(StatusCode, u64)>) -> u64 {
        let down = answer.filter(|_| method != Method::HEAD).map_or(0, |(_, length)| length);
        let passing = |status: StatusCode| status.is_server_error() || [408, 429].contains(&status.as_u16());
        if let Ok(mut traffic) = self.0.lock() {
            traffic.requests += 1;
            traffic.retries += u64::from(answer.is_none_or(|(status, _)| passing(status)));
            traffic.up += up;
            traffic.down += down;
        }
        down
    }

    /// Adds `bytes`, which may be negative, to the bytes downloaded, for a response that may not be read to its end.
    pub(super) fn correct(&self, bytes: i64) {
        if let Ok(mut traffic) = self.0.lock() {
            traffic.down = traffic.down.saturating_add_signed(bytes);
        }
    }

    /// The traffic since the last call.
    pub(crate) fn take(&self) -> Traffic {
        self.0.lock().map(|mut traffic| std::mem::take(&mut *traffic)).unwrap_or_default()
    }
}
