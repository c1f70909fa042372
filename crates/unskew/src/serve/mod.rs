//! `unskew serve`: runs the server until it is told to stop.
//!
//! `flags`, `security` and `kafka` define the settings, each once. `layers` lets the environment and a file give them too.

mod file;
mod flags;
mod kafka;
mod layers;
mod reload;
mod security;

use anyhow::{Result, bail};
use unskew_base::{Env, StopSignals};
use unskew_server::Server;

pub use self::file::File;
pub use self::flags::Args;
pub use self::layers::{check_variables, with_file, with_variables};
pub use self::reload::Reloader;
pub use self::security::Security;
use crate::output;

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let mut stop = StopSignals::listen()?;
    let reloader = Reloader::listen(&args.security, &args.file)?;
    let config = args.config()?;
    let secure = if config.security.tls.is_some() { "s" } else { "" };
    let mut server = tokio::select! {
        server = Server::listen(config, Env::system()) => server?,
        () = stop.next() => return Ok(()),
    };
    // From here on it may hold queued writes, so every way out leads through its shutdown.
    let served = tokio::select! {
        failed = serve(&mut server, secure, reloader) => failed,
        () = stop.next() => Ok(()),
    };
    tracing::info!("shutting down");
    tokio::select! {
        stopped = server.shutdown() => stopped.map_err(Into::into).and(served),
        () = stop.next() => match server.close_queue() {
            Ok(()) => bail!("a second signal cut the shutdown short; no acknowledged write is lost"),
            Err(loss) => bail!("a second signal cut the shutdown short; {loss}"),
        },
    }
}

/// Ends only if it cannot say where it listens.
async fn serve(server: &mut Server, secure: &str, reloader: Reloader) -> Result<()> {
    server.warm_up().await;
    output::say(format_args!("unskew is listening on http{secure}://{}", server.address()))?;
    if let Some(address) = server.resp_address() {
        output::say(format_args!("and on redis{secure}://{address}"))?;
    }
    match reloader.run(|security| server.reload(security)).await {}
}
