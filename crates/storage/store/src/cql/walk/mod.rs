//! Walks a table's partitions in the order of their tokens, and gets past deleted rows.
//!
//! Cassandra counts the tombstones of a whole query, and a deleted partition adds to the count and nothing to the
//! page. So a walk asks for a range of tokens at a time, which shrinks when a query fails and grows while they are
//! quick. A narrow range that still fails has its tombstones in a few partitions, whose keys are not known. There the
//! positions are cut as a [`Scan`](crate::Scan) cuts them, and any live row gives its partition away.
//!
//! A page must end in time even where nothing is alive, and callers resume from a partition, not from a token. So an
//! empty page ends at a bookmark: a made-up partition whose token lies in what was found empty.

mod ring;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use unskew_base::Env;

pub use self::ring::{Tokens, token};
use self::ring::{bookmark, order};
use crate::scan::{MAX_FAILURES_IN_A_ROW, PIECES, cuts};
use crate::{Partition, Result, Span, StoreError};

pub const WHOLE_RING: u64 = u64::MAX;
/// A 65,536th of the ring. Deleted partitions that fail a range so narrow would number billions.
const NARROW: u64 = 1 << 48;
/// More partitions than ever share one token.
const TIES: usize = 1_000;
/// After a quicker query the range doubles, and after one that is `SLOW` it halves.
const QUICK: Duration = Duration::from_millis(200);
const SLOW: Duration = Duration::from_secs(2);
/// A page that has taken this long ends, though it is not full.
const PAGE_TIME: Duration = Duration::from_secs(2);

/// The first partitions of some range, each with what was read of its last row.
pub struct Listing<T> {
    pub found: Vec<(Partition, T)>,
    /// Where to go on, if the range may have more.
    pub next: Option<Partition>,
}

pub trait Lister: Sync {
    type Item: Send;

    /// One query for up to `limit` of the partitions that have a live row in `span`.
    fn list(
        &self,
        tokens: &Tokens,
        span: &Span,
        limit: usize,
    ) -> impl Future<Output = Result<Listing<Self::Item>>> + Send;
}

pub struct Walk<'a, L> {
    pub lister: &'a L,
    pub env: &'a Env,
    /// How many tokens the next query covers. It is worth keeping for the table's next page.
    pub width: u64,
}

impl<L: Lister> Walk<'_, L> {
    /// Tokens may be equal. So the partitions that share the token of `after` and follow it come first.
    pub async fn page(&mut self, after: Option<&Partition>, limit: usize) -> Result<Listing<L::Item>> {
        let mut found = Vec::new();
        if let Some(after) = after {
            found = self.list_in_pieces(&Tokens::Of(after.clone()), TIES).await?.found;
            found.retain(|(tie, _)| order(tie) > order(after));
        }
        if found.len() >= limit {
            found.truncate(limit);
            return Ok(Listing { next: last_of(&found), found });
        }
        let mut later = self.beyond(after, limit - found.len()).await?;
        found.append(&mut later.found);
        Ok(Listing { found, next: later.next })
    }

    /// The partitions whose tokens are greater than that of `after`.
    async fn beyond(&mut self, after: Option<&Partition>, limit: usize) -> Result<Listing<L::Item>> {
        let began = self.env.instant();
        let origin = after.map_or(i64::MIN, token);
        let mut reached = origin;
        let mut found = Vec::new();
        loop {
            let end = reached.saturating_add_unsigned(self.width);
            let tokens = match (reached == origin && self.width == WHOLE_RING, after) {
                (true, None) => Tokens::All,
                (true, Some(after)) => Tokens::After(after.clone()),
                (false, _) => Tokens::Between(reached, end),
            };
            let Some(mut part) = self.step(&tokens, end.abs_diff(reached), limit - found.len()).await? else {
                continue;
            };
            found.append(&mut part.found);
            if part.next.is_some() || end == i64::MAX {
                return Ok(Listing { found, next: part.next });
            }
            reached = end;
            if (found.len() >= limit || self.env.instant() - began >= PAGE_TIME)
                && let Some(next) = last_of(&found).or_else(|| bookmark(origin, reached))
            {
                return Ok(Listing { found, next: Some(next) });
            }
        }
    }

    /// Lists a range, and sets the width of the next. `None` asks for a narrower one instead.
    async fn step(&mut self, tokens: &Tokens, width: u64, limit: usize) -> Result<Option<Listing<L::Item>>> {
        let sent = self.env.instant();
        let outcome = match width <= NARROW {
            true => self.list_in_pieces(tokens, limit).await,
            false => self.lister.list(tokens, &Span::ALL, limit).await,
        };
        let took = self.env.instant() - sent;
        let narrower = (width / PIECES as u64).max(1);
        self.width = match &outcome {
            Err(StoreError::Tombstones(_)) => narrower,
            // Tombstones that are due for compaction are not counted, and can make a query time out.
            Err(StoreError::Unavailable(_)) if took >= SLOW => narrower.max(NARROW),
            Err(StoreError::Refused(_)) => WHOLE_RING,
            Ok(_) if took < QUICK => self.width.saturating_mul(2),
            Ok(_) if took >= SLOW && matches!(tokens, Tokens::Between(..)) => (self.width / 2).max(NARROW),
            _ => self.width,
        };
        match outcome {
            Err(StoreError::Tombstones(_)) if width > 1 => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Goes from the greatest positions down, so that a partition is first met at its last row.
    async fn list_in_pieces(&self, tokens: &Tokens, limit: usize) -> Result<Listing<L::Item>> {
        let mut pieces = vec![Span::ALL];
        let mut listings = Vec::new();
        let mut failures = 0;
        while let Some(span) = pieces.pop() {
            match self.lister.list(tokens, &span, limit).await {
                Ok(listing) => {
                    failures = 0;
                    listings.push(listing);
                }
                Err(error @ StoreError::Tombstones(_)) => {
                    failures += 1;
                    let cuts = cuts(&span);
                    if cuts.is_empty() || failures >= MAX_FAILURES_IN_A_ROW {
                        return Err(error);
                    }
                    let starts = [span.start].into_iter().chain(cuts.clone());
                    let ends = cuts.into_iter().chain([span.end]);
                    pieces.extend(starts.zip(ends).map(|(start, end)| Span { start, end }));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(merge(listings, limit))
    }
}

/// The partitions of several listings of one range, as far as all of those reach.
fn merge<T>(listings: Vec<Listing<T>>, limit: usize) -> Listing<T> {
    let horizon = listings.iter().filter_map(|listing| listing.next.as_ref().map(order)).min();
    let mut all = BTreeMap::new();
    for (partition, item) in listings.into_iter().flat_map(|listing| listing.found) {
        all.entry(order(&partition)).or_insert((partition, item));
    }
    let has_more = horizon.is_some() || all.len() > limit;
    all.retain(|place, _| horizon.as_ref().is_none_or(|horizon| place <= horizon));
    let found: Vec<_> = all.into_values().take(limit).collect();
    Listing { next: last_of(&found).filter(|_| has_more), found }
}

pub fn last_of<T>(found: &[(Partition, T)]) -> Option<Partition> {
    found.last().map(|(partition, _)| partition.clone())
}
