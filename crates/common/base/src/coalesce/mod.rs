//! What keeps one popular key from hurting anyone, in a server or in a client. It knows no store and no protocol.
//!
//! [`Coalescer`] lets identical reads share a query, and [`Admission`] bounds each key's share of the queries,
//! through a [`KeyLimiter`].
//! [`KeyQueues`], on which the first is built, gathers any work by key, and a [`Reply`] takes its outcome back.
//! [`ResponseBudget`] bounds the answers that wait for slow callers.

mod admission;
mod budget;
mod coalescer;
mod key_limiter;
mod queues;
mod reply;

pub use admission::{Admission, KEY_SHARE, ReadPermit};
pub use budget::ResponseBudget;
pub use coalescer::{CoalesceCounts, Coalescer, hold_back};
pub use key_limiter::{KeyLimiter, KeyTicket};
pub use queues::{KeyQueue, KeyQueues};
pub use reply::Reply;
