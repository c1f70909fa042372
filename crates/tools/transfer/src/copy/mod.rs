//! Copies namespaces from one store to another, row by row, through the store contract.
//!
//! Going through the API would lose what it does not show: interned ids, records' versions, Redis keys and their
//! expiry, delete markers, the layouts of slices, splits, timelines and unfinished jobs. The price is that the source
//! must not change during a copy.
//!
//! `source` chooses the namespaces, and `plan` lists the tables and partitions of each. `copier` takes one to the
//! target: `walk` reads it, `transfer` writes it, `checkpoint` remembers how far, and `check` compares both sides
//! before it is published. `discard` removes a copy that will not be finished.

mod calls;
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
mod wide;

pub use copier::{Copier, Outcome, Progress};
pub use discard::discard;
pub use plan::Namespace;
pub use source::{Source, open_existing};
pub use walk::Options;
