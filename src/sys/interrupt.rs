//! Ctrl-C and its kin, as an error that unwinds the run in good order.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::base::error::{Error, ErrorKind, Result};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on SIGINT, SIGTERM and SIGHUP do not kill the process, and only make [`check`] fail.
pub(crate) fn catch() -> Result<()> {
    // SIGHUP is left alone if it is already ignored, as it is under nohup.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = crate::sys::machine::entry(&status, "SigIgn").and_then(|mask| u64::from_str_radix(mask, 16).ok());
    let hang_up = ignored.is_none_or(|mask| mask >> (SIGHUP - 1) & 1 == 0).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM].into_iter().chain(hang_up) {
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

pub(crate) fn check() -> Result<()> {
    if INTERRUPTED.load(Ordering::Relaxed) { Err(Error::new(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
}
