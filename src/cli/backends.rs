//! `arraybench backends`. What a backend supports is found by asking it, never from a list.

use std::path::{Path, PathBuf};

use super::Exit;
use crate::backend::Spec;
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

fn supports(backend: &Backend, python: Option<&Path>) -> Vec<String> {
    let here = Location::Local(".".into());
    let bucket = Location::parse("s3://bucket".as_ref(), &Access::from_environment());
    let plain =
        Spec { chunk: vec![1, 4, 4], ..Spec::plain(&here, &[Field::array(Field::IMAGE, Dtype::U8, &[4, 4])], 8) };
    let accepts = |spec: Spec| backend.check(&spec, python).is_ok();
    let yes = |spec: Spec| if accepts(spec) { "yes" } else { "no" }.to_owned();
    let codecs = Codec::ALL.into_iter().filter(|&codec| accepts(Spec { codec, ..plain.clone() }));
    vec![
        backend.name().to_owned(),
        itertools::join(codecs.map(Codec::family), ", "),
        yes(Spec { chunk: vec![1, 2, 2], ..plain.clone() }),
        yes(Spec { shard: Some(vec![4, 4, 4]), ..plain.clone() }),
        yes(Spec::plain(&here, &[Field::bytes(Field::IMAGE, "jpg")], 8)),
        yes(Spec::plain(&here, &[Field::text("text"), Field::ragged_array("tokens", Dtype::I32, &[])], 8)),
        bucket.map(|location| yes(Spec { location, ..plain.clone() })).unwrap_or_default(),
    ]
}

pub(super) fn run(registry: &Registry, arguments: &Arguments) -> Result<Exit> {
    let python = arguments.python.as_deref();
    let mut table = Table {
        title: "Backends".to_owned(),
        header: vec!["backend", "codecs", "split rows", "shards", "bytes fields", "text, ragged", "S3"],
        word_columns: usize::MAX,
        rows: registry.iter().map(|backend| supports(backend, python)).collect(),
        notes: Vec::new(),
    };
    if arguments.markdown {
        return console::print(table.markdown()).map(|()| Exit::Fine);
    }
    table.header.insert(1, "version");
    let mut missing = Vec::new();
    for (row, version) in table.rows.iter_mut().zip(registry.iter().map(|backend| backend.version(python))) {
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
