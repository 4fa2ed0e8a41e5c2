//! `arraybench serve`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::Exit;
use crate::base::console::{self, say};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::plan;
use crate::storage::embedded::model::USUAL_LATENCY;
use crate::storage::embedded::{EmbeddedServer, check_bucket};
use crate::storage::s3::Traffic;
use crate::sys::child::TICK;
use crate::sys::interrupt;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The bucket's contents. The bucket has this folder's name, or `data` if that is no name for a bucket
    folder: PathBuf,
    /// The median wait for a first byte, or 0 to turn the model off [default: 27ms]
    #[arg(long, value_name = "TIME", value_parser = plan::latency)]
    s3_latency: Option<Duration>,
    /// A program to run against the server, which then ends with it [default: serve until Ctrl-C]
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn report(Traffic { requests, up, down, .. }: Traffic) {
    say!(
        "served {}: {} read, {} written",
        text::counted(requests, "request"),
        text::counted(down, "byte"),
        text::counted(up, "byte")
    );
}

/// Prints the variables that lead to the server, and then each burst of requests once it is over.
fn serve_until_interrupted(server: &EmbeddedServer) -> Result<Exit> {
    for (name, value) in server.access().variables() {
        console::print(format!("export {name}={value}"))?;
    }
    let mut burst = Traffic::default();
    while interrupt::check().is_ok() {
        std::thread::sleep(5 * TICK);
        let (more, _) = server.traffic();
        burst = burst + more;
        if more.requests == 0 && burst.requests > 0 {
            report(std::mem::take(&mut burst));
        }
    }
    report(burst + server.traffic().0);
    Ok(Exit::Fine)
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let given = &arguments.folder;
    let folder = given.read_dir().and_then(|_| given.canonicalize()).in_input(given)?;
    let bucket = folder.file_name().and_then(|name| name.to_str()).filter(|name| check_bucket(name).is_ok());
    let bucket = bucket.unwrap_or("data");
    interrupt::catch()?;
    // An upload is written aside and then renamed, which needs one file system. Reading does not.
    let start = |dir: &std::path::Path| {
        EmbeddedServer::start(dir, bucket, Some(&folder), arguments.s3_latency.unwrap_or(USUAL_LATENCY))
    };
    let server = start(&folder.with_file_name("")).or_else(|_| start(&std::env::temp_dir()))?;
    say!("Serving {} as s3://{bucket}", text::printable(&given.display().to_string()));
    let Some((program, words)) = arguments.command.split_first() else { return serve_until_interrupted(&server) };
    let mut command = Command::new(program);
    server.access().hand_to(command.args(words));
    let status =
        command.status().map_err(|error| Error::invalid(format!("cannot start {}: {error}", program.display())))?;
    report(server.traffic().0);
    Ok(if status.success() { Exit::Fine } else { Exit::Failed })
}
