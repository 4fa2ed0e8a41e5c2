//! Records for the tests of the layers above.

use super::record::{Record, Trial};
use super::{Case, DataParams, LibraryParams, Params};
use crate::backend::Layout;
use crate::sys::machine::RunInfo;
use crate::workload::Workload;

/// A write of 100 rows that took these times.
pub(crate) fn record(backend: &str, times: &[u64]) -> Record {
    let params = Params {
        data: DataParams { name: "random".into(), rows: 100, shape: vec![2], ..DataParams::default() },
        layout: Layout::chunked(vec![10, 2]),
        library: LibraryParams { batch: 10, ..LibraryParams::default() },
        ..Params::default()
    };
    let mut record = Record::new(Case::new(Workload::Write, backend, params, true), RunInfo::default());
    record.trials = times.iter().map(|&wall_ns| Trial { wall_ns, ..Trial::default() }).collect();
    record
}
