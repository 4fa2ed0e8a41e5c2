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

use super::image::{self, Album, Loader};
use super::image_root::ImageRoot;
use super::labels::{self, Labels};
use super::{DataRequest, Part};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::{Field, Reach, RowSource, Rows};
use crate::formats::foreign::{LARGEST_ROW, Room};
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
fn read_json(path: &Path, request: &DataRequest) -> Result<String> {
    let mut text = String::new();
    PackedFile::new(path)?.open_text(request.encoding)?.take(LARGEST + 1).read_to_string(&mut text)?;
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
    room: Room,
}

struct Entry {
    name: PathBuf,
    image: Range<usize>,
    annotations: Box<[Range<usize>]>,
    categories: Box<[Range<usize>]>,
}

/// The images that the options keep.
struct Joined {
    rows: Vec<Entry>,
    /// `None` unless every row has exactly one category.
    labels: Option<Labels>,
    categories: BTreeMap<String, String>,
    notes: Vec<String>,
}

/// Joins each image to its annotations and categories.
fn join(text: &str, root: &ImageRoot, request: &DataRequest) -> Result<Joined> {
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
            } else if wanted.is_empty() && !request.wanted_labels().is_empty() {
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
    let repeated = rows.iter().map(|entry| &entry.name).duplicates().map(|name| name.display()).collect_vec();
    notes.extend(text::tally("files that are listed more than once, each time as a row", &repeated));
    let categories = joins.categories.into_iter().map(|(id, (_, name))| (id, name)).collect();
    Ok(Joined { rows, labels: labels.map(Labels::Text), categories, notes })
}

pub(super) fn open(path: &Path, folder: &Path, request: &DataRequest) -> Result<Part> {
    let (text, images) = (read_json(path, request)?, ImageRoot::new(folder)?);
    let Joined { rows, labels, categories, notes } = join(&text, &images, request)?;
    if rows.is_empty() {
        return Err(Error::invalid(format!("no image is left. {}", notes.join("; "))));
    }
    let (count, embeddings) = (rows.len() as u64, request.embeddings.as_deref().map(ImageRoot::new).transpose()?);
    let coco = Coco { text, rows, images, embeddings, room: request.room() };
    coco.refuse_shared_embeddings()?;
    let (loader, image, bad) = Loader::open(&coco, count, request)?;
    let first = (0..count).find(|&row| bad.get(row as usize).is_none_or(|(other, _)| *other != row)).unwrap_or(0);
    let embedding =
        coco.embedding(&coco.rows[first as usize].name).context(|| coco.name(first))?.map(|(field, _)| field);
    let fields = [image, Field::bytes("meta", "json")].into_iter().chain(embedding.clone()).collect();
    let source = Box::new(CocoRows { coco, loader, embedding });
    Ok(Part { labels, categories, bad: Some(bad), notes, ..Part::new(KIND, fields, count, source) })
}

pub(super) const KIND: &str = "COCO JSON";

/// Refuses inputs that number their categories differently. The ids are in each row's JSON too, so they cannot be changed.
pub(super) fn compare_categories(parts: &[(PathBuf, Part)]) -> Result<()> {
    for ((one, first), (other, second)) in
        parts.iter().filter(|(_, part)| !part.categories.is_empty()).tuple_combinations()
    {
        let ids: HashMap<_, _> = second.categories.iter().map(|(id, name)| (name, id)).collect();
        let [one, other] = [one, other].map(|path| path.display());
        for (id, name) in first.categories.iter().filter(|(_, name)| !name.is_empty()) {
            let difference = match (second.categories.get(id).filter(|name| !name.is_empty()), ids.get(name)) {
                (Some(theirs), _) if theirs != name => {
                    format!("category {id} is '{name}' in {one} and '{theirs}' in {other}")
                }
                (None, Some(theirs)) => format!("'{name}' is category {id} in {one} and {theirs} in {other}"),
                _ => continue,
            };
            return Err(Error::invalid(format!("{difference}, so they cannot be joined; number the categories alike")));
        }
    }
    Ok(())
}

/// An image's embedding lies under the same name, in the same subfolder or in none.
fn embedding_file(root: &ImageRoot, image: &Path) -> Result<PathBuf> {
    let name = image.with_extension("npy");
    let flat = root.find(Path::new(name.file_name().unwrap_or_default()))?;
    root.require(&name).or_else(|missing| flat.ok_or(missing))
}

impl Coco {
    fn refuse_shared_embeddings(&self) -> Result<()> {
        let Some(root) = &self.embeddings else { return Ok(()) };
        let namesakes = self.rows.iter().map(|entry| &entry.name).unique().into_group_map_by(|name| name.file_stem());
        let mut owners = HashMap::new();
        for image in namesakes.into_values().filter(|images| images.len() > 1).flatten().sorted() {
            let Ok(file) = embedding_file(root, image) else { continue };
            if let Some(other) = owners.insert(file.clone(), image) {
                let [other, image, file] = [other, image, &file].map(|path| path.display());
                return Err(Error::invalid(format!(
                    "{other} and {image} would share the embedding {file}; give each its own, in folders like the images'"
                )));
            }
        }
        Ok(())
    }

    fn embedding(&self, image: &Path) -> Result<Option<(Field, Vec<u8>)>> {
        let Some(root) = &self.embeddings else { return Ok(None) };
        let path = embedding_file(root, image)?;
        let read = || {
            let mut array = npy::foreign::open_npy(PackedFile::new(&path)?, &self.room)?;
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
}

impl Album for Coco {
    fn file(&self, row: u64) -> Result<Vec<u8>> {
        image::read_file(&self.images.require(&self.rows[row as usize].name)?)
    }

    fn name(&self, row: u64) -> String {
        format!("row {row}, {}", self.rows[row as usize].name.display())
    }
}

struct CocoRows {
    coco: Coco,
    loader: Loader,
    /// That of the first row.
    embedding: Option<Field>,
}

impl RowSource for CocoRows {
    fn reach(&self) -> Reach {
        Reach::Row
    }

    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let coco = &self.coco;
        self.loader.read(coco, rows, out, 0)?;
        let rest = |row: u64| {
            let entry = &coco.rows[row as usize];
            match coco.embedding(&entry.name)?.zip(self.embedding.as_ref()) {
                Some(((field, _), first)) if field != *first => {
                    Err(Error::invalid(format!("it has {field}, and the first row has {first}")))
                }
                found => Ok([Some(coco.json(entry)), found.map(|((_, value), _)| value)]),
            }
        };
        for values in rows.par_iter().map(|&row| rest(row).context(|| coco.name(row))).collect::<Vec<_>>() {
            values?.iter().flatten().zip(1..).for_each(|(value, field)| out.push(field, value));
        }
        Ok(())
    }

    fn listed_files(&self) -> Vec<PathBuf> {
        self.coco.rows.iter().filter_map(|entry| self.coco.images.require(&entry.name).ok()).collect()
    }
}
