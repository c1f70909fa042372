//! Connects to the cluster and settles which data centre is the local one.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use scylla::client::PoolSize;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::NewSessionError;
use scylla::policies::host_filter::HostFilter;
use scylla::policies::load_balancing::DefaultPolicy;
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::statement::{Consistency, SerialConsistency};

use super::link::REQUEST_TIMEOUT;
use crate::{CqlLocation, Quorum, Result, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Cassandra counts as one shard. With two connections, a small reply need not wait behind a large one.
const CONNECTIONS_PER_SHARD: NonZeroUsize = NonZeroUsize::new(2).unwrap();
/// A frozen or cut-off node closes no connection. One that leaves a ping unanswered for as long as Cassandra waits
/// for a replica loses them, so its requests end and later ones go elsewhere.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// The driver warns of a second or less.
const PING_EVERY: Duration = Duration::from_millis(1_100);

/// Of ordinary reads, and of writes unless they go to each data centre.
pub fn consistency(quorum: Quorum) -> Consistency {
    match quorum {
        Quorum::Each | Quorum::Local => Consistency::LocalQuorum,
        Quorum::Global => Consistency::Quorum,
    }
}

/// A session, and the data centre that it prefers.
pub fn connect(location: &CqlLocation) -> BoxFuture<'_, Result<(Session, String)>> {
    connect_with(location, None)
}

/// As [`connect`], to the nodes that `filter` accepts.
pub fn connect_with(
    location: &CqlLocation,
    filter: Option<Arc<dyn HostFilter>>,
) -> BoxFuture<'_, Result<(Session, String)>> {
    Box::pin(async move {
        let profile = ExecutionProfile::builder()
            .consistency(consistency(location.quorum))
            .serial_consistency(Some(SerialConsistency::Serial))
            .retry_policy(Arc::new(FallthroughRetryPolicy::new()))
            .request_timeout(Some(REQUEST_TIMEOUT));
        let mut handle = profile.clone().build().into_handle();
        let mut builder = SessionBuilder::new()
            .known_nodes(&location.hosts)
            .default_execution_profile_handle(handle.clone())
            .pool_size(PoolSize::PerShard(CONNECTIONS_PER_SHARD))
            .keepalive_interval(PING_EVERY)
            .keepalive_timeout(PING_TIMEOUT)
            .keyspaces_to_fetch([&location.keyspace])
            .fetch_full_schema_metadata(false)
            .auto_await_schema_agreement(false)
            .schema_agreement_interval(Duration::from_millis(50))
            .schema_agreement_timeout(Duration::from_secs(10));
        builder.config.host_filter = filter;
        let builder = location.security.apply(builder).map_err(|error| StoreError::Refused(error.message))?;
        let unreachable = |cause: String| {
            StoreError::Unavailable(format!("no connection to {}: {cause}", location.hosts.join(", ")))
        };
        let session = tokio::time::timeout(CONNECT_TIMEOUT, build_session(builder))
            .await
            .map_err(|_| unreachable(format!("no answer in {} s", CONNECT_TIMEOUT.as_secs())))?
            .map_err(|error| unreachable(error.to_string()))?;
        let dc = local_dc(&session, location).await?;
        let routing = DefaultPolicy::builder().prefer_datacenter(dc.clone()).token_aware(true).build();
        handle.map_to_another_profile(profile.load_balancing_policy(routing).build());
        Ok((session, dc))
    })
}

/// The driver's tasks are compiled wherever a session is built, so everyone builds theirs here.
pub fn build_session(builder: SessionBuilder) -> BoxFuture<'static, Result<Session, NewSessionError>> {
    Box::pin(async move { builder.build().await })
}

/// The number of nodes that own tokens, in each data centre that has any. Other nodes hold no data.
pub fn data_centres(session: &Session) -> BTreeMap<String, usize> {
    let mut sizes = BTreeMap::new();
    let cluster = session.get_cluster_state();
    let owners = cluster.replica_locator().unique_nodes_in_global_ring();
    for dc in owners.iter().filter_map(|node| node.datacenter.clone()) {
        *sizes.entry(dc).or_default() += 1;
    }
    sizes
}

async fn local_dc(session: &Session, location: &CqlLocation) -> Result<String> {
    let known: Vec<_> = data_centres(session).into_keys().collect();
    let refuse =
        |problem: &str| StoreError::Refused(format!("{problem}; the cluster has {}", known.join(", ")));
    match (&location.dc, known.as_slice()) {
        (Some(dc), _) if known.contains(dc) => Ok(dc.clone()),
        (Some(dc), _) => Err(refuse(&format!("there is no data centre {dc:?}"))),
        (None, [only]) => Ok(only.clone()),
        (None, _) => {
            let mut named = data_centres_of(session, &location.hosts).await;
            let only = named.pop_first().filter(|_| named.is_empty());
            only.ok_or_else(|| refuse("the hosts do not tell the local data centre, so add ?dc=NAME"))
        }
    }
}

async fn data_centres_of(session: &Session, hosts: &[String]) -> BTreeSet<String> {
    let mut addresses = Vec::new();
    for host in hosts {
        addresses
            .extend(tokio::net::lookup_host(host).await.into_iter().flatten().map(|address| address.ip()));
    }
    let cluster = session.get_cluster_state();
    let named = cluster.get_nodes_info().iter().filter(|node| addresses.contains(&node.address.ip()));
    named.filter_map(|node| node.datacenter.clone()).collect()
}
