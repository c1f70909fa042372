//! Tables of rows, from files as people save them; and the files that unskew writes.
//!
//! [`Input`] undoes gzip and finds the format, `charset` makes text of the bytes, and `layout` finds the header and the
//! delimiter. `delimited` or `json_lines` then yields [`Rows`], in bounded memory. [`times`] reads their times.
//! [`export`] is the exact format, both ways, and [`Sheet`] the CSV for spreadsheets, which `formula` makes safe. Both go to a
//! [`Destination`].
//!
//! It must not know a server or the API.

mod charset;
mod delimited;
mod destination;
pub mod export;
mod formula;
mod input;
mod json_lines;
mod layout;
mod row;
mod sheet;
#[cfg(test)]
mod tests;
pub mod times;

use std::sync::Arc;

pub use destination::Destination;
pub use input::{Format, Input, Options};
pub use row::{BadRow, Field, Row, Rows, excerpt, find, key_part};
pub use sheet::{Escape, Sheet};

/// Takes what the user should know about how a file was understood.
pub type Notes = Arc<dyn Fn(String) + Send + Sync>;
