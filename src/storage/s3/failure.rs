//! A failed request in plain words. A server's whole answer can quote keys and signatures, so only
//! its status and its code are passed on.

use std::error::Error as _;
use std::io::{self, ErrorKind};

use super::access::{Access, KEY_ID, SECRET_KEY};
use crate::base::error::Error;

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// The error for a response with this status, such as `404 Not Found`, and this body.
pub(super) fn refusal(status: &str, body: &str) -> io::Error {
    let code = between(body, "<Code>", "</Code>").filter(|code| code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let (kind, hint) = match (code, status.get(..3).unwrap_or_default()) {
        (Some("NoSuchBucket"), _) => (ErrorKind::Other, "; create the bucket, or check its name".to_owned()),
        (Some("AuthorizationHeaderMalformed"), _) | (_, "301") => (ErrorKind::Other, "; check AWS_REGION".to_owned()),
        (_, "401" | "403") => (ErrorKind::PermissionDenied, format!("; check {KEY_ID}, {SECRET_KEY} and their rights")),
        (_, "404") => (ErrorKind::NotFound, String::new()),
        (_, "412") => (ErrorKind::AlreadyExists, String::new()),
        (_, "501") => (ErrorKind::Unsupported, String::new()),
        _ => (ErrorKind::Other, String::new()),
    };
    let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
    io::Error::new(kind, format!("the server answered {status}{code}{hint}"))
}

/// Rewords an object_store error. The HTTP status and the number of retries are parsed out of its message, since
/// object_store exposes them nowhere else.
pub(super) fn explain(error: &object_store::Error, access: &Access) -> io::Error {
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    reword(&error.to_string(), cause.map(ToString::to_string).as_deref(), access)
}

/// As [`explain`], for the message of an object_store error and, if it is known, that of its deepest cause.
pub(crate) fn reword(text: &str, cause: Option<&str>, access: &Access) -> io::Error {
    let failure = if let Some(status) = between(text, "status code: ", ":") {
        refusal(status, text)
    } else if text.contains("<Code>") {
        refusal("with an error", text)
    } else {
        let cause = cause.or(text.rsplit(" - ").next()).unwrap_or(text);
        let cause = access.redact(&Error::failed(cause));
        let server = between(text, "://", "/").map(|server| format!(" to {server}")).unwrap_or_default();
        io::Error::other(format!("the request{server} failed: {cause}"))
    };
    match between(text, ", after ", " retries") {
        Some(retries) => io::Error::new(failure.kind(), format!("after {retries} retries, {failure}")),
        None => failure,
    }
}
