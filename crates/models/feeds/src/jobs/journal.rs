//! The durable record of one node's unfinished jobs on one feed.
//!
//! A queue that all nodes share would need a conditional write to claim each job, and would be read across the
//! tombstones of finished ones. So each node appends to a journal of its own with plain writes, and runs the jobs from
//! memory. Once a second it stores its checkpoints and renews its lease, which names the first unfinished job. Readers
//! start there, and what lies before is deleted with one range that covers the earlier ranges.
//!
//! A lease that has lapsed is never renewed: the journal is an orphan, which `keeper` has adopted. Running a job twice
//! does no harm, so nothing has to be fenced.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use tokio_util::sync::CancellationToken;
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Instant, Result, micros};
use unskew_catalog::Backend;
use unskew_store::{Position, Query, Reach, Span, Table};

use crate::feed::{Feed, Tally};
use crate::stored::{self, Beat, Job};

pub(crate) const LEASE: Duration = Duration::from_secs(10);
/// Twice what the clocks of two nodes that may write can differ by. An orphan's lease has been over for this long.
pub(crate) const CLOCK_MARGIN: Duration = Duration::from_secs(1);
/// What a job and its waiting task take in memory, beside the job's own bytes.
const OVERHEAD: usize = 1_024;
const SWEEP_AFTER_JOBS: i64 = 1_024;

pub(crate) struct Journal {
    pub id: i64,
    /// Its jobs stop when this is cancelled.
    pub closed: CancellationToken,
    backend: Backend,
    table: Table,
    tally: Arc<Tally>,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    until: Instant,
    next: i64,
    /// The jobs before this one are deleted.
    swept: i64,
    /// When each was created, and its size.
    unfinished: BTreeMap<i64, (i64, usize)>,
    bytes: usize,
    /// The jobs that have advanced since the last beat.
    changed: BTreeMap<i64, Job>,
}

impl Feed {
    /// This node's journal, with a lease that holds.
    pub async fn journal(&self) -> Result<Arc<Journal>> {
        let _turn = self.state.opening.lock().await;
        if let Some(journal) = self.held_journal() {
            return Ok(journal);
        }
        let journal = Arc::new(Journal::new(self));
        journal.renew().await.map_err(Error::not_applied)?;
        *self.state.journal.lock() = Some(journal.clone());
        Ok(journal)
    }

    pub fn held_journal(&self) -> Option<Arc<Journal>> {
        self.state.journal.lock().clone().filter(|journal| journal.is_held())
    }

    /// Every journal's id and lease.
    pub async fn journals(&self) -> Result<Vec<(i64, Beat)>> {
        let query =
            Query { reach: Reach::Everywhere, ..Query::new(&self.namespace.jobs, stored::journals()) };
        let rows = self.node.backend.scan(query).collect().await?;
        rows.iter().map(|row| Ok((row.position.time, Beat::from_bytes(&row.value)?))).collect()
    }

    /// The jobs of a journal that are not known to be done.
    pub async fn unfinished_in(&self, id: i64, beat: &Beat) -> Result<Vec<Job>> {
        let span = Span::times(beat.first, i64::MAX);
        let reach = Reach::Everywhere;
        let query = Query { span, reach, rows: 256, ..Query::new(&self.namespace.jobs, stored::journal(id)) };
        let mut scan = self.node.backend.scan(query);
        let mut jobs = Vec::new();
        while let Some(rows) = scan.next().await? {
            for row in rows {
                jobs.extend(Some(Job::from_bytes(&row.value)?).filter(|job| job.work.is_some()));
            }
        }
        Ok(jobs)
    }
}

/// Removes a journal whose jobs are all done, or recorded elsewhere.
pub(crate) async fn discard(backend: &Backend, table: &Table, id: i64) -> Result<()> {
    let stamp = backend.stamper.stamp()?;
    // The lease goes first, so that whoever counts the backlog can tell that the jobs have moved.
    backend.store.delete(table, stamp, vec![(stored::journals(), vec![Position::at(id)])]).await?;
    Ok(backend.store.delete_span(table, stamp, &stored::journal(id), &Span::ALL).await?)
}

impl Journal {
    fn new(feed: &Feed) -> Self {
        let backend = feed.node.backend.clone();
        let until = backend.env.instant() + LEASE;
        let unfinished = BTreeMap::new();
        let changed = BTreeMap::new();
        Self {
            id: (backend.env.random() >> 2) as i64,
            closed: CancellationToken::new(),
            table: feed.namespace.jobs.clone(),
            tally: feed.state.tally.clone(),
            ledger: Mutex::new(Ledger { until, next: 0, swept: 0, unfinished, bytes: 0, changed }),
            backend,
        }
    }

    /// Whether nobody can have begun to adopt it. Once false, it stays so.
    pub fn is_held(&self) -> bool {
        if !self.backend.store.is_exclusive() && self.backend.env.instant() >= self.ledger.lock().until {
            self.closed.cancel();
        }
        !self.closed.is_cancelled()
    }

    pub fn check_held(&self) -> Result<()> {
        if !self.is_held() {
            return Err(Error::new(ErrorKind::Unavailable, "the lease on the feed's jobs has lapsed"));
        }
        Ok(())
    }

    /// Stores jobs under consecutive numbers, and returns the first. It refuses if it already holds `room` bytes.
    pub async fn append(&self, jobs: &[Job], room: usize) -> Result<i64> {
        let stamp = self.backend.stamper.stamp()?;
        let first = self.reserve(jobs, room)?;
        let rows = (first..).zip(jobs).map(|(number, job)| stored::numbered(number, job)).collect();
        let written =
            self.backend.store.write(&self.table, stamp, vec![(stored::journal(self.id), rows)]).await;
        if written.is_err() {
            (first..).take(jobs.len()).for_each(|number| self.finish(number));
        }
        written.map(|()| first).map_err(|error| Error::from(error).not_applied())
    }

    fn reserve(&self, jobs: &[Job], room: usize) -> Result<i64> {
        let ledger = &mut *self.ledger.lock();
        if ledger.bytes >= room {
            let problem = format!("the feed's backlog on this node is at its limit of {room} bytes");
            return Err(Error::new(ErrorKind::Overloaded, problem));
        }
        let first = ledger.next;
        for job in jobs {
            // A varint in a record may be eight bytes in memory.
            let bytes = OVERHEAD + 4 * job.encoded_len();
            ledger.unfinished.insert(ledger.next, (job.created, bytes));
            (ledger.next, ledger.bytes) = (ledger.next + 1, ledger.bytes + bytes);
        }
        Ok(first)
    }

    /// Has the next beat store how far a job has come.
    pub fn checkpoint(&self, number: i64, job: Job) {
        self.ledger.lock().changed.insert(number, job);
    }

    pub fn finish(&self, number: i64) {
        let ledger = &mut *self.ledger.lock();
        ledger.bytes -= ledger.unfinished.remove(&number).map_or(0, |(_, bytes)| bytes);
        ledger.changed.insert(number, Job::default());
    }

    pub fn bytes(&self) -> usize {
        self.ledger.lock().bytes
    }

    /// When each unfinished job was created.
    pub fn backlog(&self) -> Vec<i64> {
        self.ledger.lock().unfinished.values().map(|(created, _)| *created).collect()
    }

    pub async fn renew(&self) -> Result<()> {
        let sent = self.backend.env.instant();
        let first = self.beat(self.backend.env.now() + micros(LEASE)).await?;
        self.check_held()?;
        self.ledger.lock().until = sent + LEASE;
        self.sweep(first).await
    }

    /// Stops using it, and ends the lease, so that others adopt what is left.
    pub async fn release(&self) -> Result<()> {
        self.closed.cancel();
        if self.bytes() == 0 {
            return discard(&self.backend, &self.table, self.id).await;
        }
        self.beat(self.backend.env.now() - micros(CLOCK_MARGIN)).await.map(drop)
    }

    /// Returns the number of the first unfinished job. A checkpoint that fails to be stored only costs repeated work.
    async fn beat(&self, until: i64) -> Result<i64> {
        let (first, changed) = {
            let ledger = &mut *self.ledger.lock();
            (
                ledger.unfinished.keys().next().copied().unwrap_or(ledger.next),
                std::mem::take(&mut ledger.changed),
            )
        };
        let [written, skipped] =
            [&self.tally.written, &self.tally.skipped].map(|n| n.load(Ordering::Relaxed));
        let beat = stored::numbered(self.id, &Beat { until, first, written, skipped });
        let jobs: Vec<_> =
            changed.range(first..).map(|(number, job)| stored::numbered(*number, job)).collect();
        let mut rows = vec![(stored::journals(), vec![beat]), (stored::journal(self.id), jobs)];
        rows.retain(|(_, rows)| !rows.is_empty());
        self.backend.store.write(&self.table, self.backend.stamper.stamp()?, rows).await?;
        Ok(first)
    }

    async fn sweep(&self, first: i64) -> Result<()> {
        if first - self.ledger.lock().swept < SWEEP_AFTER_JOBS {
            return Ok(());
        }
        let stamp = self.backend.stamper.stamp()?;
        let done = Span::times(i64::MIN, first);
        self.backend.store.delete_span(&self.table, stamp, &stored::journal(self.id), &done).await?;
        self.ledger.lock().swept = first;
        Ok(())
    }
}
