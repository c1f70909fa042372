//! What a bucket needs next, from its register, its wishes and the time. It touches nothing.

use std::time::Duration;

use unskew_base::micros;

use crate::layout::Bucket;
use crate::namespace::Settings;
use crate::split::{Reason, Request, Split, Wish};

/// How often to look at a bucket that waits for a setting or for another node.
const RECHECK: Duration = Duration::from_secs(2);
/// After this many failures in a row, deletes wait no longer for a new generation.
const HOPELESS_FAILURES: u32 = 3;
const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(3_600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// Begin a generation for this reason, or resume the one under way.
    Run(Reason),
    /// Remove the copies that no manifest names.
    Tidy,
    /// Deleted events are overdue and no new generation is coming: give up the copies.
    Withdraw,
    WaitUntil(i64),
    Nothing,
}

/// `is_leased` tells whether a holder that may be alive has the lease.
pub(super) fn next(split: &Split, request: &Request, bucket: &Bucket, is_leased: bool, now: i64) -> Next {
    if is_leased {
        return Next::WaitUntil(now + micros(RECHECK));
    }
    let (split, request) = &with_possible_times(split, request, bucket, now);
    let may_run = bucket.namespace.settings.split_mode().splits() && !split.paused;
    let mut unmet = request.unmet(split.published_generation());
    let overdue = unmet.any(|wish| wish.reason() == Reason::Deletes && wish.at <= now);
    let has_copies = split.published.is_some() || split.run.is_some();
    if overdue && has_copies && (!may_run || split.failures() >= HOPELESS_FAILURES) {
        return Next::Withdraw;
    }
    let start = start(split, request).map(|(at, reason)| (at.max(first_packable(bucket)), reason));
    let due = start.filter(|(at, _)| may_run && *at <= now);
    match (split.tidy_after, due, start) {
        (Some(after), ..) if after <= now || due.is_some() => Next::Tidy,
        (_, Some((_, reason)), _) => Next::Run(reason),
        (None, _, None) => Next::Nothing,
        (tidy_after, _, start) => {
            let start = start.map(|(at, _)| if at > now { at } else { now + micros(RECHECK) });
            Next::WaitUntil(tidy_after.into_iter().chain(start).min().unwrap_or(now))
        }
    }
}

/// A time that lies further ahead than any is ever set comes from a clock that has since been put right, and is due.
fn with_possible_times(split: &Split, request: &Request, bucket: &Bucket, now: i64) -> (Split, Request) {
    let settings = &bucket.namespace.settings;
    let mend = |time: &mut i64, latest: i64| {
        if *time > latest + 2 * micros(LONGEST_REST) {
            *time = now;
        }
    };
    let mut split = split.clone();
    let retry_at = split.failure.as_mut().map(|failure| &mut failure.retry_at);
    for time in [Some(&mut split.rest_until), split.tidy_after.as_mut(), retry_at].into_iter().flatten() {
        mend(time, now);
    }
    let mut request = request.clone();
    for wish in &mut request.wishes {
        let latest = match wish.reason() {
            Reason::Deletes => now + settings.purge_delay,
            Reason::Operator => now,
            _ => now.max(bucket.end) + settings.live_lag,
        };
        mend(&mut wish.at, latest);
    }
    (split, request)
}

fn start(split: &Split, request: &Request) -> Option<(i64, Reason)> {
    let when =
        |wish: &Wish| (if wish.urgent { wish.at } else { wish.at.max(split.rest_until) }, wish.reason());
    let wished = request.unmet(split.published_generation()).map(when).min_by_key(|(at, _)| *at);
    match (&split.failure, &split.run) {
        _ if split.dropped => None,
        (Some(failure), _) => Some((failure.retry_at, split.reason())),
        (None, Some(_)) => Some((i64::MIN, split.reason())),
        (None, None) => wished,
    }
}

/// A bucket of the future has nothing to pack yet.
fn first_packable(bucket: &Bucket) -> i64 {
    bucket.start + bucket.namespace.settings.live_lag + 1
}

/// The `upto` of a generation that is registered now.
pub(super) fn upto(split: &Split, bucket_end: i64, settings: &Settings, now: i64) -> i64 {
    split.upto.max(bucket_end.min(now - settings.live_lag))
}

/// Sets the back-off after a publication. It doubles while generations follow each other closely, and is never
/// shorter than four times the work just done, so that steady edits cannot keep the splitter busy.
pub(super) fn rest(split: &mut Split, worked: Duration, now: i64) {
    let began = split.phase_times.first().copied().unwrap_or(now);
    let doubled = match began - split.rest_until {
        // An operator or a delete cut the rest short. Doubling it for those would reach an hour within a minute.
        ..0 => split.rest,
        gap if gap < split.rest => 2 * split.rest,
        _ => 0,
    };
    split.rest = doubled.max(4 * micros(worked)).clamp(micros(FIRST_REST), micros(LONGEST_REST));
    split.rest_until = now + split.rest;
}
