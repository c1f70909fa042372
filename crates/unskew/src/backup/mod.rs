//! `unskew backup` and `unskew restore`.
//!
//! A backup is a folder of small exports, its *parts*, and a `manifest` of their checksums. A `vault` holds the files.
//! `save` walks namespaces as an export does, and `load` hands the parts to what restores an export. `compare` holds a
//! backup against a server.

mod compare;
mod load;
mod manifest;
mod save;
mod vault;

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Result;
use indicatif::HumanBytes;
use unskew_client::Client;
use unskew_client::v1::{AnnounceRequest, BackupStep};

pub use self::load::{Args as RestoreArgs, run as restore};
use self::manifest::{Manifest, Part};
use self::vault::Vault;
use crate::output::{self, ProgressLine};
use crate::remote::{Remote, answer};
use crate::units::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, or s3://BUCKET/PREFIX
    dir: String,
    /// Only this namespace. It may be given several times [default: all]
    #[arg(long, short)]
    namespace: Vec<String>,
    /// The most rows a second [default: no limit]
    #[arg(long, value_name = "ROWS")]
    rate: Option<NonZeroU32>,
    /// About how much goes into one file, before compression. A backup that is killed loses no more
    #[arg(long, value_name = "SIZE", default_value = "16MiB", value_parser = parse_part_size)]
    part_size: u64,
    /// Go on although changes that another data centre has just acknowledged may be missed
    #[arg(long)]
    local_data_centre: bool,
    /// Save nothing, and check that the backup is whole. It needs no server
    #[arg(long, conflicts_with_all = ["compare", "rate", "part_size", "local_data_centre"])]
    check: bool,
    /// Save nothing, and compare the backup with the server
    #[arg(long, conflicts_with_all = ["part_size", "local_data_centre"])]
    compare: bool,
    #[command(flatten)]
    remote: Remote,
}

fn parse_part_size(text: &str) -> Result<u64, String> {
    let size = Some(units::parse_size(text)?).filter(|size| (1..=256 << 20).contains(size));
    size.ok_or("expected a size of up to 256MiB".into())
}

pub async fn run(args: Args) -> Result<()> {
    if !args.check && !args.compare {
        return save::run(&args).await;
    }
    let vault = Vault::open(&args.dir)?;
    let manifest = Manifest::load(&vault, &args.namespace).await?;
    if args.compare {
        return compare::run(&vault, &manifest, &args.remote.connect().await?, args.rate).await;
    }
    let progress = progress_line()?;
    for (number, part) in (1..).zip(manifest.parts()) {
        part.each_entry(&vault, |_| Ok(())).await?;
        progress.show(format!("checked {}", count(number, "part")));
    }
    drop(progress);
    output::say(format_args!("The backup is whole: {}.", summary(&manifest)))
}

fn progress_line() -> Result<ProgressLine> {
    ProgressLine::new("{msg}", Duration::from_secs(10))
}

fn summary(manifest: &Manifest) -> String {
    let sum = |figure: fn(&Part) -> u64| manifest.parts().map(figure).sum();
    format!(
        "{} of {} in {}, with every change from before {}",
        count(sum(|part| part.rows), "row"),
        count(manifest.namespaces.len() as u64, "namespace"),
        HumanBytes(sum(|part| part.bytes)),
        manifest.start_time
    )
}

/// Has the server write a line to its audit log.
async fn announce(client: &Client, namespace: &str, step: BackupStep, vault: &Vault) -> Result<()> {
    let request =
        AnnounceRequest { namespace: namespace.into(), step: step.into(), location: vault.name.clone() };
    Ok(answer(client.backups().announce(request).await).map(drop)?)
}
