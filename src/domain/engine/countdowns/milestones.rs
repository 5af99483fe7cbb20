//! The moments, from its deadline on, at which the way to treat a due pod changes.

use std::time::Duration;

use super::{clocks::Clocks, tainted_node::TaintedNode};
use crate::domain::{
    engine::{Control, Delay},
    model::{Moment, Taint},
};

/// Each is [`Moment::NEVER`] if it does not come.
pub struct Milestones {
    /// It is due under a taint that has settled.
    settled: Moment,
    hold_ends: Moment,
    /// It is due under a settled taint that says its node is dead.
    pub dead_node: Moment,
    /// It is due under `out-of-service`.
    pub machine_off: Moment,
}

impl Milestones {
    pub fn new(clocks: &Clocks, node: &TaintedNode, settle: Duration) -> Self {
        Self {
            settled: clocks.earliest(settle, |_| true),
            hold_ends: node.held_until,
            dead_node: clocks.earliest(settle, Taint::means_dead_node),
            machine_off: clocks.earliest(settle, Taint::is_out_of_service),
        }
    }

    pub fn next_after(&self, now: Moment) -> Option<Moment> {
        let all = [self.settled, self.hold_ends, self.dead_node, self.machine_off];
        all.into_iter().filter(|&at| now < at && at < Moment::NEVER).min()
    }

    /// The hold or the settling that keeps the pod in place at `at`, its deadline or later.
    pub fn delay_at(&self, at: Moment) -> Option<Delay> {
        let until = self.settled.max(self.hold_ends).min(self.machine_off);
        let control = if self.hold_ends > at { Control::NodeHold } else { Control::Settle };
        (until > at).then_some(Delay { control, until: Some(until) })
    }
}
