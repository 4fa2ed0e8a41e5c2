//! The functions of TileDB's C API that we call, looked up at run time.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use libloading::Library;

use crate::base::error::{Error, Result};

/// A pointer to one of the library's objects.
pub(super) type Object = *mut c_void;
type Out = *mut Object;
type Text = *const c_char;
type Value = *const c_void;

macro_rules! api {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)+) => {
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
        }

        impl Api {
            /// # Safety
            /// `library` must be libtiledb, whose functions have the signatures listed.
            unsafe fn bind(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: the caller's promise.
                Ok(Self { $($name: *unsafe { library.get(concat!("tiledb_", stringify!($name))) }?,)+ })
            }
        }
    };
}

api! {
    version(*mut i32, *mut i32, *mut i32);
    error_message(Object, *mut Text) -> i32;
    error_free(Out);
    config_alloc(Out, Out) -> i32;
    config_get(Object, Text, *mut Text, Out) -> i32;
    config_set(Object, Text, Text, Out) -> i32;
    config_free(Out);
    ctx_alloc_with_error(Object, Out, Out) -> i32;
    ctx_get_last_error(Object, Out) -> i32;
    ctx_free(Out);
    dimension_alloc(Object, Text, u32, Value, Value, Out) -> i32;
    dimension_free(Out);
    domain_alloc(Object, Out) -> i32;
    domain_add_dimension(Object, Object, Object) -> i32;
    domain_free(Out);
    filter_alloc(Object, u32, Out) -> i32;
    filter_set_option(Object, Object, u32, Value) -> i32;
    filter_free(Out);
    filter_list_alloc(Object, Out) -> i32;
    filter_list_add_filter(Object, Object, Object) -> i32;
    filter_list_set_max_chunk_size(Object, Object, u32) -> i32;
    filter_list_free(Out);
    attribute_alloc(Object, Text, u32, Out) -> i32;
    attribute_set_cell_val_num(Object, Object, u32) -> i32;
    attribute_set_filter_list(Object, Object, Object) -> i32;
    attribute_free(Out);
    array_schema_alloc(Object, u32, Out) -> i32;
    array_schema_set_domain(Object, Object, Object) -> i32;
    array_schema_add_attribute(Object, Object, Object) -> i32;
    array_schema_free(Out);
    array_create(Object, Text, Object) -> i32;
    array_alloc(Object, Text, Out) -> i32;
    array_open(Object, Object, u32) -> i32;
    array_put_metadata(Object, Object, Text, u32, u32, Value) -> i32;
    array_get_metadata(Object, Object, Text, *mut u32, *mut u32, *mut Value) -> i32;
    array_get_non_empty_domain_from_index(Object, Object, u32, *mut c_void, *mut i32) -> i32;
    array_get_schema(Object, Object, Out) -> i32;
    array_schema_get_domain(Object, Object, Out) -> i32;
    array_schema_get_attribute_from_name(Object, Object, Text, Out) -> i32;
    array_schema_get_attribute_num(Object, Object, *mut u32) -> i32;
    array_schema_get_attribute_from_index(Object, Object, u32, Out) -> i32;
    attribute_get_name(Object, Object, *mut Text) -> i32;
    domain_get_ndim(Object, Object, *mut u32) -> i32;
    domain_get_dimension_from_index(Object, Object, u32, Out) -> i32;
    dimension_get_type(Object, Object, *mut u32) -> i32;
    dimension_get_tile_extent(Object, Object, *mut Value) -> i32;
    attribute_get_filter_list(Object, Object, Out) -> i32;
    filter_list_get_nfilters(Object, Object, *mut u32) -> i32;
    filter_list_get_filter_from_index(Object, Object, u32, Out) -> i32;
    filter_get_type(Object, Object, *mut u32) -> i32;
    filter_get_option(Object, Object, u32, *mut c_void) -> i32;
    array_close(Object, Object) -> i32;
    array_free(Out);
    array_consolidate(Object, Text, Object) -> i32;
    array_vacuum(Object, Text, Object) -> i32;
    subarray_alloc(Object, Object, Out) -> i32;
    subarray_add_range(Object, Object, u32, Value, Value, Value) -> i32;
    subarray_free(Out);
    query_alloc(Object, Object, u32, Out) -> i32;
    query_set_layout(Object, Object, u32) -> i32;
    query_set_subarray_t(Object, Object, Object) -> i32;
    query_set_data_buffer(Object, Object, Text, *mut c_void, *mut u64) -> i32;
    query_set_offsets_buffer(Object, Object, Text, *mut u64, *mut u64) -> i32;
    query_submit(Object, Object) -> i32;
    query_finalize(Object, Object) -> i32;
    query_get_status(Object, Object, *mut u32) -> i32;
    query_free(Out);
    group_create(Object, Text) -> i32;
    group_alloc(Object, Text, Out) -> i32;
    group_open(Object, Object, u32) -> i32;
    group_add_member(Object, Object, Text, u8, Text) -> i32;
    group_close(Object, Object) -> i32;
    group_free(Out);
}

/// The library, loaded on first use.
pub(super) fn api() -> Result<&'static Api> {
    static API: OnceLock<Result<Api>> = OnceLock::new();
    let load = || {
        let path = super::library::locate()?;
        // SAFETY: the path is the pinned library, or one that the user says is libtiledb.
        let api = unsafe {
            // It is never unloaded: its threads and exit handlers crash after `dlclose`.
            Library::new(&path).and_then(|library| Api::bind(Box::leak(Box::new(library))))
        };
        api.map_err(|error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            Error::unavailable(format!(
                "{} does not load as libtiledb ({cause}); set ARRAYBENCH_TILEDB_LIB to a build of TileDB 2.30, \
                 or unset it and delete any damaged copy in the cache",
                path.display()
            ))
        })
    };
    API.get_or_init(load).as_ref().map_err(Clone::clone)
}
