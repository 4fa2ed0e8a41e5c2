//! What the trials could not show.

use super::candidate::Candidate;
use super::question::Question;
use crate::analysis::median;
use crate::base::text;
use crate::data::{Codec, Field};
use crate::model::CacheState;
use crate::model::advice::Language;
use crate::model::record::{Record, Status};
use crate::workload::Workload;
use crate::workload::train::Loader;

/// A file of this size is hard to copy, to repair and to put in a bucket.
const HUGE_FILE: u64 = 100_000_000_000;

fn sample(question: &Question, best: &Candidate) -> Vec<String> {
    let (data, measured) = (&question.data, best.params().data.rows);
    let from = if question.reached < 1.0 {
        format!(
            "the first {:.0}% of the rows, since the time ran out while the files were read from their start",
            question.reached * 100.0
        )
    } else {
        "all over the data".to_owned()
    };
    let lines = [
        data.first_rows_only.then(|| {
            format!(
                "The rest of your files. --rows made the first {0} rows the dataset, so the command converts only the first {0} rows. Leave --rows out to take all.",
                text::count(data.rows)
            )
        }),
        question.regions.as_ref().filter(|_| question.extrapolation(best.params()) > 1.0).map(|regions| {
            format!(
                "All of the array. A box of {} was measured, in pieces from {from}, and the array is {}. Times are carried over by a count of the chunks and bytes that a region touches. A longer --budget and more --memory take more.",
                text::shape(&[&[measured][..], &best.params().data.shape].concat()),
                text::shape(&regions.shape)
            )
        }),
        question.regions.as_ref().filter(|_| question.fields.len() > 1 && !best.choice.is_in_place()).map(|_| {
            format!("The other fields. Only {} was read, and the size is as if they compress like it.", question.fields[0].name())
        }),
        (measured < data.rows && question.regions.is_none()).then(|| {
            format!(
                "All of the data. {} of the {} rows were measured, from {from}, so the figures are extrapolated {} times. A longer --budget and more --memory take more.",
                text::count(measured),
                text::count(data.rows),
                text::figure(data.rows as f64 / measured as f64)
            )
        }),
        (best.figures.sharing > 1.1).then(|| {
            format!(
                "How seldom rows share a chunk or a shard in the whole dataset. Times are raised {} times for that, by a count and not by a trial.",
                text::figure(best.figures.sharing)
            )
        }),
        (best.figures.size / best.figures.files.max(1) > HUGE_FILE).then(|| {
            format!("Moving it. The store is {} in {}; a format with shards is easier to copy.", text::bytes(best.figures.size), text::counted(best.figures.files, "file"))
        }),
    ];
    lines.into_iter().flatten().collect()
}

fn cache(question: &Question, best: &Candidate) -> Option<String> {
    let memory = text::bytes(question.exceeds.or(best.record.run.memory_bytes).unwrap_or(0));
    let cached = median(&mut best.record.trials.iter().filter_map(|trial| trial.cached_after).collect::<Vec<_>>());
    let cached = cached.filter(|&share| {
        share > 0.5 && question.extrapolation(best.params()) > 1.0 && !question.goal.workload.traits().is_sequential
    });
    let cached = cached.map(|share| {
        format!(" A trial pulled {:.0}% of its small store into the cache, so the whole may be slower.", share * 100.0)
    });
    Some(match (question.goal.cache?, question.exceeds) {
        (CacheState::Warm, None) => format!(
            "Data larger than memory. Every read came from the page cache. If yours will not stay in this machine's {memory}, ask again with --cache cold."
        ),
        (CacheState::Warm, Some(_)) => format!(
            "The disk. The data is larger than memory, which is {memory} here, but this storage cannot be proven cold, so reads were measured warm and will be slower. Name a folder on a disk with --dir."
        ),
        (CacheState::Cold, exceeds) => format!(
            "Caches. {}eads were measured cold, with none of the store in memory. A virtual machine's host or a file server may still have cached it.{}",
            if exceeds.is_some() {
                format!("The data is larger than memory, which is {memory} here, so r")
            } else {
                "R".to_owned()
            },
            cached.unwrap_or_default()
        ),
    })
}

/// For the layout that ranks first.
pub(super) fn of(question: &Question, best: &Candidate, searched: &[Record]) -> Vec<String> {
    let (params, training) = (best.params(), best.params().training());
    let is_undecoded = question.goal.workload.reads()
        && question.fields.iter().any(Field::is_encoded_image)
        && !training
            .as_ref()
            .is_some_and(|training| training.transform.decode || training.transform.function.is_some());
    let differences = question.present.iter().flat_map(|present| &present.layout.differences).collect::<Vec<_>>();
    let given_up = searched.iter().filter(|record| record.status == Status::Failed).count();
    let when = |applies: bool, line: &str| applies.then(|| line.to_owned());
    let lines = [
        when(
            is_undecoded,
            "Decoding. These rows are PNG or JPEG files, and decoding them usually takes many times as long as reading them. Ask again with --transform decode.",
        ),
        cache(question, best),
        (!differences.is_empty() && question.own_files.is_none()).then(|| {
            format!("Your own files. Their layout was measured in a copy without {}.", text::list(&differences, "and"))
        }),
        when(
            question.bucket.is_some() && question.present.is_some() && question.own_files.is_none(),
            "Your present reader. Your layout is timed only as a copy on the same server, with the same tuned client as the others.",
        ),
        (question.goal.reader == Language::Rust && best.task.backend.as_python().is_none()).then(|| {
            "Python. These figures are for Rust, and Python's libraries can be a hundred times slower; ask again with --reader python.".to_owned()
        }),
        when(
            question.goal.workload == Workload::ApproxShuffle,
            "Your shuffle buffer. The one that was timed is arraybench's; --workload train times a loader that you can copy.",
        ),
        when(
            best.choice.layout.codec != Codec::None && super::steps::shuffles(question, best),
            "How well the rows compress once they are shuffled. The sample kept neighbours together, so the store may be larger.",
        ),
        when(
            question.minds_size()
                && question.options.layout.codec.is_empty()
                && question.element() > 1
                && searched.iter().any(|record| record.format() == "zarr")
                && !searched.iter().any(|record| record.case.params.layout.codec.is_pcodec() && record.status != Status::Unavailable),
            "pcodec, which often gives the smallest store of numbers. It needs `pip install pcodec`, and maybe a longer --budget.",
        ),
        when(question.lineup.is_named, "The formats that --backend left out."),
        when(
            training.as_ref().is_some_and(|training| training.loader == Loader::Own)
                && best.task.backend.as_python().is_some(),
            "PyTorch's DataLoader. The loaders were arraybench's own; install PyTorch, and leave --loader out.",
        ),
        when(question.step() > Some(0.0), "The CPU time of a real training step, which leaves the loaders less."),
        when(
            training.is_none()
                && question.regions.is_none()
                && params.reading.workers == 1
                && question.goal.workload.reads(),
            "A data loader's processes; ask again with --workload train, or with --workers.",
        ),
        Some(
            match (&params.running.dir, &params.running.s3_endpoint) {
                (None, _) => "Other storage, such as a network file system or an object store; ask again with --dir.",
                (Some(_), None) => "Other servers and networks.",
                (Some(_), Some(_)) => {
                    "Real S3. This one was emulated, by a model of a reader in the bucket's region that has not been checked against AWS. `arraybench run --suite cloud --dir s3://BUCKET/PREFIX` checks it against yours."
                }
            }
            .to_owned(),
        ),
        when(
            question.regions.as_ref().is_some_and(|regions| regions.mix.len() == 1),
            "Other access patterns. A shape that suits one can be a thousand times slower for another; name them all, as in --workload slices,series.",
        ),
        (given_up > 0).then(|| {
            format!("Layouts that failed or were too slow to finish: {given_up}. search/results.jsonl has each reason.")
        }),
    ];
    let (first, rest) = lines.split_at(1);
    first.iter().flatten().cloned().chain(sample(question, best)).chain(rest.iter().flatten().cloned()).collect()
}
