//! COCO and iNaturalist JSON. A row is an image, its embedding, and its own part of the JSON.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::image::{self, ImageRoot};
use super::labels::{self, Labels};
use super::{DataRequest, Part};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::{Field, Reach, RowSource, Rows};
use crate::formats::foreign::LARGEST_ROW;
use crate::formats::npy;
use crate::storage::PackedFile;

const LARGEST: u64 = 8 << 30;

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    images: Vec<&'a RawValue>,
    #[serde(borrow)]
    annotations: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    categories: Option<Vec<&'a RawValue>>,
}

/// An object's keys, with their values still as text.
struct Object<'a>(BTreeMap<Cow<'a, str>, &'a RawValue>);

impl<'a> Object<'a> {
    fn parse(raw: &'a RawValue) -> Result<Self> {
        serde_json::from_str(raw.get()).map(Self).map_err(|_| Error::invalid("it is not an object"))
    }

    fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| value.get() != "null")
    }

    /// A string's or a number's text.
    fn text(&self, key: &str) -> Result<String> {
        let value = self
            .0
            .get(key)
            .filter(|_| self.has(key))
            .ok_or_else(|| Error::invalid(format!("it has no \"{key}\"")))?
            .get();
        Ok(if value.starts_with('"') {
            serde_json::from_str(value).map_err(Error::invalid)?
        } else {
            labels::canonical(value)
        })
    }
}

/// Reads a JSON file, with `null` in place of each bare `NaN` and `Infinity`, which Python writes and JSON forbids.
fn read_json(path: &Path) -> Result<String> {
    let mut text = String::new();
    PackedFile::new(path)?.open_text()?.take(LARGEST + 1).read_to_string(&mut text)?;
    if text.len() as u64 > LARGEST {
        return Err(Error::invalid("it is over the limit of 8 GiB"));
    }
    let (bytes, mut fixed) = (text.as_bytes(), String::new());
    let (mut at, mut copied, mut quoted) = (0, 0, false);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\\' if quoted => at += 1,
            b'"' => quoted = !quoted,
            b'N' | b'I' | b'-' if !quoted => {
                if let Some(word) = ["NaN", "Infinity", "-Infinity"].iter().find(|word| text[at..].starts_with(**word))
                {
                    fixed.extend([&text[copied..at], "null"]);
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    Ok(if copied == 0 { text } else { fixed + &text[copied..] })
}

/// The annotations of each image and the categories, by their ids.
struct Joins<'a> {
    annotations: HashMap<String, Vec<&'a RawValue>>,
    categories: HashMap<String, (&'a RawValue, String)>,
}

impl<'a> Joins<'a> {
    fn of(document: &Document<'a>) -> Result<Self> {
        let mut joins = Self { annotations: HashMap::new(), categories: HashMap::new() };
        for (index, &raw) in document.categories.iter().flatten().enumerate() {
            let (id, name) = Object::parse(raw)
                .and_then(|object| Ok((object.text("id")?, object.text("name").unwrap_or_default())))
                .context(|| format!("categories[{index}]"))?;
            if joins.categories.insert(id.clone(), (raw, name)).is_some() {
                return Err(Error::invalid(format!("categories[{index}] repeats the id {id}")));
            }
        }
        for (index, &raw) in document.annotations.iter().flatten().enumerate() {
            let image = Object::parse(raw)
                .and_then(|object| object.text("image_id"))
                .context(|| format!("annotations[{index}]"))?;
            joins.annotations.entry(image).or_insert_with(|| Vec::with_capacity(1)).push(raw);
        }
        Ok(joins)
    }

    /// The ids of the categories that these annotations name, each once.
    fn categories_of(&self, annotations: &[Object]) -> Result<Vec<String>> {
        let ids =
            annotations.iter().filter_map(|annotation| annotation.text("category_id").ok()).unique().collect_vec();
        match ids.iter().find(|id| !self.categories.is_empty() && !self.categories.contains_key(*id)) {
            Some(id) => {
                Err(Error::invalid(format!("its annotation names category {id}, which is not in \"categories\"")))
            }
            None => Ok(ids),
        }
    }
}

struct Coco {
    text: String,
    /// Per row, the image's name and where in `text` its object, annotations and categories are.
    rows: Vec<Entry>,
    images: ImageRoot,
    embeddings: Option<ImageRoot>,
    fields: Vec<Field>,
    request: DataRequest,
}

struct Entry {
    name: PathBuf,
    image: Range<usize>,
    annotations: Box<[Range<usize>]>,
    categories: Box<[Range<usize>]>,
}

/// Joins each image to its annotations and categories. Returns the rows that the options keep, their labels if every
/// row has exactly one, and notes on what was left out.
fn join(text: &str, root: &ImageRoot, request: &DataRequest) -> Result<(Vec<Entry>, Option<Labels>, Vec<String>)> {
    let document: Document = serde_json::from_str(text).context(|| "it is not COCO JSON")?;
    let mut joins = Joins::of(&document)?;
    let place = |raw: &RawValue| {
        let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + raw.get().len()
    };
    let (mut rows, mut labels, mut ids) = (Vec::new(), Some(Vec::new()), std::collections::HashSet::new());
    let (mut lacking, mut unwanted, mut known) = (0, 0, vec![false; request.require.len()]);
    for (index, &raw) in document.images.iter().enumerate() {
        let mut add = || {
            let image = Object::parse(raw)?;
            let (id, name) = (image.text("id")?, root.relative(&image.text("file_name")?)?);
            let raws = joins.annotations.remove(&id).unwrap_or_default();
            if !ids.insert(id.clone()) {
                return Err(Error::invalid(format!("it repeats the id {id}")));
            }
            let annotations: Vec<_> = raws.iter().map(|raw| Object::parse(raw)).try_collect()?;
            let categories = joins.categories_of(&annotations)?;
            let objects = || annotations.iter().chain([&image]);
            known
                .iter_mut()
                .zip(&request.require)
                .for_each(|(known, key)| *known |= objects().any(|object| object.0.contains_key(key.as_str())));
            let named =
                |id: &String| joins.categories.get(id).is_some_and(|(_, name)| labels::is_wanted(name, request));
            let wanted = categories.iter().filter(|id| labels::is_wanted(id, request) || named(id)).collect_vec();
            if !request.require.iter().all(|key| objects().any(|object| object.has(key))) {
                lacking += 1;
            } else if wanted.is_empty() && !request.keep_labels.is_empty() {
                unwanted += 1;
            } else {
                labels = labels.take().zip(wanted.into_iter().exactly_one().ok()).map(|(mut labels, label)| {
                    labels.push(label.clone());
                    labels
                });
                let categories =
                    categories.iter().filter_map(|id| joins.categories.get(id)).map(|(raw, _)| place(raw)).collect();
                rows.push(Entry {
                    name,
                    image: place(raw),
                    annotations: raws.into_iter().map(place).collect(),
                    categories,
                });
            }
            Ok(())
        };
        add().context(|| format!("images[{index}]"))?;
    }
    if let Some((key, _)) = request.require.iter().zip(known).find(|(_, known)| !known) {
        return Err(Error::invalid(format!("no image has the key \"{key}\" that --require names")));
    }
    let counts = [
        (lacking, format!("images that lack {}, left out", request.require.join(" or "))),
        (unwanted, "images without a wanted label, left out".to_owned()),
        (
            joins.annotations.values().map(Vec::len).sum::<usize>() as u64,
            "annotations of images that are not listed, left out".to_owned(),
        ),
    ];
    let mut notes = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{what}: {}", text::count(*count)))
        .collect_vec();
    if labels.is_none() {
        notes.push("not every image has exactly one category, so there is no label field".to_owned());
    }
    Ok((rows, labels.map(Labels::Text), notes))
}

pub(super) fn open(path: &Path, folder: &Path, request: &DataRequest) -> Result<Part> {
    let (text, images) = (read_json(path)?, ImageRoot::new(folder)?);
    let (rows, labels, notes) = join(&text, &images, request)?;
    let first =
        rows.first().ok_or_else(|| Error::invalid(format!("no image is left. {}", notes.join("; "))))?.name.clone();
    let embeddings = request.embeddings.as_deref().map(ImageRoot::new).transpose()?;
    let mut coco = Coco { text, rows, images, embeddings, fields: Vec::new(), request: request.clone() };
    let image = coco.images.require(&first).and_then(|path| image::load(&path, request.decode));
    let fields = image.and_then(|(image, _)| {
        Ok([Some(image), Some(Field::bytes("meta", "json")), coco.embedding(&first)?.map(|(field, _)| field)])
    });
    coco.fields = fields.context(|| format!("row 0, {}", first.display()))?.into_iter().flatten().collect();
    Ok(Part { labels, notes, ..Part::new(KIND, coco.fields.clone(), coco.rows.len() as u64, Box::new(coco)) })
}

pub(super) const KIND: &str = "COCO JSON";

impl Coco {
    fn embedding(&self, image: &Path) -> Result<Option<(Field, Vec<u8>)>> {
        let Some(root) = &self.embeddings else { return Ok(None) };
        let name = image.with_extension("npy");
        let flat = root.find(Path::new(name.file_name().unwrap_or_default()))?;
        let path = root.require(&name).or_else(|missing| flat.ok_or(missing))?;
        let read = || {
            let mut array = npy::foreign::open_npy(PackedFile::new(&path)?, &self.request.room())?;
            let field = Field::array("embedding", array.dtype, &array.shape);
            if field.row_size().is_some_and(|size| size as u64 > LARGEST_ROW) {
                return Err(Error::invalid("it is over the limit of 1 GiB"));
            }
            let mut rows = Rows::new(std::slice::from_ref(&field));
            array.source.read(&(0..array.shape[0]).collect_vec(), &mut rows)?;
            Ok((field, rows.take(0)))
        };
        read().map(Some).at(&path)
    }

    /// The image's own object, with its annotations and their categories added as two more keys.
    fn json(&self, entry: &Entry) -> Vec<u8> {
        let list = |places: &[Range<usize>]| places.iter().map(|place| &self.text[place.clone()]).join(",");
        let image = self.text[entry.image.start..entry.image.end - 1].trim_end();
        format!(r#"{image},"annotations":[{}],"categories":[{}]}}"#, list(&entry.annotations), list(&entry.categories))
            .into_bytes()
    }

    fn values(&self, entry: &Entry) -> Result<Vec<Vec<u8>>> {
        let mut values = vec![image::load_as(&self.images.require(&entry.name)?, &self.fields[0])?, self.json(entry)];
        if let Some((field, value)) = self.embedding(&entry.name)? {
            if field != self.fields[2] {
                return Err(Error::invalid(format!("it has {field}, and the first row has {}", self.fields[2])));
            }
            values.push(value);
        }
        Ok(values)
    }
}

impl RowSource for Coco {
    fn reach(&self) -> Reach {
        Reach::Row
    }

    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let values = |&row: &u64| {
            let entry = &self.rows[row as usize];
            self.values(entry).context(|| format!("row {row}, {}", entry.name.display()))
        };
        for values in rows.par_iter().map(values).collect::<Vec<_>>() {
            values?.iter().enumerate().for_each(|(field, value)| out.push(field, value));
        }
        Ok(())
    }

    fn listed_files(&self) -> Vec<PathBuf> {
        self.rows.iter().filter_map(|entry| self.images.require(&entry.name).ok()).collect()
    }
}
