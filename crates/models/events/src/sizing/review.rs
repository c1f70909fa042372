//! When slices are reviewed, and the steps of one review.
//!
//! Each node reviews the slices that it wrote to, one at a time, and then rests twenty times as long as that took.
//! With nothing due it does not touch the store.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::{Result, micros};
use unskew_store::{Position, Span};

use super::activity::SliceId;
use super::survey::{self, Suspect};
use super::{choice, histogram, lease, tuner};
use crate::layout::Slice;
use crate::node::Node;
use crate::recovered::Work;
use crate::{Namespace, TunerMode};

const TICK: Duration = Duration::from_secs(1);
const REST_FACTOR: u32 = 20;
/// The longest that a write of history waits for the tuner.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(5);
/// An event nearer than this to the clock is live traffic, which never waits.
const PRESENT: Duration = Duration::from_secs(600);

pub(crate) async fn review_forever(node: Arc<Node>) {
    let env = node.env();
    let activity = &node.sizing.activity;
    let mut rest_until = env.instant();
    loop {
        let began = env.instant();
        let Some((id, namespace)) = activity.next(began, began < rest_until) else {
            let _ = tokio::time::timeout(TICK, node.sizing.hurry.notified()).await;
            continue;
        };
        let outcome = review_noted(&node, &namespace, id).await;
        if let Err(error) = &outcome {
            node.recovered.note(Work::Sample, Some(&namespace), error);
        }
        let ended = env.instant();
        activity.end_review(id, outcome.is_err().then_some(ended));
        rest_until = ended + ((ended - began) * REST_FACTOR).max(TICK / 2);
    }
}

/// If another node holds the lease, the slice stays due.
async fn review_noted(node: &Node, name: &str, id: SliceId) -> Result<()> {
    if let Some(namespace) = node.namespaces.refetch(name, id.0).await?
        && let Some(slice) = node.slices.find(&namespace, id.1).await?
        && slice.end > namespace.oldest_kept(node.env().now())
    {
        return try_review(node, &namespace, slice).await.map(drop);
    }
    node.sizing.activity.forget(id);
    Ok(())
}

/// Samples the slice and shows it to the tuner, unless another review is under way. Tells whether it did.
pub(super) async fn try_review(node: &Node, namespace: &Arc<Namespace>, slice: Slice) -> Result<bool> {
    Ok(lease::hold(&node.backend, Box::pin(review(node, namespace, slice))).await?.is_some())
}

async fn review(node: &Node, namespace: &Arc<Namespace>, slice: Slice) -> Result<()> {
    let row = Span::only(Position::at(slice.start));
    let mut hints = node.sizing.activity.begin_sample((namespace.id, slice.start));
    for (_, last) in histogram::load(&node.backend, namespace, row.clone()).await? {
        hints
            .suspects
            .extend(last.widest.into_iter().map(|wide| Suspect::new(wide.series.into(), wide.bucket_start)));
    }
    let survey = survey::take(node, namespace, slice, hints).await?;
    histogram::save(&node.backend, namespace, &survey).await?;

    // Whoever removed the slice meanwhile may have done so before its histogram was there.
    let latest = node.namespaces.refetch(&namespace.name, namespace.id).await?;
    let Some(namespace) = latest.filter(|latest| slice.end > latest.floor) else {
        return histogram::remove(&node.backend, namespace, &row).await;
    };
    let settings = namespace.settings.clone();
    if tuner::heeds(&namespace, &slice)
        && let Some(finding) = node.env().compute(move || choice::judge(&survey, &settings)).await
    {
        tuner::act(node, &namespace, &slice, finding).await?;
    }
    Ok(())
}

/// Lets the tuner see the last slice of an import before the next, which holds `time`, takes its layout for good.
pub(crate) async fn before_new_slice(node: &Node, namespace: &Namespace, time: i64) {
    let env = node.env();
    let activity = &node.sizing.activity;
    if namespace.settings.tuner_mode() != TunerMode::Apply || (time - env.now()).abs() < micros(PRESENT) {
        return;
    }
    activity.hurry(namespace);
    let deadline = env.instant() + LONGEST_WAIT;
    while activity.is_awaited(namespace) && env.instant() < deadline {
        node.sizing.hurry.notify_one();
        env.sleep(POLL).await;
    }
}
