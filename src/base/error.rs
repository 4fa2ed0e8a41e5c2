//! The one error type, and the kinds that decide a row's status and the exit code.

use std::fmt::Display;
use std::path::{Path, PathBuf};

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

    /// The same message under another kind.
    pub(crate) fn into_kind(self, kind: ErrorKind) -> Self {
        Self::new(kind, self)
    }

    /// The same kind, with `subject` in front of the message.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self::new(self.kind(), format!("{subject}: {self}"))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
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

/// Turns any library's error into a failure that says what was being done.
pub(crate) trait Context<T>: Sized {
    fn context<S: Display>(self, subject: impl FnOnce() -> S) -> Result<T>;

    fn at(self, place: &(impl Place + ?Sized)) -> Result<T> {
        self.context(|| place.name())
    }

    /// As [`Context::at`], for a file that the user gave us.
    fn in_input(self, path: &Path) -> Result<T> {
        // Whatever stopped the reading, after Ctrl-C it is no fault of the file's.
        self.at(path).map_err(|error| {
            crate::sys::interrupt::check().err().unwrap_or_else(|| error.into_kind(ErrorKind::Invalid))
        })
    }
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context<S: Display>(self, subject: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| Error::failed(cause).about(subject()))
    }
}
