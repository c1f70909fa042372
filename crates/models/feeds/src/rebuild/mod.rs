//! A timeline is a cache: making a shelf again from the follows and the posts.
//!
//! A rebuild takes a stamp, and only then reads the truth. Every reference with a lower stamp belongs to a post and a
//! follow that were stored by then, so the rebuild has seen them. It writes what it found with a later stamp, and then
//! deletes the whole shelf with the first. That takes the dead references and the old cuts, and leaves every delivery
//! and trim that came meanwhile. So nothing is locked, and a crash between any two steps leaves a shelf that is right.
//!
//! A rebuild that finds nothing more leaves no cut, and so is not called for again. One of a home timeline changes its
//! *generation*, before and after, which tells a refresh that the stamps of the deliveries are gone. Between the two, the
//! generation is unfinished: no refresh trusts it, and if it stays so the timeline is rebuilt again. Where another
//! rebuild has finished meanwhile, what the dead one wrote counts as delivered.

pub(crate) mod sources;

use std::sync::atomic::Ordering;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result, micros};
use unskew_sets::Bitmap;
use unskew_store::{Position, Row, Span, Stamp};

use crate::limits::REBUILDS_AT_ONCE;
use crate::feed::{Feed, gather};
use crate::rebuild::sources::Newest;
use crate::stored::{self, Generation, Rebuild, Reference, Shelf};
use crate::{Side, lossy};

const PATIENCE: Duration = Duration::from_secs(10);
const ROWS_IN_A_WRITE: usize = 256;
const WRITES_AT_ONCE: usize = 4;

pub(crate) struct Rebuilds {
    /// By the namespace's id too. Each token is cancelled when its rebuild ends.
    running: Mutex<HashMap<(i64, Shelf), CancellationToken>>,
    permits: Semaphore,
}

impl Default for Rebuilds {
    fn default() -> Self {
        Self { running: Mutex::default(), permits: Semaphore::new(REBUILDS_AT_ONCE) }
    }
}

impl Rebuilds {
    /// Whether one that can wait may run without keeping the others waiting.
    pub fn has_spare_room(&self) -> bool {
        self.running.lock().len() < REBUILDS_AT_ONCE / 2
    }
}

/// A rebuild's entry among those that run.
struct Running {
    feed: Feed,
    shelf: Shelf,
}

impl Drop for Running {
    fn drop(&mut self) {
        let ended = self.feed.node.rebuilds.running.lock().remove(&(self.feed.namespace.id, self.shelf));
        ended.iter().for_each(CancellationToken::cancel);
    }
}

impl Feed {
    /// Rebuilds a shelf, to the end even if the caller hangs up. Returns `false` if it has waited for a rebuild that had
    /// already begun instead, which may have failed, or have missed what the caller has seen.
    pub async fn rebuild(&self, shelf: Shelf) -> Result<bool> {
        let running = match self.enter(shelf) {
            Ok(running) => running,
            Err(other) => {
                other.cancelled().await;
                return Ok(false);
            }
        };
        let work = async move {
            let outcome = Box::pin(running.feed.rebuild_in_turn(running.shelf)).await;
            let counters = &running.feed.node.counters;
            let counter = if outcome.is_ok() { &counters.rebuilds } else { &counters.failed_rebuilds };
            counter.fetch_add(1, Ordering::Relaxed);
            drop(running);
            outcome
        };
        // The caller is a read, and may be repeated whatever became of this.
        self.node.tasks.finish(work).await.map(|()| true).map_err(Error::not_applied)
    }

    fn enter(&self, shelf: Shelf) -> Result<Running, CancellationToken> {
        let mut running = self.node.rebuilds.running.lock();
        if let Some(other) = running.get(&(self.namespace.id, shelf)) {
            return Err(other.clone());
        }
        running.insert((self.namespace.id, shelf), CancellationToken::new());
        Ok(Running { feed: self.clone(), shelf })
    }

    async fn rebuild_in_turn(&self, shelf: Shelf) -> Result<()> {
        let late = |_| {
            let problem =
                format!("the timeline must be rebuilt, and a node runs {REBUILDS_AT_ONCE} rebuilds at once");
            Error::new(ErrorKind::Overloaded, problem)
        };
        let _permit =
            tokio::time::timeout(PATIENCE, self.node.rebuilds.permits.acquire()).await.map_err(late)?;
        let begun = self.stamp()?;
        self.node.backend.stamper.outlast(begun).await?;
        let now = self.node.backend.env.now();
        match shelf {
            Shelf::Home(account) => self.rebuild_home(account, begun, now).await,
            Shelf::Merged(author) => {
                let contents =
                    Contents::of(self.newest_posts(&[author], self.depth(), now).await?, self.depth(), now);
                let written = self.stamp()?;
                self.write_rows(shelf, &contents.rows(written), written).await?;
                self.delete_below(&shelf.partition(), contents.end, begun).await
            }
        }
    }

    /// A quarter more than a timeline must show, so that the next few deletes call for no rebuild.
    fn depth(&self) -> usize {
        self.length() + self.length().div_ceil(4)
    }

    async fn rebuild_home(&self, account: u64, begun: Stamp, now: i64) -> Result<()> {
        let shelf = Shelf::Home(account);
        let key = self.side(Side::Following, account)?;
        let (following, upkeep) = tokio::try_join!(self.node.sets.bitmap(&key), self.upkeep(account))?;
        let mut authors = self.sample(account, following.iter_from(0).collect());
        authors.push(account);
        authors.sort_unstable();
        authors.dedup();
        let contents = Contents::of(self.newest_posts(&authors, self.depth(), now).await?, self.depth(), now);
        let mut rows = Vec::new();
        if self.is_lossy(&following) {
            let span = Span { start: contents.floor.clone().max(upkeep.start()), end: contents.end.clone() };
            rows = self.unread_share(shelf, span, &following, &authors).await?;
        }
        let generation = |stamp: Stamp, is_unfinished| {
            stored::numbered(stored::GENERATION, &Generation { stamp: stamp.0, is_unfinished })
        };
        let mark = |stamp, row| self.write(stamp, vec![(stored::upkeep(account), vec![row])]);

        let announced = self.stamp()?;
        mark(announced, generation(announced, true)).await?;
        let written = self.stamp()?;
        rows.extend(contents.rows(written));
        self.write_rows(shelf, &rows, written).await?;
        self.delete_below(&shelf.partition(), contents.end, begun).await?;
        let ended = self.stamp()?;
        // What asks for a rebuild after this one began has a later stamp, and stays.
        let owed = self.owed_after(upkeep.rebuild, &following, now);
        let marks = vec![
            stored::numbered(stored::FLOOR, &self.floor_at(&contents.floor)),
            stored::numbered(stored::REBUILD, &owed),
        ];
        mark(ended, generation(written, false)).await?;
        self.write(begun, vec![(stored::upkeep(account), marks)]).await
    }

    /// A timeline that has stopped being lossy is rebuilt at once, and again when every node has noticed.
    fn owed_after(&self, before: Rebuild, following: &Bitmap, now: i64) -> Rebuild {
        match before {
            _ if self.is_lossy(following) => Rebuild::OWED,
            Rebuild::OWED => Rebuild { due: now + micros(lossy::NOTICED_WITHIN) },
            _ if before.is_due(now) => Rebuild::default(),
            _ => before,
        }
    }

    /// What a lossy timeline holds of the followed authors that are not among those `read`, which are in order.
    async fn unread_share(
        &self,
        shelf: Shelf,
        span: Span,
        following: &Bitmap,
        read: &[u64],
    ) -> Result<Vec<Row>> {
        let mut share = Vec::new();
        for row in self.newest(shelf, span, 4 * self.length()).await? {
            let author = Reference::from_bytes(&row.value)?.author;
            let is_kept = !stored::is_cut(&row.position)
                && following.contains(author)
                && read.binary_search(&author).is_err();
            share.extend(is_kept.then_some(row));
        }
        Ok(share)
    }

    async fn write_rows(&self, shelf: Shelf, rows: &[Row], stamp: Stamp) -> Result<()> {
        let write = |rows: &[Row]| self.write(stamp, vec![(shelf.partition(), rows.to_vec())]);
        gather(rows.chunks(ROWS_IN_A_WRITE).map(write).collect(), WRITES_AT_ONCE).await.map(drop)
    }
}

/// What a shelf is to hold.
struct Contents {
    /// With their authors.
    posts: Vec<(Position, u64)>,
    floor: Position,
    /// It replaces what the shelf holds below this.
    end: Position,
}

impl Contents {
    fn of(Newest { mut past, future, has_more_future }: Newest, depth: usize, now: i64) -> Self {
        let left_out = if past.len() > depth { past.pop_first() } else { None };
        let cut = left_out.map(|(position, _)| stored::cut_above(&position));
        let end = if has_more_future { Position::at(now) } else { Span::ALL.end };
        Self { posts: past.into_iter().chain(future).collect(), floor: cut.unwrap_or(Span::ALL.start), end }
    }

    fn rows(&self, written: Stamp) -> Vec<Row> {
        let reference = |(position, author): &(Position, u64)| Row {
            position: position.clone(),
            value: Reference { author: *author, delivered: written.0, is_rebuilt: true }.to_bytes(),
        };
        let cut = (self.floor != Span::ALL.start).then(|| stored::cut(self.floor.clone(), 0));
        cut.into_iter().chain(self.posts.iter().map(reference)).collect()
    }
}
