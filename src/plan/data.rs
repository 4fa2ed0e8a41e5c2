//! The datasets that options ask for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::{Itertools, iproduct};

use super::Options;
use super::options::{Shape, optional, or};
use crate::base::error::{Error, Result};
use crate::base::text::{self, say};
use crate::model::Params;
use crate::source::{GeneratedData, Generator, Input, Labels, Request, RowStream, UserData};
use crate::sys::machine;
use crate::workload::Workload;

/// A dataset, and the parameters that name it.
#[derive(Clone)]
pub(super) struct Data {
    pub input: Arc<Input>,
    pub params: Params,
}

/// The generators in a `--data` value, unless it is a path.
fn generators_in(word: &str) -> Option<Vec<Generator>> {
    word.split(',').map(|name| name.parse().ok()).collect()
}

impl Options {
    pub(super) fn generators(&self) -> Vec<Generator> {
        self.data.iter().filter_map(|word| generators_in(word)).flatten().collect()
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.data.iter().filter(|word| generators_in(word).is_none()).map(PathBuf::from).collect()
    }

    /// The options that say how to read the user's files, by their flags. One without a value is a switch.
    fn file_arguments(&self) -> Vec<(&str, Option<String>)> {
        let path = |path: &Path| path.to_string_lossy().into_owned();
        let list = |values: &[String]| (!values.is_empty()).then(|| values.join(","));
        let single = [
            ("label-column", self.label_column.clone()),
            ("header", self.header.map(|header| header.to_string())),
            ("conditions", self.conditions.as_deref().map(path)),
            ("condition-column", self.condition_column.clone()),
            ("image-dir", self.image_dir.as_deref().map(path)),
            ("embeddings", self.embeddings.as_deref().map(path)),
            ("require", list(&self.require)),
            ("keep-labels", list(&self.keep_labels)),
        ];
        let switches = [("decode", self.decode), ("scale", self.scale)].into_iter().filter(|(_, on)| *on == Some(true));
        let labels = self.labels.iter().map(|labels| ("labels", Some(path(labels))));
        labels
            .chain(single.into_iter().filter(|(_, value)| value.is_some()))
            .chain(switches.map(|(flag, _)| (flag, None)))
            .collect()
    }

    /// The flags and values that give the same data again.
    pub(crate) fn data_arguments(&self) -> Vec<(String, Option<String>)> {
        let values = (self.data.iter().map(|data| ("data", data.clone())))
            .chain(self.rows.iter().map(|rows| ("rows", rows.to_string())))
            .chain(self.shape.iter().map(|shape| ("shape", text::shape(&shape.0))))
            .chain(self.dtype.iter().map(|dtype| ("dtype", dtype.to_string())))
            .chain(self.seed.iter().map(|seed| ("seed", seed.to_string())));
        values
            .map(|(flag, value)| (flag, Some(value)))
            .chain(self.file_arguments())
            .map(|(flag, value)| (flag.to_owned(), value))
            .collect()
    }

    /// What to read of the user's files, at the first value of each list, if there are any.
    pub(crate) fn request(&self) -> Result<Option<Request>> {
        let data = self.paths();
        // A bare word that names nothing is more likely a mistyped generator than a missing file.
        if let Some(word) = data
            .iter()
            .filter_map(|path| path.to_str())
            .find(|word| !word.contains(['/', '.', ':']) && !Path::new(word).exists())
        {
            word.split(',').try_for_each(|name| {
                name.parse::<Generator>().map(drop).map_err(|error| error.about("--data names no file"))
            })?;
        }
        if data.is_empty() {
            return match self.file_arguments().first() {
                Some((flag, _)) => Err(Error::invalid(format!("--{flag} has no effect without a path in --data"))),
                None => Ok(None),
            };
        }
        Ok(Some(Request {
            data,
            labels: self.labels.clone(),
            label_column: self.label_column.clone(),
            header: self.header,
            conditions: self.conditions.clone(),
            condition_column: self.condition_column.clone(),
            image_dir: self.image_dir.clone(),
            embeddings: self.embeddings.clone(),
            decode: self.decode == Some(true),
            scale: self.scale == Some(true),
            require: self.require.clone(),
            keep_labels: self.keep_labels.clone(),
            rows: self.rows.first().copied(),
            shape: self.shape.first().map(|shape| shape.0.clone()),
            dtype: self.dtype.first().copied(),
            memory: self.memory(),
            scratch: self.local_dir(),
        }))
    }

    fn recipes(&self, workload: Workload) -> Vec<GeneratedData> {
        let labels = if workload == Workload::Pk { Labels::Identities } else { Labels::Classes };
        let default = if workload == Workload::Patches { Generator::Radar } else { Generator::Random };
        let of_generator = |generator: Generator| {
            let (rows, shape, dtype) = generator.defaults();
            let grid = iproduct!(
                or(&self.rows, rows),
                or(&self.shape, Shape(shape)),
                or(&self.dtype, dtype),
                or(&self.seed, 0)
            );
            grid.map(move |(rows, Shape(shape), dtype, seed)| GeneratedData {
                generator,
                rows,
                shape,
                dtype,
                seed,
                labels,
                memory: self.memory(),
            })
        };
        (if self.data.is_empty() { vec![default] } else { self.generators() })
            .into_iter()
            .flat_map(of_generator)
            .collect()
    }
}

/// Opens the user's files, and says what was understood.
fn open(request: &Request) -> Result<UserData> {
    let collection = UserData::open(request)?;
    say!("{}", collection.notes.iter().map(|note| text::printable(note)).join("\n"));
    Ok(collection)
}

/// The one dataset that options without lists name.
pub(crate) fn feed(options: &Options) -> Result<RowStream> {
    if let Some(request) = options.request()? {
        return Ok(RowStream::Files(Box::new(open(&request)?)));
    }
    let recipe = options.recipes(options.workload.first().copied().unwrap_or(Workload::Write)).remove(0);
    recipe.check(1)?;
    let fields = recipe.fields();
    Ok(RowStream::Generated(recipe, fields))
}

/// The inputs of a run, so that cases on the same data share one.
#[derive(Default)]
pub(super) struct Inputs {
    generated: Vec<Arc<Input>>,
    staged: Vec<(Request, Data)>,
}

impl Inputs {
    /// The data for one workload, fit for writing in batches of up to `batch` rows.
    pub(super) fn resolve(&mut self, options: &Options, workload: Workload, batch: u64) -> Result<Vec<Data>> {
        if let Some((memory, installed)) =
            options.memory.zip(machine::installed_memory()).filter(|(memory, installed)| memory > installed)
        {
            return Err(Error::invalid(format!(
                "--memory {} is more than this machine's {}",
                text::bytes(memory),
                text::bytes(installed)
            )));
        }
        let request = options.request()?;
        let mut all: Vec<Data> =
            options.recipes(workload).into_iter().map(|recipe| self.generated(recipe, batch)).try_collect()?;
        for (request, rows, shape, dtype) in
            iproduct!(request, optional(&options.rows), optional(&options.shape), optional(&options.dtype))
        {
            let request = Request { rows, shape: shape.map(|shape| shape.0), dtype, ..request };
            let known = self.staged.iter().find(|(known, _)| *known == request).map(|(_, data)| data.clone());
            let data = known.map_or_else(|| self.stage(&mut open(&request)?, request, options), Ok)?;
            all.extend(
                or(&options.seed, 0)
                    .into_iter()
                    .map(|seed| Data { params: Params { seed, ..data.params.clone() }, ..data.clone() }),
            );
        }
        Ok(all)
    }

    /// Reads as many rows of `collection` as `request` asks for, to serve that request from now on.
    pub(super) fn stage(&mut self, collection: &mut UserData, request: Request, options: &Options) -> Result<Data> {
        let rows = request.rows.unwrap_or(collection.rows());
        let (dataset, name) = collection.stage(rows, options.memory(), &options.local_dir())?;
        let first = &collection.fields()[0];
        let params =
            Params { data: name, rows, shape: first.shape().to_vec(), dtype: first.dtype(), ..Params::default() };
        Ok(self
            .staged
            .push_mut((request, Data { input: Arc::new(Input::Staged(Arc::new(dataset))), params }))
            .1
            .clone())
    }

    fn generated(&mut self, recipe: GeneratedData, batch: u64) -> Result<Data> {
        let batch = batch.min(recipe.rows);
        recipe.check(batch)?;
        let params = Params {
            data: recipe.generator.to_string(),
            rows: recipe.rows,
            shape: recipe.shape.clone(),
            dtype: recipe.fields()[0].dtype(),
            seed: recipe.seed,
            memory: recipe.period().map(|_| recipe.memory),
            ..Params::default()
        };
        let known = self.generated.iter().find(|input| input.serves(&recipe, batch)).cloned();
        let input = known.unwrap_or_else(|| self.generated.push_mut(Arc::new(Input::generated(recipe, batch))).clone());
        Ok(Data { input, params })
    }

    /// Lets go of all generated data but one, so that planning holds no more than a run does.
    pub(super) fn keep_only(&self, kept: &Arc<Input>) {
        self.generated.iter().filter(|input| !Arc::ptr_eq(input, kept)).for_each(|input| input.release());
    }
}
