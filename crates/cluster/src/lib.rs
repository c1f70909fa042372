//! What keeps one popular key from hurting anyone. It knows no data model and no wire protocol.
//!
//! - [`Cluster`] is this node's membership: `heartbeat` keeps it in the store, and a [`View`] tells who owns a key.
//! - [`Coalescer`] lets identical reads share a query, and [`Admission`] bounds each key's share of the queries.
//!   [`Lines`], on which the first is built, gathers any work by key.
//! - `hot` finds the hottest keys, and `memory` keeps them in the store for the nodes that start later.

mod admission;
mod cluster;
mod coalesce;
mod heartbeat;
mod hot;
mod key;
mod lines;
mod memory;
#[cfg(test)]
mod tests;
mod view;

pub use admission::{Admission, KEY_SHARE, Turn};
pub use cluster::{Cluster, Config, MAX_WEIGHT};
pub use coalesce::{CoalesceCounts, Coalescer};
pub use heartbeat::{SETTLING, State};
pub use hot::{HotKey, REMEMBERED};
pub use key::{Key, KeyKind, route};
pub use lines::{Line, Lines};
pub use view::{Member, View};
