//! A sample of one slice: some series, the buckets that the directory lists for each, and the sizes of some of those.
//!
//! A bucket that is not measured borrows the size of one that is, in the same series. So the survey knows *when* each
//! series has events, which is what tells a sparse series from a steady one.
//!
//! A fair sample would miss the one huge series. So some candidates are measured too: the heaviest buckets that
//! writers saw, the largest in the split registry, and the widest of the last sample. They count for the maximum alone.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::Span;

use super::measure::{self, BUDGET_BYTES, LEAST_ROWS, Measurement, SizeEstimate};
use crate::keys;
use crate::layout::{Bucket, Directory, Slice};
use crate::namespace::Namespace;
use crate::split::{Split, registry};

const LISTED_SERIES: usize = 10_000;
const SERIES: usize = 512;
const DIRECTORY_ENTRIES: usize = 32_768;
const PARTITIONS: usize = 1_024;
const SPLITS_PER_LANE: usize = 64;
/// From each source.
pub(super) const CANDIDATES: usize = super::histogram::WIDEST;

#[derive(Default)]
pub(super) struct Hints {
    pub candidates: Vec<Candidate>,
    /// A fair sample of the series that were written in the slice.
    pub series: Vec<Arc<str>>,
}

/// A bucket that may be among the widest.
pub(super) struct Candidate {
    pub series: Arc<str>,
    pub start: i64,
    /// What writers sent to it, which counts an edit twice.
    pub written_bytes: u64,
    /// What a split found in it.
    pub split_bytes: u64,
}

impl Candidate {
    pub fn new(series: Arc<str>, start: i64) -> Self {
        Self { series, start, written_bytes: 0, split_bytes: 0 }
    }
}

/// The buckets of one series, oldest first, each over all its lanes.
pub(super) struct Profile {
    pub buckets: Vec<SizeEstimate>,
    /// Set where the series has earlier buckets in the slice, which were not listed.
    pub listed_from: Option<i64>,
}

impl Profile {
    /// For how much of `observed` its buckets were listed.
    pub fn known(&self, observed: &Range<i64>) -> i64 {
        (observed.end - self.listed_from.map_or(observed.start, |from| from.max(observed.start))).max(1)
    }
}

pub(super) struct Survey {
    pub slice: Slice,
    pub time: i64,
    /// When the namespace was created.
    pub created: i64,
    pub profiles: Vec<Profile>,
    /// Every partition that was read and has events, the candidates included.
    pub measurements: Vec<Measurement>,
}

impl Survey {
    /// Whether the slice holds the present.
    pub fn is_live(&self) -> bool {
        (self.slice.start..self.slice.end).contains(&self.time)
    }

    /// From the first event to the last. In the live slice, silence since the namespace began counts too.
    pub fn observed(&self) -> Range<i64> {
        let all =
            self.profiles.iter().flat_map(|profile| &profile.buckets).copied().reduce(SizeEstimate::and);
        let (from, until) = all.map_or((self.slice.start, self.slice.start + 1), |all| (all.from, all.until));
        match self.is_live() {
            true => from.min(self.created.max(self.slice.start))..until.max(self.time + 1),
            false => from..until,
        }
    }
}

/// The newest buckets of a series, oldest first, and those of them to measure.
struct Listed {
    buckets: Vec<Bucket>,
    is_cut: bool,
    chosen: Vec<usize>,
}

pub(crate) struct Surveyor {
    backend: Backend,
    directory: Arc<Directory>,
}

impl Surveyor {
    pub fn new(backend: Backend, directory: Arc<Directory>) -> Self {
        Self { backend, directory }
    }

    pub(super) async fn take(
        &self,
        namespace: &Arc<Namespace>,
        slice: Slice,
        hints: Hints,
    ) -> Result<Survey> {
        let time = self.backend.env.now();
        let mut rng = Rng::with_seed(self.backend.env.random());
        let names = self.choose_series(namespace, hints.series, &mut rng).await?;
        let entries = (DIRECTORY_ENTRIES / names.len().max(1)).min(5_000);
        let span = Span::times(slice.start, slice.end);
        let lists = names.iter().map(|series| self.list(namespace, series, &span, entries));
        let mut listed = measure::all(lists.collect()).await?;
        choose_buckets(&mut listed, &slice, time, &mut rng);

        let mut buckets: Vec<_> = listed
            .iter()
            .flat_map(|one| one.chosen.iter().map(|&index| one.buckets[index].clone()))
            .collect();
        let mut candidates = hints.candidates;
        candidates.extend(self.largest_splits(namespace, &span).await?);
        self.add_candidates(namespace, &candidates, &mut buckets).await?;
        if namespace.settings.has_sealed {
            buckets =
                measure::all(buckets.into_iter().map(|bucket| self.with_its_rows(bucket)).collect()).await?;
        }
        let mut measurements = measure::measure(&self.backend, buckets).await?;
        measurements.iter_mut().for_each(|measurement| raise_to_known(measurement, &candidates));

        let mut rest = measurements.as_slice();
        let profiles = listed.iter().map(|one| {
            let own = rest.split_off(..one.chosen.len()).unwrap_or_default();
            profile(one, own, time)
        });
        let profiles = profiles.filter(|profile| !profile.buckets.is_empty()).collect();
        measurements.retain(|measurement| measurement.size.events > 0.0);
        Ok(Survey { slice, time, created: namespace.created, profiles, measurements })
    }

    /// A sealed bucket has no partition to speak of, and is left to look empty. One that was unsealed has its rows elsewhere.
    async fn with_its_rows(&self, bucket: Bucket) -> Result<Bucket> {
        let unsealed = registry::get(&self.backend, &bucket).await?.filter(|split| !split.has_sealed());
        Ok(unsealed.map_or(bucket.clone(), |split| split.rows_of(&bucket)))
    }

    async fn choose_series(
        &self,
        namespace: &Namespace,
        written: Vec<Arc<str>>,
        rng: &mut Rng,
    ) -> Result<Vec<Arc<str>>> {
        let mut names = Vec::new();
        let mut after = None;
        let mut listed = 0;
        while listed < LISTED_SERIES {
            let page = self.backend.store.partitions(&namespace.directory, after.as_ref(), 1_000).await?;
            listed += page.partitions.len();
            let series =
                page.partitions.into_iter().filter(|partition| *partition == keys::directory(&partition.key));
            names.extend(series.map(|partition| partition.key));
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        // The first names of a long directory may all be alike, or long silent.
        if after.is_some() && !written.is_empty() {
            names = written;
        }
        names.retain(|series| !namespace.is_blocked(series));
        rng.shuffle(&mut names);
        names.truncate(SERIES);
        Ok(names)
    }

    async fn list(
        &self,
        namespace: &Arc<Namespace>,
        series: &Arc<str>,
        span: &Span,
        entries: usize,
    ) -> Result<Listed> {
        let listing = self.directory.latest(namespace, series, span, entries).await?;
        let buckets = listing.buckets.into_iter().rev().collect();
        Ok(Listed { buckets, is_cut: listing.rest.is_some(), chosen: Vec::new() })
    }

    async fn largest_splits(&self, namespace: &Namespace, span: &Span) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        for lane in 0..keys::REGISTRY_LANES {
            let registry = keys::registry(namespace.id, lane);
            for (key, split) in
                self.backend.registers.list::<Split>(registry, span.clone(), SPLITS_PER_LANE).await?
            {
                let split_bytes =
                    split.published.map_or(0, |manifest| manifest.bytes_before() - manifest.sealed_bytes());
                candidates.push(Candidate {
                    split_bytes,
                    ..Candidate::new(String::from_utf8_lossy(&key.id).into(), key.time)
                });
            }
        }
        candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.split_bytes));
        candidates.truncate(CANDIDATES);
        Ok(candidates)
    }

    async fn add_candidates(
        &self,
        namespace: &Arc<Namespace>,
        candidates: &[Candidate],
        buckets: &mut Vec<Bucket>,
    ) -> Result<()> {
        for Candidate { series, start, .. } in candidates {
            let is_chosen = buckets.iter().any(|bucket| bucket.start == *start && bucket.series == *series);
            if !is_chosen && !namespace.is_blocked(series) {
                buckets
                    .extend(self.list(namespace, series, &Span::times(*start, start + 1), 1).await?.buckets);
            }
        }
        Ok(())
    }
}

/// Shares the partitions that the budget affords among the series, and leaves out the series that get none.
fn choose_buckets(listed: &mut Vec<Listed>, slice: &Slice, now: i64, rng: &mut Rng) {
    listed.retain(|one| !one.buckets.is_empty());
    let row_bytes: usize = listed.iter().map(|one| one.buckets[0].class.bytes()).sum();
    let affordable = (BUDGET_BYTES / LEAST_ROWS * listed.len() / row_bytes.max(1)).clamp(2, PARTITIONS);
    listed.truncate(affordable / 2);
    let each = affordable / listed.len().max(1);
    for one in listed {
        one.chosen = (0..one.buckets.len()).collect();
        if one.chosen.len() > each {
            one.chosen.retain(|&index| elapsed(&one.buckets[index], now) == slice.bucket);
            rng.shuffle(&mut one.chosen);
            one.chosen.truncate(each);
        }
    }
}

/// How much of the bucket can have events: all of it, unless it holds the present.
fn elapsed(bucket: &Bucket, now: i64) -> i64 {
    if (bucket.start..bucket.end).contains(&now) { now + 1 - bucket.start } else { bucket.end - bucket.start }
}

/// An estimate is at least what a split has counted. Events of one instant allow none, so there writers are believed.
fn raise_to_known(measurement: &mut Measurement, candidates: &[Candidate]) {
    let Some(unread) = measurement.unread.as_ref().filter(|_| measurement.size.bytes > 0.0) else { return };
    let is_instant = unread.start.time == unread.end.time;
    let own = candidates
        .iter()
        .filter(|one| one.start == measurement.bucket.start && one.series == measurement.bucket.series);
    let known = own.map(|one| one.split_bytes.max(if is_instant { one.written_bytes } else { 0 })).max();
    let per_lane = known.unwrap_or(0) as f64 / f64::from(measurement.bucket.lanes);
    measurement.size = measurement.size.times((per_lane / measurement.size.bytes).max(1.0));
}

fn profile(listed: &Listed, measurements: &[Measurement], now: i64) -> Profile {
    let own = |bucket: &Bucket| measurements.iter().find(|one| one.bucket.start == bucket.start);
    let pairs = listed.buckets.iter().zip(measurements.iter().cycle());
    let models = pairs.map(|(bucket, borrowed)| (bucket, own(bucket).unwrap_or(borrowed)));
    let buckets = models.filter(|(_, model)| model.size.events > 0.0).map(|(bucket, model)| {
        let whole = model.size.times(f64::from(bucket.lanes));
        let shift = bucket.start - model.bucket.start;
        let length = elapsed(bucket, now);
        let model_length = elapsed(&model.bucket, now);
        match length == model_length {
            true => SizeEstimate { from: whole.from + shift, until: whole.until + shift, ..whole },
            false => {
                let part = whole.times(length as f64 / model_length as f64);
                SizeEstimate { from: bucket.start, until: bucket.start + length, ..part }
            }
        }
    });
    let listed_from = listed.buckets.first().filter(|_| listed.is_cut).map(|first| first.start);
    Profile { buckets: buckets.collect(), listed_from }
}
