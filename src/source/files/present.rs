//! The layout that the user's data has now.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{DataRequest, Home, Part, split_member};
use crate::data::Field;
use crate::formats::foreign::StoredLayout;

#[derive(Clone, Debug)]
pub(crate) struct Present {
    pub layout: StoredLayout,
    /// Where the data is in one place: that place, and each field's array below it. Labels that lie elsewhere are left out.
    pub place: Option<(String, BTreeMap<String, String>)>,
}

/// As [`Present::place`].
fn place(part: &Part, is_npy: bool, request: &DataRequest) -> Option<(String, BTreeMap<String, String>)> {
    let mut homes = part.homes.clone();
    if let [labels] = &request.labels[..] {
        let (file, member) = split_member(labels);
        homes.retain(|home| home.field != Field::LABEL);
        homes.push(Home { field: Field::LABEL.to_owned(), file, member });
    }
    let first = homes.first()?;
    let array = |home: &Home| {
        let is_there = home.field == first.field
            || if is_npy { home.file.extension()? == "npy" } else { home.file == first.file && home.member.is_some() };
        let name =
            if is_npy { home.file.to_str()? } else { home.member.as_deref().unwrap_or_default().trim_matches('/') };
        is_there.then(|| (home.field.clone(), name.to_owned()))
    };
    let arrays: BTreeMap<_, _> = homes.iter().filter_map(array).collect();
    let is_whole = part.fields.iter().all(|field| arrays.contains_key(field.name()));
    is_whole.then(|| (if is_npy { ".".to_owned() } else { first.file.to_string_lossy().into_owned() }, arrays))
}

impl Present {
    /// `None` unless all parts are arrays in one layout of a format of ours, whose rows the options leave as they are.
    pub(super) fn of(parts: &[(PathBuf, Part)], request: &DataRequest) -> Option<Self> {
        let (_, first) = parts.first()?;
        let is_reshaped = request.shape.as_ref().is_some_and(|shape| shape != first.fields[0].shape());
        if is_reshaped || request.scale || parts.iter().any(|(_, part)| part.layout != first.layout) {
            return None;
        }
        let layout = first.layout.clone()?;
        let place = place(first, layout.format == "npy", request)
            .filter(|_| parts.len() == 1 && request.keep_labels.is_empty());
        Some(Self { layout, place })
    }
}
