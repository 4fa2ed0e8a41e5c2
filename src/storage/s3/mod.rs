//! Objects in an S3 bucket, through object_store, for callers that block.

mod access;
mod client;
mod failure;
mod prices;
#[cfg(test)]
mod tests;
mod traffic;
mod transport;
mod upload;

use std::fmt;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub(crate) use access::{Access, METADATA_SWITCH, parse_endpoint};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AwsCredential};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{GetOptions, GetRange, ObjectStore, ObjectStoreExt, PutMode};
pub(crate) use prices::{Dollars, Prices};
pub(crate) use traffic::{CLIENT, Traffic, TrafficCounter, content_length};
pub(crate) use upload::{MOST_PARTS, PART, PARTS_IN_FLIGHT, Upload};

use self::client::Client;
pub(crate) use self::client::block_on;
pub(crate) use self::failure::reword;
use super::Entry;
use crate::base::error::{Error, Result};

/// The largest object that S3 takes or copies in one request.
pub(crate) const LARGEST_REQUEST: u64 = 5_000_000_000;

/// `bytes` random bytes from the operating system, in hexadecimal.
pub(crate) fn random_hex(bytes: usize) -> io::Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    Ok(hex::encode(random))
}

struct Bucket {
    name: String,
    access: Access,
    /// Made on first use, so that an `Object` can be named without credentials.
    client: OnceLock<Result<Client>>,
}

/// A key in a bucket. Used as a prefix, it covers the object with exactly this key and all objects under `key/`.
#[derive(Clone)]
pub(crate) struct Object {
    bucket: Arc<Bucket>,
    key: String,
}

impl Object {
    pub(super) fn parse(url: &str, access: &Access) -> Result<Self> {
        let rest = url.strip_prefix("s3://").unwrap_or(url).trim_end_matches('/');
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        // The error does not quote the URL, since the user may have put credentials in front of the bucket's name.
        if name.len() < 3 || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
            return Err(Error::invalid(
                "s3:// must be followed by a bucket's name: 3 or more letters, digits, dots and hyphens",
            ));
        }
        // TileDB would read these characters as URL syntax, and so write outside the prefix.
        if key.contains(['?', '#', '%', '\\']) || key.starts_with('/') || Key::parse(key).is_err() {
            return Err(Error::invalid(format!(
                "the prefix '{key}' must have no empty, . or .. part, and none of ? # % \\"
            )));
        }
        let bucket = Bucket { name: name.to_owned(), access: access.clone(), client: OnceLock::new() };
        Ok(Self { bucket: Arc::new(bucket), key: key.to_owned() })
    }

    pub(crate) fn bucket(&self) -> &str {
        &self.bucket.name
    }

    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    pub(crate) fn access(&self) -> &Access {
        &self.bucket.access
    }

    pub(crate) fn join(&self, name: &str) -> Self {
        let slash = if self.key.is_empty() || name.is_empty() { "" } else { "/" };
        Self { bucket: self.bucket.clone(), key: format!("{}{slash}{name}", self.key) }
    }

    /// The whole bucket.
    pub(super) fn root(&self) -> Self {
        Self { bucket: self.bucket.clone(), key: String::new() }
    }

    /// Splits the key into its parent prefix and its last component. Returns `None` for the root of the bucket.
    pub(crate) fn split_name(&self) -> Option<(Self, &str)> {
        let (folder, name) = self.key.rsplit_once('/').unwrap_or(("", &self.key));
        (!name.is_empty()).then(|| (Self { bucket: self.bucket.clone(), key: folder.to_owned() }, name))
    }

    fn client(&self) -> io::Result<&Client> {
        let Bucket { name, access, client } = &*self.bucket;
        client.get_or_init(|| Client::new(name, access, None)).as_ref().map_err(|error| io::Error::other(error.clone()))
    }

    pub(super) fn reconnected(&self) -> Result<Self> {
        let Bucket { name, access, .. } = &*self.bucket;
        let client = Client::new(name, access, Some(self.client()?))?;
        let bucket = Bucket { name: name.clone(), access: access.clone(), client: Ok(client).into() };
        Ok(Self { bucket: Arc::new(bucket), key: self.key.clone() })
    }

    /// The bucket and the key, for a library that takes an object_store.
    pub(crate) fn store(&self) -> io::Result<(&AmazonS3, Key)> {
        Ok((&self.client()?.store, Key::parse(&self.key).map_err(io::Error::other)?))
    }

    /// Waits for a request, and puts its failure in plain words.
    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        block_on(request).map_err(|error| failure::explain(&error, self.access()))
    }

    /// The current credentials, for a library that signs requests with a client of its own.
    pub(crate) fn credential(&self) -> io::Result<Arc<AwsCredential>> {
        self.wait(self.store()?.0.credentials().get_credential())
    }

    pub(crate) fn get(&self, range: Option<GetRange>) -> io::Result<Bytes> {
        let (store, key) = self.store()?;
        self.wait(async { store.get_opts(&key, GetOptions::new().with_range(range)).await?.bytes().await })
    }

    /// Reads a range of bytes, and fails if the object ends before the range does.
    pub(crate) fn range(&self, range: Range<u64>) -> io::Result<Bytes> {
        let bytes = if range.is_empty() { Bytes::new() } else { self.get(Some(range.clone().into()))? };
        let end = range.start + bytes.len() as u64;
        if end == range.end {
            return Ok(bytes);
        }
        Err(io::Error::new(ErrorKind::UnexpectedEof, format!("the object is cut off at offset {end}")))
    }

    pub(crate) fn size(&self) -> io::Result<u64> {
        let (store, key) = self.store()?;
        Ok(self.wait(store.head(&key))?.size)
    }

    pub(super) fn stream(&self) -> io::Result<impl Read + use<>> {
        let (store, key) = self.store()?;
        let answer = self.wait(store.get(&key))?;
        // The transport has counted the whole body as downloaded, but a reader may stop early. Take that count back,
        // and let `Download` count the bytes as they arrive.
        CLIENT.correct(-answer.meta.size.cast_signed());
        Ok(Download { pieces: answer.into_stream(), piece: Bytes::new(), object: self.clone() })
    }

    pub(crate) fn put(&self, bytes: Bytes) -> io::Result<()> {
        let mut upload = Upload::new(self.clone())?;
        upload.push(bytes).and_then(|()| upload.finish())
    }

    /// Writes all of `from` as this object.
    pub(crate) fn upload(&self, mut from: impl Read) -> io::Result<()> {
        let mut sink = super::Sink::Object(Box::new(Upload::new(self.clone())?));
        io::copy(&mut from, &mut sink).and_then(|_| sink.finish()).inspect_err(|_| drop(self.abort_uploads()))
    }

    /// Writes a small object, and fails with `AlreadyExists` if there is one, even if another process is writing it
    /// now.
    pub(crate) fn put_new(&self, bytes: Bytes) -> io::Result<()> {
        let (store, key) = self.store()?;
        match self.wait(store.put_opts(&key, bytes.clone().into(), PutMode::Create.into())) {
            // Some servers have no conditional writes.
            Err(error) if error.kind() == ErrorKind::Unsupported && self.list()?.is_empty() => self.put(bytes),
            written => written.map(drop),
        }
    }

    /// Copies an object of `size` bytes: on the server, or through this process if it is too large for one request.
    pub(crate) fn copy(&self, size: u64, to: &Self) -> io::Result<()> {
        if size > LARGEST_REQUEST {
            return to.upload(self.stream()?);
        }
        let (store, key) = self.store()?;
        self.wait(store.copy(&key, &to.store()?.1))
    }

    /// The path of `key` relative to this prefix, or `None` if `key` is not under it. `data2/x` is not under `data`.
    fn within<'a>(&self, key: &'a str) -> Option<&'a str> {
        let rest = key.strip_prefix(&self.key)?;
        if rest.is_empty() || self.key.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    /// The prefixes directly under this one whose last part starts with `stem`.
    pub(crate) fn folders_named(&self, stem: &str) -> io::Result<Vec<Self>> {
        let start = if self.key.is_empty() { stem.to_owned() } else { format!("{}/{stem}", self.key) };
        let mut folders = Vec::new();
        let mut page_token = None;
        loop {
            let options = PaginatedListOptions { delimiter: Some("/".into()), page_token, ..Default::default() };
            let page = self.wait(self.store()?.0.list_paginated(Some(&start), options))?;
            let names = page.result.common_prefixes.iter().filter_map(Key::filename);
            folders.extend(names.filter(|name| name.starts_with(stem)).map(|name| self.join(name)));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok(folders);
            }
        }
    }

    /// The names of the first few objects under this prefix.
    pub(crate) fn first_names(&self, count: usize) -> io::Result<Vec<String>> {
        let options = PaginatedListOptions { max_keys: Some(count), ..Default::default() };
        let folder = if self.key.is_empty() { String::new() } else { format!("{}/", self.key) };
        let page = self.wait(self.store()?.0.list_paginated(Some(&folder), options))?;
        Ok(page.result.objects.iter().filter_map(|one| self.within(one.location.as_ref())).map(str::to_owned).collect())
    }

    /// Whether either is the other, or lies under it.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.bucket() == other.bucket() && self.within(&other.key).or(other.within(&self.key)).is_some()
    }

    /// Each object at or under this prefix.
    pub(crate) fn list(&self) -> io::Result<Vec<Entry>> {
        let (store, mut found) = (self.store()?.0, Vec::new());
        let mut page = |prefix: &str, max_keys, page_token| {
            let options = PaginatedListOptions { max_keys, page_token, ..PaginatedListOptions::default() };
            let page = self.wait(store.list_paginated(Some(prefix), options))?;
            let named = page.result.objects.iter().filter_map(|one| Some((self.within(one.location.as_ref())?, one)));
            let wanted = named.filter(|(name, _)| max_keys.is_none() || name.is_empty());
            found.extend(wanted.map(|(name, one)| Entry {
                name: name.to_owned(),
                size: one.size,
                modified: one.last_modified.into(),
            }));
            io::Result::Ok(page.page_token.filter(|token| !token.is_empty()))
        };
        // Listing the bare prefix `data` would also return `data2/...`, of which there may be any number. So ask for
        // just one key, which is `data` itself if that object exists, and then list `data/`.
        let mut folder = String::new();
        if !self.key.is_empty() {
            page(&self.key, Some(1), None)?;
            folder = format!("{}/", self.key);
        }
        let mut token = page(&folder, None, None)?;
        while token.is_some() {
            token = page(&folder, None, token)?;
        }
        Ok(found)
    }

    pub(crate) fn remove(&self) -> io::Result<()> {
        self.delete(self.list()?.into_iter().map(|entry| entry.name))
    }

    /// Deletes the objects with these names, which are relative to this prefix.
    pub(crate) fn delete(&self, names: impl IntoIterator<Item = String>) -> io::Result<()> {
        let keys: Vec<_> = names.into_iter().map(|name| Ok(Key::parse(self.join(&name).key)?)).collect();
        let deleted = self.store()?.0.delete_stream(futures::stream::iter(keys).boxed());
        self.wait(deleted.try_for_each(async |_| Ok(())))
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}{}{}", self.bucket.name, if self.key.is_empty() { "" } else { "/" }, self.key)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

struct Download {
    pieces: BoxStream<'static, object_store::Result<Bytes>>,
    piece: Bytes,
    object: Object,
}

impl Read for Download {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let Some(piece) = self.object.wait(self.pieces.try_next())? else { return Ok(0) };
            CLIENT.correct((piece.len() as u64).cast_signed());
            self.piece = piece;
        }
        let size = out.len().min(self.piece.len());
        out[..size].copy_from_slice(&self.piece.split_to(size));
        Ok(size)
    }
}
