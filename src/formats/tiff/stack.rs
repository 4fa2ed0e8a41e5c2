//! The shape that a TIFF's first description gives to its pages, as tifffile, ImageJ and OME-TIFF write it.

use serde::Deserialize;

use crate::base::error::{Error, Result};

/// An array's axes, each with its length and any name.
pub(super) type Axes = Vec<(u64, Option<String>)>;

/// tifffile writes the whole array's shape as JSON.
fn shaped(description: &str) -> Option<Axes> {
    #[derive(Deserialize)]
    struct Shaped {
        shape: Vec<u64>,
        #[serde(default)]
        axes: String,
    }
    let Shaped { shape, axes } = serde_json::from_str(description).ok()?;
    let name = |axis: usize| {
        axes.get(axis..=axis).filter(|name| axes.len() == shape.len() && *name != "Q").map(str::to_lowercase)
    };
    Some(shape.iter().enumerate().map(|(axis, &size)| (size, name(axis))).collect())
}

/// ImageJ writes lines such as `slices=12`. Its pages run through channels first, then slices, then frames.
fn imagej(description: &str) -> Option<Vec<(u64, &'static str)>> {
    let count =
        |key: &str| description.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')?.trim().parse().ok());
    let named = [("frames", "t"), ("slices", "z"), ("channels", "c")]
        .into_iter()
        .filter_map(|(key, name)| Some((count(key)?, name)));
    let named: Vec<_> = named.collect();
    description
        .starts_with("ImageJ=")
        .then(|| if named.is_empty() { vec![(count("images").unwrap_or(1), "page")] } else { named })
}

#[derive(Deserialize)]
struct Ome {
    #[serde(rename = "Image")]
    images: Vec<Image>,
}

#[derive(Deserialize)]
struct Image {
    #[serde(rename = "Pixels")]
    pixels: Pixels,
}

#[derive(Deserialize)]
struct Pixels {
    #[serde(rename = "@DimensionOrder")]
    order: String,
    #[serde(rename = "@SizeT")]
    t: u64,
    #[serde(rename = "@SizeZ")]
    z: u64,
    #[serde(rename = "@SizeC")]
    c: u64,
    #[serde(rename = "TiffData", default)]
    runs: Vec<Run>,
    #[serde(rename = "Channel", default)]
    channels: Vec<Channel>,
}

#[derive(Deserialize)]
struct Channel {
    #[serde(rename = "@Name")]
    name: Option<String>,
}

/// The names of the channels, if the description is OME-XML that gives them all.
pub(super) fn channels(description: &str) -> Option<Vec<String>> {
    let Ome { images } = quick_xml::de::from_str(description).ok()?;
    let names: Option<Vec<_>> =
        images.into_iter().next()?.pixels.channels.into_iter().map(|channel| channel.name).collect();
    names.filter(|names| !names.is_empty())
}

/// Which plane a run of pages starts with.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Run {
    #[serde(rename = "@IFD")]
    page: u64,
    #[serde(rename = "@FirstT")]
    t: u64,
    #[serde(rename = "@FirstZ")]
    z: u64,
    #[serde(rename = "@FirstC")]
    c: u64,
}

/// A run's first index on one axis.
type First = fn(&Run) -> u64;

/// OME counts the `samples` of a pixel as channels.
fn ome(description: &str, samples: u64) -> Result<Option<Vec<(u64, &'static str)>>> {
    if !description.trim_end().ends_with("OME>") {
        return Ok(None);
    }
    let Ome { images } =
        quick_xml::de::from_str(description).map_err(|error| Error::invalid(format!("its OME-XML: {error}")))?;
    let [Image { pixels }] = &images[..] else {
        return Err(Error::invalid(format!("it holds {} OME images; save each in a file of its own", images.len())));
    };
    let axis = |letter: char| -> Option<(u64, &'static str, First)> {
        match letter {
            'T' => Some((pixels.t, "t", |run| run.t)),
            'Z' => Some((pixels.z, "z", |run| run.z)),
            'C' => Some((pixels.c / samples, "c", |run| run.c)),
            _ => None,
        }
    };
    let axes: Vec<_> = pixels.order.chars().rev().filter_map(axis).collect();
    let place =
        |run: &Run| axes.iter().fold(0_u64, |page, (size, _, at)| page.saturating_mul(*size).saturating_add(at(run)));
    if pixels.runs.iter().any(|run| run.page != place(run)) {
        return Err(Error::invalid(
            "its OME planes are in other files, or out of their order; save it as one plain stack",
        ));
    }
    Ok(Some(axes.into_iter().map(|(size, name, _)| (size, name)).collect()))
}

/// The axes of the whole array, whose pages have the axes `page`. `None` if the description does not say.
pub(super) fn axes(description: &str, page: &Axes, samples: u64) -> Result<Option<Axes>> {
    let above = ome(description, samples)?.or_else(|| imagej(description));
    let above = above
        .map(|axes| axes.into_iter().filter(|&(size, _)| size != 1).map(|(size, name)| (size, Some(name.to_owned()))));
    Ok(above.map(|axes| axes.chain(page.iter().cloned()).collect()).or_else(|| shaped(description)))
}
