//! `unskew copy`: moves namespaces between stores. It talks to the stores, and to no server.

use std::num::{NonZeroU8, NonZeroU32};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, HumanCount, ProgressBar};
use unskew_base::{Env, Tasks};
use unskew_catalog::Backend;
use unskew_copy::{Copier, Namespace, Options, Outcome, Progress, Source};
use unskew_store::{Location, Store};

use crate::output::{note, progress_bar, say};
use crate::{times, units};

/// Where there is no terminal, the seconds between two lines of progress.
const LINE_EVERY: u64 = 10;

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
    /// The most rows a second to copy, and then to check [default: no limit]
    #[arg(long, value_name = "ROWS")]
    rate: Option<NonZeroU32>,
    /// How many reads, and how many writes, are in flight: 1 to 255
    #[arg(long, value_name = "COUNT", default_value = "16")]
    parallel: NonZeroU8,
    /// Copy nothing, and remove what unfinished copies have left in the target
    #[arg(long, conflicts_with_all = ["from", "writes_stopped", "rate", "parallel"])]
    discard: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut stores = Stores { env: Env::system(), tasks: Tasks::default(), open: Vec::new() };
    let outcome = match &args.from {
        Some(from) => copy(&args, from, &mut stores).await,
        None => discard(&args, &mut stores).await,
    };
    stores.close().await;
    outcome.map(|()| ExitCode::SUCCESS)
}

struct Stores {
    env: Env,
    tasks: Tasks,
    open: Vec<Arc<dyn Store>>,
}

impl Stores {
    async fn source(&mut self, location: &Location, writes_stopped: bool) -> Result<Source> {
        let store = unskew_copy::open_existing(location, &self.env).await.context("--from")?;
        self.open.push(store.clone());
        Ok(Source::new(store, self.env.clone(), &self.tasks, writes_stopped).await?)
    }

    async fn target(&mut self, store: Arc<dyn Store>) -> Result<Backend> {
        self.open.push(store.clone());
        Backend::open(store, self.env.clone(), &self.tasks).await.context("--to")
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
    let options = Options { parallel: args.parallel, rate: args.rate };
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
    let (name, kind) = (namespace.name(), namespace.kind().name());
    let meter = Meter { name, bar: progress_bar(None, "{spinner} {msg} ({elapsed})")?, line_due: 0.into() };
    let outcome = copier.copy(name, &|progress| meter.show(progress)).await;
    let seconds = meter.bar.elapsed().as_secs_f64();
    drop(meter);
    match outcome.with_context(|| format!("cannot copy {name}"))? {
        Outcome::Copied { rows, bytes } => {
            let (rows, bytes) = (units::count(rows, "row"), HumanBytes(bytes));
            say(format_args!("Copied and checked {name} ({kind}): {rows}, {bytes}, in {seconds:.1} s"))
        }
        Outcome::Earlier { time } => say(format_args!(
            "Left {name} ({kind}) alone: it was copied at {}, and later changes are not carried over",
            times::format(time - time % 1_000_000)
        )),
    }
}

async fn discard(args: &Args, stores: &mut Stores) -> Result<()> {
    let target = unskew_copy::open_existing(&args.to, &stores.env).await.context("--to")?;
    let names = unskew_copy::discard(&stores.target(target).await?, &args.namespaces).await?;
    if names.is_empty() {
        return say("The target has no unfinished copies");
    }
    names.iter().try_for_each(|name| say(format_args!("Removed the unfinished copy of {name}")))
}

/// Progress on stderr: one changing line on a terminal, and elsewhere a line now and then.
struct Meter<'a> {
    name: &'a str,
    bar: ProgressBar,
    /// In seconds since the start.
    line_due: AtomicU64,
}

impl Meter<'_> {
    fn show(&self, progress: Progress) {
        let name = self.name;
        match progress {
            Progress::Resumed { rows } => {
                note(format_args!("{name}: resuming after {}", units::count(rows, "row")))
            }
            Progress::Restarted => {
                note(format_args!("{name}: starting again, as the unfinished copy is out of date"))
            }
            Progress::Copied { rows } => self.status(format!("{name}: copied {}", units::count(rows, "row"))),
            Progress::Checked { rows, of } => {
                self.status(format!("{name}: checked {} of {}", HumanCount(rows), units::count(of, "row")));
            }
        }
    }

    fn status(&self, text: String) {
        let seconds = self.bar.elapsed().as_secs();
        if !self.bar.is_hidden() {
            self.bar.set_message(text);
        } else if seconds > self.line_due.load(Ordering::Relaxed) {
            self.line_due.store(seconds + LINE_EVERY - 1, Ordering::Relaxed);
            note(text);
        }
    }
}
