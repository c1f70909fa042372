//! What this node's writers saw, which says when a slice is worth sampling and where its widest partitions may be.
//!
//! It is in memory only and costs a write one lock, and two map entries for each bucket. The heaviest buckets are
//! counted as Misra and Gries do: when the map is full all counts fall by the median, so a bucket that takes more
//! than a 64th of the bytes cannot be lost.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use tokio::sync::Notify;
use unskew_base::{Env, Instant, micros};
use unskew_store::Row;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::survey::{CANDIDATES, Candidate, Hints};
use crate::layout::Bucket;
use crate::namespace::{Namespace, TunerMode};

const SLICES: usize = 512;
const HEAVY_BUCKETS: usize = 128;
const NAMES: usize = 256;
/// A writer never waits for the review of fewer events.
const EVENTS_WORTH_WAITING_FOR: u64 = 200;
/// The longest that a write of history waits for the tuner.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(5);
/// An event nearer than this to the clock is live traffic, which never waits.
const PRESENT: Duration = Duration::from_secs(600);

/// A bucket that has grown by this much, and by a quarter, is sampled once its slice has had no write for a while.
const WIDE_BYTES: u64 = 1 << 20;
const WIDE_QUIET: Duration = Duration::from_secs(20);

/// A namespace's id, and the start of a slice.
pub(super) type SliceId = (i64, i64);

/// What one write stores in one bucket.
pub(crate) struct Written {
    series: Arc<str>,
    start: i64,
    width: i64,
    events: u64,
    bytes: u64,
}

impl Written {
    pub fn new((bucket, rows): &(Bucket, Vec<Row>)) -> Self {
        let series = bucket.series.clone();
        let start = bucket.start;
        let events = rows.len() as u64;
        let bytes = rows.iter().map(Row::size).sum::<usize>() as u64;
        Self { series, start, width: bucket.end - start, events, bytes }
    }
}

pub(crate) struct Activity {
    env: Env,
    slices: Mutex<BTreeMap<SliceId, SliceActivity>>,
    /// Tells the reviewer that a writer is waiting for it.
    waiting: Notify,
}

struct SliceActivity {
    namespace: String,
    /// How often the slice is sampled while writes go on.
    pace: Duration,
    bucket_width: i64,
    last_write: Instant,
    /// The first write that no sample has seen.
    unseen_since: Option<Instant>,
    events: u64,
    unseen_events: u64,
    /// A writer is waiting for its review, or has.
    expedited: Option<Expedited>,
    heavy: HashMap<(Arc<str>, i64), u64, FixedState>,
    /// What the heaviest had at the last sample.
    sampled: HashMap<(Arc<str>, i64), u64, FixedState>,
    has_widened: bool,
    /// The series with the least hashes, which are a fair sample.
    names: BTreeMap<u64, Arc<str>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Expedited {
    Waiting,
    Over,
}

impl Activity {
    pub fn new(env: Env) -> Self {
        Self { env, slices: Mutex::default(), waiting: Notify::new() }
    }

    pub fn note(&self, namespace: &Namespace, written: Vec<Written>) {
        let now = self.env.instant();
        let mut slices = self.slices.lock();
        for one in written {
            let id = (namespace.id, namespace.slice_start(one.start));
            if slices.len() >= SLICES && !slices.contains_key(&id) {
                evict(&mut slices);
            }
            slices.entry(id).or_insert_with(|| SliceActivity::new(namespace, now)).add(one, id.1, now);
        }
    }

    /// Lets the tuner see the last slice of an import before the next, which holds `time`, takes its layout for good.
    pub async fn before_new_slice(&self, namespace: &Namespace, time: i64) {
        let env = &self.env;
        if namespace.settings.tuner_mode() != TunerMode::Apply || (time - env.now()).abs() < micros(PRESENT) {
            return;
        }
        self.expedite(namespace);
        let deadline = env.instant() + LONGEST_WAIT;
        while self.is_awaited(namespace) && env.instant() < deadline {
            self.waiting.notify_one();
            env.sleep(POLL).await;
        }
    }

    /// Ends once a writer waits for a review.
    pub(super) async fn writer_waits(&self) {
        self.waiting.notified().await;
    }

    /// The slice to review next, with its namespace's name: one that a writer waits for, or else the newest that is
    /// due, first among those in which a bucket has grown wide.
    pub(super) fn next(&self, now: Instant, pausing: bool) -> Option<(SliceId, String)> {
        let slices = self.slices.lock();
        let due =
            slices.iter().filter(|(_, activity)| activity.is_awaited() || !pausing && activity.is_due(now));
        let (id, activity) =
            due.max_by_key(|(id, activity)| (activity.is_awaited(), activity.has_widened, id.1))?;
        Some((*id, activity.namespace.clone()))
    }

    /// What a sample that begins now should know. Later writes make the slice due again.
    pub(super) fn begin_sample(&self, id: SliceId) -> Hints {
        let mut slices = self.slices.lock();
        let Some(activity) = slices.get_mut(&id) else { return Hints::default() };
        activity.unseen_since = None;
        activity.unseen_events = 0;
        activity.has_widened = false;
        activity.sampled = activity.heavy.clone();
        let mut heavy: Vec<_> = activity.heavy.iter().collect();
        heavy.sort_by(|a, b| (b.1, b.0).cmp(&(a.1, a.0)));
        let candidates = heavy.into_iter().take(CANDIDATES).map(|((series, start), written)| Candidate {
            written_bytes: *written,
            ..Candidate::new(series.clone(), *start)
        });
        Hints { candidates: candidates.collect(), series: activity.names.values().cloned().collect() }
    }

    /// Lets waiting writers go on. A slice whose review failed is due again after its pace.
    pub(super) fn end_review(&self, id: SliceId, failed_at: Option<Instant>) {
        if let Some(activity) = self.slices.lock().get_mut(&id) {
            activity.expedited = activity.expedited.map(|_| Expedited::Over);
            activity.unseen_since = failed_at.or(activity.unseen_since);
        }
    }

    pub(super) fn forget(&self, id: SliceId) {
        self.slices.lock().remove(&id);
    }

    /// Asks for the review of the slice that was written last, if its layout may well be wrong.
    ///
    /// A long import would spend its time waiting, so only the 1st, 2nd, 4th, 8th ... slice is reviewed like this.
    fn expedite(&self, namespace: &Namespace) {
        let mut slices = self.slices.lock();
        let mut own: Vec<_> = slices.range_mut(of(namespace.id)).map(|(_, activity)| activity).collect();
        let expedited = own.iter().filter(|activity| activity.expedited.is_some()).count();
        if own.len() < 1 << expedited.min(20) || own.iter().any(|activity| activity.is_awaited()) {
            return;
        }
        own.retain(|activity| {
            activity.expedited.is_none() && activity.unseen_events >= EVENTS_WORTH_WAITING_FOR
        });
        if let Some(last) = own.into_iter().max_by_key(|activity| activity.last_write)
            && last.looks_wrong(namespace)
        {
            last.expedited = Some(Expedited::Waiting);
        }
    }

    fn is_awaited(&self, namespace: &Namespace) -> bool {
        self.slices.lock().range(of(namespace.id)).any(|(_, activity)| activity.is_awaited())
    }
}

fn of(namespace_id: i64) -> std::ops::RangeInclusive<SliceId> {
    (namespace_id, i64::MIN)..=(namespace_id, i64::MAX)
}

/// Forgets a quarter of the slices: first those that are sampled, then those written longest ago.
fn evict(slices: &mut BTreeMap<SliceId, SliceActivity>) {
    let worth = |(id, activity): (&SliceId, &SliceActivity)| {
        (activity.unseen_since.is_some(), activity.last_write, *id)
    };
    let mut ranked: Vec<_> = slices.iter().map(worth).collect();
    ranked.sort_unstable();
    for (.., id) in &ranked[..SLICES / 4] {
        slices.remove(id);
    }
}

impl SliceActivity {
    fn new(namespace: &Namespace, now: Instant) -> Self {
        Self {
            namespace: namespace.name.clone(),
            pace: part(namespace.settings.slice, 16, 1..=3_600),
            bucket_width: 0,
            last_write: now,
            unseen_since: None,
            events: 0,
            unseen_events: 0,
            expedited: None,
            heavy: HashMap::default(),
            sampled: HashMap::default(),
            has_widened: false,
            names: BTreeMap::new(),
        }
    }

    fn add(&mut self, written: Written, seed: i64, now: Instant) {
        self.last_write = now;
        self.unseen_since.get_or_insert(now);
        self.events += written.events;
        self.unseen_events += written.events;
        self.bucket_width = self.bucket_width.max(written.width);

        let hash = xxh3_64_with_seed(written.series.as_bytes(), seed as u64);
        if self.names.len() < NAMES || self.names.last_key_value().is_some_and(|last| hash < *last.0) {
            self.names.entry(hash).or_insert_with(|| written.series.clone());
            if self.names.len() > NAMES {
                self.names.pop_last();
            }
        }

        let bucket = (written.series, written.start);
        let sampled = self.sampled.get(&bucket).copied().unwrap_or(0);
        let bytes = self.heavy.entry(bucket).or_default();
        *bytes += written.bytes;
        self.has_widened |= *bytes > sampled + WIDE_BYTES.max(sampled / 4);
        if self.heavy.len() > HEAVY_BUCKETS {
            let mut counts: Vec<_> = self.heavy.values().copied().collect();
            let median = *counts.select_nth_unstable(HEAVY_BUCKETS / 2).1;
            self.heavy.retain(|_, count| {
                *count = count.saturating_sub(median);
                *count > 0
            });
        }
    }

    /// Due at its pace, or sooner once a load that added much has ended. Narrow buckets are the likelier to be wrong,
    /// and the sooner judged.
    fn is_due(&self, now: Instant) -> bool {
        let Some(since) = self.unseen_since else { return false };
        let has_settled = now >= self.last_write + part(self.bucket_width, 1_440, 2..=600);
        let shows_a_wide_one = self.has_widened && now >= self.last_write + WIDE_QUIET;
        now >= since + self.pace || has_settled && self.unseen_events > self.events / 4 || shows_a_wide_one
    }

    fn is_awaited(&self) -> bool {
        self.expedited == Some(Expedited::Waiting)
    }

    fn looks_wrong(&self, namespace: &Namespace) -> bool {
        let settings = &namespace.settings;
        let full = settings.target_partition_bytes * u64::from(settings.lanes);
        self.bucket_width <= settings.slice / 8
            || self.heavy.values().filter(|bytes| **bytes > full).count() > 3
    }
}

fn part(micros: i64, parts: i64, seconds: std::ops::RangeInclusive<u64>) -> Duration {
    let least = Duration::from_secs(*seconds.start());
    let most = Duration::from_secs(*seconds.end());
    Duration::from_micros((micros / parts).unsigned_abs()).clamp(least, most)
}
