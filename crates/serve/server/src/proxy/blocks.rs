//! The methods for blocks, and their spread to the peers.
//!
//! Two proxies exchange all their blocks: around each change, at a start, and every few seconds. So one that was away
//! catches up from any other.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::Result;
use unskew_proto::time;
use unskew_proto::v1::block_changes::Change;
use unskew_proto::v1::{self, BlockChanges, PeerFailure};
use unskew_proxy::protect::{BlockRecord, Blocks, PartitionName};

use super::Admin;

const EXCHANGE_EVERY: Duration = Duration::from_secs(5);

pub(super) async fn block(
    admin: Arc<Admin>,
    request: v1::BlockPartitionRequest,
) -> Result<v1::BlockPartitionResponse> {
    let v1::BlockPartitionRequest { keyspace, table, key } = request;
    let name = PartitionName { keyspace, table, key };
    admin.protection.read_tables_of([&name]).await;
    let (record, failed_peers) = change(&admin, |blocks| blocks.block(name)).await?;
    Ok(v1::BlockPartitionResponse { block: Some(blocked(admin.protection.blocks(), record)), failed_peers })
}

pub(super) async fn unblock(
    admin: Arc<Admin>,
    request: v1::UnblockPartitionRequest,
) -> Result<v1::UnblockPartitionResponse> {
    let v1::UnblockPartitionRequest { keyspace, table, key } = request;
    let name = PartitionName { keyspace, table, key };
    let (was_blocked, failed_peers) = change(&admin, move |blocks| blocks.unblock(&name)).await?;
    Ok(v1::UnblockPartitionResponse { was_blocked, failed_peers })
}

pub(super) async fn list(admin: Arc<Admin>, _: v1::ListBlocksRequest) -> Result<v1::ListBlocksResponse> {
    let in_force = |blocks: &Blocks| {
        let records = blocks.records().into_iter().filter(|record| !record.is_lifted);
        records.map(|record| blocked(blocks, record)).collect()
    };
    Ok(v1::ListBlocksResponse { blocks: with_blocks(&admin, in_force).await })
}

pub(super) async fn exchange(admin: Arc<Admin>, theirs: BlockChanges) -> Result<BlockChanges> {
    merge(&admin, records(theirs)).await?;
    Ok(with_blocks(&admin, changes).await)
}

async fn merge(admin: &Admin, theirs: Vec<BlockRecord>) -> Result<()> {
    let in_force: Vec<_> =
        theirs.iter().filter(|record| !record.is_lifted).map(|record| &record.name).collect();
    admin.protection.read_tables_of(in_force).await;
    with_blocks(admin, |blocks| blocks.merge(theirs)).await
}

pub(super) async fn exchange_forever(admin: Arc<Admin>) {
    loop {
        admin.env.sleep(admin.env.jitter(EXCHANGE_EVERY)).await;
        exchange_with_peers(&admin).await;
    }
}

pub(super) async fn exchange_with_peers(admin: &Admin) -> Vec<PeerFailure> {
    let own = with_blocks(admin, changes).await;
    let (theirs, failures) = admin.peers.ask("/unskew.v1.Proxy/ExchangeBlocks", &own).await;
    if let Err(error) = merge(admin, theirs.into_iter().flat_map(records).collect()).await {
        tracing::error!(%error, "the blocks of the other proxies could not be stored");
    }
    failures
}

/// The exchange before makes the change later than any that a peer has, whatever the clocks say.
async fn change<T: Send + 'static>(
    admin: &Admin,
    apply: impl FnOnce(&Blocks) -> Result<T> + Send + 'static,
) -> Result<(T, Vec<PeerFailure>)> {
    exchange_with_peers(admin).await;
    let outcome = with_blocks(admin, apply).await?;
    Ok((outcome, exchange_with_peers(admin).await))
}

/// It may wait for the disk.
async fn with_blocks<T: Send + 'static>(
    admin: &Admin,
    work: impl FnOnce(&Blocks) -> T + Send + 'static,
) -> T {
    let blocks = admin.protection.blocks().clone();
    admin.env.compute(move || work(&blocks)).await
}

fn blocked(blocks: &Blocks, record: BlockRecord) -> v1::BlockedPartition {
    let warning = match blocks.resolve(&record.name) {
        None => "the database has no such table, or this proxy has had no client on whose connection to ask"
            .into(),
        Some(Err(error)) => error.message,
        Some(Ok(_)) => String::new(),
    };
    let block_time = Some(time::timestamp(record.changed.clamp(time::MIN_MICROS, time::MAX_MICROS)));
    let PartitionName { keyspace, table, key } = record.name;
    v1::BlockedPartition { keyspace, table, key, block_time, warning }
}

fn changes(blocks: &Blocks) -> BlockChanges {
    let change = |BlockRecord { name: PartitionName { keyspace, table, key }, changed, is_lifted }| Change {
        keyspace,
        table,
        key,
        changed,
        is_lifted,
    };
    BlockChanges { changes: blocks.records().into_iter().map(change).collect() }
}

fn records(changes: BlockChanges) -> Vec<BlockRecord> {
    let record = |Change { keyspace, table, key, changed, is_lifted }| BlockRecord {
        name: PartitionName { keyspace, table, key },
        changed,
        is_lifted,
    };
    changes.changes.into_iter().map(record).collect()
}
