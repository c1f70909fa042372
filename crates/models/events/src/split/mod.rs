//! Splitting: a packed copy of a wide bucket, and the means to know where it is out of date.
//!
//! Reads notice a wide bucket (`detect`) and ask for a generation (`queue`). A `worker` takes a lease in the
//! `registry` and runs the `job`: announce, plan, copy, validate, publish. The result is a `manifest` of ranges that
//! tile the bucket up to a time `upto`, each with its copy (`copies`). Every node follows the registry through its
//! `view` of the `log`, and a writer that touches a packed range leaves one of the `amendments`, which sends reads of that range
//! back to the rows. The rows are never removed, so whatever fails here costs speed and nothing else.

mod admin;
mod amendments;
mod arrival;
mod audit;
mod copies;
mod detect;
mod filter;
mod job;
mod log;
mod manifest;
mod queue;
mod registry;
mod schedule;
mod status;
mod summary;
mod verify;
mod view;
mod worker;

use std::sync::Arc;

pub use admin::Action;
pub(crate) use admin::steer;
pub(crate) use amendments::Amended;
pub(crate) use arrival::announce_all;
pub use audit::ShadowCounts;
pub(crate) use audit::Suspicion;
pub use copies::{CacheCounts, FaultKind};
pub(crate) use copies::{Copy, WRITTEN};
pub use detect::Detection;
pub(crate) use detect::report_wide;
pub use filter::SplitFilter;
pub(crate) use log::Log;
pub use manifest::Manifest;
pub(crate) use manifest::{Range, Section, SectionName};
pub(crate) use queue::{Reason, Want, carry_requests};
pub(crate) use registry::Split;
pub use status::{CopyPlace, SplitPage, SplitState, SplitStatus};
pub(crate) use status::{Erased, list};
pub(crate) use summary::Summary;
use unskew_base::{Result, Tasks};
pub(crate) use verify::verify;
pub use verify::{Fault, Verification};
pub(crate) use worker::release_leases;

use crate::node::{Backend, Config, Node};

pub(crate) struct Splits {
    pub view: view::View,
    pub queue: queue::Queue,
    pub amendments: amendments::Amendments,
    pub copies: copies::Copies,
    pub detector: detect::Detector,
    pub auditor: audit::Auditor,
    worker: worker::Worker,
}

impl Splits {
    pub async fn open(backend: Backend, config: &Config) -> Result<Self> {
        Ok(Self {
            view: view::View::open(backend.clone()).await?,
            queue: queue::Queue::new(backend.clone()),
            amendments: amendments::Amendments::new(backend.clone()),
            copies: copies::Copies::new(backend.clone(), config.block_cache_bytes),
            detector: detect::Detector::new(backend.env.clone()),
            auditor: audit::Auditor::default(),
            worker: worker::Worker::new(&backend.env, config.split_duty),
        })
    }
}

pub(crate) fn spawn(node: &Arc<Node>, tasks: &Tasks) {
    let viewer = node.clone();
    let sweeper = node.clone();
    tasks.spawn("view", async move { viewer.splits.view.refresh_forever().await });
    tasks.spawn("block cache", async move { sweeper.splits.copies.expire_forever().await });
    tasks.spawn("detector", detect::report_forever(node.clone()));
    tasks.spawn("auditor", audit::audit_forever(node.clone()));
    tasks.spawn("split log", log::trim_forever(node.clone()));
    tasks.spawn("first split queue", queue::adopt_forever(node.clone()));
    tasks.spawn("splitter", worker::work_forever(node.clone()));
}
