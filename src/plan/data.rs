//! The datasets that options ask for.

use std::sync::Arc;

use itertools::{Itertools, iproduct};

use super::Options;
use crate::base::console::say;
use crate::base::error::Result;
use crate::base::text;
use crate::base::values::{optional, or};
use crate::data::{Meaning, default_field};
use crate::model::DataParams;
use crate::source::{DataRequest, Dataset, GeneratedData, Input, RowStream, UserData};
use crate::storage::mirror;
use crate::workload::Workload;

/// A dataset, and the parameters that name it.
#[derive(Clone)]
pub(crate) struct Data {
    pub(super) input: Arc<Input>,
    pub(super) params: DataParams,
    pub(super) meaning: Arc<Meaning>,
}

impl Data {
    /// The user's data, as it was read and named.
    pub(crate) fn staged((dataset, name): (Dataset, String), seed: u64) -> Self {
        let first = default_field(dataset.table.fields());
        let shape = first.shape().to_vec();
        let params = DataParams { name, rows: dataset.table.rows(), shape, dtype: first.dtype(), seed, memory: None };
        Self { input: Arc::new(Input::Staged(Arc::new(dataset))), params, meaning: Arc::default() }
    }
}

/// A part of a dataset, on which advice tries layouts.
pub(crate) enum Sample {
    /// It is made for each length of batch that needs it.
    Generated(GeneratedData),
    Staged(Data),
}

/// Opens the user's files, and says what was understood.
fn open(request: &DataRequest) -> Result<UserData> {
    let collection = UserData::open(request)?;
    say!("{}", collection.notes.iter().map(|note| text::printable(&mirror::reword(note))).join("\n"));
    Ok(collection)
}

/// The one dataset that options without lists name. `request` is what to read of the user's files, if they name any.
pub(crate) fn open_rows(options: &Options, request: Option<DataRequest>) -> Result<RowStream> {
    if let Some(request) = request {
        return Ok(RowStream::Files(Box::new(open(&request)?)));
    }
    let generated = options.data.generated(options.workloads()[0], None).remove(0);
    generated.check(1)?;
    let fields = generated.fields();
    Ok(RowStream::Generated(generated, fields))
}

/// The inputs of a run, so that cases on the same data share one.
#[derive(Default)]
pub(super) struct Inputs {
    generated: Vec<Arc<Input>>,
    staged: Vec<(DataRequest, Data)>,
}

impl Inputs {
    /// The data for one workload, fit for writing in batches of up to `batch` rows.
    pub(super) fn resolve(&mut self, options: &Options, workload: Workload, batch: u64) -> Result<Vec<Data>> {
        let request = options.request()?;
        let mut all: Vec<Data> = options
            .data
            .generated(workload, options.short_trials.and_then(|short| short.rows))
            .into_iter()
            .map(|generated| self.generated(generated, batch))
            .try_collect()?;
        for (request, rows, shape, dtype) in iproduct!(
            request,
            optional(&options.data.rows),
            optional(&options.data.shape),
            optional(&options.data.dtype)
        ) {
            let request = DataRequest { rows, shape: shape.map(|shape| shape.0), dtype, ..request };
            let known = self.staged.iter().find(|(known, _)| *known == request).map(|(_, data)| data.clone());
            let data = known.map_or_else(|| self.stage(&mut open(&request)?, request, options), Ok)?;
            all.extend(
                or(&options.data.seed, 0)
                    .into_iter()
                    .map(|seed| Data { params: DataParams { seed, ..data.params.clone() }, ..data.clone() }),
            );
        }
        Ok(all)
    }

    /// Reads as many rows of `collection` as `request` asks for, to serve that request from now on.
    fn stage(&mut self, collection: &mut UserData, request: DataRequest, options: &Options) -> Result<Data> {
        let rows = request.rows.unwrap_or(collection.rows());
        let data = Data::staged(collection.stage(rows, options.data.memory(), &options.running.local_dir())?, 0);
        let data = Data { meaning: collection.meaning.clone().into(), ..data };
        Ok(self.staged.push_mut((request, data)).1.clone())
    }

    /// The data of a sample, fit for writing in batches of up to `batch` rows.
    pub(super) fn of_sample(&mut self, sample: &Sample, batch: u64) -> Result<Data> {
        match sample {
            Sample::Generated(generated) => self.generated(generated.clone(), batch),
            Sample::Staged(data) => Ok(data.clone()),
        }
    }

    fn generated(&mut self, generated: GeneratedData, batch: u64) -> Result<Data> {
        let batch = batch.min(generated.rows);
        generated.check(batch)?;
        let params = DataParams {
            name: generated.generator.to_string(),
            rows: generated.rows,
            shape: generated.shape.clone(),
            dtype: default_field(&generated.fields()).dtype(),
            seed: generated.seed,
            memory: generated.period().map(|_| generated.memory),
        };
        let known = self.generated.iter().find(|input| input.serves(&generated, batch)).cloned();
        let input =
            known.unwrap_or_else(|| self.generated.push_mut(Arc::new(Input::generated(generated, batch))).clone());
        Ok(Data { input, params, meaning: Arc::default() })
    }

    /// Lets go of all generated data but one, so that planning holds no more than a run does.
    pub(super) fn keep_only(&self, kept: &Arc<Input>) {
        self.generated.iter().filter(|input| !Arc::ptr_eq(input, kept)).for_each(|input| input.release());
    }
}
