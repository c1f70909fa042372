//! The part of a layout that the tuner may change.

use prost::Message;

use crate::namespace::Settings;

/// How a slice is cut into partitions.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Grid {
    /// In microseconds.
    #[prost(int64, tag = "1")]
    pub bucket: i64,
    #[prost(uint32, tag = "2")]
    pub lanes: u32,
}

impl Grid {
    pub(super) fn of(settings: &Settings) -> Self {
        Self { bucket: settings.bucket, lanes: settings.lanes }
    }

    /// Whether a partition takes more of a series' events than one of `other`.
    pub(super) fn is_wider_than(self, other: Self) -> bool {
        self.bucket * i64::from(other.lanes) > other.bucket * i64::from(self.lanes)
    }
}
