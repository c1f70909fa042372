//! When this node may trust its view, and its cache.

use std::time::Duration;

use unskew_base::Instant;

use crate::heartbeat::LEASE;

#[derive(Clone, Copy)]
pub(crate) struct MembershipLease {
    /// When the last break ended.
    pub since: Instant,
    pub until: Instant,
    /// From when on every writer has heard of this node.
    known_from: Instant,
    epoch: u64,
    /// Whether some writer does not tell this node of its changes.
    pub is_suspended: bool,
}

impl MembershipLease {
    pub fn ended(now: Instant) -> Self {
        Self { since: now, until: now, known_from: now, epoch: 0, is_suspended: false }
    }

    pub fn epoch(&self, now: Instant) -> Option<u64> {
        (!self.is_suspended && (self.known_from..self.until).contains(&now)).then_some(self.epoch)
    }

    /// After a break. The others need `wait` to hear of this node.
    pub fn restarted(self, now: Instant, wait: Duration) -> Self {
        Self { since: now, known_from: now + wait, epoch: self.epoch + 1, ..self }
    }

    /// After a round that `began` then.
    pub fn renewed(self, began: Instant, is_suspended: bool) -> Self {
        let epoch = self.epoch + u64::from(is_suspended && !self.is_suspended);
        Self { until: began + LEASE, epoch, is_suspended, ..self }
    }

    pub fn suspended(self) -> Self {
        Self { is_suspended: true, ..self }
    }
}
