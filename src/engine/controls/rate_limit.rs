//! `--max-removals-per-second`.

use std::time::Duration;

use crate::{engine::pacer::Pacer, model::Moment};

/// Gives each attempt at a removal a turn.
pub struct RateLimit {
    /// Lets pods through to their node check, in due time order.
    pub admissions: Pacer,
    /// Keeps pods that a slow node check has bunched up from going all at once.
    pub evictions: Pacer,
}

impl RateLimit {
    pub fn new(interval: Duration) -> Self {
        Self { admissions: Pacer::new(interval), evictions: Pacer::new(interval) }
    }

    /// The attempt that got its turn at `taken` removed nothing, so it does not count.
    pub fn refund(&mut self, taken: Moment) {
        self.admissions.refund(taken);
        self.evictions.refund(taken);
    }
}
