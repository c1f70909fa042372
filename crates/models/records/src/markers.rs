//! The markers that deletes leave behind, and their removal.
//!
//! A marker keeps a deleted key's version. While it is there, a key that was written and deleted again can be told from
//! one that was absent all along. A watcher relies on that for as long as its [`MarkerPin`] holds.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::mpsc;
use unskew_base::gate::Class;
use unskew_base::{Counted, Instant, Result, micros};
use unskew_cluster::Key;
use unskew_store::{Expect, Stamp, Swap};

use crate::service::RecordsNode;
use crate::stored::{self, Stored};
use crate::{Namespace, Records};

/// By then every node's stamps are past a marker's version.
pub(crate) const MARKER_LIFE: Duration = Duration::from_secs(2);
/// On a shared store a marker also refuses another node's slow write, which found no row and has an earlier version.
pub(crate) const SHARED_MARKER_LIFE: Duration = Duration::from_secs(30);
const PURGES_AT_ONCE: usize = 8;

/// A marker that is due to be removed.
pub(crate) type Purge = (Instant, Arc<Namespace>, Key);

/// Keeps this node from removing a key's marker.
pub struct MarkerPin {
    _pin: Counted<Key>,
    /// From then on another node may have removed one.
    until: Option<Instant>,
}

impl MarkerPin {
    /// Whether every delete of the key since the pin was made still has its marker.
    pub fn holds_at(&self, now: Instant) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

impl Records {
    /// The key's namespace need not exist yet.
    pub fn pin_marker(&self, key: Key) -> MarkerPin {
        let backend = &self.0.backend;
        let pin = self.0.pins.count(key);
        let until = (!backend.store.is_exclusive()).then(|| backend.env.instant() + self.absence_holds_for());
        MarkerPin { _pin: pin, until }
    }

    /// For how long after a key was found absent, finding it absent again proves that it was so in between.
    pub fn absence_holds_for(&self) -> Duration {
        self.0.marker_life() - MARKER_LIFE / 2
    }

    /// Has the marker of a deleted key removed.
    pub fn purge(&self, namespace: &Arc<Namespace>, key: &Key) {
        self.0.purge_later(namespace, key);
    }
}

impl RecordsNode {
    /// A full queue leaves the marker, which does no harm.
    pub fn purge_later(&self, namespace: &Arc<Namespace>, key: &Key) {
        let _ = self.purges.try_send((
            self.backend.env.instant() + self.marker_life(),
            namespace.clone(),
            key.clone(),
        ));
    }

    pub fn marker_life(&self) -> Duration {
        if self.backend.store.is_exclusive() { MARKER_LIFE } else { SHARED_MARKER_LIFE }
    }

    pub async fn purge_forever(self: Arc<Self>, mut purges: mpsc::Receiver<Purge>) {
        let purge = async |(due, namespace, key): Purge| {
            tokio::time::sleep_until(due).await;
            if let Err(error) = self.work(Class::Background, &key).run(self.purge(&namespace, &key)).await {
                tracing::debug!(namespace = namespace.name, %error, "left the marker of a deleted record");
            }
        };
        futures::stream::poll_fn(|context| purges.poll_recv(context))
            .for_each_concurrent(PURGES_AT_ONCE, purge)
            .await;
    }

    async fn purge(&self, namespace: &Namespace, key: &Key) -> Result<()> {
        let slot = self.fetch_unlocked(namespace, key).await?;
        // The sweep comes back to it. A pin that is made after this check is later than the delete.
        if self.pins.of(key) > 0 {
            return Ok(());
        }
        let stamp = self.backend.stamper.stamp()?;
        let is_old = slot.version() < (stamp.0 - micros(self.marker_life() - MARKER_LIFE / 2)).unsigned_abs();
        if slot.content().is_none() && slot.row != Expect::Absent && is_old {
            if self.backend.store.is_exclusive() {
                self.backend.horizon.save_beyond(Stamp(slot.version().cast_signed())).await?;
            }
            let removal = Swap { position: stored::position(key), expected: slot.row, value: None };
            self.set_row(namespace, key, Stored::default(), vec![removal]).await?;
        }
        Ok(())
    }
}
