//! The clock that budgets and time limits follow. Trials are timed by `measure`, on [`monotonic_ns`].

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::interrupt;
use crate::base::error::{Error, Result};

pub(crate) fn now() -> Instant {
    #[cfg(test)]
    if let Some(now) = fake::NOW.get() {
        return now;
    }
    Instant::now()
}

pub(crate) fn nanoseconds(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Unlike an `Instant`, this can be compared with another process's.
pub(crate) fn monotonic_ns() -> u64 {
    nanoseconds(ClockId::Monotonic)
}

pub(crate) fn since(start: Instant) -> Duration {
    now().saturating_duration_since(start)
}

const TIMED_OUT: &str = "it timed out after";

/// Whether a record's reason says that its case ran out of time.
pub(crate) fn is_timeout(reason: &str) -> bool {
    reason.starts_with(TIMED_OUT)
}

/// The moment at which a case has used up its time.
#[derive(Clone, Copy)]
pub(crate) struct Deadline<'a> {
    pub at: Instant,
    /// The whole time limit, for the message.
    pub limit: Duration,
    /// Called periodically while waiting for a child's reply. If the callback fails, the wait ends with its error.
    pub give_way: Option<&'a dyn Fn() -> Result<()>>,
}

impl Deadline<'_> {
    pub(crate) fn after(limit: Duration) -> Self {
        Self { at: now() + limit, limit, give_way: None }
    }

    /// A deadline a year away, for a wait that only Ctrl-C or a time limit in another process should end.
    pub(crate) fn never() -> Self {
        Self::after(Duration::from_hours(24 * 365))
    }

    pub(crate) fn left(self) -> Duration {
        self.at.saturating_duration_since(now())
    }

    /// Fails once the time is up, or after Ctrl-C.
    pub(crate) fn check(self) -> Result<()> {
        interrupt::check()?;
        if now() < self.at {
            return Ok(());
        }
        Err(Error::failed(format!(
            "{TIMED_OUT} {} s; if the case is only slow, raise --timeout, or --budget in advise",
            self.limit.as_secs_f64()
        )))
    }
}

/// A clock for one test's thread, which moves only when it is told to.
#[cfg(test)]
pub(crate) mod fake {
    use std::cell::Cell;
    use std::time::{Duration, Instant};

    thread_local!(pub(super) static NOW: Cell<Option<Instant>> = const { Cell::new(None) });

    /// Stops this thread's clock if it still runs, and moves it on by `time`.
    pub(crate) fn advance(time: Duration) {
        NOW.set(Some(super::now() + time));
    }
}
