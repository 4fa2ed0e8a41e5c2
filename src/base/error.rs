//! The one error type, and the kinds that decide a row's status and the exit code.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

use serde::{Deserialize, Serialize};

/// The result of anything in arraybench that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something did not happen. Its message names the thing, the cause and the way out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Error(
    // Boxed, so that a `Result` on a path that runs for every row is one register.
    Box<(ErrorKind, String)>,
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ErrorKind {
    Invalid,
    Unsupported,
    Unavailable,
    Failed,
    /// An optional method that a backend left out, which the harness may emulate.
    NotImplemented,
    Interrupted,
}

impl Error {
    /// The user's input is wrong. The command exits with status 2.
    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// The format cannot do what was asked. The case becomes an `unsupported` row.
    pub fn unsupported(reason: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, reason)
    }

    /// The library is missing. The case becomes an `unavailable` row.
    pub fn unavailable(reason: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, reason)
    }

    /// The work was tried and went wrong. The case becomes a `failed` row.
    pub fn failed(cause: impl Display) -> Self {
        Self::new(ErrorKind::Failed, cause)
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    pub(crate) fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The same kind, with `subject` in front of the message.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self::new(self.kind(), format!("{subject}: {self}"))
    }
}

/// Converts any library's error into one of kind `Failed`. An `Error` of this crate keeps its kind, even when it is
/// wrapped in an `io::Error`.
fn from_cause(cause: &(impl Display + Any)) -> Error {
    let any: &dyn Any = cause;
    let wrapped = || any.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref();
    any.downcast_ref::<Error>().or_else(wrapped).cloned().unwrap_or_else(|| Error::failed(cause))
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        from_cause(&error)
    }
}

thread_local! {
    static EXPECTS_PANICS: Cell<bool> = const { Cell::new(false) };
}

/// Runs a library's parser that panics on some damaged files, and makes an error of that.
pub(crate) fn without_panics<T>(parse: impl FnOnce() -> Result<T>) -> Result<T> {
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |found| {
            if !EXPECTS_PANICS.get() {
                report(found);
            }
        }));
    });
    let before = EXPECTS_PANICS.replace(true);
    let parsed = panic::catch_unwind(AssertUnwindSafe(parse));
    EXPECTS_PANICS.set(before);
    parsed.unwrap_or_else(|cause| {
        let cause = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
        Err(Error::failed(format!("it is damaged: {}", cause.unwrap_or("its library gave up"))))
    })
}

/// A file, a folder or an object, as a message names it.
pub(crate) trait Place {
    fn name(&self) -> impl Display;
}

impl Place for Path {
    fn name(&self) -> impl Display {
        self.display()
    }
}

impl Place for PathBuf {
    fn name(&self) -> impl Display {
        self.display()
    }
}

/// Puts what was being done in front of an error's message.
pub(crate) trait Context<T>: Sized {
    fn context<S: Display>(self, subject: impl FnOnce() -> S) -> Result<T>;

    fn at(self, place: &(impl Place + ?Sized)) -> Result<T> {
        self.context(|| place.name())
    }

    /// As [`Context::at`], for a file that the user gave us. An error of kind `Failed` becomes `Invalid`, since the
    /// fault lies in the user's input.
    fn in_input(self, path: &Path) -> Result<T> {
        self.at(path).map_err(|error| if error.kind() == ErrorKind::Failed { Error::invalid(error) } else { error })
    }
}

impl<T, E: Display + Any> Context<T> for Result<T, E> {
    fn context<S: Display>(self, subject: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| from_cause(&cause).about(subject()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_kind_through_any_context() {
        let (file, ours) = (Path::new("a.h5"), Error::new(ErrorKind::Interrupted, "stop"));
        let kind = |result: Result<()>| result.unwrap_err().kind();
        assert_eq!(kind(Err(ours.clone()).context(|| "row 3").in_input(file)), ErrorKind::Interrupted);
        assert_eq!(kind(Err(std::io::Error::other(ours)).at(file)), ErrorKind::Interrupted);
        assert_eq!(kind(Err("broken").at(file)), ErrorKind::Failed);
        assert_eq!(kind(Err("broken").in_input(file)), ErrorKind::Invalid);
    }
}
