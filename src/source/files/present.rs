//! The layout that the user's data has now.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{DataRequest, Part, split_member};
use crate::data::Field;
use crate::formats::foreign::StoredLayout;

#[derive(Clone, Debug)]
pub(crate) struct Present {
    pub layout: StoredLayout,
    /// Where the data is in one place: that place, and each field's array below it. Labels that lie elsewhere are left out.
    pub place: Option<(String, BTreeMap<&'static str, String>)>,
}

impl Present {
    /// `None` unless all parts are arrays in one layout of a format of ours, whose rows the options leave as they are.
    pub(super) fn of(parts: &[(PathBuf, Part)], request: &DataRequest) -> Option<Self> {
        let (given, first) = parts.first()?;
        let is_reshaped = request.shape.as_ref().is_some_and(|shape| shape != first.fields[0].shape());
        if is_reshaped || request.scale || parts.iter().any(|(_, part)| part.layout != first.layout) {
            return None;
        }
        let (layout, path) = (first.layout.clone()?, split_member(given).0);
        let labels = request.labels.first().filter(|_| request.labels.len() == 1).map(|labels| split_member(labels));
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let (place, array, labels) = if layout.format == "npy" {
            let labels = labels.filter(|(file, _)| file.extension().is_some_and(|extension| extension == "npy"));
            (".".to_owned(), text(&path), labels.map(|(file, _)| text(&file)))
        } else {
            let [array, paired] = first.members.clone();
            let labels = labels.map_or(paired, |(file, member)| member.filter(|_| file == path));
            (text(&path), array.unwrap_or_default(), labels)
        };
        let relative = |name: String| if layout.format == "npy" { name } else { name.trim_matches('/').to_owned() };
        let arrays = [(Field::IMAGE, array)].into_iter().chain(labels.map(|labels| (Field::LABEL, labels)));
        let arrays = arrays.map(|(field, name)| (field, relative(name))).collect();
        Some(Self { place: (parts.len() == 1 && request.keep_labels.is_empty()).then_some((place, arrays)), layout })
    }
}
