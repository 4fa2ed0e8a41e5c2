//! `arraybench backends`. What a backend supports is found by asking it, never from a list.

use std::path::PathBuf;

use super::Exit;
use crate::backend::{Layout, Spec};
use crate::base::console;
use crate::base::error::Result;
use crate::data::{Codec, Dtype, Field};
use crate::formats::{Backend, Registry};
use crate::model::record;
use crate::report::Table;
use crate::storage::Location;
use crate::storage::s3::Access;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print what each supports as a Markdown table, without versions
    #[arg(long)]
    markdown: bool,
    /// Your own Python, for the peers
    #[arg(long, value_name = "EXE")]
    python: Option<PathBuf>,
}

fn supports(backend: &Backend) -> Vec<String> {
    let here = Location::Local(".".into());
    let bucket = Location::parse("s3://bucket".as_ref(), &Access::from_environment());
    let rows = Layout::chunked(vec![1, 4, 4]);
    let images = |layout| Spec { layout, ..Spec::plain(&here, &[Field::array(Field::IMAGE, Dtype::U16, &[4, 4])], 8) };
    let accepts = |spec: Spec| backend.settings(&spec).is_ok();
    let yes = |spec: Spec| if accepts(spec) { "yes" } else { "no" }.to_owned();
    let codecs = Codec::ALL.into_iter().filter(|&codec| accepts(images(Layout { codec, ..rows.clone() })));
    vec![
        backend.name().to_owned(),
        itertools::join(codecs.map(Codec::family), ", "),
        yes(images(Layout::chunked(vec![1, 2, 2]))),
        yes(images(Layout { shard: Some(vec![4, 4, 4]), ..rows.clone() })),
        yes(Spec::plain(&here, &[Field::bytes(Field::IMAGE, "jpg")], 8)),
        yes(Spec::plain(&here, &[Field::text("text"), Field::ragged_array("tokens", Dtype::I32, &[])], 8)),
        bucket.map(|location| yes(Spec { location, ..images(rows) })).unwrap_or_default(),
    ]
}

pub(super) fn run(registry: &Registry, arguments: &Arguments) -> Result<Exit> {
    let backends: Vec<_> = registry.iter().map(|backend| backend.in_interpreter(arguments.python.as_deref())).collect();
    let mut table = Table {
        title: "Backends".to_owned(),
        header: vec!["backend", "codecs", "split rows", "shards", "bytes fields", "text, ragged", "S3"],
        word_columns: usize::MAX,
        rows: backends.iter().map(supports).collect(),
        notes: Vec::new(),
    };
    if arguments.markdown {
        return console::print(table.markdown()).map(|()| Exit::Fine);
    }
    table.header.insert(1, "version");
    let mut missing = Vec::new();
    for (row, version) in table.rows.iter_mut().zip(backends.iter().map(|backend| backend.version())) {
        let version = version.inspect_err(|reason| {
            missing.push((record::without_traceback(&reason.to_string()).to_owned(), row[0].clone()));
        });
        row.insert(1, version.unwrap_or_else(|_| "unavailable".to_owned()));
    }
    let note = |alike: &[(String, String)]| {
        format!("{}: {}", itertools::join(alike.iter().map(|(_, name)| name), ", "), alike[0].0)
    };
    table.notes = missing.chunk_by(|a, b| a.0 == b.0).map(note).collect();
    console::print(table).map(|()| Exit::Fine)
}
