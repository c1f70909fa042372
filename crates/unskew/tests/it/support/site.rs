//! A store that one test has to itself.
//!
//! Any server of a keyspace may take on any of its splits, so tests that watch or kill a splitter cannot share one.

use std::sync::Arc;

use scylla::client::session_builder::SessionBuilder;
use unskew_base::Env;
use unskew_store::testing::{TestStore, unique};
use unskew_store::{CqlLocation, Location, Store};

use super::Server;

pub struct Site {
    pub location: Location,
    _store: TestStore,
}

impl Site {
    pub async fn new() -> Self {
        let store = TestStore::new().await;
        let mut location = store.location();
        if let Location::Cql(cql) = &mut location {
            cql.keyspace.truncate(32);
            cql.keyspace = unique(&cql.keyspace);
        }
        Self { location, _store: store }
    }

    /// A store that several servers can use at once.
    pub async fn shared() -> Self {
        let site = Self::new().await;
        assert!(
            matches!(site.location, Location::Cql(_)),
            "set UNSKEW_TEST_STORE, or run `cargo xtask test-cassandra`"
        );
        site
    }

    /// A server whose splits are not throttled.
    pub async fn serve(&self) -> Server {
        self.serve_at_duty("1").await
    }

    pub async fn serve_at_duty(&self, duty: &str) -> Server {
        Server::start(&self.location, &["--split-duty", duty]).await
    }

    pub async fn open(&self) -> Arc<dyn Store> {
        unskew_store::open(&self.location, &Env::system()).await.unwrap()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let Location::Cql(location) = self.location.clone() else { return };
        let removal = std::thread::spawn(move || drop_keyspace(&location)).join();
        if !matches!(removal, Ok(Ok(()))) {
            eprintln!("{} is left behind: {removal:?}", self.location);
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn drop_keyspace(location: &CqlLocation) -> anyhow::Result<()> {
    let session =
        SessionBuilder::new().known_nodes(&location.hosts).fetch_schema_metadata(false).build().await?;
    session.query_unpaged(format!("DROP KEYSPACE IF EXISTS \"{}\"", location.keyspace), ()).await?;
    Ok(())
}
