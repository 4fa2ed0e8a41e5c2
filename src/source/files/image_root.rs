//! Finding the images that a table or a JSON file names.

use std::path::{Component, Path, PathBuf};

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

use crate::base::error::{Context, Error, Result};

/// The folder that holds the images. A name in a table or a JSON file is refused if it leads outside this folder.
#[derive(Clone)]
pub(super) struct ImageRoot(PathBuf);

impl ImageRoot {
    pub(super) fn new(folder: &Path) -> Result<Self> {
        folder.canonicalize().map(Self).at(folder)
    }

    /// A name as a path from the folder on, with Windows' backslashes turned into slashes.
    pub(super) fn relative(&self, name: &str) -> Result<PathBuf> {
        let mut path = PathBuf::from(name.replace('\\', "/"));
        if path.is_absolute() {
            let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
            let whole = folder.zip(path.file_name()).map_or(path.clone(), |(folder, file)| folder.join(file));
            path = whole.strip_prefix(&self.0).map_or(path, Path::to_owned);
        }
        if path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Ok(path.components().filter(|part| *part != Component::CurDir).collect());
        }
        Err(self.outside(Path::new(name)))
    }

    fn outside(&self, name: &Path) -> Error {
        Error::invalid(format!(
            "'{}' leads outside {}; name the images' folder with --image-dir",
            name.display(),
            self.0.display()
        ))
    }

    /// The file with this name, or `None` if there is none. Links may not lead outside either.
    pub(super) fn find(&self, name: &Path) -> Result<Option<PathBuf>> {
        // Systems differ in whether an accent is a character of its own, and a name looks the same either way.
        let respelt = || {
            let name = name.to_str().filter(|name| !name.is_ascii())?;
            let forms = [
                ComposingNormalizerBorrowed::new_nfc().normalize(name),
                DecomposingNormalizerBorrowed::new_nfd().normalize(name),
            ];
            forms.iter().find_map(|form| self.0.join(&**form).canonicalize().ok())
        };
        match self.0.join(name).canonicalize().ok().or_else(respelt) {
            Some(path) if !path.starts_with(&self.0) => Err(self.outside(name)),
            found => Ok(found.filter(|path| path.is_file())),
        }
    }

    pub(super) fn require(&self, name: &Path) -> Result<PathBuf> {
        self.find(name)?
            .ok_or_else(|| Error::invalid(format!("there is no '{}' in {}", name.display(), self.0.display())))
    }
}
