//! Suites: the options of `run` in a TOML file, with a `[[case]]` table for each grid.

use std::path::Path;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use toml::{Table, Value};

use super::Options;
use crate::base::error::{Context, Error, Result};
use crate::base::{text, textfile};

const BUILT_IN: &[(&str, &str)] =
    &[("cliffs", include_str!("../../suites/cliffs.toml")), ("cloud", include_str!("../../suites/cloud.toml"))];

/// Options that belong to the whole run.
const RUN_WIDE: &[&str] = &["out"];

/// One grid of cases.
#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub name: Option<String>,
    pub options: Options,
}

/// The grids that a command line asks for: its own, or those of its suite with its options on top.
pub(crate) fn sections(command_line: &ArgMatches) -> Result<Vec<Section>> {
    let mut options = Options::from_arg_matches(command_line).map_err(Error::invalid)?;
    options.complete();
    let Some(path) = &options.running.suite else { return Ok(vec![Section { name: None, options }]) };
    let text = match BUILT_IN.iter().find(|(name, _)| path == Path::new(name) && !path.is_file()) {
        Some((_, text)) => (*text).to_owned(),
        None => textfile::read(path)?,
    };
    let mut sections = sections_of(&text).in_input(path)?;
    for section in &mut sections {
        section.options.update_from_arg_matches(command_line).map_err(Error::invalid)?;
        section.options.complete();
    }
    Ok(sections)
}

/// The grids in a suite's text.
pub(crate) fn sections_of(text: &str) -> Result<Vec<Section>> {
    let mut top: Table = text.parse().map_err(|error: toml::de::Error| Error::invalid(error.to_string().trim_end()))?;
    let cases = top.remove("case").map(Value::try_into::<Vec<Table>>).transpose();
    let cases = cases.map_err(|_| Error::invalid("write each case under [[case]], with two brackets"))?;
    if top.is_empty() && cases.as_ref().is_none_or(Vec::is_empty) {
        return Err(Error::invalid("the suite is empty; give it options, or a [[case]]"));
    }
    let base = Section { name: None, options: Options::default() }.with(top, &[])?;
    match cases {
        Some(cases) if !cases.is_empty() => {
            let section = |(case, number)| {
                base.clone().with(case, RUN_WIDE).map_err(|error| error.about(format!("case {number}")))
            };
            cases.into_iter().zip(1..).map(section).collect()
        }
        _ => Ok(vec![base]),
    }
}

/// The command-line values that a TOML value stands for. A table is for `option`.
fn words(value: Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.into_iter().flat_map(words).collect(),
        Value::Table(table) => {
            let entry = |(key, value): (String, Value)| match value {
                Value::Table(_) => words(value).iter().map(|rest| format!("{key}.{rest}")).collect(),
                value => vec![format!("{key}={}", words(value).join(","))],
            };
            table.into_iter().flat_map(entry).collect()
        }
        other => vec![other.to_string()],
    }
}

impl Section {
    fn with(mut self, table: Table, forbidden: &[&str]) -> Result<Self> {
        let command = Options::augment_args(Command::new("suite").no_binary_name(true).disable_help_flag(true));
        let flags = command.get_arguments().filter_map(clap::Arg::get_long);
        let keys: Vec<&str> = flags.filter(|&flag| flag != "suite").chain(["name", "case"]).collect();
        for (key, value) in table {
            let flag = key.replace('_', "-");
            match (flag.as_str(), value) {
                (flag, _) if !keys.contains(&flag) => return Err(text::unknown("key", &key, &keys)),
                (flag, _) if forbidden.contains(&flag) || flag == "case" => {
                    return Err(Error::invalid(format!("'{key}' belongs at the top of the suite")));
                }
                ("name", value) => self.name = Some(words(value).join(" ")),
                // TOML's way to write one shape would silently make a grid of its extents.
                ("shape" | "window" | "crop", Value::Array(items))
                    if items.len() > 1 && items.iter().all(Value::is_integer) =>
                {
                    return Err(Error::invalid(format!(
                        "write '{key}' as text, such as \"{}\"",
                        itertools::join(items, "x")
                    )));
                }
                (_, value) => {
                    let arguments: Vec<_> = words(value).iter().map(|word| format!("--{flag}={word}")).collect();
                    if arguments.is_empty() {
                        return Err(Error::invalid(format!("'{key}' has no values")));
                    }
                    let parsed = command.clone().try_get_matches_from(arguments);
                    parsed.and_then(|matches| self.options.update_from_arg_matches(&matches)).map_err(|error| {
                        let message = error.to_string();
                        Error::invalid(message.lines().next().unwrap_or_default().trim_start_matches("error: "))
                            .about(format!("'{key}'"))
                    })?;
                }
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cases_inherit_from_the_top_and_options_may_be_tables() {
        let suite = "rows = 10\nkeep = true\n[[case]]\nname = 'a'\nread_batch = [1, 2]\noption.tiledb.sm.x = [1, 2]\n[[case]]\nrows = 5";
        let [first, second] = &sections_of(suite).unwrap()[..] else { panic!() };
        assert_eq!((&first.options.data.rows[..], &first.options.reading.read_batch[..]), (&[10][..], &[1, 2][..]));
        assert_eq!(
            (first.options.layout.option[0].key.as_str(), first.options.layout.option[0].values.len()),
            ("sm.x", 2)
        );
        assert_eq!(
            (second.name.as_deref(), &second.options.data.rows[..], second.options.running.keep),
            (None, &[5][..], Some(true))
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (suite, named) in [
            ("bacth = 1", "did you mean 'batch'"),
            ("[[case]]\ncodec = 'zsdt'", "case 1: 'codec': invalid value 'zsdt'"),
            ("shape = [28, 28]", "\"28x28\""),
            ("[case]\nrows = 1", "[[case]]"),
            ("[[case]]\nout = 'x'", "top of the suite"),
            ("rows = []", "no values"),
            ("rows = ", "line 1"),
            ("", "the suite is empty"),
            ("# rows = 1\n", "the suite is empty"),
            ("case = []", "the suite is empty"),
        ] {
            let error = sections_of(suite).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
