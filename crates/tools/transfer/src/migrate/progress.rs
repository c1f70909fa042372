//! What a migration tells the user as it goes.

use serde::{Deserialize, Serialize};

/// Hears how the work is going.
pub trait Observer {
    /// Something that the user should read. It may hold text from the table.
    fn note(&self, line: &str);
    /// Called about once a second.
    fn progress(&self, progress: Progress);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// Reading the table. `share` of the token ring is done, earlier runs included.
    Table { rows: u64, share: f64 },
    /// Listing the namespace's events, for a comparison.
    Namespace { events: u64 },
}

/// What became of the rows that were read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Rows that were copied, or compared.
    pub rows: u64,
    pub bad: u64,
    /// Rows older than the namespace's retention.
    pub expired: u64,
    /// Partitions that hold static columns and no row.
    pub static_only: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.rows += more.rows;
        self.bad += more.bad;
        self.expired += more.expired;
        self.static_only += more.static_only;
    }
}
