//! `unskew serve`: runs the server until it is told to stop.
//!
//! `flags`, `security` and `kafka` define the settings, each once. `layers` lets the environment and a file give them too.

mod file;
mod flags;
mod kafka;
mod layers;
mod security;

use std::io;

use anyhow::{Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};
use unskew_base::Env;
use unskew_server::Server;

pub use self::flags::Args;
pub use self::layers::{with_file, with_variables};
use crate::output;

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let mut stop = StopSignals::listen()?;
    let config = args.config()?;
    let secure = if config.security.tls.is_some() { "s" } else { "" };
    let server = tokio::select! {
        server = Server::start(config, Env::system()) => server?,
        () = stop.next() => return Ok(()),
    };
    output::say(format_args!("unskew is listening on http{secure}://{}", server.address()))?;
    if let Some(address) = server.resp_address() {
        output::say(format_args!("and on redis{secure}://{address}"))?;
    }
    stop.next().await;
    tracing::info!("shutting down");
    tokio::select! {
        () = server.shutdown() => Ok(()),
        () = stop.next() => bail!("a second signal cut the shutdown short; queued writes may be lost"),
    }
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
