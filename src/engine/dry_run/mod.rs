//! Runs the real engine, and answers its removals on paper. `plan` and the comparison both do.

mod eviction_api;
mod protection;

use std::time::Duration;

pub use self::{
    eviction_api::{BudgetInput, EvictionApi},
    protection::Protection,
};
use super::{Call, Engine, Outcome, PodCall, Refusal, Reply, Step};
use crate::model::{Moment, Now, Pod};

/// An engine whose calls write nothing. Its inputs and its lists are left to the caller.
pub struct DryRun {
    pub engine: Engine,
    pub eviction_api: EvictionApi,
}

impl DryRun {
    /// An eviction counts against its budget for the length of `memory`.
    pub fn new(engine: Engine, memory: Duration) -> Self {
        Self { engine, eviction_api: EvictionApi::new(memory) }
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
            while let Some(call) = self.engine.poll_removal(now.moment) {
                match call {
                    // On paper the view is never behind, and a node that is gone bears out any.
                    Call::ReadNode(call) => {
                        self.engine.finish(Reply::ReadNode(call, Ok(None)), now);
                    }
                    Call::Pod(call) => calls.push(call),
                    Call::ListPods(_) | Call::ReadNamespace(_) | Call::Replacement(_) => {}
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
            self.engine.ask_budget_again(&Refusal::Budget(budget), pod, now);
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
