//! The moments at which the way to treat a due pod changes.

use crate::domain::model::Moment;

/// Each is [`Moment::NEVER`] if it does not come.
#[derive(Clone, Copy, Debug)]
pub struct Milestones {
    /// It is due under a taint that has settled.
    pub settled: Moment,
    /// Its node's `hold-until` annotation runs out.
    pub node_hold_ends: Moment,
    /// It is due under a settled taint that says its node is dead, so no budget holds it.
    pub dead_node: Moment,
    /// It is due under `out-of-service`, so no control delays it.
    pub machine_off: Moment,
}

impl Milestones {
    /// From when no control delays the pod.
    pub fn controls_end(&self) -> Moment {
        self.machine_off
    }

    pub fn next_after(&self, now: Moment) -> Option<Moment> {
        let all = [self.settled, self.node_hold_ends, self.dead_node, self.machine_off];
        all.into_iter().filter(|&at| now < at && at < Moment::NEVER).min()
    }
}
