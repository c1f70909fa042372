//! Copies a Cassandra table into an events namespace, and compares the two.
//!
//! `source` reads the table page by page, `mapping` turns a row into an event, and `target` is the namespace.
//! `walk` drives the first two over the token ring, for both `copy` and `compare`.
//!
//! Every write is a backfill, and an event's identity comes from its row alone. So any page may be copied twice,
//! and a checkpoint that lags is still right.

mod checkpoint;
mod compare;
mod copy;
mod mapping;
mod migration;
mod progress;
mod retry;
mod source;
mod target;
mod walk;

pub use compare::{Comparison, Differences, Example};
pub use mapping::{Columns, Numbers, text};
pub use migration::{Migration, Settings};
pub use progress::{Observer, Progress, Tally};
pub use source::{Column, Role, Schema, TableLocation, quote};
