//! The CQL native protocol, versions 4 and 5.
//!
//! An [`Envelope`] is one message, with its body uncompressed. [`Request`] and [`Response`] are views that borrow from
//! it, and go no deeper than the proxy needs: values and rows stay as their sender encoded them.

mod envelope;
mod notation;
mod request;
mod response;
mod rows;

pub use envelope::{Envelope, Opcode, Version, flags};
pub use notation::{Cursor, Malformed, Put, Value};
pub use request::{Batch, BatchStatement, Parameters, Request, Statement, Values, consistency};
pub use response::{Failure, Outcome, Prepared, Response, code};
pub use rows::{Column, ColumnType, Metadata, Rows};
