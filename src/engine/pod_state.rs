//! What the engine expects for a pod and why, and the means to ask "what if".

use std::sync::Arc;

use super::{Control, DueTime, Engine, Refusal};
use crate::{
    model::{Moment, NodeName, Pod, Uid},
    policy::{PodSettings, RuleNames},
};

/// The prospects of a pod that has a due time. That of a pod which is only ignored never comes.
#[derive(Clone, Debug)]
pub struct PodState {
    pub due_time: DueTime,
    /// When it leaves if nothing changes; `None` if there is no telling.
    pub leaves_at: Option<Moment>,
    /// Its due time, or the end of the controls that have a known end.
    pub free_at: Moment,
    pub held_by: Option<Refusal>,
    pub delayed_by: Option<Control>,
    /// What last moved the due time of its running countdown.
    pub shift: Option<Shift>,
    /// A default toleration sets the limit under one of its taints.
    pub defaulted: bool,
    /// The due time is the end of the recovery grace.
    pub in_grace: bool,
    pub pod_settings: Arc<PodSettings>,
    /// The rules that ignore a taint which would remove it.
    pub ignored_by: Option<RuleNames>,
}

/// A cause for the end of a running countdown to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    /// The pod's tolerations changed.
    Edited,
    /// The node's taints changed.
    Sooner,
    Later,
    /// The policy changed, or a label that it reads.
    Policy,
}

impl Engine {
    /// The same, but a refused pod is not offered again before its time-out, and no `ReplicaSet` is polled.
    #[must_use]
    pub fn without_probes(mut self) -> Self {
        self.removals.stop_probing();
        self.replacements.stop_polling();
        self
    }

    /// Without probes, this is what offers a refused pod again: the first that waits as `pod` would.
    pub fn ask_budget_again(&mut self, refusal: &Refusal, pod: &Pod, now: Moment) {
        self.removals.ask_first_again(refusal, pod, now);
    }

    /// `None` if the pod has no due time, and is not ignored.
    pub fn pod_state(&self, uid: &Uid) -> Option<PodState> {
        let mut pod_state = self.countdowns.pod_state(uid, &self.removals.controls)?;
        self.removals.amend(uid, &mut pod_state);
        Some(pod_state)
    }

    /// Whether the pods of `node` are wanted, and not known yet.
    pub fn is_listing(&self, node: &NodeName) -> bool {
        self.lists.is_listing(node)
    }

    /// Takes `pod` to be there, whatever the watch says, if its node's pods are listed.
    pub fn suppose(&mut self, pod: Pod, now: Moment) {
        if self.lists.is_listed(&pod.node) {
            self.countdowns.pod_changed(pod, now);
            self.propagate(false, now);
        }
    }

    /// Undoes [`Self::suppose`].
    pub fn forget(&mut self, uid: &Uid, now: Moment) {
        self.countdowns.pod_deleted(uid);
        self.propagate(false, now);
    }
}
