//! What callers see of sizing, and sampling at their request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use unskew_base::{Error, ErrorKind, Result};
use unskew_store::Span;

use super::{Decision, Grid, Histogram, histogram, lease, review, tuner};
use crate::layout::Slice;
use crate::node::Node;
use crate::read::erased_among;
use crate::{Events, Namespace, keys, limits};

const DEFAULT_SLICES: usize = 100;
const MAX_SLICES: usize = 500;
/// How many of the newest slices a sample takes when it names none.
const SAMPLED_SLICES: usize = 4;
const RETRY: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub struct SizingReport {
    /// Newest first.
    pub slices: Vec<SliceSizing>,
    /// Newest first.
    pub decisions: Vec<Decision>,
}

#[derive(Clone, Debug)]
pub struct SliceSizing {
    pub start: i64,
    pub end: i64,
    pub grid: Grid,
    /// `None` until it is sampled.
    pub histogram: Option<Histogram>,
}

impl Events {
    /// The newest `limit` slices (0: a default) that start before `before`, and the tuner's decisions.
    pub async fn sizing(&self, namespace: &str, before: Option<i64>, limit: usize) -> Result<SizingReport> {
        Error::at_most("limit", limit, MAX_SLICES, "slices")?;
        let namespace = self.node.namespaces.fetch(namespace).await?;
        let limit = if limit == 0 { DEFAULT_SLICES } else { limit };
        report(&self.node, &namespace, &newest(&self.node, &namespace, before, limit).await?).await
    }

    /// Samples the slice that holds `time`, or else the newest few, and lets the tuner act on them.
    pub async fn sample(&self, namespace: &str, time: Option<i64>) -> Result<SizingReport> {
        let _room = self.node.sizing.admit()?;
        let namespace = self.node.namespaces.fetch(namespace).await?;
        let slices = match time {
            Some(time) => vec![holding(&self.node, &namespace, time).await?],
            None => newest(&self.node, &namespace, None, SAMPLED_SLICES).await?,
        };
        for &slice in &slices {
            review_in_turn(self, &namespace, slice).await?;
        }
        report(&self.node, &namespace, &slices).await
    }
}

async fn review_in_turn(events: &Events, namespace: &Arc<Namespace>, slice: Slice) -> Result<()> {
    let env = events.node.env();
    let deadline = env.instant() + lease::TERM + 2 * RETRY;
    while env.instant() < deadline {
        // A caller that hangs up must not leave the lease taken.
        let node = events.node.clone();
        let namespace = namespace.clone();
        if events.tasks.finish(async move { review::try_review(&node, &namespace, slice).await }).await? {
            return Ok(());
        }
        env.sleep(env.jitter(RETRY)).await;
    }
    let problem =
        format!("other samples kept this one waiting past the limit of {} s", lease::TERM.as_secs());
    Err(Error::new(ErrorKind::Overloaded, problem))
}

async fn newest(node: &Node, namespace: &Namespace, before: Option<i64>, limit: usize) -> Result<Vec<Slice>> {
    let first = namespace.slice_start(namespace.oldest_kept(node.env().now()));
    let span = Span::times(first, before.unwrap_or(i64::MAX));
    let slices = node.backend.registers.last::<Slice>(keys::slices(namespace.id), span, limit).await?;
    Ok(slices.into_iter().map(|(_, slice)| slice).collect())
}

async fn holding(node: &Node, namespace: &Namespace, time: i64) -> Result<Slice> {
    limits::check_time("time", time)?;
    let slice = newest(node, namespace, Some(time + 1), 1).await?.pop().filter(|slice| time < slice.end);
    let problem = || format!("namespace {:?} has no slice at that time", namespace.name);
    slice.ok_or_else(|| Error::new(ErrorKind::NotFound, problem()))
}

async fn report(node: &Arc<Node>, namespace: &Arc<Namespace>, slices: &[Slice]) -> Result<SizingReport> {
    let mut histograms = BTreeMap::<_, Histogram>::new();
    if let Some((newest, oldest)) = slices.first().zip(slices.last()) {
        histograms
            .extend(histogram::load(&node.backend, namespace, Span::times(oldest.start, newest.end)).await?);
    }
    let named = histograms.values().flat_map(|histogram| &histogram.widest);
    let erased =
        erased_among(node, namespace, named.map(|wide| wide.series.as_str().into()).collect()).await?;
    for histogram in histograms.values_mut() {
        histogram.widest.retain(|wide| !erased.contains(wide.series.as_str()));
    }
    let slices = slices.iter().map(|&Slice { start, end, bucket, lanes, .. }| SliceSizing {
        start,
        end,
        grid: Grid { bucket, lanes },
        histogram: histograms.remove(&start),
    });
    Ok(SizingReport {
        slices: slices.collect(),
        decisions: tuner::decisions(&node.backend, namespace).await?,
    })
}
