//! Removing whole tables: those whose slices have all expired, and those of a deleted namespace.
//!
//! An expired table is first closed, which raises the namespace's floor past it for good. After a grace period, in
//! which reads and writes that began earlier come to an end, one node drops it, and deletes its directory entries
//! and registers by range. Every step can be repeated, so any node finishes what another began.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::{Error, Result, micros};
use unskew_catalog::{Entry, Kind};
use unskew_store::Span;

use super::{Body, Namespace, TableGroup};
use crate::keys;
use crate::node::Node;

const INTERVAL: Duration = Duration::from_secs(5);
/// For so many rounds, a deletion is left to the node that took the request.
const PATIENT_ROUNDS: u32 = 1;
const LONGEST_GRACE: Duration = Duration::from_secs(600);
const SHORTEST_GRACE: Duration = Duration::from_secs(10);
/// How long other nodes leave a closed table to the one that began to drop it.
const CLAIM: Duration = Duration::from_secs(600);

pub(crate) async fn delete(node: &Node, name: &str) -> Result<()> {
    let entry = node.namespaces.catalog.mark_deleting(name).await;
    node.namespaces.cache.invalidate();
    finish_deleting(node, &entry?).await.map_err(Error::uncertain)
}

async fn finish_deleting(node: &Node, entry: &Entry) -> Result<()> {
    let namespace = Namespace::parse(entry)?;
    node.backend.outlast_caches(2).await;
    for group in &namespace.groups {
        drop_tables(node, &namespace, group).await?;
    }
    node.backend.store.drop_table(&namespace.directory).await?;
    discard_registers(node, &namespace, &Span::ALL).await?;
    node.splits.copies.forget(&namespace, None);
    node.namespaces.catalog.remove(entry).await
}

pub(crate) async fn tend_forever(node: Arc<Node>) {
    let node = &*node;
    let live = |entry: Entry| async move { tend(node, &entry).await };
    let deleted = |entry: Entry| async move { finish_deleting(node, &entry).await };
    node.namespaces.catalog.tend_forever(Kind::Events, INTERVAL, PATIENT_ROUNDS, live, deleted).await;
}

async fn tend(node: &Node, entry: &Entry) -> Result<()> {
    let namespace = Namespace::parse(entry)?;
    // Its creator may have died before the directory existed.
    if namespace.groups.is_empty() && node.env().now() > namespace.created + micros(INTERVAL) {
        node.namespaces.ensure_table(&namespace, &namespace.directory, None).await?;
    }
    apply_retention(node, entry).await
}

async fn apply_retention(node: &Node, entry: &Entry) -> Result<()> {
    let now = node.env().now();
    let seen = Body::of(entry)?;
    let mut trial = seen.clone();
    close_and_claim(&mut trial, now);
    if trial == seen {
        return Ok(());
    }
    // A node whose clock is wrong must not decide what has expired.
    node.backend.stamper.stamp()?;
    let (name, id) = (&entry.name, Some(entry.id));
    let (namespace, claimed) =
        node.namespaces.change(name, id, |body| Ok(close_and_claim(body, now))).await?;
    if claimed.is_empty() {
        return Ok(());
    }
    for group in &claimed {
        drop_tables(node, &namespace, group).await?;
    }
    let gone = Span::times(i64::MIN, claimed.iter().map(|group| group.last_end).max().unwrap_or(i64::MIN));
    trim_directory(node, &namespace, &gone).await?;
    discard_registers(node, &namespace, &gone).await?;
    let forget = |body: &mut Body| {
        body.groups.retain(|group| claimed.iter().all(|gone| gone.id != group.id));
        Ok(())
    };
    node.namespaces.change(name, id, forget).await?;
    tracing::info!(namespace = name, tables = claimed.len(), "dropped expired tables");
    Ok(())
}

/// Closes the groups that have expired, and returns those whose grace is over.
fn close_and_claim(body: &mut Body, now: i64) -> Vec<TableGroup> {
    let retention = body.settings.retention;
    let grace = (retention / 8).clamp(micros(SHORTEST_GRACE), micros(LONGEST_GRACE));
    let mut claimed = Vec::new();
    for group in &mut body.groups {
        match group.drop_after {
            None if retention > 0 && group.last_end <= now - retention => {
                group.drop_after = Some(now + grace);
                body.floor = body.floor.max(Some(group.last_end));
            }
            Some(due) if due <= now => {
                group.drop_after = Some(now + micros(CLAIM));
                claimed.push(group.clone());
            }
            _ => {}
        }
    }
    claimed
}

async fn drop_tables(node: &Node, namespace: &Namespace, group: &TableGroup) -> Result<()> {
    node.backend.store.drop_table(&keys::events_table(&namespace.name, group.id)).await?;
    Ok(node.backend.store.drop_table(&keys::splits_table(&namespace.name, group.id)).await?)
}

async fn trim_directory(node: &Node, namespace: &Namespace, gone: &Span) -> Result<()> {
    let (store, table) = (&node.backend.store, &namespace.directory);
    let mut after = None;
    loop {
        let page = store.partitions(table, after.as_ref(), 256).await?;
        let stamp = node.backend.stamper.stamp()?;
        let trim = |partition| async move { store.delete_span(table, stamp, &partition, gone).await };
        stream::iter(page.partitions).map(Ok).try_for_each_concurrent(16, trim).await?;
        after = page.next;
        if after.is_none() {
            return Ok(());
        }
    }
}

async fn discard_registers(node: &Node, namespace: &Namespace, gone: &Span) -> Result<()> {
    let (registers, stamper) = (&node.backend.registers, &node.backend.stamper);
    for lane in 0..keys::REGISTRY_LANES {
        registers.discard(stamper, &keys::registry(namespace.id, lane), gone).await?;
    }
    crate::sizing::forget(node, namespace, gone).await?;
    registers.discard(stamper, &keys::slices(namespace.id), gone).await
}
