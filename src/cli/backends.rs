//! `arraybench backends`. What a backend supports is found by asking it, never from a list.

use std::path::Path;

use super::Exit;
use crate::backend::{ArrayBackend, Registry, Spec};
use crate::codec::Codec;
use crate::data::{Dtype, Field};
use crate::error::Result;
use crate::report::Table;
use crate::text;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print what each supports as a Markdown table, without versions
    #[arg(long)]
    markdown: bool,
}

fn supports(backend: &dyn ArrayBackend) -> Vec<String> {
    let plain = Spec {
        chunk: vec![1, 4, 4],
        ..Spec::plain(Path::new("."), &[Field::array(Field::IMAGE, Dtype::U8, &[4, 4])], 8)
    };
    let accepts = |spec: Spec| backend.check(&spec).is_ok();
    let yes = |spec: Spec| if accepts(spec) { "yes" } else { "no" }.to_owned();
    let codecs = Codec::ALL.into_iter().filter(|&codec| accepts(Spec { codec, ..plain.clone() }));
    vec![
        backend.name().to_owned(),
        text::join(codecs.map(Codec::family), ", "),
        yes(Spec { chunk: vec![1, 2, 2], ..plain.clone() }),
        yes(Spec { shard: Some(vec![4, 4, 4]), ..plain.clone() }),
        yes(Spec::plain(Path::new("."), &[Field::bytes(Field::IMAGE, "jpg")], 8)),
    ]
}

pub(super) fn run(registry: &Registry, arguments: &Arguments) -> Result<Exit> {
    let mut table = Table {
        title: "Backends".to_owned(),
        header: vec!["backend", "codecs", "split rows", "shards", "bytes fields"],
        word_columns: usize::MAX,
        rows: registry.iter().map(supports).collect(),
        notes: Vec::new(),
    };
    if arguments.markdown {
        return super::print(table.markdown()).map(|()| Exit::Fine);
    }
    table.header.insert(1, "version");
    for (row, backend) in table.rows.iter_mut().zip(registry.iter()) {
        let version = backend.version().inspect_err(|reason| table.notes.push(format!("{}: {reason}", backend.name())));
        row.insert(1, version.unwrap_or_else(|_| "unavailable".to_owned()));
    }
    super::print(table).map(|()| Exit::Fine)
}
