//! Copies a Cassandra table into an events namespace, and compares the two.
//!
//! `source` reads the table page by page, `mapping` turns a row into an event, and `target` is the namespace.
//! `walk` drives the first two over the token ring, for both `copy` and `compare`. A `dump` takes the place of
//! `source`, once `values` has read its text.
//!
//! Every write is a backfill, and an event's identity comes from its row alone. So any page may be copied twice,
//! and a checkpoint that lags is still right.

mod checkpoint;
mod collisions;
mod compare;
mod convert;
mod copy;
mod dump;
mod mapping;
mod migration;
mod progress;
mod retry;
mod source;
mod target;
mod ttl;
mod values;
mod walk;

pub use compare::{Comparison, Differences, Example};
pub use dump::{Dump, DumpFormat, Dumper};
pub use mapping::{Columns, Content, Event, Key, Numbers, text};
pub use migration::{Migration, Settings, preview};
pub use progress::{Observer, Outcome, Progress, Tally};
pub(crate) use retry::retrying;
pub use source::{Column, Role, Schema, TableLocation, quote};
