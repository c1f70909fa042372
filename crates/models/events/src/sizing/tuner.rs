//! Acts on an assessment, and records what it saw and chose.
//!
//! Three rules keep it steady:
//!
//! - A slice counts only if it was created after an operator last set the bucket or the lanes.
//! - A slice older than one that was judged does not count.
//! - It narrows at once, and widens only after two slices in a row were too small: eight, once it has had to take a
//!   widening back. So a load that swings settles on the layout for its peaks.

use std::sync::Arc;

use prost::Message;
use unskew_base::Result;
use unskew_base::audit;
use unskew_base::format::Record;
use unskew_catalog::Backend;

use super::choice::Assessment;
use super::grid::Grid;
use crate::keys;
use crate::layout::Slice;
use crate::namespace::{Body, Namespace, Namespaces, TunerMode};

const DECISIONS: usize = 32;
const SLICES_TO_WIDEN: i64 = 2;
const SLICES_TO_WIDEN_AFTER_A_REVERSAL: i64 = 8;

#[derive(Clone, PartialEq, Message)]
pub struct Decision {
    #[prost(sint64, tag = "1")]
    pub time: i64,
    /// The slice that was the evidence.
    #[prost(sint64, tag = "2")]
    pub slice_start: i64,
    #[prost(message, required, tag = "3")]
    pub before: Grid,
    #[prost(message, required, tag = "4")]
    pub after: Grid,
    /// The p99 size of that slice's events in `before`, without the outliers.
    #[prost(uint64, tag = "5")]
    pub p99_bytes: u64,
    /// The same in `after`.
    #[prost(uint64, tag = "6")]
    pub expected_p99_bytes: u64,
    #[prost(uint64, tag = "7")]
    pub target_bytes: u64,
    /// The series that were left to the splitter.
    #[prost(uint32, tag = "8")]
    pub outliers: u32,
    /// Otherwise it was only proposed.
    #[prost(bool, tag = "9")]
    pub applied: bool,
}

#[derive(Clone, PartialEq, Message)]
struct TunerState {
    /// Newest first.
    #[prost(message, repeated, tag = "1")]
    decisions: Vec<Decision>,
    /// The layout revision under which the fields below were learnt.
    #[prost(uint64, tag = "2")]
    revision: u64,
    /// The start of the newest slice that was judged.
    #[prost(sint64, optional, tag = "3")]
    judged: Option<i64>,
    /// The start of the newest slice that was not too small.
    #[prost(sint64, optional, tag = "4")]
    filled: Option<i64>,
    /// The start of the slice on whose evidence it last widened.
    #[prost(sint64, optional, tag = "5")]
    widened: Option<i64>,
    #[prost(bool, tag = "6")]
    has_reversed: bool,
}

impl Record for TunerState {
    const NAME: &'static str = "tuner record";
}

impl TunerState {
    fn may_widen(&self, slice: &Slice) -> bool {
        let slices = if self.has_reversed { SLICES_TO_WIDEN_AFTER_A_REVERSAL } else { SLICES_TO_WIDEN };
        self.filled.is_none_or(|filled| slice.start >= filled + slices * (slice.end - slice.start))
    }

    fn add(&mut self, decision: Decision) {
        if decision.applied && decision.after.is_wider_than(decision.before) {
            self.widened = Some(decision.slice_start);
        } else if decision.applied {
            self.has_reversed |= self.widened.is_some_and(|start| start != decision.slice_start);
        }
        let repeats = |last: &mut Decision| {
            !last.applied && (last.before, last.after) == (decision.before, decision.after)
        };
        match self.decisions.first_mut().and_then(|last| repeats(last).then_some(last)) {
            Some(last) => *last = decision,
            None => self.decisions.insert(0, decision),
        }
        self.decisions.truncate(DECISIONS);
    }
}

pub(crate) struct Tuner {
    backend: Backend,
    namespaces: Arc<Namespaces>,
}

impl Tuner {
    pub fn new(backend: Backend, namespaces: Arc<Namespaces>) -> Self {
        Self { backend, namespaces }
    }

    pub(super) async fn decisions(&self, namespace: &Namespace) -> Result<Vec<Decision>> {
        Ok(self
            .backend
            .registers
            .get::<TunerState>(&keys::tuner(namespace.id))
            .await?
            .unwrap_or_default()
            .decisions)
    }

    /// `assessment` is about `slice` and the settings in `namespace`. The caller holds the lease.
    pub(super) async fn act(
        &self,
        namespace: &Namespace,
        slice: &Slice,
        assessment: Assessment,
    ) -> Result<()> {
        let key = keys::tuner(namespace.id);
        let now = self.backend.env.now();
        let settings = &namespace.settings;
        let mut state = self.backend.registers.get::<TunerState>(&key).await?.unwrap_or_default();
        if state.revision != slice.revision {
            state =
                TunerState { decisions: state.decisions, revision: slice.revision, ..TunerState::default() };
        }
        // What lies in the future was noted by a clock that has since been put right.
        state.judged.take_if(|judged| *judged > now);
        state.filled.take_if(|filled| *filled > now);
        if Some(slice.start) < state.judged {
            return Ok(());
        }
        // Events in the far future must not silence the present.
        let start = Some(slice.start.min(namespace.slice_start(now)));
        state.judged = start;
        if !assessment.is_too_small {
            state.filled = start;
        }
        if let Some((after, expected)) =
            assessment.better.filter(|_| !assessment.is_too_small || state.may_widen(slice))
        {
            let applied = settings.tuner_mode() == TunerMode::Apply;
            if applied && !self.apply(namespace, after).await? {
                return Ok(());
            }
            let decision = Decision {
                time: now,
                slice_start: slice.start,
                before: Grid::of(settings),
                after,
                p99_bytes: assessment.p99_bytes.round() as u64,
                expected_p99_bytes: expected.round() as u64,
                target_bytes: settings.target_partition_bytes,
                outliers: assessment.outliers as u32,
                applied,
            };
            tracing::info!(
                namespace = namespace.name,
                ?decision,
                "the tuner chose a layout for later slices"
            );
            state.add(decision);
        }
        self.backend.registers.update(&key, |stored| Ok(stored.replace(state.clone()))).await.map(drop)
    }

    /// Changes the settings, unless anyone else has since they were judged.
    async fn apply(&self, judged: &Namespace, grid: Grid) -> Result<bool> {
        let change = |body: &mut Body| {
            let is_unchanged = body.settings == judged.settings;
            if is_unchanged {
                body.settings.bucket = grid.bucket;
                body.settings.lanes = grid.lanes;
            }
            Ok(is_unchanged)
        };
        let is_applied = self.namespaces.change(&judged.name, Some(judged.id), change).await?.1;
        if is_applied {
            let json = |Grid { bucket, lanes }| {
                let events =
                    serde_json::json!({"bucket": format!("{}s", bucket as f64 / 1e6), "lanes": lanes});
                Some(serde_json::json!({"events": events}).to_string())
            };
            let mut entry = audit::Entry::begin("tuner", audit::Actor::default());
            entry.namespace = Some(judged.name.clone());
            entry.old = json(Grid::of(&judged.settings));
            entry.new = json(grid);
            entry.end("ok");
        }
        Ok(is_applied)
    }
}

pub(super) fn accepts_evidence_of(namespace: &Namespace, slice: &Slice) -> bool {
    namespace.settings.tuner_mode() != TunerMode::Off && slice.revision == namespace.settings.layout_revision
}
