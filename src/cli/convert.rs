//! `arraybench convert`.

use super::Exit;
use crate::convert::{Conversion, Job, Output, Split, Target};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::measure::store;
use crate::plan::{self, Options};
use crate::record::ROWS_PER_SHARD;
use crate::registry::Registry;
use crate::source::Collection;
use crate::{interrupt, runner, text};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Write only job I's share of the shards, counting from 0; for webdataset and tfrecord
    #[arg(long, value_name = "I/N", value_parser = job)]
    job: Option<Job>,
    /// Put each row in one of several stores inside --out, at random: train=0.8,test=0.2
    #[arg(long, value_name = "NAME=SHARE,...")]
    split: Option<Split>,
    /// Replace what is at --out
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: Options,
}

fn job(word: &str) -> Result<Job> {
    let job = word
        .split_once('/')
        .and_then(|(index, count)| Some(Job { index: index.parse().ok()?, count: count.parse().ok()? }));
    job.filter(|job| job.index < job.count).ok_or_else(|| Error::invalid("write it like 0/4, with I from 0 to N-1"))
}

pub(super) fn run(registry: &Registry, arguments: &Arguments, options: &Options) -> Result<Exit> {
    plan::refuse_grid("convert", options)?;
    let (Some(name), Some(out)) = (options.backend.first(), &options.out) else {
        return Err(Error::invalid("convert needs --backend, and --out for the store to make"));
    };
    let backend = registry.get(name)?;
    if let Some(option) = options.option.iter().find(|option| option.backend != *name) {
        return Err(Error::invalid(format!("--option {}.{} has no effect on {name}", option.backend, option.key)));
    }
    let threads = options.threads.first().map_or(0, |&threads| threads as usize);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().context(|| "cannot start the threads")?;
    let request = options.request()?;
    let inputs = request.as_ref().map(Collection::inputs).unwrap_or_default();
    let output = Output::new(out, arguments.force, arguments.job.is_some(), &inputs)?;
    interrupt::catch()?;
    let mut feed = plan::feed(options)?;

    let seed = options.seed.first().copied().unwrap_or(0);
    let parts = match &arguments.split {
        Some(split) => {
            split.apply(feed.rows(), seed)?.into_iter().map(|(name, rows)| (Some(name), Some(rows))).collect()
        }
        None => vec![(None, None)],
    };
    let (row_size, mut targets) = (feed.row_size()?, Vec::new());
    for (part, rows) in parts {
        let params = plan::single_layout(
            options,
            &feed.fields()[0],
            rows.as_ref().map_or(feed.rows(), |rows| rows.len() as u64),
            row_size,
        )?;
        let spec = params.spec(out, feed.fields());
        let settings = backend.check(&spec).context(|| name).map_err(|error| error.into_kind(ErrorKind::Invalid))?;
        let shard = settings.get(ROWS_PER_SHARD).and_then(|rows| rows.parse().ok());
        if arguments.job.is_some() && shard.is_none() {
            return Err(Error::invalid(format!(
                "--job needs shards that stand alone, as in webdataset and tfrecord, and {name} has none"
            )));
        }
        targets.push(Target { name: part, rows, spec, batch: params.batch, shard });
    }
    backend.setup()?;

    let mut conversion = Conversion { backend, feed, targets, output, job: arguments.job };
    let (rows, bar) = (conversion.rows(), runner::progress_bar(conversion.rows() * 2));
    let converted = conversion.run(&bar);
    bar.finish_and_clear();
    converted?;

    if rows == 0 {
        return super::print("This job has no shards to write.").map(|()| Exit::Fine);
    }
    let size = arguments.job.is_none().then(|| store::size(conversion.output.path())).transpose()?;
    let size = size
        .map(|(bytes, files)| format!(": {} in {} files", text::bytes(bytes), text::count(files)))
        .unwrap_or_default();
    super::print(format!("Wrote and verified {} rows as {name} at {}{size}", text::count(rows), out.display()))?;
    for target in &conversion.targets {
        target
            .name
            .as_ref()
            .map(|part| super::print(format!("  {part}: {} rows", text::count(target.spec.rows))))
            .transpose()?;
    }
    if !conversion.feed.classes().is_empty() {
        super::print(format!("The labels' names are in {}", conversion.output.classes_path().display()))?;
    }
    Ok(Exit::Fine)
}
