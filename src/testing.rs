//! What the crate's own tests share.

use proptest::test_runner::{Config, RngSeed};

use crate::case::{Case, Params, Workload};
use crate::machine::RunInfo;
use crate::record::{Record, Trial};
use crate::source::{Generator, Labels, Recipe};

/// Property tests try the same cases on every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub(crate) fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

pub(crate) fn recipe(generator: Generator, rows: u64) -> Recipe {
    let (_, shape, dtype) = generator.defaults();
    Recipe { generator, rows, shape, dtype, seed: 0, labels: Labels::Classes, memory: 1 << 30 }
}

/// A write of 100 rows that took these times.
pub(crate) fn record(backend: &str, times: &[u64]) -> Record {
    let params =
        Params { data: "random".into(), rows: 100, shape: vec![2], batch: 10, chunk: vec![10, 2], ..Params::default() };
    let mut record = Record::new(Case::new(Workload::Write, backend, params, true), RunInfo::default());
    record.trials = times.iter().map(|&wall_ns| Trial { wall_ns, ..Trial::default() }).collect();
    record
}
