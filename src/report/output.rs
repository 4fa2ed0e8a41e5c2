//! The results folder. Nothing in it is replaced unless we made it, and results only in `results/latest`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::record::{self, ResultsFile};

pub(super) const PAGE: &str = "index.html";
pub(super) const PLOTS: &str = "plots";
/// Marks a page as ours.
const SIGNATURE: &str = r#"<meta name="generator" content="arraybench">"#;

/// A folder in `results/` that is not there yet.
pub(crate) fn default_folder(verb: &str) -> PathBuf {
    let stem = format!("results/{verb}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
    let _ = fs::create_dir("results");
    // Making the folder settles a race between two runs. Any other error shows when it is claimed.
    let taken =
        |folder: &PathBuf| fs::create_dir(folder).is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists);
    names.map(PathBuf::from).find(|folder| !taken(folder)).unwrap_or_default()
}

fn is_latest(folder: &Path) -> bool {
    std::path::absolute(folder)
        .is_ok_and(|folder| folder.ancestors().take(2).any(|folder| folder.ends_with("results/latest")))
}

/// The paths of further files in `folder`, which nothing has yet.
pub(crate) fn claim_files<const N: usize>(folder: &Path, names: [&str; N]) -> Result<[PathBuf; N]> {
    let paths = names.map(|name| folder.join(name));
    match paths.iter().cloned().chain([folder.join(record::FILE_NAME)]).find(|path| path.exists() && !is_latest(folder))
    {
        Some(path) => Err(Error::invalid(format!("{} is there already; pass another --out", path.display()))),
        None => Ok(paths),
    }
}

/// Starts the results in `folder`.
pub(crate) fn claim(folder: &Path) -> Result<ResultsFile> {
    if crate::location::scheme(folder).is_some() {
        return Err(Error::invalid("--out is a folder for the results; the storage under test goes in --dir"));
    }
    let results = folder.join(record::FILE_NAME);
    if results.exists() {
        if !is_latest(folder) {
            return Err(Error::invalid(format!("{} already holds results; pass another --out", folder.display())));
        }
        fs::remove_file(&results).in_input(&results)?;
    }
    clear(folder)?;
    ResultsFile::create(folder)
}

/// Removes our page and the plots that it shows. It fails if the page is someone else's.
pub(super) fn clear(folder: &Path) -> Result<()> {
    let path = folder.join(PAGE);
    let Ok(page) = fs::read(&path) else { return Ok(()) };
    let page = String::from_utf8_lossy(&page);
    if !page.contains(SIGNATURE) {
        return Err(Error::invalid(format!(
            "{} is not an arraybench report, and would be replaced; use another folder",
            path.display()
        )));
    }
    let names = page.split("<figure id=\"").skip(1).filter_map(|rest| rest.split('"').next());
    for name in names.filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')) {
        for extension in ["svg", "png"] {
            // The user may have moved it already.
            let _ = fs::remove_file(folder.join(PLOTS).join(format!("{name}.{extension}")));
        }
    }
    fs::remove_file(&path).at(&path)
}
