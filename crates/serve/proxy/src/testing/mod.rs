//! A mock [`Database`], a [`Proxy`] before it, and a [`Client`] that speaks in envelopes.

mod client;
mod database;
mod system;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use unskew_base::Env;

pub use client::Client;
pub use database::{Database, PASSWORD, PASSWORD_AUTHENTICATOR, Received, State as DatabaseState};
pub use system::MockNode;

use crate::relay::Config;
use crate::wire::{Cursor, Envelope, Metadata, Outcome, Put, Response, Rows, Version};
use crate::{Layer, PassThrough, Relay};

pub struct Proxy {
    pub address: SocketAddr,
    pub relay: Arc<Relay>,
    pub stop: CancellationToken,
    pub serving: JoinHandle<()>,
}

impl Proxy {
    pub async fn before(database: &Database) -> Self {
        Self::start(database.config(), Arc::new(PassThrough)).await
    }

    pub async fn start(config: Config, layer: Arc<dyn Layer>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let relay = Relay::start(config, Env::system()).await.unwrap();
        let stop = CancellationToken::new();
        let serving = tokio::spawn(relay.clone().serve(listener, layer, stop.clone()));
        Self { address, relay, stop, serving }
    }

    /// In version 4, with no compression and no login.
    pub async fn client(&self) -> Client {
        Client::start(self.address, Version::V4, None).await
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

/// Fails the test, where it would hang.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), work).await.expect("it takes too long")
}

/// Whether `work` is still waiting after a moment.
pub async fn waits<T>(work: impl Future<Output = T>) -> bool {
    tokio::time::timeout(Duration::from_millis(150), work).await.is_err()
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    soon(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

pub type Row = Vec<Option<Vec<u8>>>;

/// An answer whose columns are all blobs. `table` is `KEYSPACE.TABLE`.
pub fn rows(version: Version, table: &str, columns: &[&str], rows: &[Row]) -> Envelope {
    let mut specs = Vec::new();
    table.split('.').for_each(|name| specs.put_string(name));
    for name in columns {
        specs.put_string(name);
        specs.put_u16(0x0003);
    }
    let mut cells = Vec::new();
    rows.iter().flatten().for_each(|cell| cells.put_cell(cell.as_deref()));
    let metadata =
        Metadata { column_count: columns.len(), one_table: true, specs: &specs, ..Default::default() };
    Envelope::rows(version, &Rows { metadata, count: rows.len(), cells: &cells }, &[])
}

/// One row of one cell.
pub fn cell(version: Version, value: &[u8]) -> Envelope {
    rows(version, "ks.t", &["v"], &[vec![Some(value.into())]])
}

pub fn outcome(answer: &Envelope) -> Outcome<'_> {
    Response::parse(answer).unwrap().outcome
}

pub fn rows_of(answer: &Envelope) -> Vec<Row> {
    let Outcome::Rows(rows) = outcome(answer) else { panic!("no rows, but {:?}", error_of(answer)) };
    let cells = |row: Result<_, _>| {
        let mut row = Cursor(row.unwrap());
        (0..rows.metadata.column_count).map(|_| row.bytes().unwrap().map(Vec::from)).collect()
    };
    rows.iter().map(cells).collect()
}

pub fn cell_of(answer: &Envelope) -> Vec<u8> {
    rows_of(answer).remove(0).remove(0).unwrap()
}

pub fn error_of(answer: &Envelope) -> Option<(i32, &str)> {
    let Outcome::Error(failure) = outcome(answer) else { return None };
    Some((failure.code, failure.message))
}

pub fn code_of(answer: &Envelope) -> Option<i32> {
    error_of(answer).map(|(code, _)| code)
}
