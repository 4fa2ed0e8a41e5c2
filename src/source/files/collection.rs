//! All of the user's paths as one dataset: joined in order, labelled, filtered and scaled.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::inputs::{self, expect_count};
use super::labels::{Encoded, Labels};
use super::unzip::Unzipped;
use super::{DataRequest, Part, Present, coco, series};
use crate::base::error::{Context, Error, Result};
use crate::base::{text, textfile};
use crate::data::{Bound, Dtype, Field, Loss, Meaning, Packing, Reach, Rows, ValueType};
use crate::source::Conditions;
use crate::storage::stand_in_folder;
use crate::sys::interrupt;

pub(crate) struct UserData {
    parts: Vec<(PathBuf, Part)>,
    /// The number of each part's first row.
    starts: Vec<u64>,
    /// The part that was read last.
    current: usize,
    /// As the user gave it.
    request: DataRequest,
    _unzipped: Unzipped,
    /// The rows that `--keep-labels` and `--skip-bad` leave, numbered across all parts. `None` if no rows are filtered out here.
    kept: Option<Vec<u64>>,
    rows: u64,
    fields: Vec<Field>,
    labels: Option<Encoded>,
    /// Whether `--scale` applies to the first field.
    is_scaled: bool,
    /// The fields that are unpacked as they are read, each with its number and as it is stored.
    packed: Vec<(usize, Field, Packing)>,
    /// The fields that are rounded as they are read, by their numbers.
    rounded: Vec<(usize, Arc<Loss>)>,
    /// Whether the rows are files in class folders, which have no order of their own.
    pub(crate) is_unordered: bool,
    pub(super) conditions: Conditions,
    pub present: Option<Present>,
    pub meaning: Meaning,
    /// Lines that tell the user how the files were interpreted.
    pub notes: Vec<String>,
}

/// The conditions of all `rows`, or none.
fn conditions(parts: &mut [(PathBuf, Part)], request: &DataRequest, rows: u64) -> Result<Vec<String>> {
    let conditions = match &request.conditions {
        Some(file) => {
            let text = textfile::read_as(file, request.encoding)?;
            let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
            lines.next_if(|line| line.eq_ignore_ascii_case("condition"));
            lines.map(str::to_owned).collect()
        }
        None => parts.iter_mut().filter_map(|(_, part)| part.conditions.take()).concat(),
    };
    if request.conditions.is_some() || !conditions.is_empty() {
        let data = if let [(only, _)] = &parts[..] { only } else { Path::new("the data") };
        let file = request.conditions.as_deref().unwrap_or(Path::new("the column of conditions"));
        expect_count(file, conditions.len() as u64, data, rows)?;
    }
    Ok(conditions)
}

/// The first field as the options reshape and scale it.
fn first_field(found: &Field, request: &DataRequest) -> Result<Field> {
    let Some(dtype) = found.dtype() else {
        let changes = request.scale || request.shape.is_some() || request.dtype.is_some();
        return if changes {
            let hint =
                if found.is_encoded_image() { "; add --decode".to_owned() } else { format!(", and {found} is none") };
            Err(Error::invalid(format!("--scale, --shape and --dtype apply to arrays{hint}")))
        } else {
            Ok(found.clone())
        };
    };
    let shape = request.shape.as_deref().unwrap_or(found.shape());
    if shape.iter().try_fold(1_u64, |size, &extent| size.checked_mul(extent)) != Some(found.elements()) {
        return Err(Error::invalid(format!(
            "--shape {} does not have the {} elements of a row",
            text::shape(shape),
            found.elements()
        )));
    }
    if request.dtype.is_some_and(|wanted| wanted != dtype) {
        return Err(Error::invalid(format!(
            "the data is {dtype}, and keeps its dtype; --dtype is for text and generated data"
        )));
    }
    if request.scale && !matches!(dtype, Dtype::U8 | Dtype::U16) {
        return Err(Error::invalid(format!("--scale maps u8 and u16 to 0..1, and the data is {dtype}")));
    }
    let field = Field::array(found.name(), if request.scale { Dtype::F32 } else { dtype }, shape);
    let stays = |values: &&ValueType| shape == found.shape() || !matches!(values, ValueType::Complex(_));
    Ok(found.holds().filter(stays).cloned().into_iter().fold(field, Field::holding))
}

/// The dataset's fields, with `meaning` made to fit them.
fn shaped_fields(
    found: &[Field],
    labels: Option<&Encoded>,
    request: &DataRequest,
    meaning: &mut Meaning,
) -> Result<Vec<Field>> {
    let mut fields = found.to_vec();
    fields[0] = first_field(&found[0], request)?;
    if fields[0].shape() != found[0].shape() {
        meaning.reshape(&fields[0]);
    }
    if request.scale {
        if !meaning.packings(&found[..1]).is_empty() {
            let name = found[0].name();
            return Err(Error::invalid(format!(
                "--scale would scale the stored numbers of {name}, which are packed and are not its values"
            )));
        }
        meaning.rescale(&fields[0]);
    }
    if found.iter().all(|field| field.name() != Field::LABEL) {
        fields.extend(labels.map(|labels| labels.field.clone()));
    }
    meaning.complete(&fields);
    // What is timed moves the same bytes, whatever they stand for.
    let fields = if request.is_converted { fields } else { fields.iter().map(Field::plain).collect() };
    Ok(fields)
}

/// The rows that `--keep-labels` leaves, where a source has not already applied it.
fn wanted_rows(labels: Option<&Labels>, request: &DataRequest, notes: &mut Vec<String>) -> Result<Vec<u64>> {
    let labels = labels
        .ok_or_else(|| Error::invalid("--keep-labels needs labels; pass --labels, or name them with --label-column"))?;
    let kept = labels.wanted_rows(request).context(|| "--keep-labels")?;
    let unwanted = labels.len() - kept.len() as u64;
    notes.extend((unwanted > 0).then(|| format!("rows without a wanted label, left out: {}", text::count(unwanted))));
    Ok(kept)
}

/// `kept`, or else all rows, without those that `--skip-bad` leaves out. Each of those gets a note.
fn good_rows(parts: &[(PathBuf, Part)], kept: Option<Vec<u64>>, notes: &mut Vec<String>) -> Result<Option<Vec<u64>>> {
    if parts.iter().all(|(_, part)| part.bad.is_none()) {
        return Err(Error::invalid("--skip-bad leaves out damaged images, and the data has no images"));
    }
    let (mut bad, mut start) = (HashSet::new(), 0);
    for (_, part) in parts {
        for (row, cause) in part.bad.iter().flatten() {
            notes.push(format!("  left out: {cause}"));
            bad.insert(start + row);
        }
        start += part.rows;
    }
    notes.push(format!("--skip-bad leaves out {} of {}", text::count(bad.len() as u64), text::counted(start, "row")));
    if bad.is_empty() {
        return Ok(kept);
    }
    let good = kept.unwrap_or_else(|| (0..start).collect()).into_iter().filter(|row| !bad.contains(row)).collect_vec();
    if good.is_empty() { Err(Error::invalid("--skip-bad leaves no rows")) } else { Ok(Some(good)) }
}

impl UserData {
    pub(crate) fn open(given: &DataRequest) -> Result<Self> {
        let (request, unzipped) = Unzipped::all_of(given)?;
        let request = &series::with_tiff_files(&request)?;
        let mut parts =
            inputs::open(request).map_err(|error| Error::new(error.kind(), unzipped.reword(&error.to_string())))?;
        let is_coco = parts.iter().all(|(_, part)| part.kind == coco::KIND);
        if !is_coco && (request.embeddings.is_some() || !request.require.is_empty()) {
            return Err(Error::invalid("--require and --embeddings are for COCO JSON"));
        }
        let mut notes = Vec::new();
        for (path, part) in &parts {
            if stand_in_folder(path).is_none() {
                let path = unzipped.reword(&path.to_string_lossy());
                notes.push(format!("{path}: {}, {}", part.kind, text::counted(part.rows, "row")));
            }
            notes.extend(part.notes.iter().map(|note| format!("  {note}")));
        }

        let mut meaning = inputs::join(&mut parts)?;
        let total = parts.iter().map(|(_, part)| part.rows).sum();
        let is_unordered = parts
            .iter()
            .all(|(_, part)| part.labels.is_some() && part.files.len() as u64 == part.rows && !part.is_table)
            && !request.has_labels();
        let labels = inputs::join_labels(&mut parts)?;
        let conditions = conditions(&mut parts, request, total)?;
        let kept = (!request.wanted_labels().is_empty() && !is_coco)
            .then(|| wanted_rows(labels.as_ref(), request, &mut notes))
            .transpose()?;
        let kept = if request.skip_bad { good_rows(&parts, kept, &mut notes)? } else { kept };
        let available = kept.as_ref().map_or(total, |kept| kept.len() as u64);
        let rows = request.rows.unwrap_or(available);
        if rows > available {
            return Err(Error::invalid(format!(
                "--rows {rows} is more than the data's {available}, and rows are never repeated"
            )));
        }
        let all = || (0..available).map(|row| kept.as_ref().map_or(row, |kept| kept[row as usize]));
        let labels = labels.map(|labels| labels.encode(&all().collect_vec(), request)).transpose()?;
        let (mut numbers, mut names) = (HashMap::new(), Vec::new());
        let mut number = |row: u64| {
            let name = &conditions[row as usize];
            *numbers.entry(name).or_insert_with(|| {
                names.push(name.clone());
                names.len() as u32 - 1
            })
        };
        let of_row =
            if conditions.is_empty() { Vec::new() } else { all().take(rows as usize).map(&mut number).collect() };

        let fields = shaped_fields(&parts[0].1.fields, labels.as_ref(), request, &mut meaning)?;
        let meaning = meaning.of_rows(&all().take(rows as usize));
        notes.push(format!("{} of {}", text::counted(rows, "row"), fields.iter().join(", ")));
        let starts = parts.iter().scan(0, |next, (_, part)| Some(std::mem::replace(next, *next + part.rows))).collect();
        let conditions = Conditions { names, of_row };
        let present = (!request.is_converted && unzipped.is_empty())
            .then(|| Present::of(&parts, labels.as_ref(), request))
            .flatten();
        let mut collection = Self {
            parts,
            starts,
            current: 0,
            request: given.clone(),
            _unzipped: unzipped,
            kept,
            rows,
            fields,
            labels,
            is_scaled: request.scale,
            packed: Vec::new(),
            rounded: Vec::new(),
            is_unordered,
            conditions,
            present,
            meaning,
            notes,
        };
        let classes = collection.classes().iter().enumerate().filter(|(_, name)| !name.is_empty());
        let classes = classes.map(|(number, name)| format!("{number} = {name}")).collect_vec();
        if !classes.is_empty() {
            let count = text::counted(classes.len() as u64, "class");
            let more = if classes.len() > 12 { ", ..." } else { "" };
            collection.notes.push(format!("{count}: {}{more}", classes.iter().take(12).join(", ")));
        }
        Ok(collection)
    }

    /// From now on, gives the values of packed fields in place of their stored numbers. Returns a note for each.
    pub(crate) fn unpack(&mut self) -> Vec<String> {
        let mut notes = Vec::new();
        for (index, packing) in self.meaning.packings(&self.fields) {
            let stored = self.fields[index].clone();
            self.fields[index] = Field::array(stored.name(), packing.dtype, stored.shape());
            self.meaning.forget_packing(stored.name());
            notes.push(format!("Unpacked {stored} to {}: {packing}", packing.dtype));
            self.packed.push((index, stored, packing));
        }
        notes
    }

    /// From now on, rounds the field that `bound` names.
    pub(crate) fn round(&mut self, bound: &Bound) -> Result<Arc<Loss>> {
        let (index, loss) = Loss::of_field(bound, &self.fields, &self.meaning)?;
        let loss = Arc::new(loss.or_packing(Some(Loss::AS_ROWS), |_| Ok(None))?);
        self.meaning.fields.insert(self.fields[index].name().to_owned(), loss.variable.clone());
        self.rounded.push((index, loss.clone()));
        Ok(loss)
    }

    /// From now on, gives plain numbers for each field whose type the target lacks. Returns a note for each.
    pub(crate) fn fit_types(
        &mut self,
        has_type: impl Fn(&ValueType, &Meaning) -> bool,
        has_attributes: bool,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        for field in &mut self.fields {
            let Some(values) = field.holds().filter(|values| !has_type(values, &self.meaning)) else { continue };
            if has_attributes {
                self.meaning.fields.entry(field.name().to_owned()).or_default().describe(values);
            }
            let usual = if *values == ValueType::Bool { "0 and 1" } else { "real and imaginary parts" };
            notes.push(format!(
                "{field} is stored as {}: {}",
                field.plain(),
                values.cf_units().as_deref().unwrap_or(usual)
            ));
            *field = field.plain();
        }
        notes
    }

    /// From now on, gives labels that have names as `i64`.
    pub(crate) fn widen_labels(&mut self) {
        let Some(labels) = self.labels.as_mut().filter(|labels| !labels.classes.is_empty()) else { return };
        let Some(dtype) = labels.field.single_integer() else { return };
        labels.bytes =
            labels.bytes.chunks(dtype.size()).flat_map(|label| (dtype.integer(label) as i64).to_le_bytes()).collect();
        labels.field = Field::array(Field::LABEL, Dtype::I64, &[]);
        self.fields
            .iter_mut()
            .filter(|field| field.name() == Field::LABEL)
            .for_each(|field| field.clone_from(&labels.field));
    }

    /// Every file that the rows may come from, however it is reached.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>> {
        let listed = self.parts.iter().flat_map(|(_, part)| part.source.listed_files());
        Ok(self.request.files()?.into_iter().chain(listed).collect())
    }

    pub(crate) fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub(crate) fn rows(&self) -> u64 {
        self.rows
    }

    /// The class name of each label value. Empty unless the labels have names.
    pub(crate) fn classes(&self) -> &[String] {
        self.labels.as_ref().map_or(&[], |labels| &labels.classes)
    }

    /// Reads the rows with these numbers, which must be in ascending order.
    pub(crate) fn read(&mut self, rows: &[u64]) -> Result<Rows> {
        interrupt::check()?;
        let numbers = rows.iter().map(|&row| self.kept.as_ref().map_or(row, |kept| kept[row as usize])).collect_vec();
        let mut out = Rows::new(&self.fields);
        let part_of = |row: &u64| self.starts.partition_point(|start| start <= row) - 1;
        for numbers in numbers.chunk_by(|a, b| part_of(a) == part_of(b)) {
            let index = part_of(&numbers[0]);
            if index != self.current {
                self.parts[std::mem::replace(&mut self.current, index)].1.source.release();
            }
            let (path, part) = &mut self.parts[index];
            part.source
                .read(&numbers.iter().map(|row| row - self.starts[index]).collect_vec(), &mut out)
                .in_input(path)?;
        }
        if let Some(dtype) = self.parts[0].1.fields[0].dtype().filter(|_| self.is_scaled) {
            let (stored, most) = (out.take(0), *dtype.integer_range().end() as f32);
            for (element, scaled) in
                stored.chunks(dtype.size()).zip(out.grow(0, stored.len() / dtype.size() * 4).as_chunks_mut().0)
            {
                *scaled = (dtype.integer(element) as f32 / most).to_le_bytes();
            }
        }
        if let Some(Encoded { field, bytes, .. }) = &self.labels {
            // The source may have the labels too, but under other numbers than they have among all inputs.
            let index = self.fields.iter().position(|own| own.name() == Field::LABEL).unwrap_or_default();
            let size = field.row_size().unwrap_or(1);
            out.take(index);
            for &row in rows {
                out.push(index, &bytes[row as usize * size..][..size]);
            }
        }
        for (index, stored, packing) in &self.packed {
            let values = packing.unpack(&out.take(*index)).context(|| stored.name())?;
            out.push(*index, &values);
        }
        for (index, loss) in &self.rounded {
            let values = loss.apply(&out.take(*index))?;
            out.push(*index, &values);
        }
        Ok(out)
    }

    /// A box of one field, if every input that it lies in can read that without the rest of its rows.
    pub(super) fn read_box(&mut self, field: usize, ranges: &[Range<u64>]) -> Option<Result<Vec<u8>>> {
        let is_changed =
            self.fields[field].name() == Field::LABEL || self.packed.iter().any(|(index, ..)| *index == field);
        if is_changed
            || self.rounded.iter().any(|(index, _)| *index == field)
            || self.kept.is_some()
            || self.parts[0].1.fields.get(field).map(Field::plain) != Some(self.fields[field].plain())
        {
            return None;
        }
        let mut bytes = Vec::new();
        for ((path, part), &start) in self.parts.iter_mut().zip(&self.starts) {
            let rows = ranges[0].start.saturating_sub(start)..ranges[0].end.saturating_sub(start).min(part.rows);
            if !rows.is_empty() {
                match part.source.read_box(field, &crate::data::boxes::with_rows(ranges, rows))?.in_input(path) {
                    Ok(more) => bytes.extend(more),
                    Err(error) => return Some(Err(error)),
                }
                part.source.release();
            }
        }
        Some(Ok(bytes))
    }

    /// The size of a row, or where it varies, the mean of a few from all over the data.
    pub(crate) fn row_size(&mut self) -> Result<u64> {
        if let Some(size) = self.fields.iter().map(Field::row_size).sum::<Option<usize>>() {
            return Ok(size as u64);
        }
        let count = self.rows.min(32);
        let sample = (0..count).map(|number| number * self.rows / count).collect_vec();
        let size: usize = self.read(&sample)?.batch().columns().iter().map(|column| column.bytes().len()).sum();
        Ok((size / sample.len()).max(1) as u64)
    }

    /// What it takes to get at one row.
    pub(crate) fn reach(&self) -> Reach {
        self.parts.iter().map(|(_, part)| part.source.reach()).max().unwrap_or(Reach::Row)
    }

    /// Whether neighbouring rows have the same label far more often than they would by chance.
    pub(crate) fn is_sorted_by_class(&self) -> bool {
        let Some(Encoded { field, bytes, .. }) = &self.labels else { return false };
        let labels = || bytes.chunks(field.row_size().unwrap_or(1)).take(self.rows as usize);
        let changes = labels().tuple_windows().filter(|(a, b)| a != b).count() as f64;
        // Shuffled rows change class at least every other time, unless one class has most of them.
        changes < self.rows as f64 / 8.0 && {
            let same: f64 =
                labels().counts().into_values().map(|count| (count as f64 / self.rows as f64).powi(2)).sum();
            changes * 4.0 < (self.rows - 1) as f64 * (1.0 - same)
        }
    }
}
