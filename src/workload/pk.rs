//! P identities with K rows each, balanced over conditions, as in re-identification training.

use std::collections::BTreeMap;

use itertools::iproduct;

use super::sampling::Sampled;
use super::{AccessPattern, Draw, Sampling, Traits};
use crate::base::error::{Error, Result};
use crate::base::seed::{Purpose, SeededRng};
use crate::base::text;
use crate::base::values::{or, up_to};
use crate::data::{Field, Requests};
use crate::source::{Input, Labels};

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Pk {
    /// pk: identities per batch [default: 8]
    #[arg(long, value_delimiter = ',', value_name = "P", value_parser = up_to::<1_000_000>)]
    identities: Vec<u64>,
    /// pk: rows per identity [default: 2]
    #[arg(long, value_delimiter = ',', value_name = "K", value_parser = up_to::<1_000_000>)]
    per_identity: Vec<u64>,
}

impl AccessPattern for Pk {
    fn traits(&self) -> Traits {
        Traits { labels: Labels::Identities, takes_read_batch: false, ..Traits::USUAL }
    }

    fn flags(&self) -> Vec<(&'static str, usize)> {
        vec![("identities", self.identities.len()), ("per-identity", self.per_identity.len())]
    }

    fn draw(&self, sampling: &mut Sampling) -> Result<Vec<Draw>> {
        let (seed, batches) = (sampling.seed, sampling.batches.unwrap_or(sampling.usual_batches));
        let draw = |(p, k): (u64, u64)| {
            let sampler = Sampler { identities: p as usize, per_identity: k as usize, batches, seed };
            let parameters = [("identities", p.into()), ("per-identity", k.into())];
            sampling.draw(p * k, batches, parameters, |input| requests_on(input, &sampler))
        };
        iproduct!(or(&self.identities, 8), or(&self.per_identity, 2)).map(draw).collect()
    }
}

/// Requests on a dataset, whose labels are the identities.
fn requests_on(input: &Input, sampler: &Sampler) -> Result<Sampled> {
    let label = input.fields().into_iter().enumerate().find(|(_, field)| field.name() == Field::LABEL);
    let (label, field) = label.ok_or_else(|| {
        Error::invalid("--workload pk needs an integer label for each row; pass --labels or --label-column")
    })?;
    let data = input.load()?;
    let condition =
        |row: u64| data.conditions.of_row.get(row as usize).map_or("", |&index| &data.conditions.names[index as usize]);
    let classes = (0..data.table.rows()).map(|row| field.class(data.table.value(label, row), row));
    let classes = classes.collect::<Result<Vec<_>>>().map_err(|error| error.about("--workload pk"))?;
    requests(classes.into_iter().zip(0..).map(|(class, row)| (class, condition(row))), sampler)
}

/// One combination of the values of the workload's options.
struct Sampler {
    identities: usize,
    per_identity: usize,
    batches: u64,
    seed: u64,
}

/// One identity's rows: by group, then by condition.
struct Identity(Vec<Vec<Vec<u64>>>);

/// The group that a condition belongs to: `nm` for `nm-01`.
fn group(condition: &str) -> &str {
    condition.rsplit_once('-').map_or(condition, |(group, _)| group)
}

impl Identity {
    /// How many conditions are drawn from each group: as many as this identity's smallest group has.
    fn share(&self) -> usize {
        self.0.iter().map(Vec::len).min().unwrap_or(0)
    }

    /// The fewest rows that a draw of conditions can leave to choose from.
    fn fewest(&self) -> usize {
        let of_group = |conditions: &Vec<Vec<u64>>| {
            let mut sizes: Vec<usize> = conditions.iter().map(Vec::len).collect();
            sizes.sort_unstable();
            sizes[..self.share()].iter().sum::<usize>()
        };
        self.0.iter().map(of_group).sum()
    }

    fn draw(&self, stream: &mut SeededRng, count: usize, batch: &mut Vec<u64>) {
        let mut rows = Vec::new();
        for group in &self.0 {
            let mut conditions: Vec<_> = group.iter().collect();
            rows.extend(stream.draw(&mut conditions, self.share()).iter().flat_map(|rows| rows.iter()));
        }
        batch.extend(stream.draw(&mut rows, count));
    }
}

/// Draws the batches. `rows` gives each row's identity and condition. The condition is empty if the data has none.
fn requests<'a>(rows: impl Iterator<Item = (i128, &'a str)>, sampler: &Sampler) -> Result<Sampled> {
    let mut tree = BTreeMap::<i128, BTreeMap<&str, BTreeMap<&str, Vec<u64>>>>::new();
    for (row, (identity, condition)) in (0..).zip(rows) {
        tree.entry(identity).or_default().entry(group(condition)).or_default().entry(condition).or_default().push(row);
    }
    let (p, k) = (sampler.identities, sampler.per_identity);
    let (mut usable, mut left_out) = (Vec::new(), Vec::new());
    for (label, groups) in tree {
        let identity = Identity(groups.into_values().map(|conditions| conditions.into_values().collect()).collect());
        if identity.fewest() >= k { usable.push(identity) } else { left_out.push(label) }
    }
    if p > usable.len() {
        return Err(Error::invalid(format!(
            "--identities {p} is more than the {} that can give --per-identity {k} rows",
            text::counted(usable.len() as u64, "identity")
        )));
    }
    let warning = (!left_out.is_empty()).then(|| {
        let more = if left_out.len() > 10 { ", ..." } else { "" };
        let labels = itertools::join(left_out.iter().take(10), ", ");
        format!(
            "it leaves out {} whose conditions can give fewer than {k} rows: {labels}{more}",
            text::counted(left_out.len() as u64, "identity")
        )
    });

    let mut stream = SeededRng::new(sampler.seed, Purpose::Requests, 0);
    let batch = |_| {
        let mut batch = Vec::with_capacity(p * k);
        for identity in stream.draw(&mut usable, p) {
            identity.draw(&mut stream, k, &mut batch);
        }
        batch
    };
    Ok(Sampled {
        requests: Requests::Rows((0..sampler.batches).map(batch).collect()),
        warnings: warning.into_iter().collect(),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::on_threads;

    const CONDITIONS: &[&str] = &["nm-01", "nm-02", "nm-03", "bg-01", "bg-02", "a-b-1"];

    fn batches(
        rows: &[(i128, &str)],
        identities: usize,
        per_identity: usize,
        batches: u64,
        seed: u64,
    ) -> Result<Vec<Vec<u64>>> {
        let sampled = requests(rows.iter().copied(), &Sampler { identities, per_identity, batches, seed })?;
        let Requests::Rows(batches) = sampled.requests else { panic!() };
        Ok(batches)
    }

    /// By brute force, the rows of every set of conditions that the definition allows for an identity.
    fn allowed(rows: &[(i128, &str)], identity: i128) -> Vec<BTreeSet<u64>> {
        let has: Vec<&str> = CONDITIONS.iter().copied().filter(|&name| rows.contains(&(identity, name))).collect();
        let in_group = |set: &[&str], of: &str| set.iter().filter(|name| group(name) == group(of)).count();
        let Some(m) = has.iter().map(|name| in_group(&has, name)).min() else { return Vec::new() };
        let subsets = (0..1 << has.len())
            .map(|bits| (0..has.len()).filter(|i| bits >> i & 1 == 1).map(|i| has[i]).collect::<Vec<_>>());
        subsets
            .filter(|set| has.iter().all(|name| in_group(set, name) == m))
            .map(|set| {
                (0..)
                    .zip(rows)
                    .filter(|(_, row)| row.0 == identity && set.contains(&row.1))
                    .map(|(number, _)| number)
                    .collect()
            })
            .collect()
    }

    proptest! {
        #![proptest_config(crate::base::testing::seeded(100))]

        #[test]
        fn batches_are_what_the_definition_allows(
            rows in prop::collection::vec((0..6_i128, prop::sample::select(CONDITIONS)), 1..80),
            p in 1..5_usize,
            k in 1..5_usize,
            seed: u64,
        ) {
            let usable = |identity| allowed(&rows, identity).iter().map(BTreeSet::len).min().is_some_and(|fewest| fewest >= k);
            let drawn = on_threads(1, || batches(&rows, p, k, 20, seed).ok());
            prop_assert_eq!(&drawn, &on_threads(2, || batches(&rows, p, k, 20, seed).ok()));
            prop_assert_eq!(drawn.is_some(), (0..6).filter(|&identity| usable(identity)).count() >= p);
            for batch in drawn.unwrap_or_default() {
                prop_assert_eq!(batch.iter().collect::<BTreeSet<_>>().len(), p * k);
                prop_assert_eq!(batch.iter().map(|&row| rows[row as usize].0).collect::<BTreeSet<_>>().len(), p);
                for run in batch.chunks(k) {
                    let identity = rows[run[0] as usize].0;
                    prop_assert!(usable(identity));
                    prop_assert!(allowed(&rows, identity).iter().any(|set| run.iter().all(|row| set.contains(row))));
                }
            }
        }
    }

    #[test]
    fn a_group_of_three_conditions_weighs_no_more_than_a_group_of_one() {
        let rows = [(0, "nm-01"), (0, "nm-02"), (0, "nm-03"), (0, "bg-01")];
        let drawn = batches(&rows, 1, 1, 6000, 0).unwrap().concat();
        let share = |row| drawn.iter().filter(|&&drawn| drawn == row).count() as f64 / 6000.0;
        assert!((share(3) - 0.5).abs() < 0.03 && (share(0) - 1.0 / 6.0).abs() < 0.03);
    }

    #[test]
    fn an_identity_with_too_few_rows_is_named() {
        let sampler = Sampler { identities: 1, per_identity: 2, batches: 1, seed: 0 };
        let sampled = requests([(7, ""), (8, ""), (8, "")].into_iter(), &sampler).unwrap();
        assert!(sampled.warnings[0].ends_with("fewer than 2 rows: 7"), "{:?}", sampled.warnings);
    }
}
