//! Where every write and delete begins: it is checked, admitted and stamped.
//!
//! A change that stopped halfway, because its caller hung up, could leave rows and copies apart. So each runs to its
//! end in a task of its own.

use std::sync::Arc;

use unskew_base::{ConcurrencyLimiter, Result, Tasks};
use unskew_catalog::Backend;

use super::backfill::check_backfill;
use super::batch::Batch;
use super::buffer::Buffer;
use super::delete::{Deleter, Deletion};
use super::rows::RowWriter;
use super::stamps::Stamps;
use crate::admission::Admission;
use crate::layout::Slices;
use crate::limits;
use crate::namespace::{Namespace, Namespaces};

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// Answer once the events are in the buffer.
    pub queued: bool,
    /// Lose to every ordinary write and delete.
    pub backfill: bool,
}

pub(crate) struct WritePath {
    backend: Backend,
    admission: Arc<Admission>,
    namespaces: Arc<Namespaces>,
    slices: Arc<Slices>,
    rows: Arc<RowWriter>,
    buffer: Arc<Buffer>,
    deleter: Deleter,
    /// Of the writes and deletes that go straight to the store.
    changes: ConcurrencyLimiter,
}

impl WritePath {
    pub fn new(
        backend: Backend,
        admission: Arc<Admission>,
        namespaces: Arc<Namespaces>,
        slices: Arc<Slices>,
        rows: Arc<RowWriter>,
        buffer: Arc<Buffer>,
        deleter: Deleter,
    ) -> Self {
        Self {
            backend,
            admission,
            namespaces,
            slices,
            rows,
            buffer,
            deleter,
            changes: ConcurrencyLimiter::new("changes of events"),
        }
    }

    /// Refuses while a write that is not queued would be.
    pub fn check_room(&self) -> Result<()> {
        self.changes.check()
    }

    pub async fn write(
        self: &Arc<Self>,
        tasks: &Tasks,
        namespace: &str,
        batch: Batch,
        options: WriteOptions,
    ) -> Result<()> {
        let mut namespace = self.namespaces.get(namespace).await?;
        batch.check(&namespace, self.backend.env.now())?;
        if batch.has_event_before(namespace.floor) {
            namespace = Box::pin(self.namespaces.reopen(&namespace)).await?;
            batch.check(&namespace, self.backend.env.now())?;
        }
        if options.backfill {
            Box::pin(check_backfill(&self.backend, &self.slices, &namespace, &batch)).await?;
        }
        if options.queued {
            return self.buffer.queue(namespace, batch, options.backfill).await;
        }
        let path = self.clone();
        tasks.finish(async move { path.write_now(&namespace, batch, options.backfill).await }).await
    }

    async fn write_now(&self, namespace: &Arc<Namespace>, batch: Batch, backfill: bool) -> Result<()> {
        let _memory = self.admission.admit_write(batch.bytes())?;
        let _permit = self.changes.acquire().await?;
        let stamp = self.backend.stamper.stamp()?;
        self.rows.store(namespace, batch, &Stamps::One(stamp), backfill).await?;
        self.backend.stamper.outlast(stamp).await
    }

    pub async fn delete(
        self: &Arc<Self>,
        tasks: &Tasks,
        namespace: &str,
        series: &str,
        deletion: Deletion,
    ) -> Result<()> {
        let namespace = self.namespaces.get(namespace).await?;
        let path = self.clone();
        let series = series.into();
        tasks.finish(async move { path.delete_now(&namespace, &series, deletion).await }).await
    }

    async fn delete_now(
        &self,
        namespace: &Arc<Namespace>,
        series: &Arc<str>,
        deletion: Deletion,
    ) -> Result<()> {
        limits::check_series("series", series)?;
        deletion.check()?;
        let _memory = self.admission.admit_write(4_096)?;
        let _permit = self.changes.acquire().await?;
        let stamp = self.backend.stamper.stamp()?;
        self.deleter.delete(namespace, series, deletion, stamp).await?;
        self.backend.stamper.outlast(stamp).await
    }
}
