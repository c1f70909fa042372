//! Sorts events of any number in bounded memory, in a folder of the embedded engine. What it has taken is on disk.
//!
//! A series is a partition. A row's value is the encoded event, followed by its line in 8 bytes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use unskew_base::{Env, StopSignals};
use unskew_client::{Error, time};
use unskew_events::{Batch, limits};
use unskew_proto::event;
use unskew_store::{Location, Partition, Position, Query, Row, Scan, Shape, Span, Stamp, Store, Table};

use super::upload::{SortedEvent, SortedEvents};

const PREFIX: &str = "unskew-import-";
/// In a temporary folder, it is locked for as long as its import runs.
const LOCK: &str = "running";
/// The status of a command that a signal has stopped.
const INTERRUPTED: i32 = 130;

pub struct Sorter {
    store: Arc<dyn Store>,
    table: Table,
    /// Of two events with one identity, the later stays.
    next_stamp: AtomicI64,
    _temporary: Option<Temporary>,
}

struct Temporary {
    folder: TempDir,
    _lock: File,
    _remover: AbortOnDropHandle<()>,
}

impl Sorter {
    /// In `folder`, with the events that an earlier one left there.
    pub async fn open(folder: &Path) -> Result<Self> {
        let table = Table::new("sorted_v1", Shape::Rows);
        let open = async {
            let store = unskew_store::open(&Location::Embedded(folder.into()), &Env::system()).await?;
            store.create_table(&table).await.map(|()| store)
        };
        let store = open.await.with_context(|| format!("cannot sort the events in {}", folder.display()))?;
        let next_stamp = store.greatest_stamp().map_or(1, |greatest| greatest.0.max(0) + 1).into();
        Ok(Self { store, table, next_stamp, _temporary: None })
    }

    /// In a folder under `TMPDIR`. A signal to stop then removes that, and ends the process. The next import removes what a
    /// killed one has left.
    pub async fn temporary() -> Result<Self> {
        let temporary =
            Temporary::new().context("cannot make a folder under TMPDIR to sort the events in")?;
        let sorter = Self::open(&temporary.folder.path().join("events")).await?;
        Ok(Self { _temporary: Some(temporary), ..sorter })
    }

    /// Takes encoded events, with their lines if they have any. It refuses one as a write does, if it cannot be sorted.
    pub async fn add(&self, events: &[Bytes], lines: &[u64]) -> Result<(), Error> {
        let mut all = BTreeMap::<&str, BTreeMap<Position, Bytes>>::new();
        for (index, encoded) in events.iter().enumerate() {
            let refusal =
                |problem: String| Status::invalid_argument(problem.replacen("[0]", &format!("[{index}]"), 1));
            let (series, position) = identity(encoded).map_err(refusal)?;
            let value = [&encoded[..], &lines.get(index).unwrap_or(&0).to_be_bytes()].concat();
            all.entry(series).or_default().insert(position, value.into());
        }
        let partition = |(series, rows): (&str, BTreeMap<_, _>)| {
            (
                Partition::new(series, 0, 0),
                rows.into_iter().map(|(position, value)| Row { position, value }).collect(),
            )
        };
        let stamp = Stamp(self.next_stamp.fetch_add(1, Ordering::Relaxed));
        let written = self.store.write(&self.table, stamp, all.into_iter().map(partition).collect()).await;
        Ok(written.map_err(|error| {
            Status::failed_precondition(format!("cannot sort the events on disk: {error}"))
        })?)
    }

    pub async fn close(&self) {
        self.store.close().await;
    }
}

/// The error names the event as the first of a write.
fn identity(encoded: &[u8]) -> Result<(&str, Position), String> {
    let mut items = Vec::new();
    let event = event::parse(encoded, &mut items).map_err(|error| format!("events[0]: {error}"))?;
    let time =
        time::micros(&event.time.unwrap_or_default()).map_err(|error| format!("events[0].time: {error}"))?;
    let is_surely_allowed = (1..=limits::SERIES_BYTES).contains(&event.series.len())
        && event.id.len() <= limits::ID_BYTES
        && items.len() <= limits::ITEMS
        && encoded.len() <= limits::EVENT_BYTES;
    if !is_surely_allowed {
        Batch::default()
            .push(event.series, time, event.id, &mut items, event.payload)
            .map_err(|error| error.message)?;
    }
    Ok((event.series, Position::new(time, event.id.to_owned())))
}

impl SortedEvents for Sorter {
    async fn series(&self, after: Option<&Arc<str>>) -> Result<Vec<Arc<str>>> {
        let mut after = after.map(|series| Partition::new(series.clone(), 0, 0));
        loop {
            let page = self.store.partitions(&self.table, after.as_ref(), 1_000).await?;
            if !page.partitions.is_empty() || page.next.is_none() {
                return Ok(page.partitions.into_iter().map(|partition| partition.key).collect());
            }
            after = page.next;
        }
    }

    async fn page(&self, series: &Arc<str>, span: Span) -> Result<(Vec<SortedEvent>, Option<Span>)> {
        let query =
            Query { span, bytes: 1 << 20, ..Query::new(&self.table, Partition::new(series.clone(), 0, 0)) };
        let mut scan = Scan::new(self.store.clone(), query);
        let event = |Row { position, mut value }| {
            let line = value.split_off(value.len().saturating_sub(8)).try_get_u64().unwrap_or(0);
            SortedEvent { position, line, encoded: value }
        };
        Ok((scan.next().await?.unwrap_or_default().into_iter().map(event).collect(), scan.rest()))
    }
}

impl Temporary {
    fn new() -> io::Result<Self> {
        remove_abandoned();
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()?;
        // It gets its name only once it is locked.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        let lock = lock.persist(folder.path().join(LOCK))?;
        let path = folder.path().to_owned();
        let mut signals = StopSignals::listen()?;
        let remover = tokio::spawn(async move {
            signals.next().await;
            let _ = fs::remove_dir_all(path);
            std::process::exit(INTERRUPTED);
        });
        Ok(Self { folder, _lock: lock, _remover: AbortOnDropHandle::new(remover) })
    }
}

/// Those of other users cannot be opened, and stay.
fn remove_abandoned() {
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let lock = entry.path().join(LOCK);
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && lock.is_file()
            && File::open(lock).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
