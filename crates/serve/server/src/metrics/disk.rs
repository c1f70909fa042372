//! What the namespaces take on disk.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use unskew_proto::v1::UsageReport;

type Gauges<const N: usize> = Family<[(&'static str, String); N], Gauge<u64, AtomicU64>>;

pub(super) fn register(registry: &mut Registry, report: &UsageReport) {
    let sizes = Gauges::default();
    let freed = Gauges::default();
    let freed_at = Gauges::default();
    for usage in &report.namespaces {
        let namespace = ("namespace", usage.name.clone());
        for (part, bytes) in [("rows", usage.row_bytes), ("blocks", usage.block_bytes)] {
            sizes.get_or_create(&[namespace.clone(), ("part", part.into())]).set(bytes);
        }
        if let Some(time) = usage.next_free_time {
            let labels = [namespace];
            freed.get_or_create(&labels).set(usage.next_freed_bytes);
            freed_at.get_or_create(&labels).set(time.seconds.max(0).unsigned_abs());
        }
    }
    registry.register("unskew_namespace_disk_bytes", "An estimate of what a namespace takes on disk", sizes);
    registry.register("unskew_retention_next_bytes", "An estimate of what retention frees next", freed);
    registry.register("unskew_retention_next_time_seconds", "When that expires", freed_at);
    if let Some(total) = report.total_bytes {
        let help = "An estimate of what the whole store takes on disk";
        registry.register("unskew_disk_bytes", help, ConstGauge::new(total as f64));
    }
}
