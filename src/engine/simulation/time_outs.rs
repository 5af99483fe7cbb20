//! What a leader has been told of the budgets, and what that allows it to delete. Worked out with no
//! code of the engine's.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{policies::SPACING, promises::Grounds, server::Server};
use crate::{
    engine::{Outcome, PodCall, Refusal, Step},
    model::{Pod, Uid},
};

/// The answers to one replica's evictions since it last became the leader.
#[derive(Default)]
pub struct Told {
    pods: BTreeMap<Uid, Streaks>,
    /// When each namespace's budget last let a pod go, as far as a reply or the watch has said.
    releases: BTreeMap<Arc<str>, Duration>,
}

/// Since when a pod has been refused without a break: by its budget, and by anything else.
#[derive(Default)]
struct Streaks {
    by_budget: Option<Duration>,
    by_another: Option<Duration>,
}

impl Told {
    pub fn reply(&mut self, call: &PodCall, outcome: &Outcome, time: Duration) {
        let streaks = self.pods.entry(call.pod.uid.clone()).or_default();
        match outcome {
            _ if call.step != Step::Evict => {}
            Outcome::Refused(Refusal::Budget(_)) => {
                streaks.by_budget.get_or_insert(time);
                streaks.by_another = None;
            }
            Outcome::Refused(_) => {
                streaks.by_budget = None;
                streaks.by_another.get_or_insert(time);
            }
            // Only several in a row count as a refusal.
            Outcome::Stale | Outcome::Contended => drop(streaks.by_another.get_or_insert(time)),
            Outcome::Evicted => self.eviction(&call.pod, time),
            _ => {}
        }
    }

    /// A budget lets a pod that is not Ready go whatever its state.
    pub fn eviction(&mut self, pod: &Pod, time: Duration) {
        self.releases.extend(pod.ready.then(|| (pod.namespace.clone(), time)));
    }

    /// Since when whoever refused the pod last has been stuck.
    pub fn stuck_since(&self, pod: &Pod) -> Option<Stuck> {
        let Streaks { by_budget, by_another } = self.pods.get(&pod.uid)?;
        let last_release =
            self.releases.get(&pod.namespace).copied().filter(|_| by_another.is_none());
        Some(Stuck { first_refusal: by_another.or(*by_budget)?, last_release })
    }
}

#[derive(Clone, Copy)]
pub struct Stuck {
    first_refusal: Duration,
    last_release: Option<Duration>,
}

impl Server {
    /// The pod is being deleted past a refusal, under a planned taint.
    pub fn assert_timed_out(&self, pod: &Pod, grounds: &Grounds, timeout: Duration) {
        let (sent, stuck) = (grounds.sent, grounds.stuck);
        let Some(Stuck { first_refusal, last_release }) =
            stuck.filter(|it| it.first_refusal + timeout <= sent)
        else {
            panic!("{pod} is taken from its budget at {sent:?}");
        };
        let start = last_release.map_or(first_refusal, |it| it.max(first_refusal));
        assert!(start + timeout <= sent, "{pod} is taken from a healthy budget at {sent:?}");
        let away =
            self.outages.iter().map(|it| it.end.min(sent).saturating_sub(it.start.max(start)));
        let counted = start + away.sum::<Duration>() + timeout;
        assert!(counted <= sent, "{pod} is deleted for time without the API server, at {sent:?}");
    }

    /// A namespace's pods are one workload, so all its deletes at a time-out are spaced.
    pub fn assert_spaced(&mut self, pod: &Pod, grounds: &Grounds) {
        let sent = grounds.sent;
        let last = self.last_spaced.insert(pod.namespace.clone(), (pod.uid.clone(), sent));
        // After a restore, the same pod can be deleted again.
        let is_spaced = last.is_none_or(|(uid, at)| {
            uid == pod.uid || at.abs_diff(sent) >= SPACING || at < grounds.knows_of_taints_from
        });
        assert!(is_spaced, "{pod} is not spaced, at {sent:?}");
    }
}
