//! Writing an object: in one request if it is small, and otherwise in parts that go up side by side.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::{Method, Request};
use object_store::buffered::BufWriter;
use object_store::client::HttpRequestBody;
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::signer::{SignedUrlOptions, Signer};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

use super::{Object, block_on, failure};

/// The most parts that S3 takes for one object.
pub(crate) const MOST_PARTS: u64 = 10_000;
/// The size of one part of a multipart upload.
pub(crate) const PART: usize = 8 << 20;
pub(crate) const PARTS_IN_FLIGHT: usize = 8;

/// An object that is being written. If a multipart upload is dropped unfinished, its parts stay on the server until
/// [`Object::abort_uploads`].
pub(crate) struct Upload {
    object: Object,
    writer: BufWriter,
}

impl Upload {
    pub(crate) fn new(object: Object) -> io::Result<Self> {
        let (store, key) = object.store()?;
        let writer = BufWriter::with_capacity(Arc::new(store.clone()), key, PART).with_max_concurrency(PARTS_IN_FLIGHT);
        Ok(Self { object, writer })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(PART).try_for_each(|part| self.push(Bytes::copy_from_slice(part)))
    }

    /// Part by part, since the writer waits for a free place only once in each call.
    pub(super) fn push(&mut self, mut bytes: Bytes) -> io::Result<()> {
        while !bytes.is_empty() {
            self.object.wait(self.writer.put(bytes.split_to(bytes.len().min(PART))))?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        block_on(self.writer.shutdown()).map_err(|error| match error.downcast() {
            Ok(error) => failure::explain(&error, self.object.access()),
            Err(other) => other,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Unfinished {
    #[serde(default)]
    is_truncated: bool,
    #[serde(default)]
    pub upload: Vec<Begun>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Begun {
    pub key: String,
    upload_id: String,
}

impl Object {
    /// The first page of uploads that were begun under this prefix, by any process.
    pub(super) fn unfinished(&self) -> io::Result<Unfinished> {
        let (client, bucket) = (self.client()?, Key::default());
        let options = SignedUrlOptions::new().with_query([("uploads", ""), ("prefix", self.key())]);
        let url = self.wait(client.store.signed_url_opts(Method::GET, &bucket, Duration::from_mins(5), &options))?;
        let request = Request::get(url.as_str()).body(HttpRequestBody::empty()).map_err(io::Error::other)?;
        let answer = block_on(async {
            let answer = client.http.execute(request).await.ok()?;
            Some((answer.status(), answer.into_body().bytes().await.ok()?))
        });
        // The HTTP client's error is discarded, since it would quote the signed URL.
        let (status, body) = answer.ok_or_else(|| io::Error::other("the server did not list them"))?;
        let body = String::from_utf8_lossy(&body);
        if !status.is_success() {
            return Err(failure::refusal(&status.to_string(), &body));
        }
        quick_xml::de::from_str(&body).map_err(io::Error::other)
    }

    /// Aborts the unfinished uploads under this prefix, whose parts are stored and billed until then.
    pub(crate) fn abort_uploads(&self) -> io::Result<()> {
        loop {
            let Unfinished { is_truncated, mut upload } = self.unfinished()?;
            upload.retain(|begun| self.within(&begun.key).is_some());
            for Begun { key, upload_id } in &upload {
                let key = Key::parse(key).map_err(io::Error::other)?;
                self.wait(self.store()?.0.abort_multipart(&key, upload_id))?;
            }
            if !is_truncated || upload.is_empty() {
                return Ok(());
            }
        }
    }
}
