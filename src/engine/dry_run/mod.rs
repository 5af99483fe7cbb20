//! Runs the real engine against a simulated Eviction API, for `plan` and `compare`.
//!
//! All that those two need beyond the engine's own surface is here, where the controller does not look.

mod eviction_api;
mod protection;

use std::time::Duration;

pub use self::{
    eviction_api::{BudgetInput, EvictionApi},
    protection::Protection,
};
use super::{
    Call, Engine, Outcome, PodCall, Refusal, ReplacementCall, Reply, Role, Settings, Step,
    clock_readings::{PodClocks, TaintClock},
};
use crate::model::{Moment, NodeName, Now, Pod, Uid};

/// An engine whose calls write nothing.
///
/// Each kind of call is answered apart: removals here, and reads and replacements by the caller.
pub struct DryRun {
    pub engine: Engine,
    pub eviction_api: EvictionApi,
}

impl DryRun {
    /// It stands for a controller that has led all along, so there is no taking over.
    ///
    /// An eviction counts against its budget for the length of `memory`.
    pub fn new(settings: Settings, seed: u64, memory: Duration) -> Self {
        let engine = Engine { role: Role::Leader, ..Engine::new(settings, seed) };
        Self { engine, eviction_api: EvictionApi::new(memory) }
    }

    /// A refused pod is offered again only at its time-out or by [`Self::credit`], and no `ReplicaSet`
    /// is polled. So the engine's timers run out, and a plan comes to an end.
    #[must_use]
    pub fn without_polling(mut self) -> Self {
        self.engine.removals.stop_probing();
        self.engine.replacements.stop_polling();
        self
    }

    /// The next list of pods, or read of a namespace.
    pub fn poll_read(&mut self, now: Moment) -> Option<Call> {
        self.engine.next_read(now)
    }

    /// The search for detached pods, for a caller that makes no other call of replacing first.
    pub fn poll_search(&mut self, now: Moment) -> Option<Call> {
        let Engine { replacements, lists, liveness, .. } = &mut self.engine;
        let search = liveness.is_live(now).then(|| replacements.poll_search(lists.position(), now));
        search?.map(Call::Replacement)
    }

    pub fn poll_replacement_call(&mut self, now: Now) -> Option<ReplacementCall> {
        match self.engine.next_replacement_call(now)? {
            Call::Replacement(call) => Some(call),
            _ => None,
        }
    }

    /// Makes all the removals that are to be made by `now`.
    ///
    /// `observe` sees each outcome before the engine does. Calls that are in flight together are
    /// answered in the order of their pods' UIDs.
    pub fn remove_due_pods(
        &mut self,
        now: Now,
        mut observe: impl FnMut(&Engine, &PodCall, &Outcome),
    ) {
        loop {
            self.engine.advance(now.moment);
            let mut calls = Vec::new();
            while let Some(call) = self.engine.next_removal_call(now.moment) {
                match call {
                    // Here the view is never behind, and a node that is gone bears out any.
                    Call::ReadNode(call) => {
                        self.engine.finish(Reply::ReadNode(call, Ok(None)), now);
                    }
                    Call::Pod(call) => calls.push(call),
                    _ => {}
                }
            }
            if calls.is_empty() {
                return;
            }
            calls.sort_by(|a, b| a.pod.uid.cmp(&b.pod.uid));
            for call in calls {
                let outcome = self.answer(&call, now);
                observe(&self.engine, &call, &outcome);
                self.engine.finish(Reply::Pod(call, outcome), now);
            }
        }
    }

    /// Another pod like `pod` has become healthy, which may let one that its budget holds go.
    pub fn credit(&mut self, pod: &Pod, now: Moment) {
        if let Some(budget) = self.eviction_api.credit(pod) {
            self.engine.removals.ask_first_again(&Refusal::Budget(budget), pod, now);
        }
    }

    /// Whether the pods of `node` are wanted, and not known yet.
    pub fn is_listing(&self, node: &NodeName) -> bool {
        self.engine.lists.is_listing(node)
    }

    /// Takes `pod` to be there, whatever the watch says, if its node's pods are listed.
    pub fn suppose(&mut self, pod: Pod, now: Moment) {
        if self.engine.lists.is_listed(&pod.node) {
            self.engine.countdowns.pod_changed(pod, now);
            self.engine.propagate(now);
        }
    }

    /// Undoes [`Self::suppose`].
    pub fn forget(&mut self, uid: &Uid, now: Moment) {
        self.engine.countdowns.pod_deleted(uid);
        self.engine.propagate(now);
    }

    /// Drops the notices about pods so far, but for the delays that still hold.
    pub fn keep_only_lasting_delays(&mut self) {
        self.engine.gather_notices();
        self.engine.notices = self.engine.removals.delayed().collect();
    }

    /// Sets the clocks of a node's taints to a running controller's.
    pub fn adopt_taint_clocks(&mut self, node: &NodeName, clocks: &[TaintClock], now: Moment) {
        self.engine.countdowns.adopt_taint_clocks(node, clocks, now);
        self.engine.propagate(now);
    }

    /// Sets a pod's clocks to a running controller's, once its node's are set.
    pub fn adopt_pod_clocks(&mut self, uid: &Uid, clocks: &PodClocks, now: Moment) {
        self.engine.countdowns.adopt_pod_clocks(uid, &clocks.countdowns, now);
        self.engine.propagate(now);
        if let Some(hold) = &clocks.hold {
            self.engine.steer(now, |_, _| ());
            self.engine.removals.adopt_hold(uid, hold, now);
        }
    }

    fn answer(&mut self, call: &PodCall, now: Now) -> Outcome {
        match call.step {
            Step::Evict => match self.eviction_api.evict(&call.pod, now.moment) {
                Ok(()) => Outcome::Evicted,
                Err(refusal) => Outcome::Refused(refusal),
            },
            Step::Read => Outcome::Read(Pod::clone(&call.pod)),
            Step::SetDisruptionTarget => Outcome::DisruptionTargetSet(Pod::clone(&call.pod)),
            Step::Delete => Outcome::Deleted,
            Step::ClearDisruptionTarget => Outcome::DisruptionTargetCleared,
        }
    }
}
