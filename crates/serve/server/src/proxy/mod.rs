//! The admin address of the CQL proxy: the service `unskew.v1.Proxy`, the probes, the metrics and the dashboard.
//!
//! It stands behind the same front and the same guard as a server's API. It has no store and no cluster: it calls
//! the other proxies as its `peers`.

mod blocks;
mod partitions;
mod peers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use unskew_base::{Env, Result, Tasks};
use unskew_proxy::Relay;
use unskew_proxy::protect::Protection;

use self::peers::Peers;
use crate::call::{Call, Caller, Served, Service};
use crate::front::Front;
use crate::grpc::Health;
use crate::guard::{self, Guard, Reloadable, Security};
use crate::listener::{Limits, bind, listen};
use crate::methods::{Handlers, Methods};
use crate::metrics::ProxyMetrics;
use crate::{audit, metrics};

const SERVICES: [&str; 1] = ["unskew.v1.Proxy"];
/// How long a shutdown waits for the requests in flight.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct ProxyAdminConfig {
    pub listen: SocketAddr,
    pub security: Security,
    /// Where drivers reach this proxy.
    pub cql: SocketAddr,
    /// The admin addresses of the other proxies. This one's may be among them. If it is empty, they are derived from
    /// the proxies that the relay knows.
    pub peers: Vec<String>,
}

pub struct ProxyAdmin {
    address: SocketAddr,
    admin: Arc<Admin>,
    tasks: Tasks,
    stop: CancellationToken,
}

struct Admin {
    env: Env,
    protection: Arc<Protection>,
    relay: Arc<Relay>,
    peers: Peers,
    incarnation: u64,
    metrics: ProxyMetrics,
    secrets: Reloadable,
}

impl ProxyAdmin {
    /// Returns once it has the blocks of the peers that answer, so serve CQL only then.
    pub fn start(
        config: ProxyAdminConfig,
        protection: Arc<Protection>,
        relay: Arc<Relay>,
        env: Env,
    ) -> BoxFuture<'static, Result<Self>> {
        Self::launch(config, protection, relay, env).boxed()
    }

    async fn launch(
        config: ProxyAdminConfig,
        protection: Arc<Protection>,
        relay: Arc<Relay>,
        env: Env,
    ) -> Result<Self> {
        let security = &config.security;
        security.check_listeners([config.listen])?;
        let secrets = Reloadable::new(security, peers::has_any(&config, &relay)?)?;
        let peers = Peers::new(&config, &relay, secrets.credentials.clone())?;
        let tls = secrets.tls.clone();
        let (listener, address) = bind(config.listen).await?;
        let guard = Guard::new(security, secrets.tokens.clone(), address, &address.to_string());
        let metrics = ProxyMetrics::new(&env);
        let requests = metrics.requests.clone();
        let incarnation = env.random();
        let admin =
            Arc::new(Admin { env: env.clone(), protection, relay, peers, incarnation, metrics, secrets });

        let health = Health::unready(&SERVICES).await;
        let front = Front::new(admin.clone(), methods(&admin)?, guard, requests, &health, &env)?;
        let tasks = Tasks::default();
        let stop = CancellationToken::new();
        let limits = Limits::new(Arc::default(), usize::MAX);
        tasks.spawn_to_end("admin listener", listen(listener, tls.clone(), limits, front, stop.clone()));
        tasks.spawn("certificate", tls.reload_forever(env.clone()));
        blocks::exchange_with_peers(&admin).await;
        tasks.spawn("blocks", blocks::exchange_forever(admin.clone()));
        health.report(true).await;
        tasks.spawn("health", health.follow(admin.clone(), env));
        Ok(Self { address, admin, tasks, stop })
    }

    /// As [`Server::reload`](crate::Server::reload), for both of the proxy's ports.
    pub fn reload(&self, security: &Security) -> Result<()> {
        self.admin.secrets.reload(security)?;
        self.admin.relay.config().tls.reload()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub async fn shutdown(&self) {
        self.stop.cancel();
        if tokio::time::timeout(DRAIN_TIMEOUT, self.tasks.shutdown()).await.is_err() {
            self.tasks.abort();
        }
    }
}

fn methods(admin: &Arc<Admin>) -> Result<Methods> {
    let mut handlers = Handlers::default();
    handlers.unary_with_caller("Proxy/Partitions", admin, partitions::list);
    handlers.unary("Proxy/Block", admin, blocks::block);
    handlers.unary("Proxy/Unblock", admin, blocks::unblock);
    handlers.unary("Proxy/ListBlocks", admin, blocks::list);
    handlers.unary("Proxy/ExchangeBlocks", admin, blocks::exchange);
    Methods::new(&SERVICES, handlers)
}

#[tonic::async_trait]
impl Service for Admin {
    async fn dispatch(&self, call: Call) -> Result<Served, Status> {
        guard::authorize(&call, None)?;
        let entry = audit::begin(&call);
        let reply = call.run().await;
        entry.into_iter().for_each(|entry| entry.end(&reply));
        Ok(Served { reply: reply?, work: None })
    }

    fn unready(&self) -> Option<&'static str> {
        (!self.relay.is_ready()).then_some("no database node answers, or it is draining")
    }

    async fn metrics(&self, caller: &Caller) -> String {
        let tokens = metrics::of_tokens(&self.secrets.tokens, caller);
        self.metrics.render(tokens, &self.protection, &self.relay, self.peers.failing())
    }

    fn is_proxy(&self) -> bool {
        true
    }
}
