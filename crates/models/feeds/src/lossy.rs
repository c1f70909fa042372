//! Lossy timelines: an account that follows more than the limit gets the share `limit / follows` of their posts.
//!
//! A hash of post and follower decides, so a retry decides the same. The counts of such accounts are stored in one
//! partition whenever they change, and each node holds a copy, so that fan-out reads nothing for each follower.
//!
//! With a count that is or was past the limit goes a note that the timeline must be rebuilt once it is within it.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use unskew_base::format::Record;
use unskew_base::{Instant, Result};
use unskew_sets::Bitmap;
use unskew_store::{MAX_PICKS, Position, Query, Row, Stamp};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Side;
use crate::feed::{Feed, gather};
use crate::stored::{self, FollowCount, Rebuild};

const REFRESH_INTERVAL: Duration = Duration::from_secs(30);
/// Every node has seen a count this long after it was stored.
pub(crate) const NOTICED_WITHIN: Duration = Duration::from_secs(35);
/// Accounts beyond so many get every post.
const MOST_ACCOUNTS: usize = 1_000_000;

#[derive(Clone)]
pub(crate) struct Shares {
    read: Instant,
    limit: u64,
    /// Of the accounts that are past the limit.
    follows: Arc<HashMap<u64, u64>>,
}

impl Shares {
    pub fn keeps(&self, follower: u64, reference: &Row) -> bool {
        self.follows.get(&follower).is_none_or(|follows| {
            let post = xxh3_64_with_seed(&reference.position.id, reference.position.time as u64);
            xxh3_64_with_seed(&follower.to_be_bytes(), post) % follows < self.limit
        })
    }

    fn set(&mut self, account: u64, follows: u64) {
        let all = Arc::make_mut(&mut self.follows);
        all.remove(&account);
        if follows > self.limit && all.len() < MOST_ACCOUNTS {
            all.insert(account, follows);
        }
    }
}

impl Feed {
    fn lossy_limit(&self) -> u64 {
        self.namespace.settings.lossy_after_follows.into()
    }

    pub fn is_lossy(&self, following: &Bitmap) -> bool {
        following.len() > self.lossy_limit()
    }

    /// At most `lossyAfterFollows` of `authors`, chosen by a hash, so that following everyone does not make a read dear.
    pub fn sample(&self, account: u64, mut authors: Vec<u64>) -> Vec<u64> {
        let most = self.lossy_limit() as usize;
        if authors.len() > most {
            authors
                .select_nth_unstable_by_key(most, |author| xxh3_64_with_seed(&author.to_be_bytes(), account));
            authors.truncate(most);
        }
        authors
    }

    /// As they were at most [`REFRESH_INTERVAL`] ago, with this node's changes since.
    pub async fn shares(&self) -> Result<Shares> {
        let mut held = self.state.shares.lock().await;
        let now = self.node.backend.env.instant();
        let limit = self.lossy_limit();
        if let Some(shares) =
            held.as_ref().filter(|held| held.limit == limit && now < held.read + REFRESH_INTERVAL)
        {
            return Ok(shares.clone());
        }
        let mut shares = Shares { read: now, limit, follows: Arc::default() };
        let mut scan = self.node.backend.scan(Query::new(&self.namespace.timelines, stored::counts()));
        while let Some(rows) = scan.next().await? {
            for row in rows {
                shares.set(row.position.time as u64, FollowCount::from_bytes(&row.value)?.follows);
            }
        }
        Ok(held.insert(shares).clone())
    }

    /// Stores the counts that matter, of accounts and how many each follows. They were read after `stamp` was taken,
    /// so the write that wins has seen the changes of all that lose.
    pub async fn store_counts(
        &self,
        counts: Vec<(u64, u64)>,
        may_have_fallen: bool,
        stamp: Stamp,
    ) -> Result<()> {
        let (mut changed, under): (Vec<_>, Vec<_>) =
            counts.into_iter().partition(|(_, follows)| *follows > self.lossy_limit());
        let mut thinned: Vec<_> = changed.iter().map(|(account, _)| *account).collect();
        if may_have_fallen {
            let lookups = under.chunks(MAX_PICKS).map(|counts| self.already_stored(counts)).collect();
            for (count, before) in gather(lookups, 4).await?.into_iter().flatten() {
                changed.push(count);
                thinned.extend((before > self.lossy_limit()).then_some(count.0));
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let row =
            |&(account, follows): &(u64, u64)| stored::numbered(account as i64, &FollowCount { follows });
        let note =
            |account| (stored::upkeep(account), vec![stored::numbered(stored::REBUILD, &Rebuild::OWED)]);
        self.write(stamp, thinned.into_iter().map(note).collect()).await?;
        self.write(stamp, vec![(stored::counts(), changed.iter().map(row).collect())]).await?;
        if let Some(shares) = &mut *self.state.shares.lock().await {
            changed.into_iter().for_each(|(account, follows)| shares.set(account, follows));
        }
        Ok(())
    }

    /// Those of `counts` whose accounts have one stored, each with that one.
    async fn already_stored(&self, counts: &[(u64, u64)]) -> Result<Vec<((u64, u64), u64)>> {
        let positions: Vec<_> = counts.iter().map(|(account, _)| Position::at(*account as i64)).collect();
        let rows =
            self.node.backend.store.pick(&self.namespace.timelines, &stored::counts(), &positions).await?;
        let mut found = Vec::new();
        for row in rows {
            let before = FollowCount::from_bytes(&row.value)?.follows;
            let count = counts.iter().find(|(account, _)| *account == row.position.time as u64);
            found.extend(count.map(|count| (*count, before)));
        }
        Ok(found)
    }

    /// Mends a count that two nodes wrote in the wrong order, their clocks being apart.
    pub async fn correct_count(&self, account: u64, follows: u64, stamp: Stamp) -> Result<()> {
        let held = self.shares().await?.follows.get(&account).copied();
        if held == Some(follows).filter(|follows| *follows > self.lossy_limit()) {
            return Ok(());
        }
        self.store_counts(vec![(account, follows)], true, stamp).await
    }

    /// Walks all accounts for those that are past the limit.
    pub async fn recount(&self) -> Result<()> {
        let mut after = None;
        loop {
            let stamp = self.stamp()?;
            let page = self.node.sets.keys(&self.state.graph, after.as_ref(), 256).await?;
            let accounts: Vec<_> =
                page.entries.iter().filter_map(|(key, _)| stored::follower_in(key.name())).collect();
            let count = |account| async move {
                Ok((account, self.node.sets.count(&self.side(Side::Following, account)?).await?))
            };
            let counts = gather(accounts.into_iter().map(count).collect(), 16).await?;
            self.store_counts(counts, false, stamp).await?;
            after = page.next;
            if after.is_none() {
                return Ok(());
            }
        }
    }
}
