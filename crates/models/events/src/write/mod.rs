//! The write path. A write or a delete begins in `path`.
//!
//! A `batch` is stored by `rows`, at once or from the `buffer`, and `delete` removes events. Both find their buckets
//! with the `locator`, and make their change inside the splitting `protocol`, which amends the copies that it outdates.
//! `traces` and `backfill` keep a backfill from reviving what was deleted.

mod backfill;
mod batch;
mod buffer;
mod delete;
mod locator;
mod path;
mod protocol;
mod rows;
mod stamps;
mod traces;

pub use batch::Batch;
pub(crate) use buffer::Buffer;
pub(crate) use delete::Deleter;
pub use delete::Deletion;
pub(crate) use locator::Locator;
pub use path::WriteOptions;
pub(crate) use path::WritePath;
pub(crate) use protocol::Protocol;
pub(crate) use rows::RowWriter;
pub(crate) use stamps::check_as_of;
