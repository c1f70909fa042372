//! What each namespace takes on disk: the store's figures for its tables, by their owners.

use std::collections::BTreeMap;
use std::sync::Arc;

use unskew_base::Result;
use unskew_base::access::{Right, Scope};
use unskew_base::gate::Class;
use unskew_catalog::{Definition, Namespaces};
use unskew_proto::{time, v1};
use unskew_store::{DiskUsage, Shape, Table};

use crate::call::Caller;
use crate::node::LocalNode;

/// The embedded engine reads everything to measure it, and spends a hundredth of its time on that at most.
const PAUSE_FACTOR: u32 = 100;

/// Each with the time at which its data expires, if it does.
type Tables = Vec<(Table, Option<i64>)>;

#[derive(Clone)]
pub(crate) struct Usage(Arc<v1::UsageReport>);

impl Usage {
    pub fn shown_to(&self, caller: &Caller) -> v1::UsageReport {
        let mut report = (*self.0).clone();
        report.namespaces.retain(|usage| caller.may_read(&usage.name));
        report.total_bytes.take_if(|_| !caller.grant().allows(Right::Read, Scope::Everything));
        report
    }
}

pub(crate) async fn measure_on_demand(node: Arc<LocalNode>) {
    let measure = || node.backend.work(Class::Background, "").run(measure(&node));
    node.usage.find_forever(&node.backend.env, PAUSE_FACTOR, measure).await;
}

async fn measure(node: &LocalNode) -> Result<Usage> {
    let events = node.events.namespaces().await?;
    let mut all = Vec::from_iter(events.iter().map(|events| (events.name.clone(), events.stored_tables())));
    all.extend(fixed_tables(node.records.namespaces(), |records| &records.name).await?);
    all.extend(fixed_tables(node.sets.namespaces(), |sets| &sets.name).await?);
    all.extend(fixed_tables(node.feeds.namespaces(), |feed| &feed.name).await?);
    let mut wholes = BTreeMap::<String, Tables>::new();
    for (name, tables) in all {
        let whole = name.split_once('/').map_or(&*name, |(whole, _)| whole);
        wholes.entry(whole.into()).or_default().extend(tables);
    }
    let disk = node.backend.store.disk_usage().await?;
    Ok(Usage(Arc::new(v1::UsageReport {
        namespaces: wholes.into_iter().map(|(name, tables)| add_up(name, tables, &disk)).collect(),
        total_bytes: Some(disk.total),
        method: disk.method,
        measure_time: Some(time::timestamp(node.backend.env.now())),
    })))
}

async fn fixed_tables<N: Definition>(
    kind: &Namespaces<N>,
    name: fn(&N) -> &str,
) -> Result<Vec<(String, Tables)>> {
    let owned = |namespace: Arc<N>| {
        (name(&namespace).to_owned(), namespace.tables().into_iter().map(|table| (table, None)).collect())
    };
    Ok(kind.list().await?.into_iter().map(owned).collect())
}

fn add_up(name: String, mut tables: Tables, disk: &DiskUsage) -> v1::NamespaceUsage {
    // A namespace of sets is one of records too.
    tables.sort_by(|a, b| a.0.name.cmp(&b.0.name));
    tables.dedup_by(|a, b| a.0 == b.0);
    let next = tables.iter().filter_map(|(_, expires)| *expires).min();
    let next_free_time = next.map(|next| time::timestamp(next.clamp(time::MIN_MICROS, time::MAX_MICROS)));
    let mut usage = v1::NamespaceUsage { name, next_free_time, ..Default::default() };
    for (table, expires) in tables {
        let bytes = disk.tables.get(&table.name).copied().unwrap_or(0);
        *if table.shape == Shape::Blobs { &mut usage.block_bytes } else { &mut usage.row_bytes } += bytes;
        if expires.is_some() && expires == next {
            usage.next_freed_bytes += bytes;
        }
        usage.tables.push(v1::TableUsage { name: table.name.to_string(), bytes });
    }
    usage
}
