//! Grouping comparisons that differ in a few parameters.

use super::labels;
use crate::analysis::Comparison;
use crate::model::Parameter;

/// Comparisons that differ only in what a figure or a table varies, and the parameters that they share.
pub(super) struct Family<'a, 'r> {
    pub shared: Vec<Parameter>,
    pub members: Vec<&'a Comparison<'r>>,
}

/// Groups comparisons that are equal but for the parameters in `varied`.
pub(super) fn families<'a, 'r>(
    comparisons: impl Iterator<Item = &'a Comparison<'r>>,
    varied: &[&str],
) -> Vec<Family<'a, 'r>> {
    let mut families: Vec<Family> = Vec::new();
    for comparison in comparisons {
        // A scan's requests follow its chunks.
        let follows = |name: &str| {
            comparison.workload.traits().is_sequential
                && varied.contains(&"chunk")
                && ["read-batch", "batches"].contains(&name)
        };
        let mut shared = labels::parameters(comparison);
        // A read on S3 has no cache state, and stands beside a warm one.
        let is_usual = |name: &str, value: &str| varied.contains(&"dir") && (name, value) == ("cache", "warm");
        shared.retain(|(name, value)| !varied.contains(&name.as_str()) && !follows(name) && !is_usual(name, value));
        let same = |family: &&mut Family| {
            family.shared == shared
                && (family.members[0].workload, family.members[0].section) == (comparison.workload, comparison.section)
        };
        match families.iter_mut().find(same) {
            Some(family) => family.members.push(comparison),
            None => families.push(Family { shared, members: vec![comparison] }),
        }
    }
    families
}
