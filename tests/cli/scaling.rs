//! `convert` does work in proportion to its data. These tests count bytes, since a clock would be noisy.

use crate::support::Place;

/// The bytes that a conversion to `out` read and wrote, and the size of its store.
fn traffic(place: &Place, arguments: &str) -> [u64; 3] {
    // A process's counts include those of the children that it has waited for.
    let ran = place.shell(&format!(r#"rm -rf out; "$0" convert --out out {arguments} && cat /proc/$$/io"#)).exits(0);
    let count = |key: &str| ran.stdout.lines().find_map(|line| line.strip_prefix(key)).unwrap().parse().unwrap();
    [count("rchar: "), count("wchar: "), place.tree("out").values().map(|bytes| bytes.len() as u64).sum()]
}

#[test]
fn each_chunk_and_shard_is_written_once_whatever_the_batch() {
    const DATA: u64 = 1200 * 10_000;
    for layout in [
        "zarr --chunk 10 --shard 1200",
        "zarr --chunk 1200 --codec zstd",
        "zarr --chunk 600x10x10",
        "tiledb --chunk 1200x10x10",
        "tiledb --chunk 600 --tuning stock",
        "hdf5 --chunk 1200 --codec zstd --tuning stock",
        "hub --chunk 1200",
        "tfrecord --shard 1200 --codec gzip:1",
    ] {
        let [read, written, stored] =
            traffic(&Place::new(), &format!("--rows 1200 --shape 100x100 --batch 70 --backend {layout}"));
        assert!(stored.max(written) < DATA * 11 / 10 && read < DATA * 3 / 2, "{layout}: {read} {written} {stored}");
    }
}

#[test]
fn a_split_decodes_each_input_chunk_once_for_each_part() {
    let place = Place::new();
    // The chunk is too large for HDF5's own cache.
    place.run_python(
        "import h5py, numpy, zarr
rows = numpy.zeros((700, 100_000), 'u1')
rows[:, :3000] = numpy.random.default_rng(0).integers(0, 256, (700, 3000))
h5py.File('one.h5', 'w').create_dataset('x', data=rows, chunks=rows.shape, compression='gzip', compression_opts=1)
zarr.create_array('one.zarr', data=rows, chunks=rows.shape)
zarr.create_array('sharded.zarr', data=rows, chunks=(350, 50_000), shards=rows.shape)",
    );
    for input in ["one.h5", "one.zarr", "sharded.zarr"] {
        let size: usize = place.tree(input).values().map(Vec::len).sum();
        let [read, _, stored] =
            traffic(&place, &format!("--data {input} --split a=0.5,b=0.5 --batch 10 --backend hub --codec lz4"));
        assert!(read < 3 * size as u64 + stored, "{input}: {read} of {size}");
    }
}

#[test]
fn chunks_over_the_memory_budget_are_read_and_written_in_parts() {
    let place = Place::new();
    let (_, images, _) = place.understood("--rows 300 --shape 100x100");
    let series = "--backend zarr --chunk 300x10x10 --memory 1MiB";
    let converted = place.arraybench(&format!("convert --rows 300 --shape 100x100 {series} --out series")).exits(0);
    assert!(!converted.stderr.contains("warning"), "{converted:?}");
    assert!(place.understood("--data series:image --memory 1MiB").1 == images);
}

#[test]
fn what_cannot_fit_in_memory_is_refused_at_once() {
    let place = Place::new();
    let convert = |rest: &str| place.arraybench(&format!("convert --rows 900000000000 --out out --batch 10000 {rest}"));
    convert("--backend npy --split a=0.5,b=0.5").exits(2).says("--split needs 16 bytes of memory for each row");
    convert("--backend zarr --shard 900000000000").exits(2).says("lower --shard");
    assert!(place.list("").is_empty());
}
