//! `unskew serve`: runs the server until it is told to stop.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;

use anyhow::{Result, bail};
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
    /// Memory for blocks that were read lately; 0 turns the cache off [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    block_cache: Option<u64>,
    /// The share of the time that a split may work, above 0 and up to 1, which is unthrottled
    #[arg(long, value_name = "SHARE", value_parser = parse_duty)]
    split_duty: Option<f64>,
}

fn parse_duty(text: &str) -> Result<f64, &'static str> {
    units::parse_share(text).ok().filter(|duty| *duty > 0.0).ok_or("expected a number above 0 and up to 1")
}

pub async fn run(args: Args) -> Result<()> {
    log_to_stderr("warn,unskew=info");
    let mut stop = StopSignals::listen()?;
    let mut config = Config::new(args.store);
    config.listen = args.listen;
    config.block_cache_bytes = args.block_cache.unwrap_or(config.block_cache_bytes);
    config.split_duty = args.split_duty.unwrap_or(config.split_duty);
    let server = tokio::select! {
        server = Server::start(config, Env::system()) => server?,
        () = stop.next() => return Ok(()),
    };
    output::say(format_args!("unskew is listening on http://{}", server.address()))?;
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
