//! The requests that a grid's options ask for, on one dataset.

use std::path::Path;
use std::sync::Arc;

use itertools::iproduct;
use sha2::{Digest, Sha256};

use super::Options;
use super::options::{Shape, optional, or};
use crate::backend::DEFAULT_SHARD;
use crate::base::error::{Context, Error, Result};
use crate::base::{text, textfile};
use crate::data::{Field, Requests};
use crate::model::Params;
use crate::source::Input;
use crate::workload::{self, Sampled, Workload, approx_shuffle, patches, pk, replay, shuffle};

const READ_BATCH: u64 = 64;
const BATCHES: u64 = 100;
/// There a request takes a thousand times as long.
const BATCHES_ON_S3: u64 = 10;
/// The most requests in a trial, and the most rows or regions that its requests list.
const MOST_REQUESTS: u64 = 10_000_000;
const MOST_LISTED: u64 = 50_000_000;

/// One point of the grid of read options.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Choice {
    read_batch: Option<u64>,
    batches: Option<u64>,
    sampler: Sampler,
}

#[derive(Clone, Debug, PartialEq)]
enum Sampler {
    Scan,
    Shuffle,
    Approximate { buffer: u64 },
    Pk { p: u64, k: u64 },
    Patches { patch: u64, window: Vec<u64> },
    Replay,
}

/// Refuses an option that none of the grid's workloads would use.
pub(super) fn refuse_unused(options: &Options, workloads: &[Workload]) -> Result<()> {
    use Workload::{ApproxShuffle, Patches, Pk, Replay, Scan, Shuffle, Write};
    let reads = [Scan, Shuffle, ApproxShuffle, Pk, Patches, Replay];
    let flags: [(&str, bool, &[Workload]); 14] = [
        ("sync", options.sync.contains(&crate::model::SyncMode::Buffered), &[Write]),
        ("cache", options.cache.contains(&crate::model::CacheState::Cold), &reads),
        ("batches", !options.batches.is_empty(), &reads),
        ("workers", options.workers.iter().any(|&workers| workers > 1), &reads),
        ("read-batch", !options.read_batch.is_empty(), &[Scan, Shuffle, ApproxShuffle, Patches]),
        ("requests", options.requests.is_some(), &[Replay]),
        ("shuffle-buffer", !options.shuffle_buffer.is_empty(), &[ApproxShuffle]),
        ("identities", !options.identities.is_empty(), &[Pk]),
        ("per-identity", !options.per_identity.is_empty(), &[Pk]),
        ("patch", !options.patch.is_empty(), &[Patches]),
        ("window", !options.window.is_empty(), &[Patches]),
        ("bins", !options.bins.is_empty(), &[Patches]),
        ("sample-range", options.sample_range.is_some(), &[Patches]),
        ("scale-table", options.scale_table.is_some(), &[Patches]),
    ];
    match flags.iter().find(|(_, given, users)| *given && !users.iter().any(|user| workloads.contains(user))) {
        Some((flag, _, users)) => Err(Error::invalid(format!(
            "--{flag} has no effect without --workload {}",
            itertools::join(*users, " or ")
        ))),
        None => Ok(()),
    }
}

/// The points of the grid for a workload. A write has one, which is `None`.
pub(super) fn choices(options: &Options, workload: Workload) -> Vec<Option<Choice>> {
    let samplers = match workload {
        Workload::Write => return vec![None],
        Workload::Scan => vec![Sampler::Scan],
        Workload::Shuffle => vec![Sampler::Shuffle],
        Workload::ApproxShuffle => {
            or(&options.shuffle_buffer, 1000).into_iter().map(|buffer| Sampler::Approximate { buffer }).collect()
        }
        Workload::Pk => iproduct!(or(&options.identities, 8), or(&options.per_identity, 2))
            .map(|(p, k)| Sampler::Pk { p, k })
            .collect(),
        Workload::Patches => iproduct!(or(&options.patch, 32), or(&options.window, Shape(vec![4, 2, 2])))
            .map(|(patch, Shape(window))| Sampler::Patches { patch, window })
            .collect(),
        Workload::Replay => vec![Sampler::Replay],
    };
    let grid = iproduct!(samplers, optional(&options.read_batch), optional(&options.batches));
    grid.map(|(sampler, read_batch, batches)| Some(Choice { read_batch, batches, sampler })).collect()
}

/// Requests, and what decided them.
pub(super) struct Drawn {
    input: Arc<Input>,
    key: (Workload, Params),
    requests: Arc<Requests>,
    pub warnings: Vec<String>,
}

/// Draws requests on one dataset, once for all the layouts that read the same.
pub(super) struct Drawer<'a> {
    pub options: &'a Options,
    pub workload: Workload,
    pub input: &'a Arc<Input>,
    pub drawn: &'a mut Vec<Drawn>,
}

fn fingerprint(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

fn scale_table(path: &Path) -> Result<Vec<f64>> {
    let text = textfile::read(path)?;
    let (mut values, mut widths) = (Vec::new(), Vec::new());
    for (line, number) in text.lines().zip(1..) {
        let before = values.len();
        for word in line.split([' ', '\t', ',', '[', ']']).filter(|word| !word.is_empty()) {
            let value = word.parse::<f64>().ok().filter(|value| !value.is_nan());
            values.push(value.ok_or_else(|| format!("line {number}: '{word}' is not a number")).in_input(path)?);
        }
        widths.extend((values.len() > before).then_some(values.len() - before));
    }
    // Two columns, or decimal commas, would otherwise be read as twice as many values.
    if widths.len() > 1 && widths.iter().any(|&width| width > 1) {
        return Err("put one number on each line, with a decimal point, or all of them on one line").in_input(path);
    }
    Ok(values)
}

/// `listed` is the number of rows or regions that the requests name one by one.
fn refuse_excess(requests: u64, listed: u64) -> Result<()> {
    if requests <= MOST_REQUESTS && listed <= MOST_LISTED {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} batches are over the limits of {} requests and {} rows in a trial; lower --batches",
        text::count(requests),
        text::count(MOST_REQUESTS),
        text::count(MOST_LISTED)
    )))
}

impl Drawer<'_> {
    /// Completes `params`, whose data and layout are set, with the read's own, and returns its requests.
    pub(super) fn requests(&mut self, choice: &Choice, params: &mut Params) -> Result<Arc<Requests>> {
        let (rows, seed) = (params.rows, params.seed);
        let size = match choice.sampler {
            Sampler::Scan => choice.read_batch.unwrap_or(params.batch.max(params.chunk[0])).min(rows),
            Sampler::Pk { p, k } => p * k,
            Sampler::Patches { .. } => choice.read_batch.unwrap_or(READ_BATCH),
            _ => choice.read_batch.unwrap_or(READ_BATCH).min(rows),
        };
        let epoch = rows.div_ceil(size);
        let usual = if params.dir.is_some() { BATCHES_ON_S3 } else { BATCHES };
        let batches = match choice.sampler {
            Sampler::Scan | Sampler::Approximate { .. } => choice.batches.unwrap_or(epoch).min(epoch),
            Sampler::Shuffle => choice.batches.unwrap_or(usual.min(epoch)),
            Sampler::Replay => return self.replay(choice.batches, params),
            _ => choice.batches.unwrap_or(usual),
        };
        refuse_excess(batches, if choice.sampler == Sampler::Scan { 0 } else { batches.saturating_mul(size) })?;
        (params.read_batch, params.batches) = (Some(size), Some(batches));
        let shard = params.shard.as_ref().map_or(DEFAULT_SHARD, |shard| shard[0]).min(rows);
        let mut set = |name: &str, value: serde_json::Value| params.sampler.insert(name.to_owned(), value);

        match &choice.sampler {
            &Sampler::Approximate { buffer } => {
                set("shuffle-buffer", buffer.into());
                set("shuffle-block", shard.into());
                let options = approx_shuffle::Options { rows, shard, buffer, size, batches, seed };
                self.once(params, |_| Ok(approx_shuffle::requests(&options).into()))
            }
            &Sampler::Pk { p, k } => {
                set("identities", p.into());
                set("per-identity", k.into());
                self.once(params, |input| {
                    identities(input, &pk::Options { identities: p as usize, per_identity: k as usize, batches, seed })
                })
            }
            Sampler::Patches { patch, window } => {
                let options = patches::Options { size, batches, seed, ..self.patch_options(*patch, window)? };
                set("patch", (*patch).into());
                set("window", text::shape(window).into());
                set("bins", itertools::join(&options.bins, ",").into());
                set("sample-range", format!("{}:{}", options.sample_range.start, options.sample_range.end).into());
                if let Some(table) = &options.scale_table {
                    set("scale-table", fingerprint(bytemuck::cast_slice(table)).into());
                }
                options.extent(rows, self.input.fields()[0].shape())?;
                self.once(params, |input| {
                    input.load().and_then(|data| patches::requests(&data.table, data.missing, &options))
                })
            }
            Sampler::Shuffle => self.once(params, |_| Ok(shuffle::requests(rows, size, batches, seed).into())),
            _ => self.once(params, |_| Ok(workload::scan(rows, size, batches).into())),
        }
    }

    fn patch_options(&self, patch: u64, window: &[u64]) -> Result<patches::Options> {
        let window: [u64; 3] = window
            .try_into()
            .map_err(|_| Error::invalid(format!("--window {} must be like 4x2x2", text::shape(window))))?;
        let bins = if self.options.bins.is_empty() { vec![1.0, 5.0, 20.0] } else { self.options.bins.clone() };
        if bins.len() > 200 || !bins.iter().all(|edge| edge.is_finite()) || !bins.is_sorted_by(|a, b| a < b) {
            return Err(Error::invalid(format!(
                "--bins {} must be up to 200 rising numbers",
                itertools::join(&bins, ",")
            )));
        }
        let sample_range = self.options.sample_range.clone().unwrap_or(0..window[0]);
        if sample_range.end > window[0] {
            return Err(Error::invalid(format!(
                "--sample-range ends at {}, past the window's {} time steps",
                sample_range.end, window[0]
            )));
        }
        let scale_table = self.options.scale_table.as_deref().map(scale_table).transpose()?;
        Ok(patches::Options { patch, window, sample_range, bins, scale_table, size: 0, batches: 0, seed: 0 })
    }

    fn replay(&mut self, batches: Option<u64>, params: &mut Params) -> Result<Arc<Requests>> {
        let path = self
            .options
            .requests
            .as_deref()
            .ok_or_else(|| Error::invalid("--workload replay needs --requests FILE"))?;
        let key = Params {
            batches,
            sampler: [("requests".to_owned(), path.to_string_lossy().into())].into(),
            ..Params::default()
        };
        let shape = self.input.fields()[0].shape_of(params.rows);
        let requests = self.once(&key, |input| {
            let mut requests = replay::parse(&textfile::read(path)?, &shape).in_input(path)?;
            let most = batches.unwrap_or(u64::MAX) as usize;
            match &mut requests {
                Requests::Regions(_) if input.fields()[0].dtype().is_none() => {
                    return Err("regions need array data").in_input(path);
                }
                Requests::Regions(batches) => batches.truncate(most),
                Requests::Rows(batches) => batches.truncate(most),
                _ => {}
            }
            let selections = requests.selections();
            let listed = selections.iter().map(|selection| selection.len() as u64).sum();
            refuse_excess(selections.len() as u64, listed).in_input(path)?;
            Ok(requests.into())
        })?;
        let mut text = Vec::new();
        replay::print(&requests, &mut text)?;
        params.batches = Some(requests.selections().len() as u64);
        params.sampler.insert("requests".to_owned(), fingerprint(&text).into());
        Ok(requests)
    }

    fn once(&mut self, params: &Params, draw: impl FnOnce(&Input) -> Result<Sampled>) -> Result<Arc<Requests>> {
        let Params { seed, read_batch, batches, ref sampler, .. } = *params;
        let key = (self.workload, Params { seed, read_batch, batches, sampler: sampler.clone(), ..Params::default() });
        if let Some(drawn) = self.drawn.iter().find(|drawn| drawn.key == key && Arc::ptr_eq(&drawn.input, self.input)) {
            return Ok(drawn.requests.clone());
        }
        let Sampled { requests, warnings } = draw(self.input)?;
        self.refuse_oversized(&requests)?;
        Ok(self
            .drawn
            .push_mut(Drawn { input: self.input.clone(), key, requests: Arc::new(requests), warnings })
            .requests
            .clone())
    }

    /// One request's result has to fit in memory whole.
    fn refuse_oversized(&self, requests: &Requests) -> Result<()> {
        let fields = self.input.fields();
        let largest = requests.selections().iter().filter_map(|selection| selection.size(&fields)).max().unwrap_or(0);
        if largest <= self.options.memory() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "one request is {}, over the memory budget; lower --read-batch or raise --memory",
            text::bytes(largest)
        )))
    }
}

fn identities(input: &Input, options: &pk::Options) -> Result<Sampled> {
    let fields = input.fields();
    let label = fields
        .iter()
        .enumerate()
        .find_map(|(index, field)| Some((index, field.single_integer().filter(|_| field.name() == Field::LABEL)?)));
    let (label, dtype) =
        label.ok_or_else(|| Error::invalid("--workload pk needs an integer label for each row; pass --labels"))?;
    let data = input.load()?;
    let condition =
        |row: u64| data.conditions.of_row.get(row as usize).map_or("", |&index| &data.conditions.names[index as usize]);
    pk::requests(
        (0..data.table.rows()).map(|row| (dtype.integer(data.table.value(label, row)), condition(row))),
        options,
    )
}
