//! Starting a server, and stopping it in order.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use unskew_base::{Env, Error, ErrorKind, Result, Tasks};
use unskew_events::Events;
use unskew_store::{Location, Store};

use crate::{grpc, routes};

/// How long a shutdown waits for the requests in flight.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const HEALTH_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub struct Config {
    pub store: Location,
    pub listen: SocketAddr,
    pub block_cache_bytes: u64,
    /// The share of the time for which the splitter may keep the store busy. 1 is no throttle.
    pub split_duty: f64,
}

impl Config {
    pub fn new(store: Location) -> Self {
        let unskew_events::Config { block_cache_bytes, split_duty, .. } = Default::default();
        Self { store, listen: (Ipv4Addr::LOCALHOST, 7070).into(), block_cache_bytes, split_duty }
    }

    fn events(&self) -> Result<unskew_events::Config> {
        if !(self.split_duty > 0.0 && self.split_duty <= 1.0) {
            return Err(Error::invalid("split duty", "must be above 0 and at most 1"));
        }
        let mut config = unskew_events::Config::default();
        (config.block_cache_bytes, config.split_duty) = (self.block_cache_bytes, self.split_duty);
        Ok(config)
    }
}

pub struct Server {
    address: SocketAddr,
    store: Arc<dyn Store>,
    events: Arc<Events>,
    tasks: Tasks,
    stop_listening: oneshot::Sender<()>,
    drained: oneshot::Receiver<()>,
}

impl Server {
    pub async fn start(config: Config, env: Env) -> Result<Self> {
        let events_config = config.events()?;
        let (listener, address) = bind(config.listen).await?;
        let store = unskew_store::open(&config.store, &env).await?;
        let events = Arc::new(Events::start(store.clone(), env.clone(), events_config).await?);

        let health = HealthReporter::new();
        report_health(&health, true).await;
        let routes = routes::routes(events.clone(), health.clone(), env.clone())?;
        let ((stop_listening, stop), (done, drained)) = (oneshot::channel(), oneshot::channel());
        let tasks = Tasks::default();
        tasks.spawn("health", watch_health(health, events.clone(), env));
        tasks.spawn("listener", listen(listener, routes, stop, done));
        Ok(Self { address, store, events, tasks, stop_listening, drained })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Takes no more requests, finishes those in flight, stores the queued writes, and closes the store.
    pub async fn shutdown(self) {
        drop(self.stop_listening);
        if tokio::time::timeout(DRAIN_TIMEOUT, self.drained).await.is_err() {
            tracing::warn!("stopping with requests still in flight");
        }
        self.tasks.shutdown().await;
        self.events.shutdown().await;
        self.store.close().await;
    }
}

async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let failed =
        |error| Error::new(ErrorKind::FailedPrecondition, format!("cannot listen on {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    Ok((listener, bound))
}

/// Serves until `stop` is dropped, and drops `_done` when the last connection has closed.
async fn listen(
    listener: TcpListener,
    routes: routes::Front,
    stop: oneshot::Receiver<()>,
    _done: oneshot::Sender<()>,
) {
    let served = tonic::transport::Server::builder()
        .accept_http1(true)
        .initial_stream_window_size(2 << 20)
        .initial_connection_window_size(16 << 20)
        .max_frame_size(256 << 10)
        .max_concurrent_streams(4_096)
        .http2_keepalive_interval(Some(Duration::from_secs(60)))
        .serve_with_incoming_shutdown(routes, TcpIncoming::from(listener).with_nodelay(Some(true)), async {
            let _ = stop.await;
        });
    if let Err(error) = served.await {
        tracing::error!(%error, "the listener failed");
    }
}

async fn watch_health(health: HealthReporter, events: Arc<Events>, env: Env) {
    let mut reported = true;
    loop {
        env.sleep(HEALTH_INTERVAL).await;
        if events.is_ready() != reported {
            reported = !reported;
            report_health(&health, reported).await;
        }
    }
}

async fn report_health(health: &HealthReporter, is_ready: bool) {
    let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
    for service in [""].into_iter().chain(grpc::SERVICES) {
        health.set_service_status(service, status).await;
    }
}
