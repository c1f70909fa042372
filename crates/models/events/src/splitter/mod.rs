//! The splitter: the background work that makes the copies of wide buckets, and removes the old ones.
//!
//! The `worker` takes an entry of the queue, asks the `schedule` what its bucket needs, and takes the bucket's lease.
//! The `runner` then takes a `job` through its phases: announce, `copy` as the `plan` is made, `validate`, publish. A later
//! job does the `cleanup`. All their reads and writes go through the `throttle`. The `backlog` says whose entry is next.
//!
//! The `sweep` queues the buckets that are due to be sealed, and their jobs `seal` in place of the copy. Imports `cut` their
//! own ranges, and `pack` them.

mod backlog;
mod cleanup;
mod copy;
mod cut;
mod job;
mod pack;
mod plan;
mod runner;
mod schedule;
mod seal;
mod sweep;
mod throttle;
mod validate;
mod windows;
mod worker;

pub(crate) use copy::TargetSizes;
pub(crate) use cut::{Cutter, Planned};
pub(crate) use pack::pack_sealed;
pub(crate) use runner::JobRunner;
pub(crate) use sweep::Sweeper;
pub(crate) use worker::Splitter;
