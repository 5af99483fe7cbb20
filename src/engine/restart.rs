//! Where a clock starts when nobody saw it start.

use std::time::Duration;

use crate::model::{Moment, Node, Now, Pod, Taint, Timestamp};

/// Stamps are cut to the second, so the real time may be up to this much later.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(1);

/// What to make of a taint that is already there at start-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnRestart {
    /// Count from the times that the objects record.
    Resume,
    /// Count from now.
    Reset,
}

impl OnRestart {
    /// The moment since which `node` has surely carried `taint`.
    pub fn taint_arrived(self, node: &Node, taint: &Taint, now: Now) -> Moment {
        match self {
            Self::Resume => surely_after(taint.time_added.max(node.taints_written), now),
            Self::Reset => now.moment,
        }
    }
}

/// The moment since which `pod` has surely been on its node with its present tolerations.
pub fn pod_tolerating_since(pod: &Pod, now: Now) -> Moment {
    surely_after(pod.tolerating_since, now)
}

/// The earliest moment that is surely no earlier than what `timestamp` records.
pub fn surely_after(timestamp: Option<Timestamp>, now: Now) -> Moment {
    timestamp.map_or(now.moment, |timestamp| {
        (now.moment_of(timestamp) + TIMESTAMP_RESOLUTION).min(now.moment)
    })
}
