//! Refuses a backfill that could revive a deleted event.
//!
//! A node of store version 1 deletes by id without a trace. It creates the slice first, so only a slice from before
//! version 2 can have such deletes. There a backfill rests on the store's tombstones alone, and is refused unless all
//! of them are sure to be there: the namespace is no copy, and is younger than the store's memory of deletes, and
//! the bucket has never been sealed.

use std::collections::BTreeMap;
use std::fmt::Display;

use unskew_base::{Error, ErrorKind, Result, micros};
use unskew_catalog::Backend;

use super::batch::Batch;
use crate::keys;
use crate::layout::{Slice, Slices};
use crate::namespace::Namespace;

pub(super) async fn check_backfill(
    backend: &Backend,
    slices: &Slices,
    namespace: &Namespace,
    batch: &Batch,
) -> Result<()> {
    if namespace.settings.unsafe_backfill {
        return Ok(());
    }
    // The first event of each slice, and then of each table, stands for the others.
    let mut firsts = BTreeMap::new();
    for (index, (_, row)) in batch.events.iter().enumerate() {
        firsts.entry(namespace.slice_start(row.position.time)).or_insert(index);
    }
    let mut untraced = BTreeMap::new();
    for (start, index) in firsts {
        if let Some(Slice { traced: false, group, .. }) = slices.find(namespace, start).await? {
            untraced.entry(group).or_insert(index);
        }
    }
    for (group, index) in untraced {
        if let Some(cause) = why_deletes_are_lost(backend, namespace, group).await? {
            return Err(refusal(namespace, format_args!("events[{index}]"), cause));
        }
    }
    Ok(())
}

pub(super) fn refusal(namespace: &Namespace, field: impl Display, cause: &str) -> Error {
    let problem = format!(
        "{field}: a backfill could bring back a deleted event here, because an earlier version of \
         unskew left no trace of its deletes in this slice, and {cause}; write it as an ordinary event, \
         or accept that with `unskew namespace update {} --unsafe-backfill true`",
        namespace.name
    );
    Error::new(ErrorKind::FailedPrecondition, problem)
}

async fn why_deletes_are_lost(
    backend: &Backend,
    namespace: &Namespace,
    group: i64,
) -> Result<Option<&'static str>> {
    let store = &backend.store;
    let kept_for = store.keeps_deletes_for(&keys::events_table(&namespace.name, group)).await?;
    if kept_for.is_some_and(|kept_for| backend.env.now() - namespace.created >= micros(kept_for)) {
        return Ok(Some("the namespace is older than gc_grace_seconds"));
    }
    let checkpoint = keys::copy_checkpoint(&namespace.name);
    let table = unskew_catalog::Registers::table();
    let is_copy = store.get(&table, &checkpoint.partition, &checkpoint.position).await?.is_some();
    Ok(is_copy.then_some("the namespace is a copy"))
}
