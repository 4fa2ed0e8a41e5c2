//! object_store's usual HTTP client, with a traffic counter, a limit on requests in flight, and
//! time limits that suit each request.

use std::time::{Duration, Instant};

use hyper::Method;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use tokio::sync::Semaphore;

use super::traffic::{CLIENT, content_length};
use crate::storage::IN_FLIGHT;

/// How long a server may be silent.
const SILENCE: Duration = Duration::from_secs(30);
/// The time limit of a request that makes the server copy an object or join its parts. Also, no retry of any request
/// starts later than this after the first attempt.
pub(super) const LONGEST: Duration = Duration::from_mins(10);
/// The slowest upload rate that the time limits allow for, in bytes per second. Many uploads may share one link.
const SLOWEST: u64 = 20_000;

#[derive(Debug)]
pub(super) struct Connector;

/// Two HTTP clients. A client's read timeout also runs while it sends, so the short timeout that suits
/// downloads would cut off a long upload.
#[derive(Debug)]
struct Transport {
    downloads: HttpClient,
    others: HttpClient,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = |limit| ReqwestConnector::default().connect(&options.clone().with_read_timeout(limit));
        Ok(HttpClient::new(Transport { downloads: client(SILENCE)?, others: client(LONGEST)? }))
    }
}

/// How long to wait for the response to `request` to begin.
fn allowance(request: &HttpRequest) -> Duration {
    let joins_parts =
        request.method() == Method::POST && request.uri().query().is_some_and(|query| query.contains("uploadId="));
    if joins_parts || request.headers().contains_key("x-amz-copy-source") {
        return LONGEST;
    }
    SILENCE + Duration::from_secs(request.body().content_length() as u64 / SLOWEST)
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        static PLACES: Semaphore = Semaphore::const_new(IN_FLIGHT);
        let _place = PLACES.acquire().await;
        let (method, up, limit) =
            (request.method().clone(), request.body().content_length() as u64, allowance(&request));
        let client = if [Method::GET, Method::HEAD].contains(&method) { &self.downloads } else { &self.others };
        let began = Instant::now();
        let response = match tokio::time::timeout(limit, client.execute(request)).await {
            Ok(response) if response.is_ok() || began.elapsed() < limit => response,
            // object_store never retries an error of kind `Unknown`. Retries would multiply the wait.
            _ => {
                let silence = std::io::Error::other(format!("there was no answer in {} s", limit.as_secs()));
                Err(HttpError::new(HttpErrorKind::Unknown, silence))
            }
        };
        let answer =
            response.as_ref().ok().map(|answer| (answer.status(), content_length(answer.headers()).unwrap_or(0)));
        CLIENT.count(&method, up, answer);
        response
    }
}

#[cfg(test)]
mod tests {
    use hyper::Request;

    use super::*;

    #[test]
    fn uploads_and_the_servers_own_copying_get_longer_than_a_silence() {
        let seconds = |request: hyper::http::request::Builder, size| {
            allowance(&request.body(vec![0; size].into()).unwrap()).as_secs()
        };
        assert_eq!(seconds(Request::get("/b/k"), 0), 30);
        assert_eq!(seconds(Request::put("/b/k?partNumber=1&uploadId=u"), 8 << 20), 449);
        assert_eq!(seconds(Request::put("/b/k").header("x-amz-copy-source", "b/j"), 0), 600);
        assert_eq!(seconds(Request::post("/b/k?uploadId=u"), 99), 600);
    }
}
