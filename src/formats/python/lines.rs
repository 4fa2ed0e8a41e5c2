//! The lines of Python with which a user's program gets a peer's tuned settings.

use crate::backend::Settings;

const DOTTED_KEYS: &str = r#"{"name": "default", "configuration": {"separator": "."}}"#;
const IN_PLACE: &str =
    "# Start every field's read before result():\nts.array(out, copy=False, write=True).write(array[rows])";
const ROW_AS_ONE_VALUE: &str = "# An array as one value, and not as a list:\npa.field(name, pa.binary(row_bytes))";
const LANCE_CODEC: &str = "# When writing, name the codec, even \"none\":\n\
                           pa.field(name, kind, metadata={\"lance-encoding:compression\": codec})";
const PAST_THE_HEADER: &str = "data = open(name, \"rb\", buffering=0).readall()\n# In place of np.load:\n\
                               np.frombuffer(data, dtype, offset=10 + int.from_bytes(data[8:10], \"little\"))";

fn when(applies: bool, line: &str) -> &str {
    if applies { line } else { "" }
}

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

fn numpy(settings: &Settings, reads: bool) -> String {
    if !reads {
        return "np.lib.format.write_array_header_1_0(file, header)\nbatch.tofile(file)".to_owned();
    }
    let advice = when(settings.get("read_ahead") == Some("false"), "mapped.base.madvise(mmap.MADV_RANDOM)\n");
    format!(
        "mapped = np.load(path, mmap_mode=\"r\")\n{advice}array = np.asarray(mapped)\n\
         array.take(rows, axis=0)  # or np.array(array[a:b])"
    )
}

fn pyarrow_ipc(settings: &Settings, reads: bool) -> String {
    if !reads {
        return ROW_AS_ONE_VALUE.to_owned();
    }
    let data = if settings.get("read_ahead") == Some("false") {
        "pages = mmap.mmap(fd, 0, prot=mmap.PROT_READ)\npages.madvise(mmap.MADV_RANDOM)\ndata = pa.py_buffer(pages)"
    } else {
        "data = pa.memory_map(path).read_buffer()"
    };
    let rows = if settings.get("compressed") == Some("true") {
        "# Once for each record batch that is wanted:\nreader.get_batch(i).take(its_rows)"
    } else {
        "# Keep each reader.get_batch(i). Never Table.take:\npa.concat_batches([batches[i].slice(row, count), ...])"
    };
    format!("{data}\nreader = pa.ipc.open_file(data)\n{rows}")
}

fn pyarrow_parquet(settings: &Settings, reads: bool) -> String {
    if !reads {
        return format!(
            "{ROW_AS_ONE_VALUE}\npq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False)"
        );
    }
    let map = when(
        settings.get("memory_map") == Some("true"),
        "source = pa.BufferReader(pa.memory_map(path).read_buffer())\n",
    );
    format!(
        "{map}file = pq.ParquetFile(source, pre_buffer=False)\n\
         # Threads only for row groups over 1 MiB:\nfile.read_row_groups(groups, use_threads=...).take(rows)"
    )
}

fn lmdb(settings: &Settings, reads: bool) -> String {
    if !reads {
        return "lmdb.open(path, map_size, sync=False, meminit=False)  # sync at the end\n\
                transaction.cursor().putmulti(items, append=True)"
            .to_owned();
    }
    let ahead = when(settings.get("read_ahead") == Some("false"), ", readahead=False");
    format!("environment = lmdb.open(path, readonly=True, lock=False{ahead})\nenvironment.begin(buffers=True)")
}

/// As [`crate::formats::Format::tuned_lines`], for the peer `name`.
pub(in crate::formats) fn tuned_lines(name: &str, settings: &Settings, reads: bool) -> Option<String> {
    match name {
        "h5py" => h5py(settings, reads),
        "tensorstore" => tensorstore(settings, reads),
        "zarr-python" => zarr_python(settings, reads),
        "tiledb-py" => Some(tiledb_py(settings, reads)),
        "webdataset-py" => webdataset_py(settings, reads),
        "numpy" => Some(numpy(settings, reads)),
        "pyarrow-ipc" => Some(pyarrow_ipc(settings, reads)),
        "pyarrow-parquet" => Some(pyarrow_parquet(settings, reads)),
        "lmdb" => Some(lmdb(settings, reads)),
        "lance" => Some(LANCE_CODEC.to_owned()),
        "files-py" if reads => Some(PAST_THE_HEADER.to_owned()),
        _ => None,
    }
}
