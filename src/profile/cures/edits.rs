//! A change in code, in words and in the user's own expressions.

use itertools::Itertools;
use serde_json::json;

use super::python::{self, literal, split, with_keywords};
use super::remedy::{Remedy, reopens_array, reopens_file};
use super::subject::Subject;
use crate::base::text;
use crate::profile::hook::Steering;
use crate::profile::trace::{Axis, CacheSize, Client, Library, Site};

pub(super) struct Edit {
    pub title: &'static str,
    pub change: String,
    pub site: Option<Site>,
    /// How `--prove` makes the change, if it can.
    pub steering: Option<Steering>,
}

/// The user's expressions for opening and reading, or stand-ins where they are not known.
struct Source<'a> {
    subject: &'a Subject<'a>,
    open: String,
    /// The array in the expression that reads, and the index for each of its axes.
    array: String,
    /// zarr's `.oindex` or the like, if that comes between them.
    accessor: &'static str,
    index: Vec<String>,
}

fn code(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n    {line}")).join("")
}

impl<'a> Source<'a> {
    fn new(subject: &'a Subject) -> Self {
        let one_line = |site: &Site| site.expression.lines().map(str::trim).join(" ");
        let open = subject.opened_at().map(one_line).filter(|open| open.ends_with([')', ']']));
        let read = subject.group.site.as_deref().map(one_line).unwrap_or_default();
        let (array, index) = split(&read, '[').unwrap_or(("data", vec!["..."]));
        let accessor = [".oindex", ".vindex", ".blocks"].into_iter().find(|name| array.ends_with(name)).unwrap_or("");
        Self {
            subject,
            accessor,
            open: open.unwrap_or_else(|| "open(...)".to_owned()),
            array: array[..array.len() - accessor.len()].to_owned(),
            index: index.into_iter().map(str::to_owned).collect(),
        }
    }

    fn library(&self) -> Library {
        self.subject.order.opener.library
    }

    fn read(&self, array: &str) -> String {
        format!("{array}{}[{}]", self.accessor, self.index.join(", "))
    }

    /// When something is done that is done only once.
    fn once(&self) -> String {
        let group = self.subject.group;
        let each = if group.files > 1 && !self.subject.is_under_dask() { " for each file" } else { "" };
        let when = if group.batch > 0 { "on first use in each worker" } else { "before the loop" };
        format!("once{each}, {when}")
    }

    /// The lines that open the array, and leave it in `array`.
    fn opening(&self, open: &str) -> Vec<String> {
        let name = &self.subject.group.array.name;
        let is_array = name.is_empty() || self.library() == Library::Zarr && !self.array.ends_with(']');
        match self.library() {
            Library::Zarr if open.ends_with(']') => vec![format!("array = {open}")],
            _ if is_array => vec![format!("array = {open}")],
            _ => vec![format!("file = {open}"), format!("array = file[{}]", python::string(name))],
        }
    }

    fn keep_open(&self, open: &str) -> String {
        let group = self.subject.group;
        let once = self.once();
        match self.library() {
            Library::Xarray | Library::Parquet | Library::HuggingFace => {
                format!("Open it {once}, and keep it open:{}", code(&[format!("data = {open}")]))
            }
            _ if open == self.open && !reopens_file(group) => format!(
                "Keep the dataset in a variable, since HDF5 drops its cache of chunks when it is closed. Do this {once}:{}\nThen read {}",
                code(&[format!("array = {}", self.array)]),
                self.read("array")
            ),
            _ => format!(
                "Open it {once}, and keep it open:{}\nThen read {}",
                code(&self.opening(open)),
                self.read("array")
            ),
        }
    }

    fn client(&self, client: &Client, is_same: bool) -> String {
        let most = client.in_flight().unwrap_or(1);
        let mut lines = vec![format!("zarr.config.set({{\"async.concurrency\": {most}}})")];
        if is_same {
            let pool = format!(
                "fsspec.config.conf[\"s3\"] = {{\"max_concurrency\": 1, \"config_kwargs\": {{\"max_pool_connections\": {most}}}}}"
            );
            lines.extend(client.connections.map(|_| pool));
            return format!("Before it opens the store, write:{}", code(&lines));
        }
        let url = python::string(&self.subject.group.array.path.to_string_lossy());
        let endpoint = client.endpoint.iter().map(|url| {
            let http = if url.starts_with("http:") { ", client_options={\"allow_http\": True}" } else { "" };
            format!(", endpoint={}{http}", python::string(url))
        });
        let options = endpoint.chain(client.is_public.then(|| ", skip_signature=True".to_owned())).join("");
        lines.push(format!("store = zarr.storage.ObjectStore(obstore.store.from_url({url}{options}), read_only=True)"));
        format!(
            "Install and import obstore, and open this store in place of the URL and its storage_options:{}",
            code(&lines)
        )
    }

    fn batch(&self, size: u64, axis: usize, is_consecutive: bool) -> String {
        let group = self.subject.group;
        let axes = &self.subject.order.requests[0].selection.axes;
        let rows = if is_consecutive { format!("start:start + {size}") } else { "rows".to_owned() };
        let with = |rows: &str| {
            let mut index = if axis < self.index.len() && !self.index.contains(&"...".to_owned()) {
                self.index.clone()
            } else {
                vec![":".to_owned(); axis + 1]
            };
            rows.clone_into(&mut index[axis]);
            index.join(", ")
        };
        let array = &self.array;
        let lines = match self.library() {
            Library::Xarray => {
                let rows = if is_consecutive { format!("slice(start, start + {size})") } else { rows };
                let dimension = python::string(&group.array.axis_name(axis));
                vec![format!(
                    "batch = data[{}].isel({{{dimension}: {rows}}}).load()",
                    python::string(&group.array.name)
                )]
            }
            Library::Zarr if !is_consecutive => vec![format!("batch = {array}.oindex[{}]", with("rows"))],
            Library::H5py if !is_consecutive => {
                let kept = axes[..axis].iter().filter(|axis| !matches!(axis, Axis::One(_))).count();
                vec![
                    "rising, order = numpy.unique(rows, return_inverse=True)".to_owned(),
                    format!("batch = {array}[{}].take(order, axis={kept})", with("rising")),
                ]
            }
            _ => vec![format!("batch = {array}[{}]", with(&rows))],
        };
        let how = match group.batch {
            0 if size >= group.calls => "Collect the rows, and ask for all of them in one call".to_owned(),
            0 => format!("Ask for {} rows in each call", text::count(size)),
            _ => "Give the Dataset a __getitems__(self, rows), which returns a list of samples and reads them in one call".to_owned(),
        };
        let reopens = if reopens_file(group) { format!(". Open the file {}", self.once()) } else { String::new() };
        format!("{how}{reopens}:{}", code(&lines))
    }

    /// `None` unless the line spells out its steps, and they go forwards.
    fn without_steps(&self) -> Option<String> {
        let axes = &self.subject.order.requests[0].selection.axes;
        let cut = |part: &'_ String| match part.rsplit_once(':').filter(|_| part.matches(':').count() == 2) {
            Some((range, step)) => (range.trim().to_owned(), Some(step.trim().to_owned())),
            None => (part.clone(), None),
        };
        let (ranges, steps): (Vec<_>, Vec<_>) = self.index.iter().map(cut).unzip();
        let mut steps = steps.into_iter().flatten().filter(|step| step != "1");
        let of_axis = |axis: &Axis| match axis {
            Axis::Steps(_, _, 2..) => {
                steps.next().filter(|step| !step.starts_with('-')).map(|step| format!("::{step}"))
            }
            _ => Some(":".to_owned()),
        };
        let taken: Vec<_> =
            axes.iter().filter(|axis| !matches!(axis, Axis::One(_))).map(of_axis).collect::<Option<_>>()?;
        let line = format!("{}[{}][{}]", self.array, ranges.join(", "), taken.join(", "));
        (steps.next().is_none() && self.library() != Library::Xarray)
            .then(|| format!("Read all of the range, and take the steps in memory:{}", code(&[line])))
    }

    fn load(&self) -> String {
        let group = self.subject.group;
        let name = python::string(&group.array.name);
        let open = &self.open;
        let read = group.site.as_ref().map_or("", |site| &site.expression);
        let (lines, then) = match self.library() {
            Library::Xarray => (vec![format!("data = {open}"), format!("data[{name}].load()")], String::new()),
            Library::Parquet if self.subject.order.opener.function == "ParquetFile" => {
                (vec![format!("table = {open}.read()")], "\nThen take the rows from table".to_owned())
            }
            Library::Numpy if !group.array.name.is_empty() => {
                (vec![format!("array = {open}[{name}]")], format!("\nThen write array in place of {read}"))
            }
            Library::Numpy | Library::Parquet => {
                (vec![format!("data = {open}")], "\nThen use data in its place".to_owned())
            }
            _ if self.subject.is_under_dask() => (vec![format!("array = {open}.compute()")], String::new()),
            _ => {
                let mut lines =
                    if reopens_file(group) { self.opening(open) } else { vec![format!("array = {}", self.array)] };
                lines.last_mut().into_iter().for_each(|line| line.push_str("[...]"));
                (lines, format!("\nThen read array[{}]", self.index.join(", ")))
            }
        };
        let size = text::bytes(group.array_bytes);
        format!(
            "Read all of it into memory {}. That holds {size} or more:{}{then}\nWhat you then change in place stays changed, so copy it first.",
            self.once(),
            code(&lines)
        )
    }

    fn cache(&self, CacheSize { bytes, slots }: CacheSize) -> String {
        let group = self.subject.group;
        let size = text::bytes(bytes);
        if self.library() == Library::NetCdf {
            let variable = format!("{}.set_var_chunk_cache(size={bytes}, nelems={slots})", self.array);
            let reopens = if reopens_file(group) { format!(" Open the file {}.", self.once()) } else { String::new() };
            return format!(
                "Give the variable a cache of {size}.{reopens} After opening it, write:{}",
                code(&[variable])
            );
        }
        let open = with_keywords(&self.open, &[("rdcc_nbytes", bytes.to_string()), ("rdcc_nslots", slots.to_string())]);
        if reopens_file(group) || reopens_array(group) {
            format!("Give it a cache of {size}, which lasts only while the dataset is open. {}", self.keep_open(&open))
        } else {
            format!("Give it a cache of {size}:{}", code(&[open]))
        }
    }

    /// Passes these keywords wherever this library opens one of the files.
    fn steering(&self, library: Library, keywords: &serde_json::Value) -> Steering {
        let paths = self.subject.group.paths.iter();
        Steering {
            keywords: paths.map(|path| (path.clone(), [(library.name(), keywords.clone())].into())).collect(),
            ..Steering::default()
        }
    }
}

/// `None` if the change cannot be put in the line's own terms.
pub(super) fn of(remedy: &Remedy, subject: &Subject) -> Option<Edit> {
    let source = Source::new(subject);
    if source.accessor == ".blocks" && *remedy != Remedy::KeepOpen {
        return None;
    }
    let group = subject.group;
    let library = source.library();
    let read_at = group.site.as_deref();
    let opened_at = subject.opened_at().or(read_at);
    let first_at =
        if reopens_file(group) || library == Library::Xarray || subject.is_under_dask() { opened_at } else { read_at };
    let (title, change, site, steering) = match remedy {
        Remedy::KeepOpen => ("Opening it once", source.keep_open(&source.open), first_at, None),
        &Remedy::Batch { size, axis, is_consecutive } => {
            ("One call for many rows", source.batch(size, axis, is_consecutive), read_at, None)
        }
        Remedy::NoSteps => ("Taking the steps in memory", source.without_steps()?, read_at, None),
        Remedy::Arrays => {
            let line = format!("{}.with_format(\"numpy\")", source.open);
            ("Rows as numpy arrays", format!("Have it give arrays:{}", code(&[line])), opened_at, None)
        }
        Remedy::Load => ("Reading it into memory once", source.load(), first_at, None),
        &Remedy::Cache(size) => {
            let keywords = match library {
                Library::H5py => json!({"rdcc_nbytes": size.bytes, "rdcc_nslots": size.slots}),
                _ => json!({&group.array.name: {"size": size.bytes, "nelems": size.slots}}),
            };
            let steering = (!reopens_file(group)).then(|| source.steering(library, &keywords));
            ("A larger chunk cache", source.cache(size), opened_at, steering)
        }
        Remedy::Keywords(keywords) => {
            let words = keywords.iter().map(|(name, value)| (name.as_str(), literal(value))).collect_vec();
            let (title, how) = match keywords.get("chunks") {
                None => (
                    "Comparing less between the files",
                    "If the files agree in all that lacks the joined dimension, write",
                ),
                Some(serde_json::Value::Null) => ("Reading without dask", "Open it without dask"),
                Some(_) => ("Larger chunks for dask", "Give dask fewer and larger tasks"),
            };
            let change = format!("{how}:{}", code(&[with_keywords(&source.open, &words)]));
            let steering = (library == Library::Xarray).then(|| source.steering(library, &json!(keywords)));
            (title, change, opened_at, steering)
        }
        Remedy::Client(client) => {
            let is_same = group.client.as_ref().is_some_and(|present| present.name == client.name);
            let title = if is_same { "More requests at once" } else { "A faster client" };
            (title, source.client(client, is_same), opened_at, None)
        }
        Remedy::Columns(columns) => {
            let list = literal(&json!(columns));
            let (line, site) = match library {
                Library::HuggingFace => (format!("{}.select_columns({list})", source.open), opened_at),
                _ => (with_keywords(read_at.map_or("", |site| &site.expression), &[("columns", list)]), read_at),
            };
            let change = format!("If it needs no other columns, write:{}", code(&[line]));
            // It is never proved, since a program that does need the others would write wrong outputs.
            ("Naming the columns", change, site, None)
        }
    };
    Some(Edit { title, change, site: site.cloned(), steering })
}
