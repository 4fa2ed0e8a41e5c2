//! Standard output, for results, and standard error, for everything else.
//!
//! A reader such as `head` may close the pipe early. A broken pipe is not an error, and the command goes on.

use std::fmt::Display;
use std::io::{self, Write};

use super::error::{Error, Result};
use super::text;

/// Writes results to standard output.
pub(crate) fn output(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    #[cfg(test)]
    if capture::is_on() {
        return Ok(capture::with(|transcript| write(transcript))?);
    }
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::from(error).about("standard output")),
        _ => Ok(()),
    }
}

pub(crate) fn print(text: impl Display) -> Result<()> {
    output(|out| writeln!(out, "{text}"))
}

/// Writes a line to standard error. Call it through [`say!`].
pub(crate) fn say_line(text: impl Display) {
    #[cfg(test)]
    if capture::is_on() {
        let lines = text.to_string();
        return lines.lines().for_each(|line| drop(capture::with(|transcript| writeln!(transcript, "2> {line}"))));
    }
    let _ = writeln!(io::stderr(), "{text}");
}

/// Writes a line to standard error. Unlike `eprintln!`, it never panics.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::base::console::say_line(format_args!($($format)*))
    };
}
pub(crate) use say;

pub(crate) fn warn(warnings: &[String]) {
    for warning in warnings {
        say!("warning: {}", text::printable(warning));
    }
}

/// Keeps what one test's thread prints, with `2> ` before each line of standard error.
#[cfg(test)]
pub(crate) mod capture {
    use std::cell::RefCell;

    thread_local!(static TRANSCRIPT: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) });

    pub(super) fn is_on() -> bool {
        TRANSCRIPT.with_borrow(Option::is_some)
    }

    pub(super) fn with<T>(write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        TRANSCRIPT.with_borrow_mut(|transcript| write(transcript.get_or_insert_default()))
    }

    /// Does `work`, and returns its result and all that it printed.
    pub(crate) fn during<T>(work: impl FnOnce() -> T) -> (T, String) {
        TRANSCRIPT.set(Some(Vec::new()));
        (work(), String::from_utf8(TRANSCRIPT.take().unwrap()).unwrap())
    }
}
