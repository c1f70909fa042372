//! Writing references through the node's one window.
//!
//! A write starts as soon as any other ends, so a slow one holds its own place and nothing more. A job waits for one
//! place at a time, first come first served, so the jobs that run share the window evenly. While timelines are being
//! read, each write takes several places.
//!
//! On CQL a write goes to a few timelines, which share a request where they have the same replicas. The embedded engine
//! syncs its disk for each write, so there one goes to thousands.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Semaphore, SemaphorePermit};
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result, micros};
use unskew_store::{Partition, Row, Stamp};

use crate::lossy::Shares;
use crate::feed::Feed;
use crate::read::refresh::DELIVERY_TIME;
use crate::stored::{self, Reference, Shelf};

/// On CQL the window holds this many writes.
const WRITES: u32 = 16;
const GROUPED_ROWS: usize = 2_048;
const GROUPED_WINDOW: u32 = 8_192;
/// The window narrows by this factor for reads.
const COURTESY: u32 = 4;
/// The writes of one job that are in flight or trimming.
const UNFINISHED_WRITES: usize = 1_024;
const ATTEMPTS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Window {
    places: Semaphore,
    size: u32,
    is_grouped: bool,
    readers: AtomicUsize,
}

/// Narrows the window until it is dropped.
pub(crate) struct Reading<'a>(&'a Window);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.0.readers.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Window {
    pub fn new(is_grouped: bool, single_writes: u32) -> Self {
        let size = if is_grouped { GROUPED_WINDOW } else { single_writes.max(1) };
        Self { places: Semaphore::new(size as usize), size, is_grouped, readers: AtomicUsize::new(0) }
    }

    pub fn give_way(&self) -> Reading<'_> {
        self.readers.fetch_add(1, Ordering::Relaxed);
        Reading(self)
    }

    async fn enter(&self, parcel: Parcel) -> (Parcel, Option<SemaphorePermit<'_>>) {
        let places = if self.is_grouped { parcel.rows() } else { parcel.shelves.len() } as u32;
        let factor = if self.readers.load(Ordering::Relaxed) > 0 { COURTESY } else { 1 };
        (parcel, self.places.acquire_many((places * factor).min(self.size)).await.ok())
    }
}

/// What one write carries.
#[derive(Default)]
struct Parcel {
    number: u64,
    shelves: Vec<(Shelf, Vec<Row>)>,
    skipped: u64,
    /// The id after the last follower that it accounts for.
    end: u64,
}

impl Parcel {
    fn rows(&self) -> usize {
        self.shelves.iter().map(|(_, rows)| rows.len()).sum()
    }
}

pub(crate) type Followers<'a> = Box<dyn Iterator<Item = u64> + Send + 'a>;

struct Parcels<'a> {
    references: &'a [Row],
    followers: Followers<'a>,
    shares: Shares,
    /// The most followers in one.
    size: usize,
    made: u64,
}

impl Iterator for Parcels<'_> {
    type Item = Parcel;

    fn next(&mut self) -> Option<Parcel> {
        let mut parcel = Parcel { number: self.made, ..Parcel::default() };
        for follower in self.followers.by_ref().take(self.size) {
            let kept = self.references.iter().filter(|row| self.shares.keeps(follower, row));
            let rows: Vec<_> = kept.cloned().collect();
            parcel.skipped += (self.references.len() - rows.len()) as u64;
            parcel.shelves.extend((!rows.is_empty()).then_some((Shelf::Home(follower), rows)));
            parcel.end = follower + 1;
        }
        self.made += 1;
        (parcel.end > 0).then_some(parcel)
    }
}

impl Feed {
    /// Gives each follower its share of `references`, which is not empty. `reached` hears of each id before which all
    /// have been served.
    pub async fn deliver(
        &self,
        references: &[Row],
        followers: Followers<'_>,
        mut reached: impl FnMut(u64),
    ) -> Result<()> {
        let window = &self.node.window;
        let size = if window.is_grouped {
            GROUPED_ROWS.div_ceil(references.len())
        } else {
            window.size.div_ceil(WRITES) as usize
        };
        let parcels = Parcels { references, followers, shares: self.shares().await?, size, made: 0 };
        let admitted = stream::iter(parcels).then(|parcel| window.enter(parcel));
        let sent =
            admitted.map(|(parcel, place)| self.send(parcel, place)).buffer_unordered(UNFINISHED_WRITES);
        let mut sent = pin!(sent.boxed());
        let mut awaited = 0;
        let mut early = BTreeMap::new();
        while let Some((number, end)) = sent.try_next().await? {
            early.insert(number, end);
            let mut checkpoint = None;
            while let Some(end) = early.remove(&awaited) {
                (awaited, checkpoint) = (awaited + 1, Some(end));
            }
            checkpoint.into_iter().for_each(&mut reached);
        }
        Ok(())
    }

    async fn send(&self, parcel: Parcel, place: Option<SemaphorePermit<'_>>) -> Result<(u64, u64)> {
        let mut failures = 0;
        while let Err(error) = self.write_shelves(&parcel.shelves).await {
            failures += 1;
            if failures == ATTEMPTS {
                return Err(error);
            }
            self.node.backend.env.sleep(self.node.backend.env.jitter(PAUSE * failures)).await;
        }
        drop(place);
        self.state.tally.written.fetch_add(parcel.rows() as u64, Ordering::Relaxed);
        self.state.tally.skipped.fetch_add(parcel.skipped, Ordering::Relaxed);
        self.trim_where_due(&parcel.shelves).await;
        Ok((parcel.number, parcel.end))
    }

    /// Writes one reference, outside the window.
    pub async fn shelve(&self, shelf: Shelf, reference: Row) -> Result<()> {
        let shelves = [(shelf, vec![reference])];
        self.write_shelves(&shelves).await?;
        self.trim_where_due(&shelves).await;
        Ok(())
    }

    /// A write that took so long that a refresh may have passed its stamp is repeated with a new one.
    async fn write_shelves(&self, shelves: &[(Shelf, Vec<Row>)]) -> Result<()> {
        for _ in 0..2 {
            let stamp = self.stamp()?;
            self.write(stamp, stamped(shelves, stamp)?).await?;
            if self.stamp()?.0 - stamp.0 <= micros(DELIVERY_TIME) {
                return Ok(());
            }
        }
        Err(Error::new(
            ErrorKind::Overloaded,
            format!("the store takes over {DELIVERY_TIME:?} for a delivery"),
        ))
    }
}

/// The rows that deliver references at `stamp`.
fn stamped(shelves: &[(Shelf, Vec<Row>)], stamp: Stamp) -> Result<Vec<(Partition, Vec<Row>)>> {
    let mut groups = Vec::with_capacity(shelves.len());
    // Those of one write have one author, and share their value.
    let mut plain = &Bytes::new();
    let mut value = Bytes::new();
    for (shelf, references) in shelves {
        let mut rows = Vec::with_capacity(references.len());
        for reference in references {
            if reference.value != plain {
                plain = &reference.value;
                value = Reference { delivered: stamp.0, ..Reference::from_bytes(plain)? }.to_bytes();
            }
            rows.push(Row { position: reference.position.clone(), value: value.clone() });
        }
        let log = match shelf {
            Shelf::Home(_) => None,
            Shelf::Merged(author) => Some((
                stored::arrivals(*author),
                rows.iter().map(|row| stored::arrival(row, stamp)).collect(),
            )),
        };
        groups.push((shelf.partition(), rows));
        groups.extend(log);
    }
    Ok(groups)
}
