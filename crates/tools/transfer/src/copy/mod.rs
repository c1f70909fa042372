//! Copies namespaces from one store to another, row by row, through the store contract.
//!
//! Going through the API would lose what it does not show: interned ids, records' versions, Redis keys and their
//! expiry, delete markers, the layouts of slices, splits, timelines and unfinished jobs. The price is that the source
//! must not change during a copy.
//!
//! `source` chooses the namespaces, and `plan` lists the tables and partitions of each. `copier` takes one to the
//! target: `walk` reads it, `transfer` writes it, `checkpoint` remembers how far, and `check` compares both sides
//! before it is published. `discard` removes a copy that will not be finished.

mod check;
mod checkpoint;
mod copier;
mod discard;
mod plan;
mod source;
#[cfg(test)]
mod tests;
mod transfer;
mod walk;
mod work;

use std::num::{NonZeroU8, NonZeroU32};

pub use copier::Copier;
pub use discard::discard;
pub use plan::Namespace;
pub use source::{Source, open_existing};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How many reads are in flight, and how many writes. Each holds a megabyte or two.
    pub parallel: NonZeroU8,
    /// The most rows a second that are read from each store.
    pub rate: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// An earlier run had copied this many rows.
    Resumed {
        rows: u64,
    },
    /// What an earlier run left cannot be used.
    Restarted,
    /// A checkpoint was saved. No later run copies these rows again.
    Copied {
        rows: u64,
    },
    Checked {
        rows: u64,
        of: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Copied {
        rows: u64,
        bytes: u64,
    },
    /// An earlier run published it, at this time in microseconds.
    Earlier {
        time: i64,
    },
}
