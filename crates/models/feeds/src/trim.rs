//! Keeping a timeline at about its length, with no read for each delivery and no tombstone for each reference.
//!
//! A node counts down its deliveries to each timeline, and trims it after half a length of them. A countdown that it
//! does not remember starts at random, so restarts and a full table change the spacing of trims but not their rate.
//!
//! A trim deletes everything older than the newest `timelineLength` references with one range, which covers all the
//! earlier ranges. It first writes a *cut* at the end of that range, with a stamp that is no lower. So whatever races
//! with it, a delete is in force only together with its cut, and nothing is missing above a shelf's highest cut. A home
//! timeline's cut is also stored as its *floor*, where pages stop, so none steps over deleted rows.
//!
//! A home timeline's cut tells a refresh when the last of the deleted references arrived. So the trim also reads the old
//! posts that have arrived below the floor, and its delete spares the deliveries that may still be in flight.
//!
//! References that are dated ahead of the clock are not looked at, so they neither count nor go.

use foldhash::HashMap;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use unskew_base::format::Record;
use unskew_base::{Result, micros};
use unskew_store::{Order, Partition, Position, Query, Row, Span, Stamp};

use crate::feed::Feed;
use crate::read::refresh::OVERLAP;
use crate::stored::{self, Floor, Rebuild, Reference, Shelf};
use crate::{Side, limits};

const COUNTDOWNS: usize = 400_000;
const AT_ONCE: usize = 16;
/// References to authors that are no longer followed do not count, until there are this many lengths in all.
const MOST_LENGTHS: usize = 4;

pub(crate) struct Trimmer {
    /// By the namespace's id too.
    countdowns: Mutex<HashMap<(i64, Shelf), u32>>,
    turns: Semaphore,
}

impl Default for Trimmer {
    fn default() -> Self {
        Self { countdowns: Mutex::default(), turns: Semaphore::new(AT_ONCE) }
    }
}

impl Feed {
    /// Counts what was written, and trims the shelves whose time has come. One that fails is trimmed the next time.
    pub async fn trim_where_due(&self, written: &[(Shelf, Vec<Row>)]) {
        let trim = |shelf| async move {
            let _turn = self.node.trimmer.turns.acquire().await;
            let outcome = match shelf {
                Shelf::Home(account) => Box::pin(self.trim_home(account)).await,
                Shelf::Merged(author) => Box::pin(self.trim_merged(author)).await,
            };
            if let Err(error) = outcome {
                tracing::debug!(namespace = self.namespace.name, %error, "could not trim a timeline");
            }
        };
        join_all(self.count_down(written).into_iter().map(trim)).await;
    }

    fn count_down(&self, written: &[(Shelf, Vec<Row>)]) -> Vec<Shelf> {
        let period = self.namespace.settings.timeline_length.div_ceil(2);
        let mut countdowns = self.node.trimmer.countdowns.lock();
        let mut due = Vec::new();
        if countdowns.len() >= COUNTDOWNS {
            countdowns.clear();
        }
        for (shelf, rows) in written {
            let at_random = || 1 + (self.node.backend.env.random() % u64::from(period)) as u32;
            let left = countdowns.entry((self.namespace.id, *shelf)).or_insert_with(at_random);
            *left = period.min(*left).saturating_sub(rows.len() as u32);
            if *left == 0 {
                *left = period;
                due.push(*shelf);
            }
        }
        due
    }

    pub fn length(&self) -> usize {
        self.namespace.settings.timeline_length as usize
    }

    async fn trim_home(&self, account: u64) -> Result<()> {
        // Stamped before anything is read, so it loses to the deliveries and rebuilds that it did not see.
        let stamp = self.stamp()?;
        let shelf = Shelf::Home(account);
        let upkeep = self.upkeep(account).await?;
        let most = MOST_LENGTHS * self.length();
        let rows = self.newest(shelf, Span::times(i64::MIN, self.node.backend.env.now()), most + 1).await?;
        let start = upkeep.start();
        let shown = &rows[..rows.partition_point(|row| row.position >= start)];
        let kept = self.kept_at_home(account, shown, stamp).await?;
        // Old posts may have arrived below a floor that stays.
        let Some(last) = shown.get(kept).map(|row| &row.position).or(upkeep.floor.as_ref()) else {
            return Ok(());
        };
        let position = stored::cut_above(last);
        let removed = &rows[rows.partition_point(|row| row.position > position)..];
        let has_seen_all = rows.len() <= most && !upkeep.lacks_cut(&rows);
        let delivered = if has_seen_all { last_arrival(removed, upkeep.generation.stamp)? } else { stamp.0 };
        let floor = Floor { is_unverified: upkeep.is_unverified, ..self.floor_at(&position) };
        let mut marks = vec![stored::numbered(stored::FLOOR, &floor)];
        marks.extend(upkeep.is_floor_void.then(|| stored::numbered(stored::REBUILD, &Rebuild::OWED)));
        let cut = stored::cut(position.clone(), delivered);
        self.write(stamp, vec![(shelf.partition(), vec![cut]), (stored::upkeep(account), marks)]).await?;
        let accounted_for = Stamp(delivered.clamp(stamp.0 - micros(OVERLAP), stamp.0));
        self.delete_below(&shelf.partition(), position, accounted_for).await
    }

    /// How many of `rows`, which are newest first, stay.
    async fn kept_at_home(&self, account: u64, rows: &[Row], stamp: Stamp) -> Result<usize> {
        let whole = above_cut(rows).min(MOST_LENGTHS * self.length());
        if whole <= self.length() {
            return Ok(whole);
        }
        let following = self.node.sets.bitmap(&self.side(Side::Following, account)?).await?;
        self.correct_count(account, following.len(), stamp).await?;
        let mut shown = 0;
        for (index, row) in rows[..whole].iter().enumerate() {
            let author = Reference::from_bytes(&row.value)?.author;
            shown += usize::from(author == account || following.contains(author));
            if shown == self.length() {
                return Ok(index + 1);
            }
        }
        Ok(whole)
    }

    async fn trim_merged(&self, author: u64) -> Result<()> {
        let stamp = self.stamp()?;
        let shelf = Shelf::Merged(author);
        let past = Span::times(i64::MIN, self.node.backend.env.now());
        let rows = self.newest(shelf, past, self.length() + 1).await?;
        if let Some(first_removed) = rows.get(above_cut(&rows).min(self.length())) {
            let position = stored::cut_above(&first_removed.position);
            self.write(stamp, vec![(shelf.partition(), vec![stored::cut(position.clone(), 0)])]).await?;
            self.delete_below(&shelf.partition(), position, stamp).await?;
        }
        let oldest = Position::at(stamp.0 - micros(limits::REFRESH_AGE));
        self.delete_below(&stored::arrivals(author), oldest, stamp).await
    }

    pub fn floor_at(&self, position: &Position) -> Floor {
        let length = self.namespace.settings.timeline_length;
        Floor { time: position.time, id: position.id.clone(), length, is_unverified: false }
    }

    pub async fn delete_below(&self, partition: &Partition, end: Position, stamp: Stamp) -> Result<()> {
        let older = Span { end, ..Span::ALL };
        Ok(self.node.backend.store.delete_span(&self.namespace.timelines, stamp, partition, &older).await?)
    }

    /// Up to `most` rows, newest first.
    pub async fn newest(&self, shelf: Shelf, span: Span, most: usize) -> Result<Vec<Row>> {
        let query = Query::new(&self.namespace.timelines, shelf.partition());
        let query = Query { span, order: Order::Descending, rows: most.min(5_000), ..query };
        let mut scan = self.node.backend.scan(query);
        let mut all = Vec::new();
        while all.len() < most
            && let Some(rows) = scan.next().await?
        {
            all.extend(rows);
        }
        all.truncate(most);
        Ok(all)
    }
}

/// How many of `rows` come before the first cut.
fn above_cut(rows: &[Row]) -> usize {
    rows.iter().position(|row| stored::is_cut(&row.position)).unwrap_or(rows.len())
}

fn last_arrival(rows: &[Row], generation: i64) -> Result<i64> {
    rows.iter().try_fold(0, |last, row| Ok(Reference::from_bytes(&row.value)?.arrived(generation).max(last)))
}
