//! When a case moves to fresh processes. A process can stay fast or slow for all its life, so an interval needs several.

use std::time::Duration;

use crate::analysis::Summary;

/// A case that starts within this time has a process for each trial, up to [`MOST`].
const QUICK_START: Duration = Duration::from_secs(1);
const MOST: usize = 20;
const SLOW_START: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Renewal {
    Never,
    /// Its trials are spread over enough processes for an interval.
    Evenly,
    /// As `Evenly`, over the fewest processes that will do, and over one where a start is slow.
    #[cfg_attr(not(feature = "criterion"), expect(dead_code))]
    Sparingly,
    /// Once, before the trials, if the first process cannot show its peak memory.
    #[cfg_attr(not(feature = "criterion"), expect(dead_code))]
    ForMemory,
    /// For trials that go on until the time is up. Early processes are short, so that there are soon enough.
    ByTime,
}

/// What a case's processes have done so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Processes {
    pub count: usize,
    /// How long the latest took to start, with its warm-up, and has since spent on trials.
    pub start: Duration,
    pub trials: Duration,
    /// Whether any has shown its peak memory.
    pub has_peak: bool,
}

impl Renewal {
    /// Whether to start afresh after `done` of `planned` trials.
    pub(super) fn is_due(self, so_far: Processes, done: usize, planned: usize) -> bool {
        let is_next =
            |wanted: usize| planned >= Summary::ENOUGH && done * wanted.min(planned) >= so_far.count * planned;
        match self {
            Self::Never => false,
            Self::Evenly => is_next(if so_far.start <= QUICK_START { MOST } else { Summary::ENOUGH }),
            Self::Sparingly => so_far.start <= SLOW_START && is_next(Summary::ENOUGH),
            Self::ForMemory => so_far.count == 1 && !so_far.has_peak,
            Self::ByTime => so_far.trials > so_far.start * so_far.count as u32 / 8,
        }
    }
}
