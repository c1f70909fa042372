//! Sizing: how large the partitions of each slice are, and the tuner that corrects the layout of later slices.
//!
//! Writers leave a note of the slices that they change (`activity`). When one is due, its node takes the cluster's
//! one `lease` and runs a `review`: a `survey` of some of the slice's series, for which `gauge` reads a bounded part
//! of each partition. The survey is stored as a `histogram`. It also gives a `forecast` of how the same events would
//! fill any other layout, from which the `tuner` makes its `choice`.
//!
//! Nothing here can make a read wrong: a slice keeps the layout that it was created with.

mod activity;
mod choice;
mod forecast;
mod gauge;
mod histogram;
mod lease;
mod planning;
mod report;
mod review;
mod survey;
#[cfg(test)]
mod tests;
mod tuner;

use std::sync::Arc;

pub(crate) use activity::Written;
pub use choice::Grid;
pub(crate) use histogram::carry_histograms;
pub use histogram::{Histogram, WideSeries};
pub use planning::plan;
pub use report::{SizingReport, SliceSizing};
pub(crate) use review::{before_new_slice, review_forever};
use tokio::sync::{Notify, Semaphore};
pub use tuner::Decision;
use unskew_base::Result;
use unskew_store::Span;

use crate::node::Node;
use crate::{Namespace, keys};

pub(crate) struct Sizing {
    pub activity: activity::Activity,
    /// Tells the reviewer that a writer is waiting for it.
    hurry: Notify,
    /// Room for the plans and samples that callers ask for.
    requests: Arc<Semaphore>,
}

impl Default for Sizing {
    fn default() -> Self {
        let requests = Arc::new(Semaphore::new(planning::REQUESTS_IN_FLIGHT));
        Self { activity: activity::Activity::default(), hurry: Notify::new(), requests }
    }
}

/// Removes what is kept about the slices that start in `gone`. [`Span::ALL`] takes the tuner's record too.
pub(crate) async fn forget(node: &Node, namespace: &Namespace, gone: &Span) -> Result<()> {
    histogram::remove(&node.backend, namespace, gone).await?;
    node.backend.registers.discard(&node.backend.stamper, &keys::tuner(namespace.id).partition, gone).await
}
