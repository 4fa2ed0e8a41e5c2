//! A safe binding to the part of TileDB that dense arrays need.
//!
//! Every `unsafe` block here calls the C API with live objects, which [`Owned`] frees once, with
//! NUL-terminated strings that outlive the call, and with buffers whose true sizes go with them.
#![allow(unsafe_code)]
#![expect(clippy::undocumented_unsafe_blocks, reason = "one argument, above, covers them all")]

use std::ffi::{CStr, CString, c_void};
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use itertools::{Itertools, izip};

use super::ffi::{Api, Object, api};
use crate::base::error::{Error, Result};
use crate::data::Dtype;

const DENSE: u32 = 0;

const COMPRESSION_LEVEL: u32 = 0;
const COMPLETED: u32 = 1;
const STRING_UTF8: u32 = 12;
const BLOB: u32 = 40;

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Read = 0,
    Write = 1,
}

#[derive(Clone, Copy)]
pub(super) enum Order {
    RowMajor = 0,
    /// Tile after tile, over any number of submissions, into one fragment.
    Global = 2,
}

#[derive(Clone, Copy)]
pub(super) enum Compressor {
    Gzip = 1,
    Zstd = 2,
    Lz4 = 3,
}

#[derive(Clone, Copy)]
pub(super) enum Prefilter {
    BitShuffle = 8,
    ByteShuffle = 9,
    Delta = 19,
}

/// TileDB has no half-precision type, so f16 is stored as its bits.
fn datatype(dtype: Dtype) -> u32 {
    match dtype {
        Dtype::I32 => 0,
        Dtype::I64 => 1,
        Dtype::F32 => 2,
        Dtype::F64 => 3,
        Dtype::I8 => 5,
        Dtype::U8 => 6,
        Dtype::I16 => 7,
        Dtype::U16 | Dtype::F16 => 8,
        Dtype::U32 => 9,
        Dtype::U64 => 10,
    }
}

pub(super) struct Dimension {
    pub name: String,
    pub extent: u64,
    pub tile: u64,
}

pub(super) struct Attribute {
    pub name: String,
    /// The type and number of values in a cell, or `None` for bytes of any length.
    pub cell: Option<(Dtype, u32)>,
    /// The filters that come before the compressor.
    pub prefilters: Vec<Prefilter>,
    pub compression: Option<(Compressor, i32)>,
    /// Whether a tile goes through the filters in pieces of 64 KiB, which threads share.
    pub pieces: bool,
}

/// One attribute's buffers in a query. `offsets` is empty unless its cells vary in length.
pub(super) struct Buffers<'a, Bytes> {
    pub name: &'a str,
    pub bytes: Bytes,
    pub offsets: &'a mut [u64],
}

fn text(text: &str) -> Result<CString> {
    CString::new(text).map_err(Error::failed)
}

struct Owned {
    object: Object,
    free: unsafe extern "C" fn(*mut Object),
}

// SAFETY: contexts and open arrays, which are all that is shared, are documented as thread-safe.
unsafe impl Send for Owned {}
// SAFETY: as above.
unsafe impl Sync for Owned {}

impl Owned {
    fn null(free: unsafe extern "C" fn(*mut Object)) -> Self {
        Self { object: null_mut(), free }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.object.is_null() {
            unsafe { (self.free)(&raw mut self.object) };
        }
    }
}

/// Makes a call that reports through an error object.
fn reporting(api: &Api, call: impl FnOnce(*mut Object) -> i32) -> Result<()> {
    let mut error = Owned::null(api.error_free);
    let status = call(&raw mut error.object);
    if status == 0 {
        return Ok(());
    }
    let mut message = null();
    if error.object.is_null()
        || unsafe { (api.error_message)(error.object, &raw mut message) } != 0
        || message.is_null()
    {
        return Err(Error::failed(format!("TileDB failed with status {status}")));
    }
    Err(Error::failed(unsafe { CStr::from_ptr(message) }.to_string_lossy()))
}

pub(super) fn version() -> Result<[i32; 3]> {
    let [mut major, mut minor, mut patch] = [0; 3];
    unsafe { (api()?.version)(&raw mut major, &raw mut minor, &raw mut patch) };
    Ok([major, minor, patch])
}

fn default_config(api: &Api) -> Result<Owned> {
    let mut config = Owned::null(api.config_free);
    reporting(api, |error| unsafe { (api.config_alloc)(&raw mut config.object, error) })?;
    Ok(config)
}

/// Whether the library has this configuration key. It takes any other without complaint.
pub(super) fn has_setting(key: &str) -> Result<bool> {
    let (api, key, mut value) = (api()?, text(key)?, null());
    let config = default_config(api)?;
    reporting(api, |error| unsafe { (api.config_get)(config.object, key.as_ptr(), &raw mut value, error) })?;
    Ok(!value.is_null())
}

#[derive(Clone)]
pub(super) struct Context {
    api: &'static Api,
    handle: Arc<Owned>,
}

/// Calls a function that takes the context first, and checks its status.
macro_rules! call {
    ($context:expr, $function:ident($($argument:expr),*)) => {
        $context.check(unsafe { ($context.api.$function)($context.handle.object, $($argument),*) })
    };
}

/// As `call!`, for a function that makes an object.
macro_rules! make {
    ($context:expr, $function:ident($($argument:expr),*), $free:ident) => {{
        let mut made = Owned::null($context.api.$free);
        call!($context, $function($($argument,)* &raw mut made.object)).map(|()| made)
    }};
}

impl Context {
    pub(super) fn new<'a>(settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let api = api()?;
        let config = default_config(api)?;
        for (key, value) in settings {
            let (key, value) = (text(key)?, text(value)?);
            reporting(api, |error| unsafe { (api.config_set)(config.object, key.as_ptr(), value.as_ptr(), error) })?;
        }
        let mut handle = Owned::null(api.ctx_free);
        reporting(api, |error| unsafe { (api.ctx_alloc_with_error)(config.object, &raw mut handle.object, error) })?;
        Ok(Self { api, handle: Arc::new(handle) })
    }

    fn check(&self, status: i32) -> Result<()> {
        reporting(self.api, |error| {
            if status != 0 {
                unsafe { (self.api.ctx_get_last_error)(self.handle.object, error) };
            }
            status
        })
    }

    pub(super) fn create_array(&self, uri: &str, dimensions: &[Dimension], attributes: &[Attribute]) -> Result<()> {
        let domain = make!(self, domain_alloc(), domain_free)?;
        for Dimension { name, extent, tile } in dimensions {
            let (name, bounds) = (text(name)?, [0, extent - 1]);
            let (bounds, tile) = (bounds.as_ptr().cast(), std::ptr::from_ref(tile).cast());
            let dimension =
                make!(self, dimension_alloc(name.as_ptr(), datatype(Dtype::U64), bounds, tile), dimension_free)?;
            call!(self, domain_add_dimension(domain.object, dimension.object))?;
        }
        let schema = make!(self, array_schema_alloc(DENSE), array_schema_free)?;
        call!(self, array_schema_set_domain(schema.object, domain.object))?;
        for attribute in attributes {
            let attribute = self.attribute(attribute)?;
            call!(self, array_schema_add_attribute(schema.object, attribute.object))?;
        }
        call!(self, array_create(text(uri)?.as_ptr(), schema.object))
    }

    fn attribute(&self, Attribute { name, cell, prefilters, compression, pieces }: &Attribute) -> Result<Owned> {
        let (kind, values) = cell.map_or((BLOB, u32::MAX), |(dtype, values)| (datatype(dtype), values));
        let attribute = make!(self, attribute_alloc(text(name)?.as_ptr(), kind), attribute_free)?;
        call!(self, attribute_set_cell_val_num(attribute.object, values))?;
        let list = make!(self, filter_list_alloc(), filter_list_free)?;
        for &prefilter in prefilters {
            let filter = make!(self, filter_alloc(prefilter as u32), filter_free)?;
            call!(self, filter_list_add_filter(list.object, filter.object))?;
        }
        if let Some((compressor, level)) = compression {
            let filter = make!(self, filter_alloc(*compressor as u32), filter_free)?;
            call!(self, filter_set_option(filter.object, COMPRESSION_LEVEL, std::ptr::from_ref(level).cast()))?;
            call!(self, filter_list_add_filter(list.object, filter.object))?;
        }
        if !pieces {
            call!(self, filter_list_set_max_chunk_size(list.object, 0))?;
        }
        call!(self, attribute_set_filter_list(attribute.object, list.object))?;
        Ok(attribute)
    }

    pub(super) fn create_group(&self, uri: &str) -> Result<()> {
        call!(self, group_create(text(uri)?.as_ptr()))
    }

    /// Lists the arrays in the group's folder with these names as its members.
    pub(super) fn add_members<'a>(&self, uri: &str, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let group = make!(self, group_alloc(text(uri)?.as_ptr()), group_free)?;
        call!(self, group_open(group.object, Mode::Write as u32))?;
        for name in names {
            let name = text(name)?;
            call!(self, group_add_member(group.object, name.as_ptr(), 1, name.as_ptr()))?;
        }
        call!(self, group_close(group.object))
    }

    pub(super) fn open(&self, uri: &str, mode: Mode) -> Result<Array> {
        let handle = make!(self, array_alloc(text(uri)?.as_ptr()), array_free)?;
        call!(self, array_open(handle.object, mode as u32))?;
        Ok(Array { handle: Arc::new(handle), context: self.clone(), mode })
    }

    /// Merges an array's fragments and deletes the old ones.
    pub(super) fn consolidate(&self, uri: &str) -> Result<()> {
        let uri = text(uri)?;
        call!(self, array_consolidate(uri.as_ptr(), null_mut()))?;
        call!(self, array_vacuum(uri.as_ptr(), null_mut()))
    }
}

/// An open array. Its handle comes first so that it is freed before its context.
#[derive(Clone)]
pub(super) struct Array {
    handle: Arc<Owned>,
    context: Context,
    mode: Mode,
}

impl Array {
    pub(super) fn put_metadata(&self, key: &str, value: &str) -> Result<()> {
        let (array, length) = (self.handle.object, value.len() as u32);
        call!(self.context, array_put_metadata(array, text(key)?.as_ptr(), STRING_UTF8, length, value.as_ptr().cast()))
    }

    /// The metadata under `key`, if it is text.
    pub(super) fn metadata(&self, key: &str) -> Result<Option<String>> {
        let (mut kind, mut length, mut value) = (0, 0, null());
        let key = text(key)?;
        call!(
            self.context,
            array_get_metadata(self.handle.object, key.as_ptr(), &raw mut kind, &raw mut length, &raw mut value)
        )?;
        let bytes = || unsafe { std::slice::from_raw_parts(value.cast::<u8>(), length as usize) };
        Ok((kind == STRING_UTF8 && !value.is_null()).then(|| String::from_utf8_lossy(bytes()).into_owned()))
    }

    /// For each dimension, how far it has been written, and its tiles' extent.
    pub(super) fn extents(&self) -> Result<Vec<(u64, u64)>> {
        let (context, mut rank) = (&self.context, 0);
        let schema = make!(context, array_get_schema(self.handle.object), array_schema_free)?;
        let domain = make!(context, array_schema_get_domain(schema.object), domain_free)?;
        call!(context, domain_get_ndim(domain.object, &raw mut rank))?;
        let of_dimension = |index: u32| {
            let dimension = make!(context, domain_get_dimension_from_index(domain.object, index), dimension_free)?;
            let (mut kind, mut tile, mut bounds, mut is_empty) = (0, null(), [0_u64; 2], 0);
            call!(context, dimension_get_type(dimension.object, &raw mut kind))?;
            call!(context, dimension_get_tile_extent(dimension.object, &raw mut tile))?;
            if ![Dtype::U64, Dtype::I64].map(datatype).contains(&kind) || tile.is_null() {
                return Err(Error::invalid("its dimensions are not tiled integers of 64 bits"));
            }
            let (array, written) = (self.handle.object, bounds.as_mut_ptr().cast());
            call!(context, array_get_non_empty_domain_from_index(array, index, written, &raw mut is_empty))?;
            Ok((if is_empty == 0 { bounds[1].saturating_add(1) } else { 0 }, unsafe {
                tile.cast::<u64>().read_unaligned()
            }))
        };
        (0..rank).map(of_dimension).collect()
    }

    pub(super) fn attribute_names(&self) -> Result<Vec<String>> {
        let context = &self.context;
        let schema = make!(context, array_get_schema(self.handle.object), array_schema_free)?;
        let mut count = 0;
        call!(context, array_schema_get_attribute_num(schema.object, &raw mut count))?;
        let name = |index: u32| {
            let attribute =
                make!(context, array_schema_get_attribute_from_index(schema.object, index), attribute_free)?;
            let mut name = null();
            call!(context, attribute_get_name(attribute.object, &raw mut name))?;
            Ok(unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
        };
        (0..count).map(name).collect()
    }

    /// The type of each of an attribute's filters, with its level if it is a [`Compressor`].
    pub(super) fn filters(&self, name: &str) -> Result<Vec<(u32, i32)>> {
        let (context, mut count) = (&self.context, 0);
        let schema = make!(context, array_get_schema(self.handle.object), array_schema_free)?;
        let attribute =
            make!(context, array_schema_get_attribute_from_name(schema.object, text(name)?.as_ptr()), attribute_free)?;
        let list = make!(context, attribute_get_filter_list(attribute.object), filter_list_free)?;
        call!(context, filter_list_get_nfilters(list.object, &raw mut count))?;
        let of_filter = |index: u32| {
            let filter = make!(context, filter_list_get_filter_from_index(list.object, index), filter_free)?;
            let (mut kind, mut level) = (0, 0_i32);
            call!(context, filter_get_type(filter.object, &raw mut kind))?;
            if (Compressor::Gzip as u32..=Compressor::Lz4 as u32).contains(&kind) {
                call!(context, filter_get_option(filter.object, COMPRESSION_LEVEL, (&raw mut level).cast()))?;
            }
            Ok((kind, level))
        };
        (0..count).map(of_filter).collect()
    }

    /// A query on the cross product of each dimension's ranges.
    pub(super) fn query(&self, ranges: &[Vec<Range<u64>>], order: Order) -> Result<Query> {
        let context = &self.context;
        let subarray = make!(context, subarray_alloc(self.handle.object), subarray_free)?;
        for (dimension, ranges) in (0..).zip(ranges) {
            for range in ranges {
                let [first, last] = [range.start, range.end - 1];
                let (first, last) = ((&raw const first).cast(), (&raw const last).cast());
                call!(context, subarray_add_range(subarray.object, dimension, first, last, null()))?;
            }
        }
        let handle = make!(context, query_alloc(self.handle.object, self.mode as u32), query_free)?;
        call!(context, query_set_layout(handle.object, order as u32))?;
        call!(context, query_set_subarray_t(handle.object, subarray.object))?;
        Ok(Query { handle, sizes: Vec::new(), array: self.clone() })
    }

    /// Reads in row-major order. Returns the bytes put in each buffer, or `None` if they were too small.
    ///
    /// The library answers in parts where it only guesses that the result will not fit, as it does
    /// for cells that vary in length. Each further submission fills the rest of the buffers.
    pub(super) fn read(
        &self,
        ranges: &[Vec<Range<u64>>],
        buffers: &mut [Buffers<&mut [u8]>],
    ) -> Result<Option<Vec<usize>>> {
        let mut query = self.query(ranges, Order::RowMajor)?;
        let (mut bytes, mut cells) = (vec![0; buffers.len()], vec![0; buffers.len()]);
        loop {
            let rest = izip!(&mut *buffers, &bytes, &cells).map(|(buffer, &bytes, &cells)| Buffers {
                name: buffer.name,
                bytes: &mut buffer.bytes[bytes..],
                offsets: &mut buffer.offsets[cells..],
            });
            let status = query.submit(&mut rest.collect_vec(), |bytes| (bytes.as_mut_ptr().cast(), bytes.len()))?;
            for (buffer, bytes, cells, [size, offsets_size]) in
                izip!(&mut *buffers, &mut bytes, &mut cells, &query.sizes)
            {
                let more = *offsets_size as usize / size_of::<u64>();
                // Offsets count from the start of each part.
                buffer.offsets[*cells..][..more].iter_mut().for_each(|offset| *offset += *bytes as u64);
                (*bytes, *cells) = (*bytes + *size as usize, *cells + more);
            }
            if status == COMPLETED {
                return Ok(Some(bytes));
            }
            if query.sizes.iter().all(|sizes| *sizes == [0, 0]) {
                return Ok(None);
            }
        }
    }

    pub(super) fn close(self) -> Result<()> {
        call!(self.context, array_close(self.handle.object))
    }
}

/// Its handle comes first so that it is freed before what it points to.
pub(super) struct Query {
    handle: Owned,
    /// Of each attribute's two buffers. The library keeps pointers to these, and writes through them.
    sizes: Vec<[u64; 2]>,
    array: Array,
}

impl Query {
    /// Writes the next cells. Every call must pass the same attributes.
    pub(super) fn write(&mut self, buffers: &mut [Buffers<&[u8]>]) -> Result<()> {
        // This is what makes it sound to pass shared bytes as mutable.
        assert!(matches!(self.array.mode, Mode::Write), "the array is not open for writing");
        self.submit(buffers, |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len())).map(drop)
    }

    /// Completes a write. The library has copied what it still needs of earlier buffers.
    pub(super) fn finalize(self) -> Result<()> {
        call!(self.array.context, query_finalize(self.handle.object))
    }

    fn submit<B>(&mut self, buffers: &mut [Buffers<B>], raw: impl Fn(&mut B) -> (*mut c_void, usize)) -> Result<u32> {
        let (context, query) = (&self.array.context, self.handle.object);
        assert!(self.sizes.is_empty() || self.sizes.len() == buffers.len(), "the query had other attributes");
        self.sizes.resize(buffers.len(), [0; 2]);
        for (buffer, [size, offsets_size]) in buffers.iter_mut().zip(&mut self.sizes) {
            let (name, (bytes, length)) = (text(buffer.name)?, raw(&mut buffer.bytes));
            (*size, *offsets_size) = (length as u64, size_of_val(buffer.offsets) as u64);
            call!(context, query_set_data_buffer(query, name.as_ptr(), bytes, size))?;
            if !buffer.offsets.is_empty() {
                call!(
                    context,
                    query_set_offsets_buffer(query, name.as_ptr(), buffer.offsets.as_mut_ptr(), offsets_size)
                )?;
            }
        }
        call!(context, query_submit(query))?;
        let mut status = 0;
        call!(context, query_get_status(query, &raw mut status)).map(|()| status)
    }
}
