//! What a bucket needs next, from its register, its triggers and the time. It touches nothing.

use std::time::Duration;

use unskew_base::micros;

use crate::layout::Bucket;
use crate::namespace::Settings;
use crate::split::{Purpose, Reason, Split, SplitRequest, Trigger};

/// How often to look at a bucket that waits for a setting or for another node.
const RECHECK: Duration = Duration::from_secs(2);
/// After this many failures in a row, deletes wait no longer for a new generation.
const HOPELESS_FAILURES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3_600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// Begin a generation for this reason, or resume the one under way.
    Run(Reason),
    /// Remove the copies that no manifest names.
    Cleanup,
    /// Deleted events are overdue and no new generation is coming: give up the copies.
    Withdraw,
    /// The closing cannot end: an import has died, or the namespace seals no longer.
    Cancel,
    WaitUntil(i64),
    Nothing,
}

/// `is_leased` tells whether a holder that may be alive has the lease.
pub(super) fn next(
    split: &Split,
    request: &SplitRequest,
    bucket: &Bucket,
    is_leased: bool,
    now: i64,
) -> Next {
    if is_leased {
        return Next::WaitUntil(now + micros(RECHECK));
    }
    let (split, request) = &with_possible_times(split, request, bucket, now);
    let settings = &bucket.namespace.settings;
    let mut unmet = request.unmet(split.published_generation());
    let overdue = unmet.any(|trigger| trigger.reason() == Reason::Deletes && trigger.at <= now);
    match split.upload() {
        Some(upload) if !overdue && now < upload.expires => return Next::WaitUntil(now + micros(RECHECK)),
        Some(_) => return Next::Cancel,
        None if split.is_closing() && (!settings.seals() || split.paused && overdue) => return Next::Cancel,
        None => {}
    }
    // Sealed blocks cannot be given up, so deletes have them packed again whatever the mode.
    let may_run = match split.has_sealed() {
        true => !split.paused || overdue,
        false => settings.split_mode().splits() && !split.paused,
    };
    let has_copies = split.published.is_some() || split.run.is_some();
    if overdue && has_copies && !split.has_sealed() && (!may_run || split.failures() >= HOPELESS_FAILURES) {
        return Next::Withdraw;
    }
    let start = start(split, request, split.is_due_to_seal(settings, now))
        .map(|(at, reason)| (at.max(first_packable(bucket)), reason));
    let due = start.filter(|(at, _)| may_run && *at <= now);
    match (split.cleanup_after, due, start) {
        (Some(after), ..) if after <= now || due.is_some() => Next::Cleanup,
        (_, Some((_, reason)), _) => Next::Run(reason),
        (None, _, None) => Next::Nothing,
        (cleanup_after, _, start) => {
            let start = start.map(|(at, _)| if at > now { at } else { now + micros(RECHECK) });
            Next::WaitUntil(cleanup_after.into_iter().chain(start).min().unwrap_or(now))
        }
    }
}

/// A time that lies further ahead than any is ever set comes from a clock that has since been put right, and is due.
fn with_possible_times(
    split: &Split,
    request: &SplitRequest,
    bucket: &Bucket,
    now: i64,
) -> (Split, SplitRequest) {
    let settings = &bucket.namespace.settings;
    let correct = |time: &mut i64, latest: i64| {
        if *time > latest + 2 * micros(LONGEST_BACKOFF) {
            *time = now;
        }
    };
    let mut split = split.clone();
    let retry_at = split.failure.as_mut().map(|failure| &mut failure.retry_at);
    let expires = split.run.as_mut().and_then(|run| run.upload.as_mut()).map(|upload| &mut upload.expires);
    for time in [Some(&mut split.backoff_until), split.cleanup_after.as_mut(), retry_at, expires]
        .into_iter()
        .flatten()
    {
        correct(time, now);
    }
    let mut request = request.clone();
    for trigger in &mut request.triggers {
        let latest = match trigger.reason() {
            Reason::Deletes => now + settings.purge_delay,
            Reason::Operator | Reason::Seal => now,
            _ => now.max(bucket.end) + settings.live_lag,
        };
        correct(&mut trigger.at, latest);
    }
    (split, request)
}

fn start(split: &Split, request: &SplitRequest, is_due_to_seal: bool) -> Option<(i64, Reason)> {
    let when = |trigger: &Trigger| {
        (if trigger.urgent { trigger.at } else { trigger.at.max(split.backoff_until) }, trigger.reason())
    };
    let unmet = || request.unmet(split.published_generation()).map(when);
    let triggered = unmet().filter(|(_, reason)| *reason != Reason::Seal || is_due_to_seal);
    match (&split.failure, &split.run) {
        _ if split.dropped => None,
        // A block that cannot be thawed must not keep deleted events in the others.
        (Some(failure), None) if split.reason() == Reason::Unseal => {
            let purges = unmet().filter(|(_, reason)| *reason == Reason::Deletes);
            purges.chain([(failure.retry_at, Reason::Unseal)]).min_by_key(|(at, _)| *at)
        }
        (Some(failure), _) => Some((failure.retry_at, split.reason())),
        (None, Some(_)) => Some((i64::MIN, split.reason())),
        (None, None) if split.is_unsealing() => Some((i64::MIN, Reason::Unseal)),
        (None, None) => triggered.min_by_key(|(at, _)| *at),
    }
}

/// What a generation is for that is registered now.
pub(super) fn purpose(split: &Split, reason: Reason, settings: &Settings, now: i64) -> Purpose {
    match reason {
        Reason::Unseal if split.is_unsealing() => Purpose::Unseal,
        Reason::Seal if split.is_due_to_seal(settings, now) && split.is_wholly_packed() => Purpose::Seal,
        _ => Purpose::Pack,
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
pub(super) fn set_backoff(split: &mut Split, worked: Duration, now: i64) {
    let began = split.phase_times.first().copied().unwrap_or(now);
    let doubled = match began - split.backoff_until {
        // An operator or a delete cut the back-off short. Doubling it for those would reach an hour within a minute.
        ..0 => split.backoff,
        gap if gap < split.backoff => 2 * split.backoff,
        _ => 0,
    };
    split.backoff = doubled.max(4 * micros(worked)).clamp(micros(FIRST_BACKOFF), micros(LONGEST_BACKOFF));
    split.backoff_until = now + split.backoff;
}
