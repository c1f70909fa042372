//! The `Cluster` service.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use unskew_base::{Result, TtlCache};
use unskew_catalog::VALIDITY;
use unskew_cluster::{FailedCall, Member, State, View};
use unskew_proto::v1;
use unskew_records::Invalidation;

use super::convert::timestamp;
use crate::call::Caller;
use crate::methods::Handlers;
use crate::node::LocalNode;

/// The members are told of without the store, should that be slow.
const STORE_TIMEOUT: Duration = Duration::from_millis(300);

struct ClusterApi {
    node: Arc<LocalNode>,
    record_owners: TtlCache<(), BTreeMap<String, u32>>,
}

impl ClusterApi {
    fn new(node: Arc<LocalNode>) -> Self {
        Self { record_owners: TtlCache::new(node.backend.env.clone(), 64, VALIDITY), node }
    }

    async fn describe(&self) -> v1::ListMembersResponse {
        let listed = async {
            let namespaces = self.node.records.namespaces().list().await?;
            Ok(namespaces
                .iter()
                .map(|namespace| (namespace.name.clone(), namespace.settings.owners))
                .collect())
        };
        let record_owners = tokio::time::timeout(STORE_TIMEOUT, self.record_owners.get(&(), listed)).await;
        let view = self.node.cluster.view();
        v1::ListMembersResponse {
            members: view.members.iter().map(|member| member_message(member, &view)).collect(),
            record_owners: record_owners.ok().and_then(Result::ok).unwrap_or_default(),
            widened: view.widened.iter().copied().collect(),
            store_version: self.node.backend.store_version(),
        }
    }
}

pub(super) fn register(handlers: &mut Handlers, node: &Arc<LocalNode>) {
    let api = Arc::new(ClusterApi::new(node.clone()));
    handlers.unary_with_caller("Cluster/Members", &api, members);
    handlers.unary("Cluster/SetWeight", &api, set_weight);
    handlers.unary("Cluster/HotKeys", node, super::hot_keys::list);
    handlers.unary("Cluster/Stats", &api, stats);
    handlers.unary("Cluster/Invalidate", &api, invalidate);
}

async fn members(
    api: Arc<ClusterApi>,
    caller: Caller,
    _: v1::ListMembersRequest,
) -> Result<v1::ListMembersResponse> {
    let mut members = api.describe().await;
    members.record_owners.retain(|namespace, _| caller.may_read(namespace));
    Ok(members)
}

async fn set_weight(api: Arc<ClusterApi>, request: v1::SetWeightRequest) -> Result<v1::ListMembersResponse> {
    let v1::SetWeightRequest { address, weight } = &request;
    api.node.cluster.set_weight(address, *weight).await?;
    Ok(api.describe().await)
}

async fn stats(api: Arc<ClusterApi>, _: v1::NodeStatsRequest) -> Result<v1::NodeStats> {
    let node = &api.node;
    let cache = node.records.cache_counts();
    let coalesced = node.router.coalesce_counts();
    let kafka = node.peers.bus.as_ref().map(|bus| {
        let unskew_kafka::Counts { published, received, dropped, skipped, restarts } = bus.counts();
        v1::KafkaStats { listening: bus.is_listening(), published, received, dropped, skipped, restarts }
    });
    Ok(v1::NodeStats {
        coalescable_reads: coalesced.reads,
        coalesced_reads: coalesced.shared,
        forwarded: node.router.forwarded.load(Ordering::Relaxed),
        served_for_owner: node.router.served_for_owner.load(Ordering::Relaxed),
        cache_hits: cache.hits,
        cache_misses: cache.misses,
        cache_entries: cache.entries,
        cache_bytes: cache.bytes,
        prewarmed: node.prewarmed.load(Ordering::Relaxed),
        kafka,
    })
}

async fn invalidate(api: Arc<ClusterApi>, request: v1::InvalidateRequest) -> Result<v1::InvalidateResponse> {
    let v1::InvalidateRequest { keys, everything } = request;
    let keys = keys.iter().map(|key| unskew_records::key(&key.namespace, &key.group, &key.key));
    api.node.records.invalidate(&Invalidation { keys: keys.collect::<Result<_>>()?, everything });
    Ok(v1::InvalidateResponse { incarnation: Some(api.node.cluster.incarnation()) })
}

fn member_message(member: &Member, view: &View) -> v1::Member {
    let state = match member.state {
        _ if member.is_outdated => v1::MemberState::Outdated,
        _ if member.is_late => v1::MemberState::Late,
        State::Starting => v1::MemberState::Starting,
        State::Serving => v1::MemberState::Serving,
        State::Draining | State::Left => v1::MemberState::Draining,
    };
    let neighbours = view.members.iter().filter(|other| other.data_centre == member.data_centre);
    let total: f64 = neighbours.map(|other| other.routing_weight).sum();
    let failed =
        |call: &FailedCall| v1::FailedCall { address: call.address.clone(), cause: call.cause.clone() };
    v1::Member {
        address: member.address.to_string(),
        state: state.into(),
        weight: member.weight,
        routing_weight: member.routing_weight,
        share: if total > 0.0 { member.routing_weight / total } else { 0.0 },
        data_centre: member.data_centre.to_string(),
        start_time: timestamp(member.started),
        is_self: member.is_self,
        store_version: member.store_version,
        is_unreachable: member.is_unreachable,
        cannot_call: member
            .cannot_call
            .iter()
            .filter(|call| view.member(&call.address).is_some())
            .map(failed)
            .collect(),
    }
}
