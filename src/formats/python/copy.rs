//! A copy of a backend's file whose default settings are those of one layout.

use std::path::Path;

use regex::bytes::{Captures, Regex};
use serde::Deserialize;
use serde_json::json;

use super::{PythonBackend, Reply, Source};
use crate::backend::Spec;
use crate::base::error::{Context, Error, Result};

#[derive(Deserialize)]
struct Literal {
    /// The settings as Python, unless they are not plain values.
    line: Option<String>,
}

/// `text` with `settings` as the value on its `SETTINGS` line, if it has one.
fn with_settings(text: &[u8], settings: &str) -> Result<Vec<u8>> {
    let line = Regex::new(r"(?m-u)^(SETTINGS(?::[^=\n]+)? *= *)\{[^\n]*\}").map_err(Error::failed)?;
    Ok(line.replace(text, |found: &Captures| [&found[1], settings.as_bytes()].concat()).into_owned())
}

impl PythonBackend {
    /// The name of the module that [`PythonBackend::copy_for`] gives.
    pub(crate) fn module_name(&self) -> String {
        match self.source {
            Source::Peer { file, .. } => file.trim_end_matches(".py").to_owned(),
            Source::File(_) => format!("{}_dataset", self.name),
        }
    }

    /// The file's text, with the settings that it takes for `spec`.
    pub(crate) fn copy_for(&self, spec: &Spec, python: Option<&Path>) -> Result<Vec<u8>> {
        let text = match &self.source {
            Source::Peer { text, .. } => text.as_bytes().to_vec(),
            Source::File(path) => std::fs::read(path).at(path)?,
        };
        let settings = self.with_planner(python, |process, deadline| {
            process.check(spec, deadline)?;
            process.ask(&json!({"literal": {}}), deadline)
        })?;
        match settings {
            Reply::Done(Literal { line: Some(settings) }) => with_settings(&text, &settings),
            _ => Ok(text),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_value_on_the_settings_line_changes() {
        for (text, wanted) in [
            ("a = 1\nSETTINGS: S = {'a': {}}  # why\r\nB = {}", "a = 1\nSETTINGS: S = {'$1': 2}  # why\r\nB = {}"),
            ("SETTINGS={}\n", "SETTINGS={'$1': 2}\n"),
            ("SETTINGS = {\n    'a': {},\n}\n", "SETTINGS = {\n    'a': {},\n}\n"),
            ("MY_SETTINGS = {}\n", "MY_SETTINGS = {}\n"),
        ] {
            assert_eq!(super::with_settings(text.as_bytes(), "{'$1': 2}").unwrap(), wanted.as_bytes());
        }
    }
}
