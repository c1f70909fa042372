//! `unskew copy`: moves namespaces between stores. It talks to the stores, and to no server.

use std::num::{NonZeroU8, NonZeroU32};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, HumanCount};
use unskew_base::{Env, Tasks};
use unskew_catalog::Backend;
use unskew_store::{Location, Store};
use unskew_transfer::copy::{Copier, Namespace, Options, Outcome, Progress, Source};

use crate::output::{ProgressLine, note, say};
use crate::{times, units};

#[derive(clap::Args)]
pub struct Args {
    /// The namespaces to copy [default: all]
    #[arg(value_name = "NAMESPACE")]
    namespaces: Vec<String>,
    /// The store to read, which is never changed: a folder, or cql://HOST:PORT/KEYSPACE
    #[arg(long, value_name = "STORE", required_unless_present = "discard")]
    from: Option<Location>,
    /// The store to write, which is created if there is none
    #[arg(long, value_name = "STORE")]
    to: Location,
    /// Copy although the source has live servers, because nothing writes to them any more
    #[arg(long)]
    writes_stopped: bool,
    /// The most rows a second to copy, and then to check, or 0 for no limit [default: no limit]
    #[arg(long, value_name = "ROWS")]
    rate: Option<u32>,
    /// How many reads, and how many writes, are in flight: 1 to 255
    #[arg(long, value_name = "COUNT", default_value = "16")]
    parallel: NonZeroU8,
    /// Copy nothing, and remove what unfinished copies have left in the target
    #[arg(long, conflicts_with_all = ["from", "writes_stopped", "rate", "parallel"])]
    discard: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let mut stores = Stores { env: Env::system(), tasks: Tasks::default(), open: Vec::new() };
    let outcome = match &args.from {
        Some(from) => copy(&args, from, &mut stores).await,
        None => discard(&args, &mut stores).await,
    };
    stores.close().await;
    outcome
}

struct Stores {
    env: Env,
    tasks: Tasks,
    open: Vec<Arc<dyn Store>>,
}

impl Stores {
    async fn source(&mut self, location: &Location, writes_stopped: bool) -> Result<Source> {
        let store = unskew_transfer::copy::open_existing(location, &self.env).await.context("--from")?;
        self.open.push(store.clone());
        Ok(Source::new(store, self.env.fork(), &self.tasks, writes_stopped).await?)
    }

    async fn target(&mut self, store: Arc<dyn Store>) -> Result<Backend> {
        self.open.push(store.clone());
        Backend::open(store, self.env.fork(), &self.tasks).await.context("--to")
    }

    async fn close(self) {
        self.tasks.shutdown().await;
        for store in self.open {
            store.close().await;
        }
    }
}

async fn copy(args: &Args, from: &Location, stores: &mut Stores) -> Result<()> {
    ensure!(*from != args.to, "--from and --to are the same store");
    let source = stores.source(from, args.writes_stopped).await?;
    let namespaces = source.select(&args.namespaces).await?;
    ensure!(!namespaces.is_empty(), "the source has no namespaces");
    let target = unskew_store::open(&args.to, &stores.env).await.context("--to")?;
    let options = Options { parallel: args.parallel, rate: args.rate.and_then(NonZeroU32::new) };
    let copier = Copier::new(source, stores.target(target).await?, &options);
    for namespace in &namespaces {
        copier.admit(namespace).await?;
    }
    for namespace in &namespaces {
        copy_one(&copier, namespace).await?;
    }
    Ok(())
}

async fn copy_one(copier: &Copier, namespace: &Namespace) -> Result<()> {
    let name = namespace.name();
    let kind = namespace.kind().name();
    let line = ProgressLine::new("{spinner} {msg} ({elapsed})", Duration::from_secs(1))?;
    let outcome = copier.copy(name, &|progress| show(name, &line, progress)).await;
    let seconds = line.bar.elapsed().as_secs_f64();
    drop(line);
    match outcome.with_context(|| format!("cannot copy {name}"))? {
        Outcome::Copied { rows, bytes } => {
            let rows = units::count(rows, "row");
            let bytes = HumanBytes(bytes);
            say(format_args!("Copied and checked {name} ({kind}): {rows}, {bytes}, in {seconds:.1} s"))
        }
        Outcome::Earlier { time } => say(format_args!(
            "Left {name} ({kind}) alone: it was copied at {}, and later changes are not carried over",
            times::format(time - time % 1_000_000)
        )),
    }
}

async fn discard(args: &Args, stores: &mut Stores) -> Result<()> {
    let target = unskew_transfer::copy::open_existing(&args.to, &stores.env).await.context("--to")?;
    let names = unskew_transfer::copy::discard(&stores.target(target).await?, &args.namespaces).await?;
    if names.is_empty() {
        return say("The target has no unfinished copies");
    }
    names.iter().try_for_each(|name| say(format_args!("Removed the unfinished copy of {name}")))
}

fn show(name: &str, line: &ProgressLine, progress: Progress) {
    match progress {
        Progress::Resumed { rows } => {
            note(format_args!("{name}: resuming after {}", units::count(rows, "row")))
        }
        Progress::Restarted => {
            note(format_args!("{name}: starting again, as the unfinished copy is out of date"))
        }
        Progress::Copied { rows } => line.show(format!("{name}: copied {}", units::count(rows, "row"))),
        Progress::Checked { rows, of } => {
            line.show(format!("{name}: checked {} of {}", HumanCount(rows), units::count(of, "row")));
        }
    }
}
