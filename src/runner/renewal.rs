//! When a case moves to fresh processes. A process can stay fast or slow for all its life, so an interval needs several.

use std::time::Duration;

use crate::analysis::Summary;

/// A case that starts within this time has a process for each trial, up to [`MOST`].
const QUICK_START: Duration = Duration::from_secs(1);
const MOST: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Renewal {
    Never,
    /// Its trials are spread over enough processes for an interval.
    Evenly,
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
}

impl Renewal {
    /// Whether to start afresh after `done` of `planned` trials.
    pub(super) fn is_due(self, so_far: Processes, done: usize, planned: usize) -> bool {
        match self {
            Self::Never => false,
            Self::Evenly => {
                let wanted = if so_far.start <= QUICK_START { MOST } else { Summary::ENOUGH };
                planned >= Summary::ENOUGH && done * wanted.min(planned) >= so_far.count * planned
            }
            Self::ByTime => so_far.trials > so_far.start * so_far.count as u32 / 8,
        }
    }
}
