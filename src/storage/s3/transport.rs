//! object_store's usual HTTP client, with a traffic counter, a limit on requests in flight, and
//! time limits that suit each request.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use hyper::Method;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use tokio::sync::Semaphore;

use super::traffic::{CLIENT, content_length};
use crate::storage::IN_FLIGHT;
use crate::sys::interrupt;

/// How long a server may be silent.
const SILENCE: Duration = Duration::from_secs(30);
/// The time limit of a request that makes the server copy an object or join its parts.
const LONGEST: Duration = Duration::from_mins(10);
/// The upload rates that the time limits allow for, at first and on a slow link, in bytes per second. Many uploads may
/// share one link.
const USUAL: u64 = 500_000;
const SLOWEST: u64 = 20_000;
/// How often a request may run out of time, or fail to connect to a server that has never answered. With all the
/// attempts that a busy server gets, a wrong or dead endpoint would take many minutes to fail.
const FUTILE_ATTEMPTS: usize = 3;

#[derive(Debug)]
pub(super) struct Connector;

/// Two HTTP clients. A client's read timeout also runs while it sends, so the short timeout that suits
/// downloads would cut off a long upload.
#[derive(Debug)]
struct Transport {
    downloads: HttpClient,
    others: HttpClient,
    has_answered: AtomicBool,
    /// Whether any request has run out of time.
    is_slow: AtomicBool,
    /// For each request that has failed, how many of its attempts count towards [`FUTILE_ATTEMPTS`].
    futile: Mutex<HashMap<String, usize>>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = |limit| ReqwestConnector::default().connect(&options.clone().with_read_timeout(limit));
        Ok(HttpClient::new(Transport {
            downloads: client(SILENCE)?,
            others: client(LONGEST)?,
            has_answered: false.into(),
            is_slow: false.into(),
            futile: Mutex::default(),
        }))
    }
}

/// How long to wait for the response to `request` to begin. Until a request has run out of time, the server and the
/// link are taken to be fast, so that a stalled request is soon sent again.
fn allowance(request: &HttpRequest, is_slow: bool) -> Duration {
    let joins_parts =
        request.method() == Method::POST && request.uri().query().is_some_and(|query| query.contains("uploadId="));
    if joins_parts || is_slow && request.headers().contains_key("x-amz-copy-source") {
        return LONGEST;
    }
    SILENCE + Duration::from_secs(request.body().content_length() as u64 / if is_slow { SLOWEST } else { USUAL })
}

impl Transport {
    /// Gives the error of the request `name` a kind that tells object_store whether to try again.
    fn judge(&self, name: &str, error: HttpError) -> HttpError {
        let is_futile = match error.kind() {
            HttpErrorKind::Timeout => true,
            HttpErrorKind::Connect => !self.has_answered.load(Relaxed),
            HttpErrorKind::Request | HttpErrorKind::Interrupted => false,
            _ => return error,
        };
        let mut futile = self.futile.lock().unwrap_or_else(PoisonError::into_inner);
        let count = futile.entry(name.to_owned()).or_default();
        *count += usize::from(is_futile);
        if *count < FUTILE_ATTEMPTS {
            // object_store retries this kind for every method. All of our requests are safe to repeat.
            return HttpError::new(HttpErrorKind::Request, error);
        }
        futile.remove(name);
        HttpError::new(HttpErrorKind::Unknown, error)
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        static PLACES: Semaphore = Semaphore::const_new(IN_FLIGHT);
        let _place = PLACES.acquire().await;
        let method = request.method().clone();
        let uri = request.uri().clone();
        let up = request.body().content_length() as u64;
        let limit = allowance(&request, self.is_slow.load(Relaxed));
        let client = if [Method::GET, Method::HEAD].contains(&method) { &self.downloads } else { &self.others };
        let response = tokio::time::timeout(limit, client.execute(request)).await.unwrap_or_else(|_| {
            self.is_slow.store(true, Relaxed);
            let silence = std::io::Error::other(format!("there was no answer in {} s", limit.as_secs()));
            Err(HttpError::new(HttpErrorKind::Timeout, silence))
        });
        let answer =
            response.as_ref().ok().map(|answer| (answer.status(), content_length(answer.headers()).unwrap_or(0)));
        CLIENT.count(&method, up, answer);
        self.has_answered.fetch_or(answer.is_some(), Relaxed);
        match interrupt::check() {
            // After Ctrl-C nothing is tried again. object_store never retries an error of kind `Unknown`.
            Err(stop) if answer.is_none_or(|(status, _)| status.is_server_error()) => {
                Err(HttpError::new(HttpErrorKind::Unknown, stop))
            }
            _ => response.map_err(|error| self.judge(&format!("{method} {uri}"), error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use hyper::Request;

    use super::*;

    #[test]
    fn uploads_and_the_servers_own_copying_get_longer_than_a_silence() {
        let seconds = |request: hyper::http::request::Builder, size| {
            let request = request.body(vec![0; size].into()).unwrap();
            [false, true].map(|is_slow| allowance(&request, is_slow).as_secs())
        };
        assert_eq!(seconds(Request::get("/b/k"), 0), [30, 30]);
        assert_eq!(seconds(Request::put("/b/k?partNumber=1&uploadId=u"), 8 << 20), [46, 449]);
        assert_eq!(seconds(Request::put("/b/k").header("x-amz-copy-source", "b/j"), 0), [30, 600]);
        assert_eq!(seconds(Request::post("/b/k?uploadId=u"), 99), [600, 600]);
    }
}
