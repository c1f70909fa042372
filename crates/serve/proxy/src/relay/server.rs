//! Accepts clients, and owns their tasks.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use unskew_base::{Env, Result, Tasks};

use super::kinds::PreparedKinds;
use super::nodes::Nodes;
use super::{Config, Layer, Mode, session};
use crate::topology::SchemaChanges;
use crate::transport::Budget;

/// How long the requests in hand and their answers may take after the stop.
const GRACE: Duration = Duration::from_secs(15);
/// After a failed accept, which is mostly a lack of file descriptors.
const PAUSE: Duration = Duration::from_millis(100);
/// For large requests, for large answers, and for all small ones together.
const BUDGET: usize = 32 << 20;

/// What all connections share.
pub struct Relay {
    pub(crate) config: Config,
    pub(crate) env: Env,
    pub(crate) nodes: Nodes,
    pub(crate) schema_changes: SchemaChanges,
    /// Those of the other nodes, once a sidecar has read the topology.
    pub(crate) sidecars: Mutex<Option<Vec<SocketAddr>>>,
    pub(crate) tasks: Tasks,
    pub(super) prepared: PreparedKinds,
    /// They are apart, so that requests cannot take the room that their own answers need.
    pub(super) request_budget: Budget,
    pub(super) answer_budget: Budget,
    /// What the open calls and the queued answers of all connections weigh.
    pub(super) load: AtomicUsize,
    connections: AtomicUsize,
    serving: AtomicBool,
}

impl Relay {
    /// Fails if the configuration is wrong, or if the database would take the proxy's role for every client's. A
    /// database that is down is no failure: the relay is not ready until it is up.
    pub fn start(config: Config, env: Env) -> BoxFuture<'static, Result<Arc<Self>>> {
        Box::pin(async move {
            let nodes = Nodes::new(&config, env.clone())?;
            nodes.check().await?;
            Ok(Arc::new(Self {
                config,
                env,
                nodes,
                schema_changes: SchemaChanges::default(),
                sidecars: Mutex::default(),
                tasks: Tasks::default(),
                prepared: PreparedKinds::new(),
                request_budget: Budget::new(BUDGET),
                answer_budget: Budget::new(BUDGET),
                load: AtomicUsize::new(0),
                connections: AtomicUsize::new(0),
                serving: AtomicBool::new(true),
            }))
        })
    }

    /// Serves until `stop`. Then it accepts nobody, answers the requests in hand, closes the connections and returns.
    pub fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        layer: Arc<dyn Layer>,
        stop: CancellationToken,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut sessions = JoinSet::new();
            tokio::select! {
                () = stop.cancelled() => {}
                () = self.accept(listener, &layer, &stop, &mut sessions) => {}
                () = self.nodes.watch() => {}
                () = self.config.tls.clone().reload_forever(self.env.clone()).then(|()| std::future::pending()) => {}
            }
            self.serving.store(false, Ordering::Relaxed);
            tokio::select! {
                () = async { while sessions.join_next().await.is_some() {} } => {}
                () = self.env.sleep(GRACE) => {}
            }
            sessions.shutdown().await;
            self.connections.store(0, Ordering::Relaxed);
            self.tasks.shutdown().await;
        })
    }

    /// Whether it takes clients, and a database node answers.
    pub fn is_ready(&self) -> bool {
        self.serving.load(Ordering::Relaxed) && self.nodes.any_is_up()
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Where the other proxies serve CQL, and perhaps this one. A sidecar knows none until a client has connected.
    pub fn proxies(&self) -> Option<Vec<SocketAddr>> {
        match &self.config.mode {
            Mode::Gateway { peers } => Some(peers.clone()),
            Mode::Sidecar { .. } => self.sidecars.lock().clone(),
        }
    }

    /// The clients that are connected.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    pub(super) fn is_overloaded(&self) -> bool {
        self.load.load(Ordering::Relaxed) > BUDGET
    }

    pub(super) fn lacks_memory(&self) -> bool {
        self.is_overloaded() || self.request_budget.is_exhausted() || self.answer_budget.is_exhausted()
    }

    async fn accept(
        self: &Arc<Self>,
        listener: TcpListener,
        layer: &Arc<dyn Layer>,
        stop: &CancellationToken,
        sessions: &mut JoinSet<()>,
    ) {
        let mut id = 0;
        loop {
            tokio::select! {
                biased;
                Some(ended) = sessions.join_next() => if ended.is_err() {
                    tracing::error!("a CQL connection panicked");
                },
                // One too many is closed at once, as the database does it.
                socket = self.next_client(&listener) => if sessions.len() < self.config.connections {
                    id += 1;
                    sessions.spawn(session::run(self.clone(), layer.clone(), socket, id, stop.child_token()));
                },
            }
            self.connections.store(sessions.len(), Ordering::Relaxed);
        }
    }

    async fn next_client(&self, listener: &TcpListener) -> TcpStream {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => return socket,
                Err(error) => tracing::warn!(%error, "could not accept a CQL connection"),
            }
            self.env.sleep(PAUSE).await;
        }
    }
}
