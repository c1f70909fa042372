//! What keeps one popular key from hurting anyone, in a server or in a client. It knows no store and no protocol.
//!
//! [`Coalescer`] lets identical reads share a query, and [`Admission`] bounds each key's share of the queries.
//! [`Lines`], on which the first is built, gathers any work by key.

mod admission;
mod coalesce;
mod lines;

pub use admission::{Admission, KEY_SHARE, Turn};
pub use coalesce::{CoalesceCounts, Coalescer};
pub use lines::{Line, Lines};
