//! The planner, held to the rules of a namespace's settings.

use std::sync::Arc;

use crate::plan::{Figure, Given, Plan, Workload};
use tokio::sync::OwnedSemaphorePermit;
use unskew_base::{Error, ErrorKind, Result};

use super::Sizing;
use crate::{Events, Namespace, Settings, SettingsPatch};

pub(super) const REQUESTS_IN_FLIGHT: usize = 16;

/// Plans the slice, bucket and lanes that `settings` leaves open. It computes for some milliseconds.
pub fn plan(mut workload: Workload, settings: &SettingsPatch, seed: u64) -> Result<Plan> {
    let checked = Settings::new(settings)?;
    if settings.retention.is_some() {
        workload.retention_seconds.get_or_insert(Figure::exactly(checked.retention as f64 / 1e6));
    }
    let given = Given {
        slice: settings.slice,
        bucket: settings.bucket,
        lanes: settings.lanes,
        target_bytes: checked.target_partition_bytes,
        split_bytes: checked.threshold_bytes,
    };
    crate::plan::plan(&workload, &given, seed)
}

impl Events {
    /// [`plan`], off the threads that serve requests.
    pub async fn plan(&self, workload: Workload, settings: SettingsPatch, seed: u64) -> Result<Plan> {
        let room = self.node.sizing.admit()?;
        let work = move || {
            let _room = room;
            plan(workload, &settings, seed)
        };
        self.node.env().compute(work).await
    }

    /// Creates a namespace with the planned layout. The workload's retention is only an input: it deletes nothing.
    pub async fn create_planned_namespace(
        &self,
        name: &str,
        settings: SettingsPatch,
        workload: Workload,
    ) -> Result<Arc<Namespace>> {
        let layout = self.plan(workload, settings.clone(), 0).await?.layout;
        let slice = Some(layout.slice);
        let bucket = Some(layout.bucket);
        let lanes = Some(layout.lanes);
        self.create_namespace(name, SettingsPatch { slice, bucket, lanes, ..settings }).await
    }
}

impl Sizing {
    pub(super) fn admit(&self) -> Result<OwnedSemaphorePermit> {
        self.requests.clone().try_acquire_owned().map_err(|_| {
            let problem = format!("the limit of {REQUESTS_IN_FLIGHT} plans and samples in flight is reached");
            Error::new(ErrorKind::Overloaded, problem)
        })
    }
}
