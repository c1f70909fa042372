//! Accepts connections, and owns their tasks.

use std::io::Write;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;
use unskew_base::{Env, Instant};
use unskew_sets::Sets;
use unskew_store::Partition;

use crate::cursors::Cursors;
use crate::limits::DATABASES;
use crate::{Config, connection};

/// How long the commands in hand and their replies may take after the stop.
const GRACE: Duration = Duration::from_secs(10);
/// After a failed accept, which is mostly a lack of file descriptors.
const PAUSE: Duration = Duration::from_millis(100);

/// What all connections share.
pub struct Server {
    pub sets: Arc<Sets>,
    pub env: Env,
    pub config: Config,
    /// The names of the namespaces.
    pub databases: [String; DATABASES],
    pub cursors: Cursors,
    /// Where in each database the next `RANDOMKEY` looks.
    pub random_places: [Mutex<Option<Partition>>; DATABASES],
    /// For the one connection that may read a pipeline past its share of the memory.
    pub overdraft: Semaphore,
    pub connected: AtomicUsize,
    pub started: Instant,
    pub port: u16,
}

/// Serves until `stop`. Then it accepts nothing more, gives the commands in hand up to ten seconds, closes the
/// connections and returns.
pub async fn serve(
    listener: TcpListener,
    sets: Arc<Sets>,
    env: Env,
    config: Config,
    stop: impl Future<Output = ()> + Send,
) {
    let server =
        Arc::new(Server::new(sets, env, config, listener.local_addr().map_or(0, |address| address.port())));
    let mut stop = pin!(stop);
    let stopping = CancellationToken::new();
    let mut connections = JoinSet::new();
    let mut id = 0;
    loop {
        tokio::select! {
            biased;
            () = &mut stop => break,
            Some(ended) = connections.join_next() => note(ended),
            stream = accept(&listener, &server.env) => if connections.len() < server.config.connections
                && let Ok(slot) = server.config.slots.clone().try_acquire_owned()
            {
                id += 1;
                server.connected.store(connections.len() + 1, Ordering::Relaxed);
                let served = connection::run(server.clone(), stream, id, stopping.child_token());
                connections.spawn(served.map(|()| drop(slot)));
            } else {
                refuse(stream, &server.config);
            },
        }
        server.connected.store(connections.len(), Ordering::Relaxed);
    }
    drop(listener);
    stopping.cancel();
    finish(connections, &server.env).await;
}

impl Server {
    fn new(sets: Arc<Sets>, env: Env, config: Config, port: u16) -> Self {
        let name = |number| {
            if number == 0 { config.namespace.clone() } else { format!("{}-{number}", config.namespace) }
        };
        Self {
            databases: std::array::from_fn(name),
            cursors: Cursors::new(&env),
            random_places: Default::default(),
            overdraft: Semaphore::new(1),
            connected: AtomicUsize::new(0),
            started: env.instant(),
            sets,
            env,
            config,
            port,
        }
    }
}

async fn accept(listener: &TcpListener, env: &Env) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => tracing::warn!(%error, "could not accept a Redis connection"),
        }
        env.sleep(PAUSE).await;
    }
}

/// A new socket has room for one line, so this does not wait. A client that expects TLS could not read it.
fn refuse(stream: TcpStream, config: &Config) {
    if let (false, Ok(mut stream)) = (config.tls.is_on(), stream.into_std()) {
        drop(stream.write_all(b"-ERR max number of clients reached\r\n"));
    }
}

async fn finish(mut connections: JoinSet<()>, env: &Env) {
    let mut grace = pin!(env.sleep(GRACE));
    while !connections.is_empty() {
        tokio::select! {
            Some(ended) = connections.join_next() => note(ended),
            () = &mut grace => connections.shutdown().await,
        }
    }
}

fn note(ended: Result<(), JoinError>) {
    if ended.is_err() {
        tracing::error!("a Redis connection panicked");
    }
}
