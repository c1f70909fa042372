//! The splitter: the background work that makes the copies of wide buckets, and removes the old ones.
//!
//! The `worker` takes an entry of the queue, asks the `schedule` what its bucket needs, and takes the bucket's lease.
//! The `runner` then takes a `job` through its phases: announce, `copy` as the `plan` is made, `validate`, publish. A later
//! job does the `cleanup`. All their reads and writes go through the `throttle`. The `backlog` says whose entry is next.

mod backlog;
mod cleanup;
mod copy;
mod job;
mod plan;
mod runner;
mod schedule;
mod throttle;
mod validate;
mod windows;
mod worker;

pub(crate) use runner::JobRunner;
pub(crate) use worker::Splitter;
