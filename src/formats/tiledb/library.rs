//! Finding libtiledb: the user's own build, or the one in TileDB's Python wheel.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::base::error::{Context, Error, Result};
use crate::sys::{cache, os};

const WHEEL_VERSION: &str = "0.36.1";
const FILE_NAME: &str = "libtiledb.so";

/// The SHA-256 of the CPython 3.11 wheel for each processor. The library needs no Python.
const WHEELS: &[(&str, &str)] = &[
    ("x86_64", "28031477d62b74ded0123559f02f784913bb440bc4d739c0d2de8334a372015b"),
    ("aarch64", "2624e9849432073fc3ca2ddf5877043c6afb58633a5cea12957cf52934cb5720"),
];

/// The path of the library, which is fetched if it has to be.
pub(super) fn locate() -> Result<PathBuf> {
    if let Some(own) = cache::variable("ARRAYBENCH_TILEDB_LIB") {
        return if own.is_file() {
            Ok(std::path::absolute(own)?)
        } else {
            Err(Error::unavailable(format!(
                "ARRAYBENCH_TILEDB_LIB names {}, which is not a file; point it at a libtiledb.so, or unset it",
                own.display()
            )))
        };
    }
    let name = format!("tiledb-{WHEEL_VERSION}-{}", std::env::consts::ARCH);
    let folder = cache::entry(&name, &format!("libtiledb from TileDB's {WHEEL_VERSION} wheel"), fetch);
    folder.map(|folder| folder.join(FILE_NAME)).map_err(|cause| {
        Error::unavailable(format!(
            "libtiledb is missing: {cause}. Run `arraybench setup` where Python's pip can reach PyPI, \
             or set ARRAYBENCH_TILEDB_LIB to your own build"
        ))
    })
}

fn fetch(folder: &Path) -> Result<()> {
    let processor = std::env::consts::ARCH;
    let (_, digest) = WHEELS
        .iter()
        .find(|(name, _)| *name == processor)
        .ok_or_else(|| Error::failed(format!("TileDB publishes no wheel for {processor}")))?;
    // A download of its own, since the pip of a killed run may still be writing to an earlier one.
    let download = tempfile::tempdir_in(folder).at(folder)?;
    let mut pip = Command::new(os::installed_python().unwrap_or_else(|| "python3".into()));
    pip.args(["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.11"])
        .arg(format!("--platform=manylinux_2_28_{processor}"))
        .arg(format!("tiledb=={WHEEL_VERSION}"))
        .arg("--dest")
        .arg(download.path());
    cache::run("pip download", &mut pip)?;
    let wheel = fs::read_dir(download.path())?.next().ok_or_else(|| Error::failed("pip downloaded nothing"))??;
    unpack(&fs::read(wheel.path())?, digest, &folder.join(FILE_NAME))
}

fn unpack(wheel: &[u8], digest: &str, target: &Path) -> Result<()> {
    let found = hex::encode(Sha256::digest(wheel));
    if found != digest {
        return Err(Error::failed(format!("the wheel's SHA-256 is {found}, not the pinned {digest}")));
    }
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(wheel)).context(|| "the wheel")?;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).context(|| "the wheel")?;
        if member.name_raw().starts_with(b"tiledb.libs/libtiledb") {
            return std::io::copy(&mut member, &mut File::create(target).at(target)?).map(drop).at(target);
        }
    }
    Err(Error::failed("the wheel holds no libtiledb"))
}
