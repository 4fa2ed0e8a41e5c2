//! The records of the hook in `python/arraybench/tracing`. Each is a line of JSON that needs no other to be understood.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::selection::Index;
use crate::base::text::named_enum;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Event<'a> {
    /// The nanoseconds that the program waited for the hook to start, or to patch a library.
    Setup(u64),
    Environment(Environment),
    Import(String),
    /// Records of this kind were lost.
    Fault(String),
    /// A memory map of so many bytes was opened.
    Mapped(u64),
    Cell(Cell),
    /// A request to S3 has brought so many bytes.
    Request(u64, Client),
    #[serde(borrow)]
    Open(Open<'a>),
    #[serde(borrow)]
    Read(Read<'a>),
    Wait(Span, Wait),
    #[serde(borrow)]
    Compute(Compute<'a>),
}

/// Where a process found its libraries.
#[derive(Clone, Deserialize)]
pub(crate) struct Environment {
    pub python: PathBuf,
    pub path: Vec<String>,
}

/// What a program reaches S3 with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Client {
    /// `s3fs` or `obstore`.
    pub name: String,
    /// The server's URL, unless it is AWS or the environment names it.
    pub endpoint: Option<String>,
    pub is_public: bool,
    /// Whether the program passes keys of its own, which a replay lacks.
    pub has_keys: bool,
    /// The size of s3fs's pool, and zarr-python's limit on the chunks that it fetches at once.
    pub connections: Option<u64>,
    pub concurrency: Option<u64>,
    /// In a cure, whether s3fs is kept from asking for each object's size before it fetches it.
    #[serde(default)]
    pub skips_sizes: bool,
}

impl Client {
    /// How many chunks of a Zarr array it fetches at once.
    pub(crate) fn in_flight(&self) -> Option<u64> {
        self.concurrency.map(|limit| limit.min(self.connections.unwrap_or(limit)))
    }
}

/// The bytes that the kernel has counted, in files, pipes and terminals.
#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Kernel {
    pub read: u64,
    pub written: u64,
}

/// A block of code that was traced in a process which goes on.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct Cell {
    pub start: u64,
    pub end: u64,
    pub kernel: Kernel,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Span {
    /// The thread.
    pub lane: u64,
    /// 1 if the program stands still meanwhile, and 0 in a worker.
    pub leads: u8,
    pub start: u64,
    pub ns: u64,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Wait {
    Loader,
    Dask,
    Workers,
}

#[derive(Deserialize)]
pub(super) struct Open<'a> {
    pub span: Span,
    #[serde(borrow)]
    pub site: &'a RawValue,
    pub paths: Vec<PathBuf>,
    #[serde(borrow)]
    pub call: &'a RawValue,
    /// 0 for closing.
    pub count: u64,
}

#[derive(Deserialize)]
pub(super) struct Read<'a> {
    pub span: Span,
    #[serde(borrow)]
    pub site: &'a RawValue,
    #[serde(borrow)]
    pub array: &'a RawValue,
    pub index: Index,
    /// Negative if they are to be counted from the index.
    pub elements: i64,
    /// Reads with the same one share a chunk cache.
    pub handle: u64,
    pub decoding_ns: u64,
    pub batch: u64,
    pub checksum: u64,
}

/// One call of dask's `compute`.
#[derive(Deserialize)]
pub(super) struct Compute<'a> {
    pub span: Span,
    #[serde(borrow)]
    pub site: &'a RawValue,
    #[serde(borrow)]
    pub requests: Vec<(&'a RawValue, Index)>,
    pub only_reads: u8,
    pub own_ns: u64,
    pub checksum: u64,
}

/// A place in the user's code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Site {
    pub file: PathBuf,
    pub line: u64,
    pub text: String,
    /// What was running on that line. It is empty before Python 3.11.
    pub expression: String,
}

/// `path` from the current folder, if it is below that.
pub(crate) fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}

impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", shown(&self.file), self.line)
    }
}

named_enum! {
    pub(crate) enum Library as "library" {
        H5py = "h5py",
        NetCdf = "netCDF4",
        Zarr = "zarr",
        Numpy = "numpy",
        MemoryMap = "numpy.memmap",
        Parquet = "pyarrow",
        Csv = "pandas.read_csv",
        HuggingFace = "datasets",
        Pillow = "Pillow",
        File = "file",
        Xarray = "xarray",
        Dask = "dask",
    }
}

/// How a file was opened or read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub library: Library,
    pub function: String,
    /// `None` if they cannot be passed again.
    pub keywords: Option<Map<String, Value>>,
}

/// HDF5's chunk cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CacheSize {
    pub bytes: u64,
    pub slots: u64,
}

/// What was read from. A file that is no array has no shape, and its elements are bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Array {
    pub library: Library,
    /// Empty if it is neither a local file nor on S3.
    pub path: PathBuf,
    /// All of the files, where several make one array.
    #[serde(default)]
    pub files: Vec<PathBuf>,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub shape: Vec<u64>,
    #[serde(default)]
    pub dimensions: Vec<String>,
    /// The bytes in an element, as it is stored.
    #[serde(default = "one")]
    pub element: u64,
    pub chunk: Option<Vec<u64>>,
    #[serde(default)]
    pub codec: String,
    /// Whether a chunk can only be read whole.
    #[serde(default)]
    pub is_filtered: bool,
    #[serde(default)]
    pub cache: CacheSize,
    #[serde(default)]
    pub columns: Vec<String>,
    pub call: Option<Call>,
    /// The shape of dask's own chunks, and where they were chosen.
    pub task: Option<Vec<u64>>,
    pub opened_at: Option<Site>,
    /// Where xarray's `chunk` chose them afterwards, if it did.
    pub chunked_at: Option<Site>,
}

fn one() -> u64 {
    1
}

impl Array {
    pub(crate) fn is_on_s3(&self) -> bool {
        self.path.starts_with("s3:")
    }

    pub(crate) fn bytes_in(&self, shape: &[u64]) -> u64 {
        shape.iter().fold(self.element, |bytes, &side| bytes.saturating_mul(side))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes_in(&self.shape)
    }

    /// Its chunk, if that has a side for each axis.
    pub(crate) fn grid(&self) -> Option<&[u64]> {
        self.chunk.as_deref().filter(|chunk| chunk.len() == self.shape.len() && !chunk.contains(&0))
    }

    pub(crate) fn axis_name(&self, axis: usize) -> String {
        self.dimensions.get(axis).cloned().unwrap_or_else(|| format!("axis {axis}"))
    }
}
