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
    /// Reading the table. `rows` covers earlier runs too, and `left` is an estimate, if there is a fair one.
    Table { rows: u64, left: Option<u64> },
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
    /// Rows whose event had been deleted in the namespace.
    #[serde(default)]
    pub deleted: u64,
    /// Rows with the series, time and id of an earlier one.
    #[serde(default)]
    pub duplicates: u64,
}

impl Tally {
    /// All rows, whatever became of them.
    pub fn read(&self) -> u64 {
        self.rows + self.bad + self.expired + self.static_only + self.deleted + self.duplicates
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.rows += more.rows;
        self.bad += more.bad;
        self.expired += more.expired;
        self.static_only += more.static_only;
        self.deleted += more.deleted;
        self.duplicates += more.duplicates;
    }
}

/// How a walk over the table ended.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub tally: Tally,
    /// The rows of the tally that earlier runs copied.
    pub earlier: u64,
    /// The names of the partitions that could not be read to their ends.
    pub unread: Vec<String>,
}
