//! Which columns of a table become fields.

use itertools::Itertools;

use super::labels::Labels;
use super::{Home, Part};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::Field;
use crate::formats::table::{Chosen, ForeignTable};

/// The column `named`, or else all but the `ignored` ones under their own names.
pub(super) fn choose(
    table: ForeignTable,
    path: &std::path::Path,
    named: Option<&str>,
    ignored: &[String],
) -> Result<Part> {
    let ForeignTable { kind, rows, names, columns, layout, mut notes } = table;
    let is_named = |name: &String| named.is_none_or(|named| name == named || Field::safe_name(name) == named);
    let mut numbers = names.iter().positions(is_named).collect_vec();
    for word in ignored.iter().filter(|_| named.is_none()) {
        let number = word.parse::<usize>().ok().filter(|number| (1..=names.len()).contains(number));
        let column = names.iter().position(|name| name == word).or(number.map(|number| number - 1));
        let column = column.ok_or_else(|| text::unknown("--ignore-columns", word, &names))?;
        numbers.retain(|&other| other != column);
        notes.push(format!("the column '{}' is passed over", names[column]));
    }
    if numbers.is_empty() {
        return Err(
            named.map_or_else(|| Error::invalid("it has no columns"), |name| text::unknown("column", name, &names))
        );
    }
    let field = |column: usize| {
        let others = names.iter().filter(|name| **name != names[column]).take(12).join(", ");
        let hint = |error: Error| match named {
            None if names.len() > 1 => Error::new(
                error.kind(),
                format!(
                    "{error}; choose the others with --field NAME=PATH:COLUMN, from: {others}; or pass --ignore-columns"
                ),
            ),
            _ => error,
        };
        columns
            .field(column)
            .map(|field| (column, field))
            .context(|| format!("column '{}'", names[column]))
            .map_err(hint)
    };
    let mut chosen: Vec<Chosen> = numbers.into_iter().map(field).try_collect()?;
    if let Some(name) = chosen.iter().map(|(_, field)| field.name()).duplicates().next() {
        return Err(Error::invalid(format!("two columns would be the field {name}")));
    }
    for (column, field) in &chosen {
        notes.extend(columns.note(*column));
        notes.extend(
            (field.name() != names[*column])
                .then(|| format!("'{}' is taken as the field {}", names[*column], field.name())),
        );
    }
    let part = |chosen: Vec<Chosen>| {
        Part::new(&kind, chosen.iter().map(|(_, field)| field.clone()).collect(), rows, columns.source(chosen))
    };
    let home = |(column, field): &Chosen| Home {
        field: field.name().to_owned(),
        file: path.to_owned(),
        member: Some(names[*column].clone()),
    };
    let homes = chosen.iter().map(home).collect();

    let label = chosen.iter().position(|(_, field)| Labels::can_be(field)).filter(|_| chosen.len() > 1);
    let labels = label
        .map(|label| Labels::read(&mut part(vec![chosen[label].clone()])).context(|| "column 'label'"))
        .transpose()?;
    // Names become numbers, which follow the other fields.
    chosen.retain(|(_, field)| label.is_none() || !(Labels::can_be(field) && field.is_text()));
    Ok(Part { labels, notes, layout, homes, ..part(chosen) })
}
