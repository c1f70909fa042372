//! Time-ordered events per series, with automatic splitting of wide buckets.
//!
//! [`Events`] is the whole interface. Behind it:
//!
//! - `namespace` holds settings, and `layout` turns an event's identity into a table and a partition;
//! - `write` stores and deletes rows, which are always the truth;
//! - `split` keeps a packed copy of each wide bucket, and knows which parts of it are out of date;
//! - `read` puts pages together from the rows and the copies;
//! - `sizing` measures partitions, and corrects the layout of later slices.
//!
//! `keys` describes every stored key, and `admission` bounds the reads and writes in flight.

mod admission;
mod event;
mod keys;
mod layout;
pub mod limits;
mod namespace;
mod node;
mod number;
pub mod plan;
mod read;
mod recovered;
pub mod relocation;
mod service;
#[cfg(test)]
mod simulation;
mod sizing;
mod split;
mod write;

pub use event::Event;
pub use keys::bucket_hash;
pub use namespace::{Namespace, Settings, SettingsPatch, SplitMode, Strategy, TunerMode};
pub use node::Config;
pub use number::Number;
pub use read::{
    Aggregate, AggregateRequest, Filter, Interval, PackedSink, PageEnd, PageSink, ReadRequest, Reader,
    Selection, SeriesPage, Stats,
};
pub use service::Events;
pub use sizing::{Decision, Grid, Histogram, SizingReport, SliceSizing, WideSeries, plan};
pub use split::{
    Action, CacheCounts, CopyPlace, Detection, Fault, FaultKind, Manifest, ShadowCounts, SplitFilter,
    SplitPage, SplitState, SplitStatus, Verification,
};
pub use write::{Batch, Deletion, WriteOptions};
