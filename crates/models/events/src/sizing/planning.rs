//! The planner, held to the rules of a namespace's settings.

use unskew_base::Result;

use crate::namespace::{Settings, SettingsPatch};
use crate::plan::{Constraints, Figure, Plan, Workload};

/// Plans the slice, bucket and lanes that `settings` leaves open. It computes for some milliseconds.
pub fn plan(mut workload: Workload, settings: &SettingsPatch, seed: u64) -> Result<Plan> {
    let checked = Settings::new(settings)?;
    if settings.retention.is_some() {
        workload.retention_seconds.get_or_insert(Figure::exactly(checked.retention as f64 / 1e6));
    }
    let constraints = Constraints {
        slice: settings.slice,
        bucket: settings.bucket,
        lanes: settings.lanes,
        target_bytes: checked.target_partition_bytes,
        split_bytes: checked.threshold_bytes,
    };
    crate::plan::plan(&workload, &constraints, seed)
}
