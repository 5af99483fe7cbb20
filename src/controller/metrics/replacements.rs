//! The metrics of replacing pods first.

use prometheus::{Gauge, Histogram, HistogramOpts, IntCounterVec, IntGauge, Registry};

use super::{add, own};
use crate::{
    engine::{Overdue, Progress},
    model::Moment,
};

const OUTCOMES: [&str; 6] = ["replaced", "skipped", "timed_out", "cut_short", "cancelled", "gone"];
const BUCKETS: [f64; 10] = [1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0];

pub struct ReplacementMetrics {
    outcomes: IntCounterVec,
    duration: Histogram,
    detached: IntGauge,
    oldest: Gauge,
}

impl ReplacementMetrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let outcomes =
            own("replacements_total", "Attempts to replace a pod first, by how they ended.");
        let duration = own(
            "replacement_duration_seconds",
            "Time from detaching a pod until its replacement is available.",
        );
        let detached = own("detached_pods", "Pods that are detached from their ReplicaSets.");
        let oldest = own("oldest_detached_seconds", "The longest that a pod has been detached.");
        let metrics = Self {
            outcomes: add(registry, IntCounterVec::new(outcomes, &["outcome"]))?,
            duration: add(
                registry,
                Histogram::with_opts(HistogramOpts::from(duration).buckets(BUCKETS.into())),
            )?,
            detached: add(registry, IntGauge::with_opts(detached))?,
            oldest: add(registry, Gauge::with_opts(oldest))?,
        };
        for outcome in OUTCOMES {
            metrics.outcomes.with_label_values(&[outcome]);
        }
        Ok(metrics)
    }

    pub fn count(&self, outcome: &Progress) {
        let [replaced, skipped, timed_out, cut_short, cancelled, gone] = OUTCOMES;
        let label = match outcome {
            Progress::Requested { .. } | Progress::Delayed(_) => return,
            Progress::Ready { took, .. } => {
                self.duration.observe(took.as_secs_f64());
                replaced
            }
            Progress::Skipped(_) => skipped,
            Progress::TimedOut(_) => timed_out,
            Progress::CutShort(_) => cut_short,
            Progress::Cancelled(_) => cancelled,
            Progress::Gone | Progress::Orphaned => gone,
        };
        self.outcomes.with_label_values(&[label]).inc();
    }

    pub fn set(&self, detached: Overdue, now: Moment) {
        self.detached.set(detached.pods.try_into().unwrap_or(i64::MAX));
        self.oldest.set(detached.oldest.map_or(0.0, |at| now.since(at).as_secs_f64()));
    }
}
