//! What may and must happen to a pod, worked out from the truth and with no code of the engine's.

use std::time::Duration;

use super::server::{NodeFacts, PDB_TIMEOUT, Server, StoredPod};
use crate::domain::{
    engine::{NodeLimit, Step},
    model::OUT_OF_SERVICE,
};

impl StoredPod {
    /// When it has spent its seconds on the node under this taint.
    fn deadline(&self, node: &NodeFacts, key: &str) -> Option<Duration> {
        let seconds = self.pod.tolerations.iter().find(|it| it.key == key)?.seconds?;
        Some(self.bound.max(*node.arrivals.get(key)?) + Duration::from_secs(seconds.unsigned_abs()))
    }

    fn has_deadline(&self, node: &NodeFacts) -> bool {
        !self.pod.terminating && node.arrivals.keys().any(|key| self.deadline(node, key).is_some())
    }
}

impl Server {
    /// The taints under which the pod is due, were its node as `node` says.
    fn due_under(&self, pod: &StoredPod, node: &NodeFacts) -> Vec<&'static str> {
        let is_due = |key: &&str| pod.deadline(node, key).is_some_and(|at| at <= self.time);
        node.arrivals.keys().copied().filter(is_due).collect()
    }

    pub fn is_off(&self, name: &str, node: &NodeFacts) -> bool {
        self.due_under(&self.pods[name], node).contains(&OUT_OF_SERVICE)
    }

    /// `checked` is the node as the caller's last read found it.
    pub fn assert_may_be_touched(&self, name: &str, step: Step, checked: &NodeFacts) {
        let (pod, time) = (&self.pods[name], self.time);
        let mut due = self.due_under(pod, checked);
        assert!(!due.is_empty(), "{name} is early, or the wrong pod, at {time:?}");
        if !due.contains(&OUT_OF_SERVICE) {
            due.retain(|key| checked.arrivals[key] + self.controls.taint_settle <= time);
            assert!(!due.is_empty(), "{name} goes for a taint that has not settled, at {time:?}");
            let held = self.controls.allow_holds && time < checked.held_until;
            assert!(!held, "{name} goes while its node is held, at {time:?}");
        }
        let timed_out = pod.first_refusal.is_some_and(|at| at + PDB_TIMEOUT <= time);
        let dead = due.iter().any(|key| *key != "planned");
        let may_delete = pod.first_refusal.is_some() && (dead || timed_out);
        assert!(step == Step::Evict || may_delete, "{name} is taken from its budget at {time:?}");
    }

    /// Whether the brake keeps the pod, as a replica whose view is up to date must see it.
    pub fn is_braked(&self, name: &str) -> bool {
        let Some(NodeLimit::Count(most)) = self.controls.max_affected_nodes else {
            return false;
        };
        let affected = self.nodes.iter().filter(|(node, (_, facts))| {
            self.pods.values().any(|it| it.pod.node == **node && it.has_deadline(facts))
        });
        affected.count() > most as usize && !self.is_off(name, self.node_of(name))
    }

    /// Returns how many pods the brake keeps.
    pub fn assert_nothing_is_forgotten(&self) -> usize {
        let left = self.pods.iter().filter(|(name, it)| it.has_deadline(self.node_of(name)));
        left.inspect(|(name, _)| assert!(self.is_braked(name), "{name} is forgotten")).count()
    }

    fn node_of(&self, pod: &str) -> &NodeFacts {
        &self.nodes[&self.pods[pod].pod.node].1
    }
}
