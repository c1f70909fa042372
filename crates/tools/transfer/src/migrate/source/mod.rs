//! Reads the table: a range page by page, or one row by its key.

mod errors;
mod extent;
mod location;
mod range;
mod reader;
mod schema;
mod slice;
mod table;

pub use self::extent::Remainder;
pub use self::location::TableLocation;
pub use self::range::Range;
pub use self::reader::{Page, Reader};
pub use self::schema::{Column, Role, Schema, quote};
pub use self::table::{Row, Source};
