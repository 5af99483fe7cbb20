//! The moments at which the way to treat a due pod changes.

use crate::{engine::UrgentReason, model::Moment};

/// Each is [`Moment::NEVER`] if it does not come.
#[derive(Clone, Copy, Debug)]
pub struct PodTimes {
    /// It is due under a taint that has settled.
    pub settled: Moment,
    /// The wait for the labels that a rule reads is over.
    pub decided: Moment,
    /// The back-off of an eviction loop is over.
    pub backoff_ends: Moment,
    /// Its node's `hold-until` annotation runs out.
    pub node_hold_ends: Moment,
    /// It is due under a settled taint that says its node is dead, so no budget holds it.
    pub dead_node: Moment,
    /// It is due under `out-of-service`, so no control delays it.
    pub machine_off: Moment,
    /// It is due, and has no more than its grace period left before a rule's `deadline`.
    pub must_leave_by: Moment,
    /// Its replacement has yet to be available, which no clock foretells.
    pub awaits_replacement: bool,
    /// A drain leaves it serving.
    pub is_blocked: bool,
}

impl PodTimes {
    /// Those of a pod that only a hold on its node delays, and that is never urgent.
    pub fn unhurried(node_hold_ends: Moment) -> Self {
        Self {
            settled: Moment::LONG_AGO,
            decided: Moment::LONG_AGO,
            backoff_ends: Moment::LONG_AGO,
            node_hold_ends,
            dead_node: Moment::NEVER,
            machine_off: Moment::NEVER,
            must_leave_by: Moment::NEVER,
            awaits_replacement: false,
            is_blocked: false,
        }
    }

    /// From when no control delays the pod.
    pub fn controls_end(&self) -> Moment {
        self.machine_off.min(self.must_leave_by)
    }

    pub fn urgent_reason(&self, now: Moment) -> Option<UrgentReason> {
        // On a dead node a control still delays the pod, and then it is the node deadline that tells.
        let must_leave_by = (self.must_leave_by <= now).then_some(UrgentReason::NodeDeadline);
        must_leave_by.or((self.dead_node <= now).then_some(UrgentReason::DeadNode))
    }

    pub fn next_after(&self, now: Moment) -> Option<Moment> {
        let all = [
            self.settled,
            self.node_hold_ends,
            self.decided,
            self.backoff_ends,
            self.dead_node,
            self.machine_off,
            self.must_leave_by,
        ];
        all.into_iter().filter(|&at| now < at && at < Moment::NEVER).min()
    }
}
