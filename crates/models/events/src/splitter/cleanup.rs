//! Removes the pieces and sections that the published manifest does not name, and the rows that a seal has left behind.
//!
//! It runs only while no generation is under way. A later manifest names only what this one names, or what later
//! attempts write, so even a cleanup that has lost its lease removes nothing of use.

use std::collections::BTreeMap;

use unskew_base::Result;
use unskew_store::{Reach, Span};

use super::job::Job;
use crate::keys::SECTIONS_LANE;
use crate::layout::Bucket;
use crate::split::{Attempt, Manifest, Split, copier_for, numbered};

/// By attempt, then by lane.
type Named = BTreeMap<i64, BTreeMap<i32, Vec<Span>>>;

pub(super) async fn clean_up(job: &Job<'_>, split: Split) -> Result<()> {
    remove_rows(job, split.oldest_row_epoch..split.row_epoch).await?;
    let named = match &split.published {
        Some(manifest) => named_by(job, manifest).await?,
        None => Some(Named::new()),
    };
    // A later cleanup removes sections whose pieces live on. While the lease is held, there has been none.
    job.update(|present| present.oldest_row_epoch = split.row_epoch).await?;
    let left = match named {
        Some(named) => remove_unnamed(job, &split.attempts, named).await?,
        None => split.attempts.clone(),
    };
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

/// Whoever writes to these partitions took a stamp before their epoch ended, so a late write goes with them.
async fn remove_rows(job: &Job<'_>, row_epochs: std::ops::Range<u32>) -> Result<()> {
    let table = job.bucket.rows_table();
    for row_epoch in row_epochs {
        let stamp = job.backend.stamper.stamp()?;
        for partition in (Bucket { row_epoch, ..job.bucket.clone() }).partitions() {
            job.throttle.step(job.backend.store.delete_span(&table, stamp, &partition, &Span::ALL)).await?;
        }
    }
    Ok(())
}

/// Returns the attempts of which something is left.
async fn remove_unnamed(job: &Job<'_>, attempts: &[Attempt], mut named: Named) -> Result<Vec<Attempt>> {
    let mut left = Vec::new();
    for attempt in attempts {
        let lanes = named.remove(&attempt.id).unwrap_or_default();
        let kept = lanes.values().map(|spans| spans.len() as u64).sum();
        if attempt.kept != Some(kept) {
            remove_rest(job, attempt, lanes).await?;
        }
        left.extend((kept > 0).then_some(Attempt { kept: Some(kept), ..*attempt }));
    }
    Ok(left)
}

/// `None` if a section with sealed blocks is lost. They are all that is left of their events, so nothing is removed.
async fn named_by(job: &Job<'_>, manifest: &Manifest) -> Result<Option<Named>> {
    let mut named = Named::new();
    let mut name =
        |attempt, lane, span| named.entry(attempt).or_default().entry(lane).or_default().push(span);
    for section in &manifest.sections {
        name(section.attempt, SECTIONS_LANE, numbered(section.number, section.number));
        // Nobody can reach the pieces of a section that is lost.
        let fetched = job.copies.fetch_section(&job.bucket, section, Reach::Everywhere).await?;
        if fetched.is_err() && section.sealed_pieces > 0 {
            return Ok(None);
        }
        for range in fetched.unwrap_or_default().ranges {
            if let Some(piece) = &range.piece {
                name(piece.attempt, piece.lane, copier_for(manifest.strategy()).footprint(&range, piece));
            }
        }
    }
    Ok(Some(named))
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
