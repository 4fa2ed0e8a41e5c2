//! Running the program a second time, with a cure that needs no edit.

use std::ffi::OsString;
use std::path::Path;

use super::cures::{Copies, Found};
use super::hook::Hook;
use super::program::{self, Run};
use crate::base::console::say;
use crate::base::error::Result;
use crate::base::text;
use crate::sys::clock::Deadline;

/// The seconds of the second run if it shows the gain, and what there is to say of it.
fn judge(copies: &Copies, first: &Run, second: &Run) -> (Option<f64>, String) {
    let time = text::duration(second.seconds * 1e9);
    let originals =
        second.trace.library_groups().filter(|group| group.paths.iter().any(|path| copies.paths().contains_key(path)));
    let missed: u64 = originals.map(|group| group.calls).sum();
    let before = first.trace.checksums();
    let after = second.trace.checksums();
    let failure = if second.was_interrupted {
        "the second run was interrupted".to_owned()
    } else if second.exit_code != first.exit_code {
        format!("with this cure the program failed, with status {}", second.exit_code)
    } else if missed > 0 {
        format!(
            "{} still went to the original. Only a path that is opened to be read, as with mode=\"r\", is sent to the copy",
            text::counted(missed, "read")
        )
    } else if before.requests == after.requests && before.values != after.values {
        format!("it took {time}, but read or computed other values. New chunks can move a sum in its last digits")
    } else {
        let values = if before.requests == after.requests {
            "It read the same values"
        } else {
            "It asked for other parts of the data this time, so the values could not be compared"
        };
        return (Some(second.seconds), format!("Proved: a second run took {time}. {values}."));
    };
    (None, format!("Not proved: {failure}."))
}

pub(super) fn first_provable(
    found: &mut Found,
    first: &Run,
    command: &[OsString],
    hook: &Hook,
    scratch: &Path,
) -> Result<()> {
    if found.cures.is_empty() {
        return Ok(());
    }
    if first.exit_code != 0 || first.was_interrupted {
        found.notes.push("Nothing was proved, since the program did not run to its end.".to_owned());
        return Ok(());
    }
    let Some((cure, mut steering)) =
        found.cures.iter_mut().find_map(|(cure, _)| cure.steering.clone().map(|steering| (cure, steering)))
    else {
        found
            .notes
            .push("Each cure needs an edit, so none was proved. Make the edit, and profile it again.".to_owned());
        return Ok(());
    };
    // Its writes would be missing from the copy that it reads, or go there and be lost.
    let files = cure.conversions.iter().flat_map(|conversion| &conversion.sources).flat_map(walkdir::WalkDir::new);
    if files
        .flatten()
        .any(|file| file.path().metadata().and_then(|file| file.modified()).is_ok_and(|time| time >= first.started))
    {
        cure.proof = Some((
            None,
            "Not proved: the data was changed while the program ran, so no copy can stand in for it.".to_owned(),
        ));
        return Ok(());
    }
    say!("arraybench: running it again, with this cure: {}", cure.title.to_lowercase());
    let copies = match Copies::new(&cure.conversions, scratch, Deadline::never()) {
        Ok(copies) => copies,
        Err(error) => {
            cure.proof = Some((None, format!("Not proved: {error}.")));
            return Ok(());
        }
    };
    steering.copies = copies.paths().clone();
    // A pipe or a terminal cannot be read again.
    let _ = first.input_start.map(|start| rustix::fs::seek(std::io::stdin(), rustix::fs::SeekFrom::Start(start)));
    let second = program::run(command, hook, Some(&steering), None)?;
    cure.proof = Some(judge(&copies, first, &second));
    Ok(())
}
