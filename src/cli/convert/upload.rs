//! HDF5 in a bucket. Its library writes only files, so the store is made and verified on the disk, and then uploaded.

use std::fs::{self, File};
use std::io;

use tempfile::TempDir;

use super::setting::Setting;
use crate::base::console;
use crate::base::error::{Context, Error, Result};
use crate::convert::pour;
use crate::storage::s3::Object;
use crate::storage::{Location, OpenStorage};

fn expect_free(object: &Object) -> Result<()> {
    if object.list().context(|| object)?.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{object} is there already, and --force cannot look into an HDF5 file in a bucket; remove it"
    )))
}

/// Has `write` make the store in a scratch folder, and uploads it as `object`, with any file that goes beside it.
pub(super) fn after(write: impl FnOnce(&Setting) -> Result<()>, object: &Object, setting: &Setting) -> Result<()> {
    let output = setting.output(true)?;
    expect_free(object)?;
    let scratch = setting.options.running.local_dir();
    let folder = fs::create_dir_all(&scratch).and_then(|()| TempDir::with_prefix_in(".arraybench-upload-", &scratch));
    let folder = folder.at(&scratch)?;
    let local = OpenStorage { root: Location::Local(folder.path().join(output.name())), server: None };
    write(&setting.on(&local))?;
    let files = Location::Local(folder.path().to_owned()).files()?;
    let objects = files.iter().filter_map(|(name, _)| Some((name, output.folder().object()?.join(name))));
    objects.clone().try_for_each(|(_, object)| expect_free(&object))?;
    for (name, object) in objects {
        let file = || File::open(folder.path().join(name));
        object.upload(file()?).context(|| &object)?;
        if pour(Location::S3(object.clone()).stream()?, io::sink())? != pour(file()?, io::sink())? {
            return Err(Error::failed(format!("wrong data: {object} differs from what was uploaded")));
        }
    }
    console::print(format!("Uploaded it as {object}, and compared that with the file"))?;
    setting.keep_embedded()
}
