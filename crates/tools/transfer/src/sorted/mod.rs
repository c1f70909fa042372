//! Imports into a namespace that seals. The events are first sorted on disk by a `sorter`. The `upload` then sends each wide
//! past bucket as blocks (`bucket`), and all else as rows.

mod bucket;
mod sorter;
mod upload;

pub use sorter::Sorter;
pub use upload::{SortedEvent, SortedEvents, Upload, Uploaded};
