//! The labels of files that lie in one folder for each class.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::DataRequest;
use super::labels::{Labels, canonical, composed};
use super::members::Members;
use crate::base::error::{Error, Result};
use crate::source::USUAL_PARTS;

/// The names of folders that hold one field of a dataset.
const FIELD_FOLDERS: &[&str] = &["images", "imgs", "masks", "labels", "annotations"];

fn top(name: &Path) -> &OsStr {
    name.iter().next().unwrap_or_default()
}

fn innermost(name: &Path) -> &OsStr {
    name.parent().and_then(Path::file_name).unwrap_or_default()
}

/// Whether a word in lowercase names a split, as `val`, `training` and `testset` do.
pub(super) fn is_split(word: &str) -> bool {
    USUAL_PARTS.contains(&word.trim_end_matches("set").trim_end_matches("ing"))
}

/// Why the top folders of the files `names` may not be their classes, and what else the user may have meant.
fn doubt(folder: &Path, names: &[PathBuf]) -> Option<String> {
    let tops = names.iter().map(|name| top(name)).dedup().collect_vec();
    let lowercase = tops.iter().map(|name| name.to_string_lossy().to_lowercase()).collect_vec();
    let has_split = |name: &String| name.split(|letter: char| !letter.is_alphabetic()).any(is_split);
    if lowercase.iter().all(has_split) || lowercase.iter().filter(|name| is_split(name)).count() > 1 {
        let split = folder.join(tops[lowercase.iter().position(has_split).unwrap_or(0)]);
        return Some(format!(
            "its folders look like splits, and not like classes; name one, as in {}",
            split.display()
        ));
    }
    let with = |words: &[&str]| lowercase.iter().position(|name| words.iter().any(|word| name.contains(word)));
    let images = with(&["image", "img"])
        .filter(|&images| with(&["mask", "segmentation", "annotation", "label"]).is_some_and(|masks| masks != images));
    if let Some(field) = lowercase.iter().position(|name| FIELD_FOLDERS.contains(&&**name)).or(images) {
        let field = folder.join(tops[field]);
        let way_out = format!("give each as in --field NAME={}", field.display());
        return Some(format!("its folders look like fields, and not like classes; {way_out}"));
    }
    // torchvision takes the top folder for the class, and Hugging Face the innermost.
    let nested = names.iter().filter(|name| name.iter().count() > 2).unique_by(|name| (top(name), innermost(name)));
    let inner = nested.map(|name| innermost(name)).collect_vec();
    let could_be_classes = !inner.iter().all_equal() && (tops.len() == 1 || !inner.iter().all_unique());
    could_be_classes.then(|| {
        let example = inner[0].display();
        format!("its folders hold folders such as '{example}', which could be the classes too; --label-column last takes those")
    })
}

/// The class of each of the files `names`. `None` if they lie in no folders, or the labels come from elsewhere.
pub(super) fn labels(members: &Members, names: &[PathBuf], request: &DataRequest) -> Result<Option<Labels>> {
    let choice = request.label_column.as_deref();
    let is_loose = |name: &PathBuf| name.iter().nth(1).is_none();
    if request.has_labels() || choice == Some("none") || names.iter().all(is_loose) {
        return Ok(None);
    }
    if let Some(loose) = names.iter().find(|name| is_loose(name)) {
        return Err(Error::invalid(format!(
            "'{}' is in no class folder, and other files are; move it, or pass --label-column none if there are no classes",
            loose.display()
        )));
    }
    if let Some(doubt) = doubt(&members.folder, names).filter(|_| !matches!(choice, Some("first" | "last"))) {
        return Err(Error::invalid(format!(
            "{doubt}. --label-column first takes the top folders as the classes, and --label-column none takes no labels"
        )));
    }
    let class: fn(&Path) -> &OsStr = if choice == Some("last") { innermost } else { top };
    let of_row = names.iter().map(|name| composed(class(name).to_string_lossy().into_owned())).collect_vec();
    let mut classes: BTreeSet<_> = of_row.iter().dedup().cloned().collect();
    let is_digits = |name: &String| name.bytes().all(|byte| byte.is_ascii_digit());
    if classes.iter().all(is_digits) && classes.iter().map(|name| canonical(name)).all_unique() {
        return Ok(Some(Labels::Text(of_row)));
    }
    // An empty class keeps its number, so that the others have the same ones in every split.
    classes.extend(members.empty_folders.iter().filter(|_| choice != Some("last")).cloned().map(composed));
    Ok(Some(Labels::Names { of_row, classes: classes.into_iter().collect() }))
}
