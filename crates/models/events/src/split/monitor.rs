//! Looks at each round of rows that a read fetches, and tells the detector and the auditor what concerns them.

use std::sync::Arc;
use std::time::Duration;

use unskew_base::Env;
use unskew_store::{Order, Position, Row, Span};

use super::audit::{Anomaly, Auditor};
use super::detect::Detector;
use super::manifest::Manifest;
use super::queue::Reason;
use crate::layout::Bucket;
use crate::namespace::SplitMode;

/// One round of a read of a bucket's rows.
pub(crate) struct ReadRound<'a> {
    pub bucket: &'a Bucket,
    /// Where the bucket has a published generation.
    pub manifest: Option<&'a Manifest>,
    pub order: Order,
    /// What was unread before the round.
    pub asked: Span,
    /// The bound that the round has reached.
    pub through: &'a Position,
    pub wanted: usize,
    pub rows: &'a [Row],
    pub elapsed: Duration,
    pub met_tombstones: bool,
}

pub(crate) struct ReadMonitor {
    env: Env,
    detector: Arc<Detector>,
    auditor: Arc<Auditor>,
}

impl ReadMonitor {
    pub fn new(env: Env, detector: Arc<Detector>, auditor: Arc<Auditor>) -> Self {
        Self { env, detector, auditor }
    }

    pub fn observe(&self, round: ReadRound) {
        self.check_size(&round);
        self.check_speed(round);
    }

    fn check_size(&self, round: &ReadRound) {
        let &ReadRound { bucket, manifest, rows, .. } = round;
        let span = round.asked.beyond(round.through.clone(), round.order.reversed());
        let settings = &bucket.namespace.settings;
        let Some(unused) = manifest.filter(|_| settings.split_mode() != SplitMode::On) else {
            return self.detector.count(bucket, manifest, &span, rows);
        };
        // The copies are not in use, and only the tail says anything about them.
        let tail: Vec<_> = rows.iter().filter(|row| row.position.time >= unused.upto).cloned().collect();
        self.detector.count(bucket, manifest, &span, &tail);
        if settings.split_mode() == SplitMode::Shadow && self.env.fraction() < settings.shadow_sample {
            self.auditor.report(bucket, span, Anomaly::Shadow);
        }
    }

    fn check_speed(&self, round: ReadRound) {
        let ReadRound { bucket, order, rows, .. } = round;
        let published = round.manifest.map_or(0, |manifest| manifest.generation);
        if published > 0 && bucket.namespace.settings.split_mode() != SplitMode::On {
            return;
        }
        if round.met_tombstones {
            self.detector.report(bucket, published, Reason::Tombstones, i64::MIN);
        } else if Anomaly::is_slow(round.elapsed, rows.len(), rows.iter().map(Row::size).sum()) {
            self.auditor.report(bucket, round.asked, Anomaly::Slow { order, rows: round.wanted, published });
        }
    }
}
