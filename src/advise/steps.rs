//! What a user does with an entry of the advice: the command that writes it, and the Python that reads it.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;

use super::candidate::Candidate;
use super::choice::in_words;
use super::question::Question;
use crate::backend::{ArrayBackend, Spec};
use crate::base::error::Result;
use crate::data::{Codec, Field, default_field};
use crate::model::{CONTIGUOUS, Params};
use crate::report::{DATASETS, MEMBERS};
use crate::source::Place;
use crate::storage::{EMBEDDED, Location, mirror};
use crate::workload::Workload;

pub(super) struct Steps {
    /// The user's own `Dataset` has none.
    pub convert: Option<Vec<String>>,
    /// For a backend in Python, the path of its file in the results folder, and the file's text.
    pub dataset: Option<(String, Vec<u8>)>,
    pub python: Option<String>,
}

/// Whether the rows are to be stored in random order, since a shuffle buffer mixes only those that are near each other.
pub(super) fn shuffles(question: &Question, own: &Candidate) -> bool {
    let workload = question.goal.workload;
    // A reader of ours in Python that can seek shuffles exactly, whatever the order of the store.
    let seeks = own.task.backend.as_python().is_some() && !own.choice.cannot_seek;
    let is_copy = question.drop_in_of(&own.task.backend).is_some();
    workload == Workload::ApproxShuffle
        || own.choice.is_streamed && !seeks && !is_copy && matches!(workload, Workload::Shuffle | Workload::Train)
}

/// The `convert` command that puts the layout where `spec` says.
fn command(question: &Question, own: &Candidate, params: &Params, spec: &Spec) -> Vec<String> {
    let (options, layout, backend) = (&question.options, &params.layout, &own.task.backend);
    let converter = backend.converter(spec);
    let copy = question.drop_in_of(backend);
    // With `--batch` or an `--option`, `convert` would take just the fields, as rows.
    let is_whole = copy.is_some() || backend.is_xarray();
    let mut flags = options.data.arguments();
    let mut add = |flag: &str, value: String| flags.push((flag.to_owned(), Some(value)));
    let generator = question.goal.workload.traits().generator;
    if options.data.given().is_empty() && generator != Workload::Write.traits().generator {
        add("data", generator.to_string());
    }
    let (writer, settings) =
        converter.as_ref().map_or((backend.name(), &spec.options), |(format, spec)| (format.name(), &spec.options));
    add("backend", backend.python_file().map_or_else(|| writer.to_owned(), |file| file.display().to_string()));
    if let Some(python) =
        options.running.python.as_ref().filter(|_| converter.is_none() && backend.as_python().is_some())
    {
        add("python", python.display().to_string());
    }
    if !is_whole {
        add("batch", params.library.batch.to_string());
        // The advice says that these are dropped, and `convert` wants to be told so.
        if !question.meaning.variables.is_empty() && backend.meaning_files(spec, &question.meaning).is_none() {
            add("ignore-columns", question.meaning.variables.join(","));
        }
    }
    if layout.contiguous {
        add("chunk", CONTIGUOUS.to_owned());
    } else if !own.choice.has_no_chunks {
        add("chunk", in_words(question, &layout.chunk));
    }
    // In a whole conversion, what is not given stays as it is.
    let present = question.present.as_ref().map(|present| &present.layout).filter(|_| is_whole);
    match &layout.shard {
        Some(shard) if copy.is_none_or(|copy| !copy.is_table()) => add("shard", in_words(question, shard)),
        None if writer == "zarr" && present.is_some_and(|present| present.shard.is_some()) => {
            add("shard", "none".to_owned());
        }
        _ => {}
    }
    add("codec", layout.codec.to_string());
    let variant = question.variant_of(own.choice.loss);
    let may_have_filter = variant.is_some() || present.is_none_or(|present| !present.filter.is_none());
    let would_stay = layout.codec != Codec::None && !layout.codec.is_pcodec() && is_whole && may_have_filter;
    if !layout.filter.is_none() || would_stay {
        add("filter", layout.filter.to_string());
    }
    for bound in variant.iter().flat_map(|variant| &variant.bounds) {
        add("max-error", bound.to_string());
    }
    if !is_whole {
        for (key, value) in settings {
            add("option", format!("{writer}.{key}={value}"));
        }
        options.layout.tuning.iter().for_each(|tuning| add("tuning", tuning.to_string()));
    }
    // Without the endpoint, even the embedded one, a bucket of that name at AWS would get the data.
    options.running.s3_endpoint.iter().for_each(|endpoint| add("s3-endpoint", endpoint.clone()));
    if shuffles(question, own) {
        flags.push(("shuffle".to_owned(), None));
    }
    flags.push(("out".to_owned(), Some(spec.location.to_string())));
    let words = flags.into_iter().flat_map(|(flag, value)| match value {
        // A value that looks like a flag is joined to its own.
        Some(value) if value.starts_with('-') => vec![format!("--{flag}={value}")],
        value => [format!("--{flag}")].into_iter().chain(value).collect(),
    });
    ["arraybench", "convert"].map(str::to_owned).into_iter().chain(words).collect()
}

/// The lines that import the user's own transform, if there is one.
fn transform_lines(own: &Candidate) -> Option<String> {
    let [file, name] = own.params().training()?.transform.function?;
    let file = std::path::absolute(file).ok()?;
    let [folder, module] =
        [file.parent()?.as_os_str(), file.file_stem()?].map(|part| Value::from(part.to_string_lossy()));
    Some(format!("sys.path.insert(0, {folder})\ntransform = importlib.import_module({module}).{name}\n"))
}

/// Python that reads the store at `path` through a peer's file, `module` in `folder`. `place` has its arrays, if another
/// program named them.
fn peer_lines(
    question: &Question,
    own: &Candidate,
    module: &str,
    folder: &Path,
    path: &str,
    place: Option<&Place>,
) -> String {
    let params = own.params();
    let folder = Value::from(folder.join(DATASETS).to_string_lossy());
    let name = if question.trains() { "loader" } else { "Dataset" };
    let read_fields = &params.reading.read_fields;
    let field = read_fields.first().map_or(default_field(&question.fields).name(), String::as_str);
    let entry = |(field, array): (&String, &String)| format!("\"{field}\": {}", Value::from(&**array));
    let arguments = [
        (!read_fields.is_empty()).then(|| format!(", fields={}", Value::from(&read_fields[..]))),
        place.map(|place| format!(", arrays={{{}}}", place.arrays.iter().map(entry).join(", "))),
    ];
    let arguments = arguments.into_iter().flatten().join("");
    let transform = transform_lines(own);
    let open = format!("data = Dataset({})", Value::from(path).to_string() + &arguments);
    let usage = if question.trains() {
        let (own_work, first) = match &transform {
            Some(_) => (", transform=transform", "batch = next(iter(batches))".to_owned()),
            None => ("", format!("row = next(iter(batches))[\"{field}\"][0]")),
        };
        format!(
            "batches = loader({}, batch_size={}, workers={}, seed=0{arguments}{own_work})\n{first}",
            Value::from(path),
            own.request_rows(question),
            own.workers()
        )
    } else if let Some(regions) = &question.regions {
        let skipped = std::iter::repeat_n(1, place.map_or(0, |place| place.skipped_axes));
        let ranges =
            skipped.chain(regions.mix[0].0.sides(&regions.shape)).map(|side| format!("slice(0, {side})")).join(", ");
        format!("{open}\nregion = data.regions(\"{field}\", [({ranges},)])[0]  # one slice for each axis")
    } else if question.goal.workload == Workload::ApproxShuffle {
        let block = params.workload.get("shuffle-buffer").and_then(Value::as_u64).unwrap_or(1).min(question.data.rows);
        format!(
            "{open}\nblock = data.read(0, {block})  # read on in such blocks, into a shuffle buffer\nrow = block[\"{field}\"][0]"
        )
    } else if own.choice.cannot_seek || question.goal.workload.traits().is_sequential {
        format!("{open}\nrow = data.read(0, 1)[\"{field}\"][0]")
    } else {
        format!("{open}\nrow = data[[0]][\"{field}\"][0]  # ask for a whole batch of rows in one call")
    };
    let torch = if question.trains() {
        "import torch  # Import it first: it can fail to load after other C++ libraries.\n"
    } else {
        ""
    };
    format!(
        "{torch}import {}sys\nsys.path.insert(0, {folder})  # or copy {module}.py into your project\nfrom {module} import {name}\n{}{usage}",
        if transform.is_some() { "importlib, " } else { "" },
        transform.unwrap_or_default()
    )
}

/// The name of an entry's store, which starts with that of the dataset.
fn store_name(question: &Question, own: &Candidate, suffix: &str) -> String {
    let backend = &own.task.backend;
    let is_named = |name: &&str| !name.is_empty() && !name.contains(['*', '?', '[']);
    let given =
        question.options.data.given().first().and_then(|given| std::path::absolute(given).ok()).unwrap_or_default();
    let stems = given.iter().rev().filter_map(|part| part.to_str()?.split(['.', ':']).next());
    let stem = stems.take(2).find(is_named).map_or_else(|| "dataset".to_owned(), Field::safe_name);
    let extension = match backend.format().map(ArrayBackend::name) {
        Some("hdf5") if question.dimensions.is_empty() => ".h5",
        Some("hdf5") => ".nc",
        Some("zarr") => ".zarr",
        Some("parquet") if own.choice.layout.shard.is_none() => ".parquet",
        Some("arrow") if own.choice.layout.shard.is_none() => ".arrow",
        _ => "",
    };
    let kind = if backend.is_xarray() { "rechunked" } else { backend.name() };
    format!("{}-{kind}{}{extension}", stem.trim_start_matches('-'), suffix.replace('_', "-"))
}

/// The place `name` beside the data, if that is in a bucket.
fn beside(inputs: &[PathBuf], name: &str) -> Option<Location> {
    let common = |a: PathBuf, b: PathBuf| a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(part, _)| part).collect();
    let data = mirror::object(&inputs.iter().cloned().reduce(common)?)?;
    Some(Location::S3(data.split_name().map_or_else(|| data.clone(), |(folder, _)| folder).join(name)))
}

/// The lines that lead Python's libraries to the server that the options name. They would otherwise ask AWS.
fn server_lines(question: &Question, is_present: bool) -> Result<String> {
    let running = &question.options.running;
    let endpoint = running.s3_endpoint.as_deref().filter(|_| question.bucket.is_some());
    if endpoint == Some(EMBEDDED) && !is_present {
        let check = r#"assert "127.0.0.1" in os.environ["AWS_ENDPOINT_URL"]  # as `arraybench serve` sets it"#;
        return Ok(format!("import os\n{check}\n"));
    }
    let mut variables = Vec::new();
    if let Some(url) = endpoint.filter(|&url| url != EMBEDDED) {
        variables.push(format!("AWS_ENDPOINT_URL={url}, AWS_ENDPOINT_URL_S3={url}", url = Value::from(url)));
        variables.extend(url.starts_with("http:").then(|| r#"AWS_ALLOW_HTTP="true""#.to_owned()));
    }
    if is_present && running.reads_bucket && running.data_access()?.is_unsigned() {
        variables.push(r#"AWS_SKIP_SIGNATURE="true", FSSPEC_S3_ANON="true""#.to_owned());
    }
    Ok(if variables.is_empty() {
        String::new()
    } else {
        format!("import os\nos.environ.update({})\n", variables.join(", "))
    })
}

/// `suffix` goes into the names of the store and of the dataset file. `folder` is that of the results.
pub(super) fn of(question: &Question, own: &Candidate, is_present: bool, suffix: &str, folder: &Path) -> Result<Steps> {
    let backend = &own.task.backend;
    let storage = question.options.running.storage()?;
    let name = store_name(question, own, suffix);
    let local = Location::Local(name.clone().into());
    let out = match question.options.request()?.filter(|_| question.options.running.models_bucket) {
        Some(request) => beside(&request.inputs(), &name).unwrap_or_else(|| local.clone()),
        None if storage.is_s3() => storage.address()?.join(&name),
        None => local.clone(),
    };
    let params = own.choice.whole(question, own.params());
    // The settings follow the requests that were timed.
    let timed = own.task.spec()?;
    let spec = Spec { access: timed.access.clone(), ..params.spec(&out, &question.fields) };
    let is_own_dataset = backend.python_file().is_some() && own.choice.is_in_place();
    let convert = (!is_own_dataset).then(|| command(question, own, &params, &spec));
    let spec = if own.choice.is_in_place() { Spec { layout: timed.layout, ..spec } } else { spec };
    let copy = question.drop_in_of(backend);
    let place =
        question.present.as_ref().and_then(|present| present.place.as_ref()).filter(|_| is_present || copy.is_some());

    let Some(file) = backend.as_python() else {
        // Each library has its own way to name a server, and would otherwise ask AWS. So the lines open a local copy.
        let remark = if storage.is_s3() { format!("# Once a copy is downloaded as {name}:\n") } else { String::new() };
        // A copy is read as its source is.
        let lines = backend.python(&Spec { location: local, ..spec }).filter(|_| !is_present && copy.is_none());
        return Ok(Steps { convert, dataset: None, python: lines.map(|lines| remark + &lines) });
    };
    let paths = match &own.task.in_place {
        Some(given) if is_own_dataset => vec![given.path.clone()],
        Some(given) => given.files.clone(),
        None => match place.filter(|_| is_present && question.bucket.is_some()) {
            Some(place) => place.files.iter().map(|file| mirror::source(file).address()).collect(),
            None => vec![spec.location.address()],
        },
    };
    let server = server_lines(question, is_present)?;
    if backend.is_xarray() || is_own_dataset {
        return Ok(Steps { convert, dataset: None, python: Some(server + &file.lines(&spec, &paths)?) });
    }
    let module = format!("{}{suffix}", file.module_name());
    let path = match place.filter(|_| is_present) {
        Some(place) if place.members.is_some() => folder.join(MEMBERS).to_string_lossy().into_owned(),
        Some(place) => mirror::reword(&place.path),
        None => spec.location.to_string(),
    };
    // The user's own file may import its neighbours, so the lines run it where it is.
    let lines = if file.file().is_some() {
        file.lines(&spec, &paths)?
    } else {
        peer_lines(question, own, &module, folder, &path, place)
    };
    let foreign = if is_present { Some(&[][..]) } else { copy.map(|copy| &copy.files[..]) };
    let dataset = Some((format!("{DATASETS}/{module}.py"), file.reader_file(&spec, foreign)?));
    Ok(Steps { convert, dataset, python: Some(server + &lines) })
}
