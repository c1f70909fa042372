//! Listing the series of a namespace: the directory's partitions, less those with no live event.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::{Partition, Position};

use super::erased::ErasureCheck;
use super::memory;
use super::token::{self, Fingerprint, Token};
use crate::keys;
use crate::namespace::Namespace;

const CONCURRENT_CHECKS: usize = 32;
/// How many series one page may find empty before it returns short.
const MAX_SKIPPED: usize = 10_000;
const MAX_BYTES: usize = 2 << 20;
/// What a name takes in memory beyond its bytes.
const NAME_OVERHEAD: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct SeriesPage {
    pub series: Vec<Arc<str>>,
    pub next_page_token: String,
}

pub(super) async fn list(
    backend: &Backend,
    erasure: &ErasureCheck,
    namespace: &Arc<Namespace>,
    page_size: usize,
    page_token: &str,
) -> Result<SeriesPage> {
    let query = Fingerprint::default().text("series").number(namespace.id).finish();
    let mut after = Token::parse(page_token, query)?.map(partition_of).transpose()?;
    let mut series = Vec::<Arc<str>>::new();
    let mut skipped = 0;
    let mut memory = memory::for_page(&backend.store.gate().current());
    loop {
        let count = (page_size - series.len()).min(1_000);
        let page = backend.store.partitions(&namespace.directory, after.as_ref(), count).await?;
        // The store has spent a page's time on deleted series.
        let is_empty = page.partitions.is_empty();
        let listed =
            page.partitions.into_iter().filter(|partition| *partition == keys::directory(&partition.key));
        let checks: Vec<_> = listed.map(|partition| if_live(erasure, namespace, partition.key)).collect();
        for checked in stream::iter(checks).buffered(CONCURRENT_CHECKS).try_collect::<Vec<_>>().await? {
            skipped += usize::from(checked.is_none());
            series.extend(checked);
        }
        after = page.next;
        let bytes: usize = series.iter().map(|series| series.len()).sum();
        let is_full = series.len() >= page_size
            || bytes >= MAX_BYTES
            || !memory.has_room_at(bytes + NAME_OVERHEAD * series.len());
        if after.is_none() || is_full || is_empty || skipped >= MAX_SKIPPED {
            // A token spells its partition, which must not be that of a deleted series where it can be helped.
            let after = after.map(|next| series.last().map_or(next, keys::directory));
            let token = |next: Partition| Token {
                position: Position::new(0, next.key.to_string()),
                number: next.lane as u64,
            };
            return Ok(SeriesPage {
                series,
                next_page_token: after.map(|next| token(next).encode(query)).unwrap_or_default(),
            });
        }
    }
}

fn partition_of(token: Token) -> Result<Partition> {
    let series = str::from_utf8(&token.position.id).ok().filter(|series| !series.is_empty());
    Ok(Partition::new(series.ok_or_else(token::malformed)?, 0, token.number as i32))
}

/// A blocked series is listed unread, unless it was deleted from.
async fn if_live(
    erasure: &ErasureCheck,
    namespace: &Arc<Namespace>,
    series: Arc<str>,
) -> Result<Option<Arc<str>>> {
    let is_listed = match namespace.is_blocked(&series) {
        true => !erasure.is_erased(namespace, &series).await?,
        false => erasure.has_live_event(namespace, &series).await?,
    };
    Ok(is_listed.then_some(series))
}
