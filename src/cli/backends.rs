//! `arraybench backends`. What a backend supports is found by asking it, never from a list.

use std::path::PathBuf;

use super::Exit;
use crate::backend::{ArrayBackend, Spec};
use crate::base::error::Result;
use crate::data::{Codec, Dtype, Field};
use crate::formats::Registry;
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

fn supports(registry: &Registry, name: &str) -> Vec<String> {
    let here = Location::Local(".".into());
    let bucket = Location::parse("s3://bucket".as_ref(), &Access::from_environment());
    let plain =
        Spec { chunk: vec![1, 4, 4], ..Spec::plain(&here, &[Field::array(Field::IMAGE, Dtype::U8, &[4, 4])], 8) };
    let accepts = |spec: Spec| registry.check(name, &spec).is_ok();
    let yes = |spec: Spec| if accepts(spec) { "yes" } else { "no" }.to_owned();
    let codecs = Codec::ALL.into_iter().filter(|&codec| accepts(Spec { codec, ..plain.clone() }));
    vec![
        name.to_owned(),
        itertools::join(codecs.map(Codec::family), ", "),
        yes(Spec { chunk: vec![1, 2, 2], ..plain.clone() }),
        yes(Spec { shard: Some(vec![4, 4, 4]), ..plain.clone() }),
        yes(Spec::plain(&here, &[Field::bytes(Field::IMAGE, "jpg")], 8)),
        bucket.map(|location| yes(Spec { location, ..plain.clone() })).unwrap_or_default(),
    ]
}

pub(super) fn run(registry: &Registry, arguments: &Arguments) -> Result<Exit> {
    let names: Vec<_> = registry.names().into_iter().chain(registry.peers().map(|peer| peer.name)).collect();
    let mut table = Table {
        title: "Backends".to_owned(),
        header: vec!["backend", "codecs", "split rows", "shards", "bytes fields", "S3"],
        word_columns: usize::MAX,
        rows: names.iter().map(|name| supports(registry, name)).collect(),
        notes: Vec::new(),
    };
    if arguments.markdown {
        return super::print(table.markdown()).map(|()| Exit::Fine);
    }
    table.header.insert(1, "version");
    let peers = registry.peers().map(|peer| peer.version(arguments.python.as_deref()));
    let mut missing = Vec::new();
    for (row, version) in table.rows.iter_mut().zip(registry.iter().map(ArrayBackend::version).chain(peers)) {
        let version = version.inspect_err(|reason| missing.push((reason.to_string(), row[0].clone())));
        row.insert(1, version.unwrap_or_else(|_| "unavailable".to_owned()));
    }
    let note = |alike: &[(String, String)]| {
        format!("{}: {}", itertools::join(alike.iter().map(|(_, name)| name), ", "), alike[0].0)
    };
    table.notes = missing.chunk_by(|a, b| a.0 == b.0).map(note).collect();
    super::print(table).map(|()| Exit::Fine)
}
