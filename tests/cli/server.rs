//! An S3 server on loopback that is no part of the product: plain s3s-fs, with faults to order.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::{Request, Response};
use s3s::Body;
use s3s::service::{S3Service, S3ServiceBuilder};
use tokio::runtime::Runtime;

pub(crate) const KEY_ID: &str = "dummy-key-id";
pub(crate) const SECRET: &str = "dummy-secret-key";

#[derive(Clone, Copy)]
pub(crate) enum Act {
    Serve,
    ServeLate,
    /// Serves it with no look at its keys.
    ServeAnyone,
    /// Answers with this status and body.
    Say(u16, &'static str),
    /// Closes the connection.
    HangUp,
    /// Never answers.
    Stall,
}

pub(crate) const BUSY: Act = Act::Say(503, "<Error><Code>ServiceUnavailable</Code></Error>");

/// What to do with a request, given how many came before it.
type Script = dyn Fn(usize, &Request<Incoming>) -> Act + Send + Sync;

pub(crate) struct State {
    service: S3Service,
    public: S3Service,
    script: Box<Script>,
    pub requests: AtomicUsize,
    waiting: AtomicUsize,
    pub most_waiting: AtomicUsize,
}

pub(crate) struct Server {
    pub url: String,
    pub state: Arc<State>,
    _runtime: Runtime,
}

async fn answer(state: Arc<State>, request: Request<Incoming>) -> Result<Response<Body>, &'static str> {
    match (state.script)(state.requests.fetch_add(1, SeqCst), &request) {
        Act::Serve => {}
        Act::ServeAnyone => return state.public.call(request.map(Body::from)).await.map_err(|_| "failed"),
        Act::ServeLate => {
            state.most_waiting.fetch_max(state.waiting.fetch_add(1, SeqCst) + 1, SeqCst);
            tokio::time::sleep(Duration::from_millis(200)).await;
            state.waiting.fetch_sub(1, SeqCst);
        }
        Act::Say(status, body) => return Ok(Response::builder().status(status).body(body.to_owned().into()).unwrap()),
        Act::HangUp => return Err("gone"),
        Act::Stall => std::future::pending().await,
    }
    // s3s-fs cannot list unfinished uploads, and no test here leaves one.
    if request.method() == "GET" && request.uri().query().is_some_and(|query| query.contains("uploads=")) {
        return Ok(Response::new("<ListMultipartUploadsResult/>".to_owned().into()));
    }
    state.service.call(request.map(Body::from)).await.map_err(|_| "failed")
}

impl Server {
    /// Serves `folder`, in which `bucket` is made.
    pub(crate) fn start(
        folder: &Path,
        script: impl Fn(usize, &Request<Incoming>) -> Act + Send + Sync + 'static,
    ) -> Self {
        std::fs::create_dir_all(folder.join("bucket")).unwrap();
        let [public, mut service] = [(); 2].map(|()| S3ServiceBuilder::new(s3s_fs::FileSystem::new(folder).unwrap()));
        service.set_auth(s3s::auth::SimpleAuth::from_single(KEY_ID, SECRET));
        let [requests, waiting, most_waiting] = Default::default();
        let state = Arc::new(State {
            service: service.build(),
            public: public.build(),
            script: Box::new(script),
            requests,
            waiting,
            most_waiting,
        });
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, own) = (format!("http://{}", listener.local_addr().unwrap()), state.clone());
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let state = own.clone();
                let service = hyper::service::service_fn(move |request| answer(state.clone(), request));
                let socket = hyper_util::rt::TokioIo::new(socket);
                tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(socket, service));
            }
        });
        Self { url, state, _runtime: runtime }
    }

    /// Gives a command this server and its keys.
    pub(crate) fn reach<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("AWS_ENDPOINT_URL", &self.url).env("AWS_ACCESS_KEY_ID", KEY_ID).env("AWS_SECRET_ACCESS_KEY", SECRET)
    }
}
