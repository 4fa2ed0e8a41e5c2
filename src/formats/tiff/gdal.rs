//! The tags in which GDAL says where a raster lies, and how its stored numbers become values.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use tiff::tags::Tag;

use super::Tiff;
use crate::base::error::{Error, Result};
use crate::data::meaning::{ADD_OFFSET, FILL_VALUE, SCALE_FACTOR};
use crate::data::{Attribute, Attributes, Dtype};

const METADATA: u16 = 42112;
const NODATA: u16 = 42113;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "Item", default)]
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(rename = "@role", default)]
    role: String,
    #[serde(rename = "$text", default)]
    value: String,
}

/// The tags of the current page that place it on the Earth, as text.
pub(super) fn georeference(tiff: &mut Tiff) -> Option<Attribute> {
    let placing = [Tag::ModelPixelScaleTag, Tag::ModelTiepointTag, Tag::ModelTransformationTag];
    let mut tags = placing
        .into_iter()
        .filter_map(|tag| Some(format!("{tag:?} {:?}", tiff.get_tag_f64_vec(tag).ok()?)))
        .collect_vec();
    let keys = Tag::GeoKeyDirectoryTag;
    tags.extend(tiff.get_tag_u16_vec(keys).ok().map(|values| format!("{keys:?} {values:?}")));
    (!tags.is_empty()).then(|| Attribute::Text(tags.join(", ")))
}

/// The nodata value, the scale and the offset of the current page, which has this many `bands`, as CF attributes.
pub(super) fn packing(tiff: &mut Tiff, dtype: Dtype, bands: u64) -> Result<Attributes> {
    let mut text = |tag| tiff.get_tag_ascii_string(Tag::from_u16_exhaustive(tag)).ok();
    let nodata = text(NODATA).map(|text| serde_json::from_str(&text).unwrap_or_else(|_| text.trim().into()));
    // Programs write the lowest `f32` with too few digits, and GDAL takes it for that all the same.
    let is_lowest = |value: f64| dtype == Dtype::F32 && (value / f64::from(f32::MIN) - 1.0).abs() < 1e-5;
    let nodata = nodata.map(|value: Value| if value.as_f64().is_some_and(is_lowest) { f32::MIN.into() } else { value });
    let nodata = nodata.and_then(|value| Attribute::element(&value, dtype));
    let mut attributes: Attributes = nodata.map(|value| (FILL_VALUE.to_owned(), value)).into_iter().collect();

    let Some(xml) = text(METADATA) else { return Ok(attributes) };
    let damaged = |cause: &dyn std::fmt::Display| Error::invalid(format!("its GDAL metadata is damaged: {cause}"));
    let Metadata { items } = quick_xml::de::from_str(&xml).map_err(|cause| damaged(&cause))?;
    for (role, name, neutral) in [("scale", SCALE_FACTOR, 1.0), ("offset", ADD_OFFSET, 0.0)] {
        let given = items.iter().filter(|item| item.role == role).map(|item| item.value.trim().parse::<f64>());
        let mut values: Vec<f64> = given.try_collect().map_err(|cause| damaged(&cause))?;
        values.resize(values.len().max(bands as usize), neutral);
        if !values.iter().all_equal() {
            return Err(Error::invalid(format!(
                "its bands differ in their {role}; apply it with gdal_translate -unscale"
            )));
        }
        attributes
            .extend(values[0].total_cmp(&neutral).is_ne().then(|| (name.to_owned(), Attribute::floats(&values[..1]))));
    }
    Ok(attributes)
}
