//! The embedded S3 server: a folder on loopback, with random credentials, a count of the traffic and a model of S3's speed.

mod files;
pub(crate) mod model;
mod reads;

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use s3s::auth::SimpleAuth;
use s3s::service::{S3Service, S3ServiceBuilder};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Runtime};

use self::model::Model;
use crate::base::error::{Context, Error, Result};
use crate::storage::Location;
use crate::storage::s3::{Access, Object, Traffic, TrafficCounter, content_length, random_hex};
use crate::sys::clock;

pub(crate) struct EmbeddedServer {
    runtime: Option<Runtime>,
    /// The server's root. It holds the bucket as a folder, and the server's own files, whose names start with a dot.
    folder: PathBuf,
    access: Access,
    front: Arc<Front>,
    kept: AtomicBool,
}

/// One request: when it came by [`clock::monotonic_ns`], and the bytes in its answer.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub at: u64,
    pub bytes: u64,
}

/// The S3 service, with the model and the counting that are applied to every request.
struct Front {
    service: S3Service,
    meter: TrafficCounter,
    arrivals: Mutex<Vec<Arrival>>,
    model: Option<Arc<Model>>,
    is_modelled: AtomicBool,
}

impl Front {
    async fn answer(self: Arc<Self>, request: hyper::Request<Incoming>) -> Result<s3s::HttpResponse, s3s::HttpError> {
        let arrival = tokio::time::Instant::now();
        let at = clock::monotonic_ns();
        let method = request.method().clone();
        let up = content_length(request.headers()).unwrap_or(0);
        let (head, body) = self.service.call(request.map(s3s::Body::from)).await?.into_parts();
        let length = content_length(&head.headers).unwrap_or(body.size_hint().lower());
        let bytes = self.meter.count(&method, up, Some((head.status, length)));
        self.arrivals.lock().unwrap_or_else(PoisonError::into_inner).push(Arrival { at, bytes });
        let body = match self.model.clone().filter(|_| self.is_modelled.load(Ordering::Relaxed)) {
            Some(model) => model.delay(arrival, up, body).await,
            None => body,
        };
        Ok(s3s::HttpResponse::from_parts(head, body))
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                // The process may be out of file descriptors until another connection closes.
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            let front = self.clone();
            // With Nagle's algorithm on, a small response waits 40 ms for the previous one to be acknowledged.
            let _ = socket.set_nodelay(true);
            let service = service_fn(move |request| front.clone().answer(request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    }
}

/// Refuses a bucket name that the embedded server would reject.
pub(crate) fn check_bucket(name: &str) -> Result<()> {
    if s3s::path::check_bucket_name(name) {
        return Ok(());
    }
    Err(Error::invalid(format!("the bucket's name '{name}' must be 3 to 63 lower-case letters, digits and hyphens")))
}

impl EmbeddedServer {
    /// Starts a server with one bucket, and keeps its own files in a new folder inside `dir`. The bucket is the folder
    /// `contents`, or else an empty one. With a `latency` of zero it models nothing.
    pub(crate) fn start(dir: &Path, bucket: &str, contents: Option<&Path>, latency: Duration) -> Result<Self> {
        check_bucket(bucket)?;
        let starting = || "cannot start the embedded S3 server";
        let runtime = Builder::new_multi_thread().max_blocking_threads(16).enable_all().build().context(starting)?;
        let listener = runtime.block_on(async {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            socket.listen(4096)
        });
        let listener = listener.context(starting)?;
        let (key_id, secret_key) = (random_hex(10)?, random_hex(20)?);
        let access = Access::only(&format!("http://{}", listener.local_addr()?), &key_id, &secret_key);

        let folder = Location::Local(dir.to_owned()).new_folder("arraybench-s3-");
        let folder = folder.context(|| format!("cannot write in {}", dir.display()))?.address();
        let place = folder.join(bucket);
        let made = contents.map_or_else(|| fs::create_dir(&place), |given| std::os::unix::fs::symlink(given, &place));
        let files = made.at(&folder).and_then(|()| files::Files::new(&folder));
        let mut service = S3ServiceBuilder::new(files.inspect_err(|_| drop(fs::remove_dir_all(&folder)))?);
        service.set_auth(SimpleAuth::from_single(key_id, secret_key));
        let front = Arc::new(Front {
            service: service.build(),
            meter: TrafficCounter::new(),
            arrivals: Mutex::default(),
            model: (!latency.is_zero()).then(|| Arc::new(Model::new(latency))),
            is_modelled: true.into(),
        });
        runtime.spawn(front.clone().serve(listener));
        Ok(Self { runtime: Some(runtime), folder, access, front, kept: false.into() })
    }

    pub(crate) fn access(&self) -> &Access {
        &self.access
    }

    /// The traffic since the last call, in sum and request by request.
    pub(crate) fn traffic(&self) -> (Traffic, Vec<Arrival>) {
        let mut arrivals = self.front.arrivals.lock().unwrap_or_else(PoisonError::into_inner);
        (self.front.meter.take(), std::mem::take(&mut arrivals))
    }

    /// Turns the model off for work that is not timed, or on again.
    pub(crate) fn set_modelled(&self, is_modelled: bool) {
        self.front.is_modelled.store(is_modelled, Ordering::Relaxed);
    }

    fn path(&self, object: &Object) -> PathBuf {
        self.bucket_folder(object).join(object.key())
    }

    /// Keeps earlier trials from slowing the next trial: removes the store's empty folders, which slow its listings,
    /// and flushes pending writes to the disk. No request may be under way.
    pub(crate) fn settle(&self, store: &Object) -> Result<()> {
        let entries = walkdir::WalkDir::new(self.path(store)).contents_first(true).into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_dir()).for_each(|entry| drop(fs::remove_dir(entry.path())));
        rustix::fs::syncfs(fs::File::open(&self.folder).at(&self.folder)?).at(&self.folder)
    }

    /// Has the bucket's folder outlast the server, and returns where the store is in it.
    pub(crate) fn keep(&self, store: &Object) -> PathBuf {
        self.kept.store(true, Ordering::Relaxed);
        self.path(store)
    }

    /// The folder that holds the bucket of `store`.
    pub(crate) fn bucket_folder(&self, store: &Object) -> PathBuf {
        self.folder.join(store.bucket())
    }
}

impl Drop for EmbeddedServer {
    fn drop(&mut self) {
        self.runtime = None;
        let is_litter = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
        if *self.kept.get_mut() {
            let litter = fs::read_dir(&self.folder).into_iter().flatten().flatten().filter(is_litter);
            litter.for_each(|entry| drop(fs::remove_file(entry.path())));
        } else {
            Location::Local(self.folder.clone()).clean_up();
        }
    }
}
