//! The leading partitions of all proxies, added up.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use unskew_base::{Error, Result};
use unskew_proto::v1::{Partition, PartitionOrder, PartitionsRequest, PartitionsResponse};
use unskew_proxy::partitions::{Measure, Tally};

use super::Admin;
use crate::call::Caller;

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 1_000;
/// Each proxy gives this many more than are wanted, since a partition can lead in the sum and on no proxy.
const MARGIN: usize = 200;

pub(super) async fn list(
    admin: Arc<Admin>,
    caller: Caller,
    request: PartitionsRequest,
) -> Result<PartitionsResponse> {
    let order = measure(request.order)?;
    let limit = if request.limit == 0 { DEFAULT_LIMIT } else { request.limit as usize };
    Error::at_most("limit", limit, MAX_LIMIT, "partitions")?;
    if caller.is_forwarded {
        return Ok(own(admin, order, limit).await);
    }
    let wider = (limit + MARGIN).min(MAX_LIMIT);
    let request = PartitionsRequest { limit: wider as u32, ..request };
    let (mut answers, failed_peers) = admin.peers.ask("/unskew.v1.Proxy/Partitions", &request).await;
    let mut response = own(admin, order, wider).await;
    answers.retain(|answer: &PartitionsResponse| answer.incarnation != response.incarnation);
    answers.sort_by_key(|answer| answer.incarnation);
    answers.dedup_by_key(|answer| answer.incarnation);
    response.proxies += answers.len() as u32;
    response.partitions.extend(answers.into_iter().flat_map(|answer| answer.partitions));
    Ok(PartitionsResponse { partitions: add_up(response.partitions, order, limit), failed_peers, ..response })
}

fn measure(order: i32) -> Result<Measure> {
    Ok(match PartitionOrder::try_from(order).map_err(|_| Error::invalid("order", "is not known"))? {
        PartitionOrder::Unspecified | PartitionOrder::Reads => Measure::Reads,
        PartitionOrder::Writes => Measure::Writes,
        PartitionOrder::Bytes => Measure::Bytes,
        PartitionOrder::Rows => Measure::Rows,
        PartitionOrder::Time => Measure::Micros,
        PartitionOrder::Tombstones => Measure::TombstoneWarnings,
        PartitionOrder::Failures => Measure::Failures,
    })
}

async fn own(admin: Arc<Admin>, order: Measure, limit: usize) -> PartitionsResponse {
    let env = admin.env.clone();
    let list = move || PartitionsResponse {
        partitions: admin
            .protection
            .sketch()
            .top(order, limit)
            .into_iter()
            .map(|it| partition(it, &admin))
            .collect(),
        proxies: 1,
        failed_peers: Vec::new(),
        is_watching_only: !admin.protection.is_on(),
        incarnation: admin.incarnation,
    };
    env.compute(list).await
}

fn partition(tally: Tally, admin: &Admin) -> Partition {
    let figures = tally.figures;
    Partition {
        advice: tally.advice(admin.relay.config()).unwrap_or_default(),
        keyspace: tally.table.id.keyspace.to_string(),
        table: tally.table.id.table.to_string(),
        key: tally.key,
        is_key_cut: tally.is_key_cut,
        reads_per_second: tally.reads_per_second,
        writes_per_second: tally.writes_per_second,
        reads: figures[Measure::Reads],
        writes: figures[Measure::Writes],
        bytes: figures[Measure::Bytes],
        rows: figures[Measure::Rows],
        seconds: figures[Measure::Micros] as f64 / 1e6,
        tombstone_warnings: figures[Measure::TombstoneWarnings],
        failures: figures[Measure::Failures],
        shared_reads: figures[Measure::Shared],
        overloaded_reads: figures[Measure::Overloaded],
        blocked_requests: figures[Measure::Blocked],
    }
}

fn add_up(all: Vec<Partition>, order: Measure, limit: usize) -> Vec<Partition> {
    let mut sums = BTreeMap::new();
    for partition in all {
        match sums.entry((partition.keyspace.clone(), partition.table.clone(), partition.key.clone())) {
            Entry::Vacant(place) => _ = place.insert(partition),
            Entry::Occupied(sum) => add(sum.into_mut(), partition),
        }
    }
    let mut sums: Vec<_> = sums.into_values().collect();
    sums.sort_by_key(|sum| std::cmp::Reverse((amount(sum, order), sum.reads.saturating_add(sum.writes))));
    sums.truncate(limit);
    sums
}

fn add(sum: &mut Partition, other: Partition) {
    sum.reads_per_second += other.reads_per_second;
    sum.writes_per_second += other.writes_per_second;
    sum.seconds += other.seconds;
    for (count, more) in [
        (&mut sum.reads, other.reads),
        (&mut sum.writes, other.writes),
        (&mut sum.bytes, other.bytes),
        (&mut sum.rows, other.rows),
        (&mut sum.tombstone_warnings, other.tombstone_warnings),
        (&mut sum.failures, other.failures),
        (&mut sum.shared_reads, other.shared_reads),
        (&mut sum.overloaded_reads, other.overloaded_reads),
        (&mut sum.blocked_requests, other.blocked_requests),
    ] {
        *count = count.saturating_add(more);
    }
    if sum.advice.is_empty() {
        sum.advice = other.advice;
    }
}

fn amount(partition: &Partition, order: Measure) -> u64 {
    match order {
        Measure::Reads => partition.reads,
        Measure::Writes => partition.writes,
        Measure::Bytes => partition.bytes,
        Measure::Rows => partition.rows,
        Measure::Micros => (partition.seconds * 1e6) as u64,
        Measure::TombstoneWarnings => partition.tombstone_warnings,
        Measure::Failures => partition.failures,
        Measure::Shared => partition.shared_reads,
        Measure::Overloaded => partition.overloaded_reads,
        Measure::Blocked => partition.blocked_requests,
    }
}
