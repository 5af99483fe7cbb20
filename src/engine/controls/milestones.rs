//! The moments at which the way to treat a due pod changes.

use crate::{engine::Haste, model::Moment};

/// Each is [`Moment::NEVER`] if it does not come.
#[derive(Clone, Copy, Debug)]
pub struct Milestones {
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
    pub last_call: Moment,
    /// Its replacement has yet to be available, which no clock foretells.
    pub awaits_replacement: bool,
}

impl Milestones {
    /// Those of a pod that only a hold on its node delays, and that is never in haste.
    pub fn unhurried(node_hold_ends: Moment) -> Self {
        Self {
            settled: Moment::LONG_AGO,
            decided: Moment::LONG_AGO,
            backoff_ends: Moment::LONG_AGO,
            node_hold_ends,
            dead_node: Moment::NEVER,
            machine_off: Moment::NEVER,
            last_call: Moment::NEVER,
            awaits_replacement: false,
        }
    }

    /// From when no control delays the pod.
    pub fn controls_end(&self) -> Moment {
        self.machine_off.min(self.last_call)
    }

    pub fn haste(&self, now: Moment) -> Option<Haste> {
        // On a dead node a control still delays the pod, and then it is the deadline that tells.
        let last_call = (self.last_call <= now).then_some(Haste::Deadline);
        last_call.or((self.dead_node <= now).then_some(Haste::DeadNode))
    }

    pub fn next_after(&self, now: Moment) -> Option<Moment> {
        let all = [
            self.settled,
            self.node_hold_ends,
            self.decided,
            self.backoff_ends,
            self.dead_node,
            self.machine_off,
            self.last_call,
        ];
        all.into_iter().filter(|&at| now < at && at < Moment::NEVER).min()
    }
}
