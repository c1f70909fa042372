//! `unskew proxy`: stands between drivers and their database until it is told to stop.

mod flags;
mod partitions;

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use unskew_base::{Env, StopSignals};
use unskew_proxy::Relay;
use unskew_proxy::protect::Protection;
use unskew_server::ProxyAdmin;

pub use self::flags::Args;
use crate::{output, serve};

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let mut signals = StopSignals::listen()?;
    serve::check_variables("proxy", &args.file, None)?;
    let reloader = serve::Reloader::listen(&args.security, &args.file)?;
    let security = args.security.config(&args.file)?;
    let env = Env::system();
    let config = args.relay.config(&security)?;
    let protection = Protection::new(args.partitions.protection(), env.clone())?;
    let relay = Relay::start(config, env.clone()).await?;
    let address = args.relay.listen;
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let bound = listener.local_addr()?;
    let scheme = if security.tls.is_some() { "https" } else { "http" };
    let admin = args.partitions.admin(security, relay.config().advertise.unwrap_or(bound));
    let admin = ProxyAdmin::start(admin, protection.clone(), relay.clone(), env).await?;
    output::say(format_args!("unskew is listening on cql://{bound}"))?;
    output::say(format_args!("unskew is listening on {scheme}://{}", admin.address()))?;
    let stop = CancellationToken::new();
    let mut serving = tokio::spawn(relay.serve(listener, protection, stop.clone()));
    tokio::select! {
        ended = &mut serving => return Ok(ended?),
        never = reloader.run(|security| admin.reload(security)) => match never {},
        () = signals.next() => stop.cancel(),
    }
    tracing::info!("shutting down");
    tokio::select! {
        ended = serving => ended?,
        () = signals.next() => bail!("a second signal cut the shutdown short"),
    }
    admin.shutdown().await;
    Ok(())
}
