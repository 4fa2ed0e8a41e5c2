//! The lines of Python with which a user's program gets a peer's tuned settings.

use crate::backend::Settings;

const DOTTED_KEYS: &str = r#"{"name": "default", "configuration": {"separator": "."}}"#;
const IN_PLACE: &str =
    "# Start every field's read before result():\nts.array(out, copy=False, write=True).write(array[rows])";

fn h5py(settings: &Settings, reads: bool) -> Option<String> {
    let sieve = settings.get("sieve_buffer")?;
    let cache = settings.get(if reads { "chunk_cache" } else { "write_chunk_cache" })?;
    let rest = if reads {
        "file = h5py.File(h5f.open(path, h5f.ACC_RDONLY, fapl))\n\
         # In rising order, and never with a list of rows:\n\
         dataset[row]\n# For scalars, one space.select_elements."
    } else {
        "fapl.set_libver_bounds(h5f.LIBVER_V110, h5f.LIBVER_LATEST)\nfapl.set_alignment(262144, 4096)\n\
         file = h5py.File(h5f.create(path, fapl=fapl))\nfile.create_dataset(..., fill_time=\"never\")"
    };
    Some(format!(
        "fapl = h5p.create(h5p.FILE_ACCESS)\nfapl.set_cache(0, 8191, {cache}, 0.75)\nfapl.set_sieve_buf_size({sieve})\n{rest}"
    ))
}

fn tensorstore(settings: &Settings, reads: bool) -> Option<String> {
    let pool = format!("{{\"limit\": {}}}", settings.get("threads")?);
    let (files, rest) = if reads {
        let pools = [("cache_pool", "chunk_cache"), ("metadata_cache_pool", "index_cache")].map(|(pool, key)| {
            let size = settings.get(key).filter(|&size| size != "0");
            size.map(|size| format!("spec[\"{pool}\"] = {{\"total_bytes_limit\": {size}}}\n")).unwrap_or_default()
        });
        let rest = format!("{}spec[\"recheck_cached_data\"] = \"open\"\n{IN_PLACE}", pools.concat());
        (r#""file_io_mode": {"mode": "memmap"}"#, rest)
    } else {
        (
            "\"file_io_sync\": False,  # sync at the end\n  \"file_io_locking\": {\"mode\": \"non_atomic\"}",
            format!(
                "metadata[\"chunk_key_encoding\"] = {DOTTED_KEYS}\n\
                 array[a:b].write(rows, can_reference_source_data_indefinitely=True)\n\
                 # One ts.Transaction for all the parts of a file."
            ),
        )
    };
    Some(format!(
        "ts.Context({{\n  \"data_copy_concurrency\": {pool},\n  \"file_io_concurrency\": {pool},\n  {files}}})\n{rest}"
    ))
}

fn zarr_python(settings: &Settings, reads: bool) -> Option<String> {
    let (concurrency, threads) = (settings.get("concurrency")?, settings.get("threads")?);
    let keys = if reads { String::new() } else { format!("create_array(..., chunk_key_encoding={DOTTED_KEYS})\n") };
    Some(format!(
        "zarr.config.set({{\"async.concurrency\": {concurrency}}})\n\
         loop.set_default_executor(ThreadPoolExecutor({threads}))\n\
         {keys}# With zarr.api.asynchronous, gather the fields."
    ))
}

fn tiledb_py(settings: &Settings, reads: bool) -> String {
    let of_library = settings
        .library
        .iter()
        .filter(|(key, _)| key.starts_with("vfs.") || key.starts_with("sm.") && !key.contains("signal"));
    let context = itertools::join(of_library.map(|(key, value)| format!("  {key:?}: {value:?}")), ",\n");
    let when = |applies: bool, line: &'static str| if applies { line } else { "" };
    [
        &format!("tiledb.Ctx({{\n{context}}})"),
        when(settings.get("cell") == Some("row"), "\ntiledb.Attr(name, dtype=[(\"\", dtype)] * values_per_row)"),
        when(settings.get("filter_list.max_chunk_size").is_some(), "\ntiledb.FilterList([], chunksize=0)"),
        when(reads, "\narray.multi_index[np.unique(rows)]"),
    ]
    .concat()
}

fn webdataset_py(settings: &Settings, reads: bool) -> Option<String> {
    let buffer = settings.get("file_buffer")?;
    Some(if reads {
        format!("open(shard, \"rb\", buffering={buffer})")
    } else {
        format!("TarWriter(open(shard, \"wb\", buffering={buffer}), mtime=0)")
    })
}

/// As [`crate::formats::Format::tuned_lines`], for the peer `name`.
pub(in crate::formats) fn tuned_lines(name: &str, settings: &Settings, reads: bool) -> Option<String> {
    match name {
        "h5py" => h5py(settings, reads),
        "tensorstore" => tensorstore(settings, reads),
        "zarr-python" => zarr_python(settings, reads),
        "tiledb-py" => Some(tiledb_py(settings, reads)),
        "webdataset-py" => webdataset_py(settings, reads),
        _ => None,
    }
}
