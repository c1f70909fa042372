//! Writes and deletes.

mod backfill;
mod batch;
mod buffer;
mod delete;
mod markers;
mod protocol;
mod rows;
mod stamps;
mod traces;

pub(crate) use backfill::check_backfill;
pub use batch::Batch;
pub(crate) use buffer::{Buffer, flush_forever, queue};
pub use delete::Deletion;
pub(crate) use delete::delete;
pub(crate) use markers::has_marker;
pub(crate) use rows::write;

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// Answer once the events are in the buffer.
    pub queued: bool,
    /// Lose to every ordinary write and delete.
    pub backfill: bool,
}
