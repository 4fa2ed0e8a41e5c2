//! Records for the tests of the layers above.

use super::record::{Record, Trial};
use super::{Case, DataParams, LayoutParams, Params};
use crate::sys::machine::RunInfo;
use crate::workload::Workload;

/// A write of 100 rows that took these times.
pub(crate) fn record(backend: &str, times: &[u64]) -> Record {
    let params = Params {
        data: DataParams { name: "random".into(), rows: 100, shape: vec![2], ..DataParams::default() },
        layout: LayoutParams { batch: 10, chunk: vec![10, 2], ..LayoutParams::default() },
        ..Params::default()
    };
    let mut record = Record::new(Case::new(Workload::Write, backend, params, true), RunInfo::default());
    record.trials = times.iter().map(|&wall_ns| Trial { wall_ns, ..Trial::default() }).collect();
    record
}
