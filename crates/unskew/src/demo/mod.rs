//! `unskew demo`: the product's main job from end to end, on a server inside this process.
//!
//! The wide series is timed first with splitting off, since a read would otherwise set off the split that it is
//! compared with. The block cache is off, so both sides fetch everything from the store.

mod reading;
mod showcase;
mod workload;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::join_all;
use indicatif::{HumanBytes, HumanCount};
use unskew_base::{Env, StopSignals};
use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::v1::{self, EventsSettings, PublishedSplit, Split, SplitMode, SplitSettings, SplitState};
use unskew_client::{Client, Code, time};
use unskew_server::{Config, Server};
use unskew_store::Location;

use self::reading::{ROUNDS, Reading};
use self::showcase::Showcase;
use self::workload::{WIDE_SERIES, Workload};
use crate::output::{self, say};
use crate::remote::answer;
use crate::splits;
use crate::units::{count, exact_size};

const DEFAULT_EVENTS: u64 = if cfg!(debug_assertions) { 50_000 } else { 500_000 };
/// Below the smallest wide series that the demo loads.
const THRESHOLD_BYTES: u64 = 1 << 20;
const REQUESTS: &str = "requests";
const POLL: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Args {
    /// A folder, or cql://HOST:PORT/KEYSPACE. The demo removes the namespaces that it makes [default: a temporary
    /// folder]
    #[arg(long)]
    store: Option<Location>,
    /// Events in the wide series
    #[arg(long, value_name = "COUNT", default_value_t = DEFAULT_EVENTS, value_parser = clap::value_parser!(u64).range(10_000..=10_000_000))]
    events: u64,
    /// Afterwards keep serving, with light traffic, and print the dashboard's address. Ctrl-C ends it
    #[arg(long)]
    keep: bool,
    /// The address to serve on. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Allow an address beyond loopback. Anyone who reaches it can read and delete all of the store
    #[arg(long)]
    insecure: bool,
}

pub async fn run(args: Args) -> Result<()> {
    crate::logs::Logs::warnings_only().start()?;
    let mut stop = StopSignals::listen()?;
    let folder = tempfile::TempDir::with_prefix("unskew-demo-").context("cannot make a temporary folder")?;
    let env = Env::system();
    // A store that was given may hold others' namespaces.
    let prefix = args.store.as_ref().map(|_| format!("demo-{:08x}-", env.random() >> 32)).unwrap_or_default();
    let store = args.store.unwrap_or_else(|| Location::Embedded(folder.path().into()));
    say(format_args!("Starting unskew on {store}"))?;
    let mut config = Config::new(store);
    config.listen = args.listen;
    config.security.insecure = args.insecure;
    config.block_cache_bytes = 0;
    config.split_duty = 1.0;
    let server = Server::start(config, env.clone()).await?;
    let outcome = async {
        let client = Client::connect(&server.address().to_string()).await?;
        let demo =
            Demo { client, namespace: format!("{prefix}{REQUESTS}"), prefix, made: RefCell::default(), env };
        let shown = async {
            until_stopped(&mut stop, demo.show(args.events)).await?;
            if args.keep { demo.keep(server.address(), &mut stop).await } else { Ok(()) }
        };
        let shown = shown.await;
        shown.and(demo.remove().await)
    };
    let outcome = outcome.await;
    let stopped = server.shutdown().await;
    outcome.and(stopped.map_err(Into::into))
}

async fn until_stopped<T>(stop: &mut StopSignals, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        done = work => done,
        () = stop.next() => Err(anyhow!("interrupted")),
    }
}

struct Demo {
    client: Client,
    /// The one that holds the wide series.
    namespace: String,
    prefix: String,
    /// The namespaces to remove at the end.
    made: RefCell<Vec<String>>,
    env: Env,
}

impl Demo {
    async fn show(&self, wide_events: u64) -> Result<()> {
        self.create(REQUESTS, Kind::Events(settings(SplitMode::Off))).await?;
        self.load(wide_events).await?;

        say(format_args!("\n2. Reading all of {WIDE_SERIES}, with splitting off"))?;
        let before = Reading::median(&self.client, &self.namespace).await?;
        ensure!(
            before.answer.events == wide_events,
            "{wide_events} events were written, and {} read",
            before.answer.events
        );
        say(format_args!("   {} in {}", count(wide_events, "event"), milliseconds(before.took)))?;

        say(format_args!(
            "\n3. Turning splitting on at {}, and reading it once more",
            exact_size(THRESHOLD_BYTES)
        ))?;
        self.turn_splitting_on().await?;
        let during = Reading::once(&self.client, &self.namespace).await?;
        let split = tokio::time::timeout(TIMEOUT, self.watch())
            .await
            .context("the split did not finish in time")??;

        say(format_args!("\n4. Reading all of {WIDE_SERIES} again\n"))?;
        let after = tokio::time::timeout(TIMEOUT, self.read_blocks())
            .await
            .context("reads do not use the split")??;
        for other in [during.answer, after.answer] {
            ensure!(other == before.answer, "the answers differ: {:?}, then {other:?}", before.answer);
        }
        compare(&before, &after, &split)
    }

    async fn keep(&self, address: SocketAddr, stop: &mut StopSignals) -> Result<()> {
        say("\n5. Adding sensors, profiles and likes, and light traffic")?;
        let showcase = until_stopped(stop, Showcase::load(self)).await?;
        say(format_args!("\nThe dashboard is at http://{address}/"))?;
        say("Ctrl-C ends the demo and removes its data.")?;
        tokio::select! {
            () = showcase.traffic() => {}
            () = stop.next() => {}
        }
        Ok(())
    }

    async fn load(&self, wide_events: u64) -> Result<()> {
        let workload = Workload::new(wide_events);
        let began = Instant::now();
        let events = count(workload.events(), "event");
        let series = workload.series.len();
        say(format_args!("\n1. Loading {events} into {series} series"))?;
        workload.load(&self.client, &self.namespace).await?;
        let wide = HumanCount(wide_events);
        let median = HumanCount(workload.series[series / 2].1);
        say(format_args!(
            "   {WIDE_SERIES} has {wide} and the median series {median} ({:.1?})",
            began.elapsed()
        ))
    }

    /// Prints each step of the split as it is reached, until the split is published.
    async fn watch(&self) -> Result<PublishedSplit> {
        let mut shown = 0;
        loop {
            if let Some(split) = splits::list(&self.client, &self.namespace, WIDE_SERIES).await?.splits.pop()
            {
                ensure!(split.state() != SplitState::Failed, "the split failed: {}", split.error);
                let steps = steps(&split);
                steps.iter().skip(shown).try_for_each(say)?;
                shown = shown.max(steps.len());
                if let Some(published) = split.published {
                    return Ok(published);
                }
            }
            self.env.sleep(POLL).await;
        }
    }

    /// A server may go on reading rows for a moment after another has published the split.
    async fn read_blocks(&self) -> Result<Reading> {
        while Reading::once(&self.client, &self.namespace).await?.blocks == 0 {
            self.env.sleep(POLL).await;
        }
        Reading::median(&self.client, &self.namespace).await
    }

    /// Returns the full name. It is noted first, since an interrupted call may still create the namespace.
    async fn create(&self, name: &str, kind: Kind) -> Result<String> {
        let name = format!("{}{name}", self.prefix);
        self.made.borrow_mut().push(name.clone());
        let request = v1::CreateNamespaceRequest { name, kind: Some(kind), workload: None };
        Ok(answer(self.client.namespaces().create(request).await)?.name)
    }

    async fn turn_splitting_on(&self) -> Result<()> {
        let kind = Some(v1::update_namespace_request::Kind::Events(settings(SplitMode::On)));
        answer(
            self.client
                .namespaces()
                .update(v1::UpdateNamespaceRequest { name: self.namespace.clone(), kind, expire_now: false })
                .await,
        )?;
        Ok(())
    }

    async fn remove(&self) -> Result<()> {
        let removals = self.made.take().into_iter().map(async |name| {
            match answer(
                self.client.namespaces().delete(v1::DeleteNamespaceRequest { name: name.clone() }).await,
            ) {
                Err(error) if error.code() == Code::NotFound => Ok(()),
                removed => removed.map(drop).with_context(|| format!("cannot remove the namespace {name}")),
            }
        });
        join_all(removals).await.into_iter().collect()
    }
}

fn settings(mode: SplitMode) -> EventsSettings {
    let split =
        SplitSettings { mode: mode.into(), threshold_bytes: Some(THRESHOLD_BYTES), ..Default::default() };
    EventsSettings { split: Some(split), ..Default::default() }
}

/// A line for the detection, and one for each step so far, with the server's own time for it.
fn steps(split: &Split) -> Vec<String> {
    let micros = |step: &v1::SplitStep| step.time.and_then(|at| time::micros(&at).ok()).unwrap_or_default();
    let first = split.steps.first().map_or(0, micros);
    let line = |step: &v1::SplitStep| {
        let what = match step.state() {
            SplitState::Waiting => "waiting until every writer knows".into(),
            SplitState::Splitting => "splitting: one scan packs the rows into blocks".into(),
            SplitState::Validating => {
                "validating: the blocks are read back and compared with the rows' checksums".into()
            }
            other => output::word(other.as_str_name()),
        };
        format!("   {:5.2} s  {what}", (micros(step) - first) as f64 / 1e6)
    };
    let detected = format!("            detected: {}", split.reason);
    [detected].into_iter().chain(split.steps.iter().map(line)).collect()
}

fn compare(before: &Reading, after: &Reading, split: &PublishedSplit) -> Result<()> {
    let row = |name: &str, cell: fn(&Reading) -> String| [format!("   {name}"), cell(before), cell(after)];
    output::table([
        ["", "BEFORE", "AFTER"].map(Into::into),
        row(&format!("time, median of {ROUNDS}"), |reading| milliseconds(reading.took)),
        row("events a second", |reading| {
            HumanCount((reading.answer.events as f64 / reading.took.as_secs_f64()) as u64).to_string()
        }),
        row("rows fetched", |reading| HumanCount(reading.rows).to_string()),
        row("blocks fetched", |reading| HumanCount(reading.blocks).to_string()),
        row("bytes fetched", |reading| HumanBytes(reading.bytes).to_string()),
        row("digest of the answer", |reading| format!("{:016x}", reading.answer.digest)),
    ])?;
    let speed = before.took.div_duration_f64(after.took);
    let size = split.bytes_before as f64 / split.bytes_after as f64;
    say(format_args!(
        "\nThe answers are identical. The read is {speed:.1} times as fast, from a copy {size:.1} times as compact."
    ))?;
    if cfg!(debug_assertions) {
        say("This is a debug build; run it with --release for real figures.")?;
    }
    Ok(())
}

fn milliseconds(duration: Duration) -> String {
    format!("{} ms", HumanCount(duration.as_millis() as u64))
}
