//! A library's settings for one case: its tuned or stock values, and the user's options over them.

use std::collections::BTreeMap;

use crate::backend::{Settings, Spec};
use crate::base::error::{Error, Result};
use crate::base::text;

pub(in crate::formats) struct Setting {
    pub key: &'static str,
    pub tuned: &'static str,
    pub stock: &'static str,
}

pub(in crate::formats) struct Options {
    backend: &'static str,
    values: BTreeMap<String, String>,
}

impl Options {
    pub(in crate::formats) fn resolve(backend: &'static str, known: &[Setting], spec: &Spec) -> Result<Self> {
        Self::resolve_open(backend, known, spec, |_| false)
    }

    /// As [`Options::resolve`], where the library has further keys of its own.
    pub(in crate::formats) fn resolve_open(
        backend: &'static str,
        known: &[Setting],
        spec: &Spec,
        also: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let default = |setting: &Setting| if spec.tuned() { setting.tuned } else { setting.stock };
        let mut values: BTreeMap<_, _> =
            known.iter().map(|setting| (setting.key.to_owned(), default(setting).to_owned())).collect();
        for (key, value) in spec.options() {
            if !values.contains_key(key) && !also(key) {
                let keys: Vec<_> = known.iter().map(|setting| setting.key).collect();
                return Err(text::unknown(&format!("{backend} option"), key, &keys));
            }
            values.insert(key.to_owned(), value.to_owned());
        }
        Ok(Self { backend, values })
    }

    fn parse<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        parse(&self.values[key]).map_err(|error| error.about(format!("--option {}.{key}", self.backend)))
    }

    pub(in crate::formats) fn choice(&self, key: &str, valid: &[&'static str]) -> Result<&'static str> {
        self.parse(key, |word| {
            valid.iter().copied().find(|&choice| choice == word).ok_or_else(|| text::unknown("value", word, valid))
        })
    }

    pub(in crate::formats) fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.choice(key, &["true", "false"])? == "true")
    }

    pub(in crate::formats) fn size(&self, key: &str) -> Result<u64> {
        self.parse(key, text::parse_bytes)
    }

    pub(in crate::formats) fn count(&self, key: &str) -> Result<usize> {
        self.parse(key, |word| {
            word.parse::<u16>()
                .map(usize::from)
                .map_err(|_| Error::invalid(format!("'{word}' is not a number from 0 to 65535")))
        })
    }

    /// Adds something for the record that is no option.
    pub(in crate::formats) fn with(mut self, key: &str, value: &str) -> Self {
        self.values.insert(key.to_owned(), value.to_owned());
        self
    }

    /// The values as a library's settings, with no capability set.
    pub(in crate::formats) fn into_settings(self) -> Settings {
        Settings { library: self.values, ..Settings::default() }
    }
}
