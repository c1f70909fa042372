//! A keyspace made for one scenario, which the server and the direct client share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::statement::Consistency;
use unskew_base::Env;
use unskew_store::{CqlLocation, Location, Quorum};

use super::CqlRows;

/// Dropping a keyspace takes seconds for each table.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Keyspace {
    session: Arc<Session>,
    location: CqlLocation,
}

impl Keyspace {
    /// Connects, and picks a random name that starts like the given keyspace's. That one is never touched.
    pub async fn beside(given: &CqlLocation) -> Result<Keyspace> {
        let keyspace = format!("{:.24}_bench_{:016x}", given.keyspace.to_lowercase(), Env::system().random());
        let consistency = match given.quorum {
            Quorum::Local => Consistency::LocalQuorum,
            Quorum::Global => Consistency::Quorum,
        };
        let profile =
            ExecutionProfile::builder().consistency(consistency).request_timeout(Some(REQUEST_TIMEOUT));
        let mut builder = SessionBuilder::new()
            .known_nodes(&given.hosts)
            .keyspaces_to_fetch([&keyspace])
            .default_execution_profile_handle(profile.build().into_handle());
        if let Some(dc) = &given.dc {
            builder = builder.prefer_datacenter(dc.clone());
        }
        let session =
            builder.build().await.with_context(|| format!("cannot connect to {}", given.hosts.join(",")))?;
        Ok(Keyspace { session: session.into(), location: CqlLocation { keyspace, ..given.clone() } })
    }

    pub fn location(&self) -> Location {
        Location::Cql(self.location.clone())
    }

    pub async fn create(&self) -> Result<()> {
        let name = &self.location.keyspace;
        let nodes = self.session.get_cluster_state().get_nodes_info().len();
        let replicas = self.location.replication.map_or(nodes.min(3), |replicas| replicas.get().into());
        let replication = format!("{{'class': 'NetworkTopologyStrategy', 'replication_factor': {replicas}}}");
        let statement = format!("CREATE KEYSPACE \"{name}\" WITH replication = {replication}");
        self.session
            .query_unpaged(statement, ())
            .await
            .with_context(|| format!("cannot create the keyspace {name}"))?;
        Ok(())
    }

    pub async fn remove(&self) -> Result<()> {
        let name = &self.location.keyspace;
        let dropped = self.session.query_unpaged(format!("DROP KEYSPACE IF EXISTS \"{name}\""), ()).await;
        dropped.map(drop).with_context(|| format!("the keyspace {name} may be left behind"))
    }

    pub async fn rows(&self) -> Result<CqlRows> {
        CqlRows::create(self.session.clone(), &format!("\"{}\".direct", self.location.keyspace)).await
    }
}
