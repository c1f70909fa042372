//! Keeping a timeline at about its length, with no read for each delivery and no tombstone for each reference.
//!
//! A node counts down its deliveries to each timeline, and trims it after half a length of them. A countdown that it
//! does not remember starts at random, so restarts and a full table change the spacing of trims but not their rate.
//!
//! A trim deletes everything older than the newest `timelineLength` references with one range, which covers all the
//! earlier ranges. It stores the cut as the timeline's *floor*, where reads stop, so none steps over deleted rows.
//! An unfollow makes room below the floor, and so voids it.

use foldhash::HashMap;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use unskew_base::Result;
use unskew_base::format::Record;
use unskew_store::{Order, Position, Query, Row, Span, Stamp};

use crate::Side;
use crate::node::Feed;
use crate::stored::{self, Floor, Reference, Shelf};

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
            if let Err(error) = Box::pin(self.trim(shelf)).await {
                tracing::debug!(namespace = self.namespace.name, %error, "could not trim a timeline");
            }
        };
        join_all(self.count_down(written).into_iter().map(trim)).await;
    }

    fn count_down(&self, written: &[(Shelf, Vec<Row>)]) -> Vec<Shelf> {
        let period = self.namespace.settings.timeline_length.div_ceil(2);
        let (mut countdowns, mut due) = (self.node.trimmer.countdowns.lock(), Vec::new());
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

    async fn trim(&self, shelf: Shelf) -> Result<()> {
        // Stamped before anything is read, so it loses to the unfollows and deliveries that it did not see.
        let (stamp, length) = (self.stamp()?, self.namespace.settings.timeline_length);
        let floor = match shelf {
            Shelf::Home(account) => self.floor(account).await?,
            Shelf::Merged(_) => None,
        };
        let rows = self.newest(shelf, floor.clone()).await?;
        let cut = match shelf {
            _ if rows.len() <= length as usize => None,
            Shelf::Home(account) => self.cut_home(account, &rows, stamp).await?,
            Shelf::Merged(_) => Some(rows[length as usize - 1].position.clone()),
        };
        // Old posts may have arrived below a floor that stays.
        let Some(end) = cut.or(floor) else { return Ok(()) };
        let (table, older) = (&self.namespace.timelines, Span { end, ..Span::ALL });
        Ok(self.node.backend.store.delete_span(table, stamp, &shelf.partition(), &older).await?)
    }

    async fn newest(&self, shelf: Shelf, floor: Option<Position>) -> Result<Vec<Row>> {
        let length = self.namespace.settings.timeline_length as usize;
        let most = if matches!(shelf, Shelf::Home(_)) { MOST_LENGTHS * length } else { length + 1 };
        let span = Span { start: floor.unwrap_or(Span::ALL.start), ..Span::ALL };
        let query = Query::new(&self.namespace.timelines, shelf.partition());
        let query = Query { span, order: Order::Descending, rows: most.min(5_000), ..query };
        let (mut scan, mut all) = (self.node.backend.scan(query), Vec::new());
        while all.len() < most
            && let Some(rows) = scan.next().await?
        {
            all.extend(rows);
        }
        all.truncate(most);
        Ok(all)
    }

    /// Finds the oldest of `rows` to keep, and makes it the floor.
    async fn cut_home(&self, account: u64, rows: &[Row], stamp: Stamp) -> Result<Option<Position>> {
        let length = self.namespace.settings.timeline_length;
        let following = self.node.sets.bitmap(&self.side(Side::Following, account)?).await?;
        self.correct_count(account, following.len(), stamp).await?;
        let mut shown = Vec::new();
        for row in rows {
            let author = Reference::from_bytes(&row.value)?.author;
            shown.extend((author == account || following.contains(author)).then_some(row));
        }
        let last = shown.get(length as usize - 1).copied().or(rows.get(MOST_LENGTHS * length as usize - 1));
        let Some(Row { position, .. }) = last else { return Ok(None) };
        let floor = Floor { time: position.time, id: position.id.clone(), length };
        self.write(stamp, vec![(stored::floor(account), vec![stored::numbered(0, &floor)])]).await?;
        Ok(Some(position.clone()))
    }

    /// The oldest position of a timeline that has been trimmed.
    pub async fn floor(&self, account: u64) -> Result<Option<Position>> {
        let (table, partition) = (&self.namespace.timelines, stored::floor(account));
        let rows = self.node.backend.store.pick(table, &partition, &[Position::at(0)]).await?;
        let floor = rows.first().map(|row| Floor::from_bytes(&row.value)).transpose()?;
        let floor = floor.filter(|floor| floor.length >= self.namespace.settings.timeline_length);
        Ok(floor.map(|floor| Position::new(floor.time, floor.id)))
    }

    pub async fn void_floors(&self, accounts: &[u64], stamp: Stamp) -> Result<()> {
        let void = |account: &u64| (stored::floor(*account), vec![stored::numbered(0, &Floor::default())]);
        self.write(stamp, accounts.iter().map(void).collect()).await
    }
}
