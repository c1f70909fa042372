//! `unskew serve`: runs the server until it is told to stop.
//!
//! `flags`, `security` and `kafka` define the settings, each once. `layers` lets the environment and a file give them too.

mod file;
mod flags;
mod kafka;
mod layers;
mod security;

use anyhow::{Result, bail};
use unskew_base::{Env, StopSignals};
use unskew_server::Server;

pub use self::file::File;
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
