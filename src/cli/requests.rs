//! `arraybench requests`.

use super::Exit;
use crate::backend::RAW;
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::formats::Registry;
use crate::plan::{self, Section};
use crate::workload::{Workload, replay};

pub(super) fn run(registry: &Registry, mut sections: Vec<Section>) -> Result<Exit> {
    for Section { options, .. } in &mut sections {
        // Every backend gets the same requests.
        (options.backend, options.layout.option) = (vec![RAW.to_owned()], Vec::new());
        if options.layout.batch.is_empty() {
            options.layout.batch.push(7000);
        }
        if !options.workloads().into_iter().all(Workload::reads) {
            return Err(Error::invalid("name a read workload, such as --workload shuffle"));
        }
    }
    let plan = plan::plan(&sections, registry)?;
    console::warn(&plan.warnings);
    let mut all = plan.tasks.iter().filter_map(|task| task.requests.as_deref());
    match all.next() {
        Some(first) if all.all(|other| other == first) => console::output(|out| replay::print(first, out))?,
        _ => return Err(Error::invalid("these options make a grid of different requests; give each one value")),
    }
    Ok(Exit::Fine)
}
