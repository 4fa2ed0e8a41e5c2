//! The Python environment that this program is installed in, if it is in one.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The Python that belongs to a program in the folder `scripts`.
fn python_of(scripts: &Path) -> Option<PathBuf> {
    let prefix = scripts.parent().filter(|_| name(scripts) == "bin")?;
    if prefix.join("pyvenv.cfg").is_file() {
        return Some(scripts.join("python"));
    }
    // Elsewhere, as under conda or with `pip install --user`, only our own package's record shows that pip put us here.
    let is_ours = |path: PathBuf| name(&path).starts_with("arraybench-") && name(&path).ends_with(".dist-info");
    let has_us = |library: &PathBuf| {
        ["site-packages", "dist-packages"].iter().any(|packages| children(&library.join(packages)).any(is_ours))
    };
    let libraries = ["lib", "lib64"].into_iter().flat_map(|folder| children(&prefix.join(folder)));
    // Conda has links such as python3.1 to the real folder.
    let library =
        libraries.filter(|library| name(library).starts_with("python3") && !library.is_symlink()).find(has_us)?;
    Some(Some(scripts.join(name(&library))).filter(|python| python.is_file()).unwrap_or_else(|| name(&library).into()))
}

/// The environment's interpreter.
pub(crate) fn python() -> Option<&'static Path> {
    static PYTHON: LazyLock<Option<PathBuf>> = LazyLock::new(|| python_of(std::env::current_exe().ok()?.parent()?));
    PYTHON.as_deref()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_python_is_ours_only_in_a_virtual_environment_or_where_pip_installed_us() {
        const RECORD: &str = "lib/python3.12/site-packages/arraybench-0.2.0.dist-info/RECORD";
        let layouts: [(&[&str], Option<&str>); 5] = [
            (&["pyvenv.cfg"], Some("ROOT/bin/python")),
            (&[RECORD, "bin/python3.12"], Some("ROOT/bin/python3.12")),
            (&[RECORD], Some("python3.12")),
            (&["lib/python3.12/site-packages/numpy-2.0.0.dist-info/RECORD", "bin/python3.12", "bin/python"], None),
            (&[], None),
        ];
        for (files, wanted) in layouts {
            let root = tempfile::tempdir().unwrap();
            for file in files.iter().map(|file| root.path().join(file)) {
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, "").unwrap();
            }
            let wanted = wanted.map(|path| PathBuf::from(path.replace("ROOT", root.path().to_str().unwrap())));
            assert_eq!(python_of(&root.path().join("bin")), wanted, "{files:?}");
        }
    }
}
