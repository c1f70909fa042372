//! The `Cluster` service.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tonic::Request;
use unskew_base::{Error, Result, TtlCache};
use unskew_catalog::VALIDITY;
use unskew_cluster::{HotKey, KeyKind, Member, REMEMBERED, State, View};
use unskew_proto::v1;
use unskew_records::Invalidation;

use super::convert::timestamp;
use super::{Answer, answer};
use crate::guard::may_read;
use crate::node::LocalNode;
use crate::routing::Traffic;

/// The members are told of without the store, should that be slow.
const PATIENCE: Duration = Duration::from_millis(300);

pub(super) struct ClusterHandler {
    node: Arc<LocalNode>,
    traffic: Arc<Traffic>,
    record_owners: TtlCache<(), BTreeMap<String, u32>>,
}

impl ClusterHandler {
    pub fn new(node: Arc<LocalNode>, traffic: Arc<Traffic>) -> Self {
        Self { record_owners: TtlCache::new(node.backend.env.clone(), 64, VALIDITY), node, traffic }
    }

    async fn describe(&self) -> v1::ListMembersResponse {
        let listed = async {
            let namespaces = self.node.records.namespaces().list().await?;
            Ok(namespaces
                .iter()
                .map(|namespace| (namespace.name.clone(), namespace.settings.owners))
                .collect())
        };
        let record_owners = tokio::time::timeout(PATIENCE, self.record_owners.get(&(), listed)).await;
        let view = self.node.cluster.view();
        v1::ListMembersResponse {
            members: view.members.iter().map(|member| member_message(member, &view)).collect(),
            record_owners: record_owners.ok().and_then(Result::ok).unwrap_or_default(),
            widened: view.widened.iter().copied().collect(),
            store_version: self.node.backend.store_version(),
        }
    }
}

#[tonic::async_trait]
impl v1::cluster_server::Cluster for ClusterHandler {
    async fn members(&self, request: Request<v1::ListMembersRequest>) -> Answer<v1::ListMembersResponse> {
        let mut members = self.describe().await;
        members.record_owners.retain(|namespace, _| may_read(&request, namespace));
        Ok(members.into())
    }

    async fn set_weight(&self, request: Request<v1::SetWeightRequest>) -> Answer<v1::ListMembersResponse> {
        let v1::SetWeightRequest { address, weight } = request.get_ref();
        answer(async {
            self.node.cluster.set_weight(address, *weight).await?;
            Ok(self.describe().await)
        })
        .await
    }

    async fn hot_keys(&self, request: Request<v1::HotKeysRequest>) -> Answer<v1::HotKeysResponse> {
        let v1::HotKeysRequest { namespace, limit } = request.get_ref();
        answer(async {
            Error::at_most("limit", *limit as usize, REMEMBERED, "keys")?;
            let hottest = self.node.cluster.hottest().await?;
            let view = self.node.cluster.view();
            let wanted =
                hottest.iter().filter(|hot| namespace.is_empty() || hot.key.namespace() == namespace);
            let limit = if *limit == 0 { 20 } else { *limit as usize };
            let shown = super::erased::without_erased(&self.node, wanted.collect(), limit).await?;
            Ok(v1::HotKeysResponse { keys: shown.into_iter().map(|hot| hot_message(hot, &view)).collect() })
        })
        .await
    }

    async fn stats(&self, _: Request<v1::NodeStatsRequest>) -> Answer<v1::NodeStats> {
        let node = &self.node;
        let cache = self.node.records.cache_counts();
        let coalesced = self.traffic.coalesce_counts(node);
        let kafka = node.peers.bus.as_ref().map(|bus| {
            let unskew_kafka::Counts { published, received, dropped, skipped, restarts } = bus.counts();
            v1::KafkaStats { listening: bus.is_listening(), published, received, dropped, skipped, restarts }
        });
        let stats = v1::NodeStats {
            coalescable_reads: coalesced.reads,
            coalesced_reads: coalesced.shared,
            forwarded: self.traffic.forwarded.load(Ordering::Relaxed),
            served_for_owner: self.traffic.served_for_owner.load(Ordering::Relaxed),
            cache_hits: cache.hits,
            cache_misses: cache.misses,
            cache_entries: cache.entries,
            cache_bytes: cache.bytes,
            prewarmed: node.prewarmed.load(Ordering::Relaxed),
            kafka,
        };
        Ok(stats.into())
    }

    async fn invalidate(&self, request: Request<v1::InvalidateRequest>) -> Answer<v1::InvalidateResponse> {
        let v1::InvalidateRequest { keys, everything } = request.into_inner();
        answer(async {
            let keys = keys.iter().map(|key| unskew_records::key(&key.namespace, &key.group, &key.key));
            self.node.records.invalidate(&Invalidation { keys: keys.collect::<Result<_>>()?, everything });
            Ok(v1::InvalidateResponse { incarnation: Some(self.node.cluster.incarnation()) })
        })
        .await
    }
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
    }
}

fn hot_message(HotKey { key, rate }: &HotKey, view: &View) -> v1::HotKey {
    let kind = match key.kind() {
        KeyKind::Series => v1::KeyKind::Series,
        KeyKind::Record => v1::KeyKind::Record,
        KeyKind::Set => v1::KeyKind::Set,
    };
    v1::HotKey {
        kind: kind.into(),
        namespace: key.namespace().into(),
        group: key.group().into(),
        key: String::from_utf8_lossy(key.name()).into(),
        reads_per_second: *rate,
        widened: view.widened.contains(&key.route()),
    }
}
