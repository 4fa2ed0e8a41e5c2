//! A folder of `src/` imports only from the folders that `src/lib.rs` lists before it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::bytes::RegexBuilder;

fn layers() -> Vec<&'static str> {
    include_str!("../src/lib.rs").lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect()
}

/// The paths in one file that leave its layer for a later one, or that hide where they lead.
/// `depth` is the number of modules between the crate's root and this one, itself included.
fn violations(layer: &str, depth: usize, code: &str) -> Vec<String> {
    let earlier: Vec<_> = layers().into_iter().take_while(|&other| other != layer).chain([layer]).collect();
    let from_root =
        RegexBuilder::new(&format!(r"\b(?:crate::|(?:super::){{{depth},}})(\w*)")).unicode(false).build().unwrap();
    // Doc comments link to public items by their place in the root.
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = lines.flat_map(|line| from_root.captures_iter(line.as_bytes()));
    let stray = paths.filter(|path| !earlier.iter().any(|name| name.as_bytes() == &path[1]));
    stray.map(|path| String::from_utf8_lossy(&path[0]).into_owned()).collect()
}

#[test]
fn no_import_goes_against_the_layers() {
    let (source, mut found) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    for entry in walkdir::WalkDir::new(&source).into_iter().map(Result::unwrap) {
        let path = entry.path().strip_prefix(&source).unwrap();
        if path.extension().is_none_or(|extension| extension != "rs") || path == "lib.rs" || path == "main.rs" {
            continue;
        }
        let layer = path.iter().next().unwrap().to_str().unwrap();
        assert!(layers().contains(&layer), "{} is in no layer", path.display());
        let code = std::fs::read_to_string(entry.path()).unwrap();
        // A module of tests inside a file is one level deeper.
        let (own, tests) = code.split_once("\nmod tests {").unwrap_or((&code, ""));
        let depth = entry.depth() - usize::from(path.ends_with("mod.rs"));
        let stray = [violations(layer, depth, own), violations(layer, depth + 1, tests)].concat();
        found.extend(stray.into_iter().map(|import| format!("{}: {import}", path.display())));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn every_way_into_a_later_layer_is_found() {
    let code = "use crate::base::text; use crate::data::Field; use super::grid;
                use crate::cli::Exit; use crate::{plan, sys}; let _: crate::Spec; use super::super::report;";
    assert_eq!(violations("data", 2, code), ["crate::cli", "crate::", "crate::Spec", "super::super::report"]);
}

#[test]
fn the_docs_list_the_layers_in_their_order() {
    let rows =
        include_str!("../docs/architecture.md").lines().filter_map(|line| line.strip_prefix("| `")?.split_once("/` |"));
    assert_eq!(rows.map(|(folder, _)| folder).take_while(|&folder| folder != "python").collect::<Vec<_>>(), layers());
}

/// The files of its own folder that a file names, as in `super::feed::Feed` or `super::{local, bucket}`. An item that is
/// taken from the folder's `mod.rs` counts as `mod`.
fn neighbours(code: &str) -> BTreeSet<String> {
    let paths = RegexBuilder::new(r"\bsuper::(\w+|\{[^}]*\})").unicode(false).build().unwrap();
    let code = code.split("\nmod tests {").next().unwrap();
    let lists = paths.captures_iter(code.as_bytes()).map(|path| String::from_utf8_lossy(&path[1]).into_owned());
    let names =
        lists.flat_map(|list| list.split(['{', ',', '}']).map(|name| name.trim().to_owned()).collect::<Vec<_>>());
    let file = |name: String| if name.starts_with(char::is_uppercase) { "mod".to_owned() } else { name };
    names.filter(|name| !name.is_empty()).map(file).collect()
}

#[test]
fn the_files_of_advise_and_convert_form_no_circle() {
    for folder in ["advise", "convert"] {
        let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder).read_dir().unwrap();
        let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for path in files.map(|file| file.unwrap().path()).filter(|path| path.is_file() && !path.ends_with("tests.rs"))
        {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            imports.insert(name, neighbours(&std::fs::read_to_string(&path).unwrap()));
        }
        imports.insert("mod".to_owned(), imports.keys().filter(|&name| name != "mod").cloned().collect());
        // A file that imports nothing that is left is in no circle.
        while let Some(leaf) = imports.iter().find(|(_, used)| used.iter().all(|name| !imports.contains_key(name))) {
            imports.remove(&leaf.0.clone());
        }
        assert!(imports.is_empty(), "{folder}: {imports:#?}");
    }
}
