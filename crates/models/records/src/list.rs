//! Reading many records from the store: a group in key order, a whole namespace, or a group into the cache.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use unskew_base::format::{PageToken, Record};
use unskew_base::gate::Tally;
use unskew_base::{Error, Result};
use unskew_cluster::Key;
use unskew_store::{Partition, Position, Query, Span};

use crate::service::RecordsNode;
use crate::stored::{self, GROUPED};
use crate::{Found, Namespace, Slot};

const PAGE_RECORDS: usize = 10_000;
pub(crate) const PAGE_BYTES: usize = 2 << 20;
/// Values may be large, so a query's rows are counted from the sizes seen so far.
const FIRST_ROWS: usize = 16;
pub(crate) const PARTITIONS_AT_ONCE: usize = 16;
const PREFETCH_RECORDS: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct RecordPage {
    pub records: Vec<(Key, Found)>,
    /// Empty after the last page.
    pub next_page_token: String,
}

/// Some of a namespace's keys that have no group, among which may be markers and expired ones.
#[derive(Clone, Debug, Default)]
pub struct Walk {
    pub slots: Vec<(Key, Slot)>,
    /// Where to go on. `None` is the only sign of the end.
    pub next: Option<Partition>,
}

/// The last record of a page.
#[derive(Clone, PartialEq, Message)]
struct Token {
    #[prost(bytes = "bytes", tag = "1")]
    last: Bytes,
    #[prost(bool, tag = "2")]
    is_of_group: bool,
}

impl Record for Token {
    const NAME: &'static str = "page token";
}

impl PageToken for Token {}

fn parse_token(token: &str, namespace: &str, group: &str) -> Result<Option<Key>> {
    Token::from_text(token, "this listing", |token| {
        let last = Key::parse(&token.last).filter(|_| token.is_of_group != group.is_empty());
        last.filter(|last| last.namespace() == namespace && (group.is_empty() || last.group() == group))
    })
}

const RECORDS: Span = Span::times(0, 1);

/// Rows of one partition, and whether more follow them.
type PartitionRows = (Vec<(Key, Slot)>, bool);

impl RecordsNode {
    /// An empty `group` stands for every record of the namespace.
    pub async fn list(
        &self,
        namespace: &Arc<Namespace>,
        group: &str,
        size: usize,
        token: &str,
    ) -> Result<RecordPage> {
        Error::at_most("group", group.len(), Key::MAX_BYTES, "bytes")?;
        Error::at_most("pageSize", size, PAGE_RECORDS, "records")?;
        let size = if size == 0 { 1_000 } else { size };
        let last = parse_token(token, &namespace.name, group)?;
        let memory = &self.backend.store.gate().tally();
        let (slots, next) = match group {
            "" => self.next_of_all(namespace, last, size, memory).await?,
            _ => {
                let (slots, more) = self
                    .run_after(namespace, &Partition::new(group, 0, GROUPED), last.as_ref(), size, memory)
                    .await?;
                let next = slots.last().filter(|_| more).map(|(key, _)| key.clone());
                (slots, next)
            }
        };
        let now = self.backend.env.now();
        let mut records = Vec::new();
        for (key, slot) in slots {
            match slot.found(now) {
                Ok(Some(found)) => records.push((key, found)),
                _ if slot.content().is_none() => self.purge_later(namespace, &key),
                _ => {}
            }
        }
        let token = next.map(|last| Token { last: last.bytes().clone(), is_of_group: !group.is_empty() });
        Ok(RecordPage { records, next_page_token: token.map(|token| token.to_text()).unwrap_or_default() })
    }

    async fn next_of_all(
        &self,
        namespace: &Arc<Namespace>,
        last: Option<Key>,
        size: usize,
        memory: &Tally,
    ) -> Result<(Vec<(Key, Slot)>, Option<Key>)> {
        let after = last.as_ref().map(stored::partition);
        let page =
            self.next_in_use(namespace, after.clone(), size, |key| self.purge_later(namespace, key)).await?;
        let unfinished =
            after.filter(|partition| partition.lane == GROUPED).map(|partition| (partition, last, None));
        let begun = page.found.into_iter().map(|(partition, record)| (partition, None, record));
        let runs = unfinished.into_iter().chain(begun);
        let read = |(partition, last, record): (Partition, Option<Key>, Option<(Key, Slot)>)| async move {
            match record {
                Some(record) => {
                    memory.add_regardless(record.1.bytes());
                    Ok((vec![record], false))
                }
                None => self.run_after(namespace, &partition, last.as_ref(), size, memory).await,
            }
        };
        let mut runs = stream::iter(runs).map(read).buffered(PARTITIONS_AT_ONCE);
        let mut slots = Vec::new();
        let mut bytes = 0;
        while let Some((run, more)) = runs.try_next().await? {
            let count = run.len();
            for (index, (key, slot)) in run.into_iter().enumerate() {
                bytes += key.bytes().len() + slot.bytes();
                slots.push((key.clone(), slot));
                if slots.len() >= size || bytes >= PAGE_BYTES || (more && index + 1 == count) {
                    return Ok((slots, Some(key)));
                }
            }
        }
        // The greatest name, so that a group which is done is not read again.
        let end = Position::new(0, vec![u8::MAX; Key::MAX_BYTES]);
        Ok((slots, page.next.map(|partition| stored::key_at(&namespace.name, &partition, &end)).transpose()?))
    }

    async fn run_after(
        &self,
        namespace: &Namespace,
        partition: &Partition,
        last: Option<&Key>,
        most: usize,
        memory: &Tally,
    ) -> Result<PartitionRows> {
        let start = last.map_or(RECORDS.start, |last| stored::position(last).successor());
        self.run(namespace, partition, Span { start, ..RECORDS }, most, memory).await
    }

    /// It ends early, after at least one row, where `memory` has no room.
    async fn run(
        &self,
        namespace: &Namespace,
        partition: &Partition,
        span: Span,
        most: usize,
        memory: &Tally,
    ) -> Result<PartitionRows> {
        let query = Query::new(&namespace.table, partition.clone());
        let mut scan =
            self.backend.scan(Query { span, rows: FIRST_ROWS.min(most), bytes: PAGE_BYTES, ..query });
        let mut slots = Vec::new();
        let mut bytes = 0;
        while let Some(rows) = scan.next().await? {
            for row in rows {
                if slots.len() >= most || bytes >= PAGE_BYTES {
                    return Ok((slots, true));
                }
                if slots.is_empty() {
                    memory.add_regardless(row.size());
                } else if !memory.try_add(row.size()) {
                    return Ok((slots, true));
                }
                bytes += row.size();
                let key = stored::key_at(&namespace.name, partition, &row.position)?;
                let mut slot = Slot::listed(&row)?;
                if slot.intent().is_some() {
                    slot = self.fetch(namespace, &key).await?;
                }
                slots.push((key, slot));
            }
            // One row more than fits tells whether there is more.
            scan.set_rows((PAGE_BYTES * slots.len() / bytes.max(1)).min(most + 1 - slots.len()).max(1));
        }
        Ok((slots, false))
    }

    /// Reads each page twice: first for the keys, whose tickets must be older than the values that are kept.
    pub async fn prefetch(&self, namespace: &Namespace, group: &str) -> Result<u64> {
        let partition = Partition::new(group, 0, GROUPED);
        let mut last = None;
        let mut seen = 0;
        let mut kept = 0;
        loop {
            let memory = &self.backend.store.gate().tally();
            let (keys, more) =
                self.run_after(namespace, &partition, last.as_ref(), PAGE_RECORDS, memory).await?;
            let now = self.backend.env.instant();
            let reserve = |(key, _): &(Key, Slot)| {
                Some(self.cache.reserve(key, self.policy(namespace, key, now)?, now))
            };
            let tickets: Vec<_> = keys.iter().filter_map(reserve).collect();
            let again = self.run_after(namespace, &partition, last.as_ref(), keys.len().max(1), memory).await;
            let mut slots: HashMap<_, _> =
                again.iter().flat_map(|(slots, _)| slots.iter().cloned()).collect();
            for ticket in tickets {
                let slot = slots.remove(&ticket.key);
                kept += u64::from(self.cache.settle(ticket, slot));
            }
            again?;
            seen += keys.len();
            last = keys.into_iter().next_back().map(|(key, _)| key);
            if !more || seen >= PREFETCH_RECORDS {
                return Ok(kept);
            }
        }
    }
}
