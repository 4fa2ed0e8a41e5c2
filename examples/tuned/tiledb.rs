//! TileDB through its C API, with the settings of `tuned`.
//!
//! `ARRAYBENCH_TILEDB_LIB` names libtiledb.so. To stay short, it frees only queries and arrays.
#![allow(unsafe_code)]

mod stopwatch;

use std::ffi::CString;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::LazyLock;

use stopwatch::{CHUNK, Columns, FIELDS, ROW_SIZES, Result};

type Handle = *mut std::ffi::c_void;

const UINT8: u32 = 6;
const UINT64: u32 = 10;
const DENSE: u32 = 0;
const READ: u32 = 0;
const WRITE: u32 = 1;
const ROW_MAJOR: u32 = 0;
const GLOBAL_ORDER: u32 = 2;
const NULL: Handle = null_mut();

static LIBRARY: LazyLock<libloading::Library> = LazyLock::new(|| {
    let path = std::env::var_os("ARRAYBENCH_TILEDB_LIB").expect("set ARRAYBENCH_TILEDB_LIB to libtiledb.so");
    // SAFETY: the user says that this is libtiledb.
    unsafe { libloading::Library::new(path) }.expect("libtiledb does not load")
});

/// Calls a function of the C API, and checks its status. With `free`, the function returns none.
macro_rules! call {
    (@type $argument:expr) => { _ };
    (@as $result:ty, $name:ident($($argument:expr),*)) => {
        // SAFETY: each call passes the types that tiledb.h declares, and pointers that outlive their use.
        unsafe { LIBRARY.get::<unsafe extern "C" fn($(call!(@type $argument)),*) -> $result>(concat!("tiledb_", stringify!($name)))?($($argument),*) }
    };
    (free $name:ident($handle:ident)) => { call!(@as (), $name(&raw mut $handle)) };
    ($name:ident($($argument:expr),*)) => {
        if call!(@as i32, $name($($argument),*)) != 0 {
            return Err(concat!("tiledb_", stringify!($name), " failed").into());
        }
    };
}

/// Calls a function that makes an object, and returns that.
macro_rules! make {
    ($name:ident($($argument:expr),*)) => {{
        let mut handle = NULL;
        call!($name($($argument,)* &raw mut handle));
        handle
    }};
}

fn context() -> Result<Handle> {
    let (mut config, mut error) = (NULL, NULL);
    call!(config_alloc(&raw mut config, &raw mut error));
    // The sizes of the pools default to the number of cores, as `--threads` does.
    for (key, value) in
        [(c"sm.mem.malloc_trim", c"false"), (c"vfs.min_batch_gap", c"32768"), (c"vfs.min_batch_size", c"0")]
    {
        call!(config_set(config, key.as_ptr(), value.as_ptr(), &raw mut error));
    }
    Ok(make!(ctx_alloc(config)))
}

/// A query on these ranges of rows, each with its last row.
fn query(ctx: Handle, array: Handle, mode: u32, layout: u32, ranges: &[[u64; 2]]) -> Result<Handle> {
    let (query, mut subarray) = (make!(query_alloc(ctx, array, mode)), make!(subarray_alloc(ctx, array)));
    for [first, last] in ranges {
        call!(subarray_add_range(ctx, subarray, 0_u32, &raw const *first, &raw const *last, NULL));
    }
    call!(query_set_layout(ctx, query, layout));
    call!(query_set_subarray_t(ctx, query, subarray));
    call!(free subarray_free(subarray));
    Ok(query)
}

fn submit(ctx: Handle, query: Handle, buffers: [*const [u8]; 2], sizes: &mut [u64; 2]) -> Result {
    for (((name, _), buffer), size) in FIELDS.iter().zip(buffers).zip(sizes) {
        let name = CString::new(*name)?;
        *size = buffer.len() as u64;
        call!(query_set_data_buffer(ctx, query, name.as_ptr(), buffer.cast::<u8>(), &raw mut *size));
    }
    call!(query_submit(ctx, query));
    Ok(())
}

fn write(path: &Path, columns: Columns) -> Result {
    let (ctx, uri, rows) = (context()?, CString::new(path.as_os_str().as_encoded_bytes())?, columns[1].len());
    let bounds = [0, rows as u64 - 1];
    let tile = CHUNK.min(rows) as u64;
    let (domain, schema) = (make!(domain_alloc(ctx)), make!(array_schema_alloc(ctx, DENSE)));
    let dimension = make!(dimension_alloc(ctx, c"row".as_ptr(), UINT64, bounds.as_ptr(), &raw const tile));
    call!(domain_add_dimension(ctx, domain, dimension));
    call!(array_schema_set_domain(ctx, schema, domain));
    for ((name, _), values_per_row) in FIELDS.iter().zip(ROW_SIZES) {
        let name = CString::new(*name)?;
        let (attribute, filters) = (make!(attribute_alloc(ctx, name.as_ptr(), UINT8)), make!(filter_list_alloc(ctx)));
        call!(attribute_set_cell_val_num(ctx, attribute, values_per_row as u32));
        call!(filter_list_set_max_chunk_size(ctx, filters, 0_u32));
        call!(attribute_set_filter_list(ctx, attribute, filters));
        call!(array_schema_add_attribute(ctx, schema, attribute));
    }
    call!(array_create(ctx, uri.as_ptr(), schema));
    let mut array = make!(array_alloc(ctx, uri.as_ptr()));
    call!(array_open(ctx, array, WRITE));
    // A query in global order takes only whole tiles. The rows after those get a query of their own.
    let whole = rows - rows % CHUNK;
    for (layout, span) in [(GLOBAL_ORDER, 0..whole), (ROW_MAJOR, whole..rows)] {
        if span.is_empty() {
            continue;
        }
        let mut query = query(ctx, array, WRITE, layout, &[[span.start as u64, span.end as u64 - 1]])?;
        let mut sizes = [0; 2];
        for first in span.step_by(CHUNK) {
            let end = rows.min(first + CHUNK);
            let batch = [0, 1].map(|field| &raw const columns[field][first * ROW_SIZES[field]..end * ROW_SIZES[field]]);
            submit(ctx, query, batch, &mut sizes)?;
        }
        call!(query_finalize(ctx, query));
        call!(free query_free(query));
    }
    call!(array_close(ctx, array));
    call!(free array_free(array));
    Ok(())
}

fn open(path: &Path) -> Result<impl FnMut(&[u64], [&mut [u8]; 2]) -> Result + use<>> {
    let (ctx, uri) = (context()?, CString::new(path.as_os_str().as_encoded_bytes())?);
    let array = make!(array_alloc(ctx, uri.as_ptr()));
    call!(array_open(ctx, array, READ));
    Ok(move |rows: &[u64], out: [&mut [u8]; 2]| {
        let mut ranges: Vec<_> = rows.iter().map(|&row| [row, row]).collect();
        ranges.sort_unstable();
        ranges.dedup();
        let (mut found, mut sizes) = (ROW_SIZES.map(|size| vec![0_u8; ranges.len() * size]), [0; 2]);
        let mut query = query(ctx, array, READ, ROW_MAJOR, &ranges)?;
        submit(ctx, query, found.each_mut().map(|buffer| (&raw mut buffer[..]).cast_const()), &mut sizes)?;
        call!(free query_free(query));
        for ((out, found), size) in out.into_iter().zip(&found).zip(ROW_SIZES) {
            for (out, row) in out.chunks_mut(size).zip(rows) {
                out.copy_from_slice(&found[ranges.partition_point(|range| range[0] < *row) * size..][..size]);
            }
        }
        Ok(())
    })
}

fn main() -> Result {
    stopwatch::run(write, open)
}
