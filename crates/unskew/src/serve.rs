//! `unskew serve`: runs the server until it is told to stop.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::EnvFilter;
use unskew_base::Env;
use unskew_server::{Config, Server};
use unskew_store::Location;

use crate::{output, units};

#[derive(clap::Args)]
pub struct Args {
    /// A folder for the embedded engine, or cql://HOST:PORT/KEYSPACE
    #[arg(long, default_value = "./unskew-data")]
    store: Location,
    /// The address to serve on. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7070")]
    listen: SocketAddr,
    /// Also speak the Redis protocol, on this address
    #[arg(long, value_name = "ADDRESS")]
    resp_listen: Option<SocketAddr>,
    /// The sets namespace that is Redis's database 0. Database N is NAME-N [default: redis]
    #[arg(long, value_name = "NAME", requires = "resp_listen")]
    resp_namespace: Option<String>,
    /// The share of the time that a split may work, above 0 and up to 1, which is unthrottled
    #[arg(long, value_name = "SHARE", value_parser = parse_duty)]
    split_duty: Option<f64>,
    #[command(flatten)]
    member: Member,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    kafka: Kafka,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
struct Member {
    /// HOST:PORT, as other nodes and clients reach this one [default: by --listen]
    #[arg(long, value_name = "ADDRESS")]
    advertise: Option<String>,
    /// This node's share of the keys, relative to the others. 0 takes none [default: 1]
    #[arg(long)]
    weight: Option<f64>,
    /// How long a node that joins others takes to reach its weight [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = units::parse_duration)]
    ramp: Option<Duration>,
    /// The reads a second, on one node, from which a record gets twice its owners [default: 5000]
    #[arg(long, value_name = "READS", value_parser = clap::value_parser!(u32).range(1..))]
    hot_rate: Option<u32>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Memory (0 turns a cache off)")]
struct Memory {
    /// For blocks that were read lately [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    block_cache: Option<u64>,
    /// For records [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    record_cache: Option<u64>,
    /// For the bitmaps of sets [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    bitmap_cache: Option<u64>,
    /// For interned strings and their ids [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    string_cache: Option<u64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka (in a build with --features kafka)")]
struct Kafka {
    /// Exchange detections and invalidations through these brokers, as HOST:PORT,HOST:PORT
    #[arg(long, value_name = "BROKERS")]
    kafka: Option<String>,
    /// The topics are PREFIX.detections and PREFIX.invalidations
    #[arg(long, value_name = "PREFIX", requires = "kafka", default_value = unskew_kafka::Config::DEFAULT_TOPIC_PREFIX)]
    kafka_topic_prefix: String,
    /// A property for librdkafka. It may be given several times
    #[arg(long, value_name = "KEY=VALUE", requires = "kafka")]
    kafka_option: Vec<String>,
}

impl Kafka {
    fn config(self) -> Result<Option<unskew_kafka::Config>> {
        // The text may be a secret, so the error does not show it.
        let property =
            |option: &String| option.split_once('=').map(|(key, value)| (key.into(), value.into()));
        let properties = self
            .kafka_option
            .iter()
            .map(property)
            .collect::<Option<_>>()
            .context("--kafka-option takes KEY=VALUE")?;
        Ok(self.kafka.map(|brokers| unskew_kafka::Config {
            brokers,
            topic_prefix: self.kafka_topic_prefix,
            properties,
        }))
    }
}

impl Args {
    fn config(self) -> Result<Config> {
        let (member, memory, usual) = (self.member, self.memory, Config::new(self.store));
        Ok(Config {
            listen: self.listen,
            resp_listen: self.resp_listen,
            resp_namespace: self.resp_namespace.unwrap_or(usual.resp_namespace),
            advertise: member.advertise,
            weight: member.weight.unwrap_or(usual.weight),
            ramp: member.ramp.unwrap_or(usual.ramp),
            hot_rate: member.hot_rate.map_or(usual.hot_rate, f64::from),
            block_cache_bytes: memory.block_cache.unwrap_or(usual.block_cache_bytes),
            record_cache_bytes: memory.record_cache.unwrap_or(usual.record_cache_bytes),
            bitmap_cache_bytes: memory.bitmap_cache.unwrap_or(usual.bitmap_cache_bytes),
            string_cache_bytes: memory.string_cache.unwrap_or(usual.string_cache_bytes),
            split_duty: self.split_duty.unwrap_or(usual.split_duty),
            kafka: self.kafka.config()?,
            ..usual
        })
    }
}

fn parse_duty(text: &str) -> Result<f64, &'static str> {
    units::parse_share(text).ok().filter(|duty| *duty > 0.0).ok_or("expected a number above 0 and up to 1")
}

pub async fn run(args: Args) -> Result<()> {
    log_to_stderr("warn,unskew=info");
    let mut stop = StopSignals::listen()?;
    let config = args.config()?;
    let server = tokio::select! {
        server = Server::start(config, Env::system()) => server?,
        () = stop.next() => return Ok(()),
    };
    output::say(format_args!("unskew is listening on http://{}", server.address()))?;
    if let Some(address) = server.resp_address() {
        output::say(format_args!("and on redis://{address}"))?;
    }
    stop.next().await;
    tracing::info!("shutting down");
    tokio::select! {
        () = server.shutdown() => Ok(()),
        () = stop.next() => bail!("a second signal cut the shutdown short; queued writes may be lost"),
    }
}

/// Sends logs to stderr, filtered by `RUST_LOG` or else by `default`.
pub fn log_to_stderr(default: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).log_internal_errors(false);
    logs.with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).init();
}

/// SIGTERM and SIGINT, which no longer end the process once this exists.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
