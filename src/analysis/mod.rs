//! Statistics and verdicts. They read records and nothing else.

mod answer;
mod comparison;
mod finding;
#[cfg(test)]
mod noise;
mod paired;
mod profiles;
mod summary;
mod trend;
mod wilcoxon;

pub(crate) use answer::{Answer, LAYOUT, Ranking, across_layouts, answers};
pub(crate) use comparison::{Comparison, Entry, comparisons};
pub(crate) use finding::{Finding, compare, differences};
pub(crate) use paired::{Change, GateRule, Pairs, Verdict};
pub(crate) use profiles::{CountChange, compare_profiles};
pub(crate) use summary::{Summary, median, quantile};
pub(crate) use trend::steps;
