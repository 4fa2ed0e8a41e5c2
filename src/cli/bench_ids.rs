//! Criterion's ids for a suite's cases: `GROUP/BACKEND`. Saved baselines go by them, so they must
//! stay the same from release to release, and no two cases may share one.

use itertools::Itertools;

use crate::backend::RAW;
use crate::data::Codec;
use crate::model::{CONTIGUOUS, Parameter};
use crate::runner::Task;

/// The cases that do one piece of work, with their limit if they have one.
pub(super) struct Group<'a> {
    pub name: String,
    pub tasks: Vec<&'a Task>,
}

fn work(task: &Task) -> Vec<Parameter> {
    task.case.params.work(task.case.workload)
}

/// The name that is enough in most suites.
fn short_name(task: &Task) -> String {
    let params = &task.case.params;
    let name =
        format!("{}/{}x{}", task.case.workload, params.library.batch, params.data.rows.div_ceil(params.library.batch));
    let extras = [
        match params.layout.chunk[0] {
            _ if params.layout.contiguous => Some(CONTIGUOUS.to_owned()),
            rows => (rows != params.library.batch).then(|| format!("chunk{rows}")),
        },
        params.layout.shard.as_ref().map(|shard| format!("shard{}", shard[0])),
        params.running.dir.clone(),
        (params.reading.workers != 1).then(|| format!("workers{}", params.reading.workers)),
        (params.layout.codec != Codec::None).then(|| params.layout.codec.to_string().replace(':', "")),
        (!params.layout.filter.is_none()).then(|| params.layout.filter.to_string()),
    ];
    std::iter::once(name).chain(extras.into_iter().flatten()).join("-")
}

/// Where the short name would give two cases one id, it is followed by the parameters that set their groups apart.
pub(super) fn groups(tasks: &[Task]) -> Vec<Group<'_>> {
    let mut groups: Vec<Group> = Vec::new();
    for task in tasks {
        let is_its = |group: &&mut Group| {
            let first = group.tasks[0];
            let has_its_name = group.tasks.iter().any(|other| other.case.series() == task.case.series());
            first.case.workload == task.case.workload && work(first) == work(task) && !has_its_name
        };
        match groups.iter_mut().find(is_its) {
            Some(group) => group.tasks.push(task),
            None => groups.push(Group { name: short_name(task), tasks: vec![task] }),
        }
    }
    // A limit that is there only to stand beside another layout joins that layout's group.
    let only_limit = |group: &Group| group.tasks.iter().all(|task| task.case.backend == RAW);
    let stands_beside = |limit: &Task, other: &Task| {
        limit.case.workload == other.case.workload && limit.case.params == other.case.params.of_raw()
    };
    let mut index = 0;
    while index + 1 < groups.len() {
        if only_limit(&groups[index]) && stands_beside(groups[index].tasks[0], groups[index + 1].tasks[0]) {
            let limit = groups.remove(index).tasks;
            // `raw` cannot have the other layout, and would be `unsupported` under the limit's id.
            groups[index].tasks.retain(|task| task.case.backend != RAW);
            groups[index].tasks.splice(..0, limit);
        }
        index += 1;
    }

    let last = |group: &Group| work(group.tasks[group.tasks.len() - 1]);
    let full_name = |(number, group): (usize, &Group)| {
        let series = |group: &Group| group.tasks.iter().map(|task| task.case.series()).collect_vec();
        let namesakes = groups.iter().enumerate().filter(|(other, rival)| *other != number && rival.name == group.name);
        let rivals =
            namesakes.filter(|(_, rival)| series(rival).iter().any(|name| series(group).contains(name))).collect_vec();
        let differing =
            last(group).into_iter().filter(|own| rivals.iter().any(|(_, rival)| !last(rival).contains(own)));
        // Two groups do the same work if one names the number of threads that the other has by default.
        let repeat = rivals.iter().filter(|(other, rival)| *other < number && last(rival) == last(group)).count();
        let parts = differing
            .map(|(name, value)| format!("{name}={value}"))
            .chain((repeat > 0).then(|| (repeat + 1).to_string()));
        std::iter::once(group.name.clone()).chain(parts).join("-")
    };
    let names = groups.iter().enumerate().map(full_name).collect_vec();
    groups.into_iter().zip(names).map(|(group, name)| Group { name, ..group }).collect()
}
