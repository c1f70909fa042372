//! `unskew proxy`: stands between drivers and their database until it is told to stop.

mod flags;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use unskew_base::{Env, StopSignals};
use unskew_proxy::{PassThrough, Relay};

pub use self::flags::Args;
use crate::{output, serve};

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let mut signals = StopSignals::listen()?;
    serve::check_variables("proxy", &args.file, None)?;
    let security = args.security.config(&args.file)?;
    let relay = Relay::start(args.relay.config(&security)?, Env::system()).await?;
    let address = args.relay.listen;
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    output::say(format_args!("unskew is listening on cql://{}", listener.local_addr()?))?;
    let stop = CancellationToken::new();
    let mut serving = tokio::spawn(relay.serve(listener, Arc::new(PassThrough), stop.clone()));
    tokio::select! {
        ended = &mut serving => return Ok(ended?),
        () = signals.next() => stop.cancel(),
    }
    tracing::info!("shutting down");
    tokio::select! {
        ended = serving => Ok(ended?),
        () = signals.next() => bail!("a second signal cut the shutdown short"),
    }
}
