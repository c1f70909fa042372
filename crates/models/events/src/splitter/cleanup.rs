//! Removes the pieces and sections that the published manifest does not name.
//!
//! It runs only while no generation is under way. A later manifest names only what this one names, or what later
//! attempts write, so even a cleanup that has lost its lease removes nothing of use.

use std::collections::BTreeMap;

use unskew_base::Result;
use unskew_store::{Reach, Span};

use super::job::Job;
use crate::keys::SECTIONS_LANE;
use crate::split::{Attempt, Manifest, Split, copier_for, numbered};

/// By attempt, then by lane.
type Named = BTreeMap<i64, BTreeMap<i32, Vec<Span>>>;

pub(super) async fn clean_up(job: &Job<'_>, split: Split) -> Result<()> {
    let mut named = match &split.published {
        Some(manifest) => named_by(job, manifest).await?,
        None => Named::new(),
    };
    let mut left = Vec::new();
    for attempt in &split.attempts {
        let lanes = named.remove(&attempt.id).unwrap_or_default();
        let kept = lanes.values().map(|spans| spans.len() as u64).sum();
        if attempt.kept != Some(kept) {
            remove_rest(job, attempt, lanes).await?;
        }
        left.extend((kept > 0).then_some(Attempt { kept: Some(kept), ..*attempt }));
    }
    if split.published.as_ref().is_none_or(|manifest| manifest.events() == 0) {
        job.copies.forget(&job.bucket.namespace, Some(&job.bucket.series));
    }
    let finish = |split: &mut Split| {
        split.attempts = left.clone();
        split.cleanup_after = None;
        split.lease = None;
    };
    job.update(finish).await.map(drop)
}

async fn named_by(job: &Job<'_>, manifest: &Manifest) -> Result<Named> {
    let mut named = Named::new();
    let mut name =
        |attempt, lane, span| named.entry(attempt).or_default().entry(lane).or_default().push(span);
    for section in &manifest.sections {
        name(section.attempt, SECTIONS_LANE, numbered(section.number, section.number));
        // Nobody can reach the pieces of a section that is lost.
        let fetched = job.copies.fetch_section(&job.bucket, section, Reach::Everywhere).await?;
        for range in fetched.unwrap_or_default().ranges {
            if let Some(piece) = &range.piece {
                name(piece.attempt, piece.lane, copier_for(manifest.strategy()).footprint(&range, piece));
            }
        }
    }
    Ok(named)
}

async fn remove_rest(job: &Job<'_>, attempt: &Attempt, mut lanes: BTreeMap<i32, Vec<Span>>) -> Result<()> {
    for lane in SECTIONS_LANE..attempt.lanes as i32 {
        for gap in gaps(lanes.remove(&lane).unwrap_or_default()) {
            job.throttle.step(job.copies.remove(&job.bucket, attempt.id, lane, &gap)).await?;
        }
    }
    Ok(())
}

fn gaps(mut kept: Vec<Span>) -> Vec<Span> {
    kept.sort_by(|a, b| a.start.cmp(&b.start));
    let mut gaps = Vec::new();
    let mut rest = Span::ALL;
    for span in kept {
        gaps.push(Span { start: rest.start.clone(), end: span.start });
        rest.start = rest.start.max(span.end);
    }
    gaps.push(rest);
    gaps.retain(|gap| !gap.is_empty());
    gaps
}
