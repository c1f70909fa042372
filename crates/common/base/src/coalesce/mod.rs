//! What keeps one popular key from hurting anyone, in a server or in a client. It knows no store and no protocol.
//!
//! [`Coalescer`] lets identical reads share a query.
//! [`KeyQueues`], on which it is built, gathers any work by key, and a [`Reply`] takes its outcome back.

mod coalescer;
mod queues;
mod reply;

pub use coalescer::{CoalesceCounts, Coalescer, hold_back};
pub use queues::{KeyQueue, KeyQueues};
pub use reply::Reply;
