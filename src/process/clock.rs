//! The real clocks, which the engine is told about and never reads.

use std::time::Instant;

use chrono::Utc;

use crate::domain::model::{Moment, Now};

/// Reads [`Moment`]s off the monotonic clock.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    started: Instant,
}

impl Clock {
    /// A clock whose [`Moment::START`] is now.
    pub fn start() -> Self {
        Self { started: Instant::now() }
    }

    pub fn moment(self) -> Moment {
        Moment::START + self.started.elapsed()
    }

    pub fn now(self) -> Now {
        Now { wall: Utc::now(), moment: self.moment() }
    }
}
