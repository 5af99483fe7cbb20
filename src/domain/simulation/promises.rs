//! What may and must happen to a pod, worked out from the truth and with no code of the engine's.

use std::{collections::BTreeMap, time::Duration};

use super::server::{NodeFacts, PDB_TIMEOUT, PLANNED, Server};
use crate::domain::{
    engine::{NodeLimit, PodCall, Precondition, Step},
    model::{OUT_OF_SERVICE, Pod, Uid},
};

/// How late a dead node's pod may be, while the server would accept its DELETE.
const MOST_LATE: Duration = Duration::from_secs(15);

/// After a restore, clocks may start again: the longest toleration, with the second that
/// timestamps add.
const RESTART: Duration = Duration::from_secs(5);

impl Server {
    /// When `pod` has spent its seconds on the node under this taint.
    fn deadline(&self, pod: &Pod, node: &NodeFacts, key: &str) -> Option<Duration> {
        let seconds = pod.tolerations.iter().find(|it| it.key == key)?.seconds?;
        let start = self.etcd.pods[&pod.name].bound.max(*node.arrivals.get(key)?);
        Some(start + Duration::from_secs(seconds.unsigned_abs()))
    }

    /// The pods that have a deadline, each with its node.
    fn pending(&self) -> impl Iterator<Item = (&Pod, &NodeFacts)> {
        let pods = self.etcd.pods.values().map(|it| (&it.pod, &self.etcd.nodes[&it.pod.node].1));
        pods.filter(|(pod, node)| {
            !pod.terminating
                && node.arrivals.keys().any(|key| self.deadline(pod, node, key).is_some())
        })
    }

    /// The taints under which the pod is due, were its node as `node` says.
    fn due_under(&self, pod: &Pod, node: &NodeFacts) -> Vec<&'static str> {
        let is_due = |key: &&str| self.deadline(pod, node, key).is_some_and(|at| at <= self.time);
        node.arrivals.keys().copied().filter(is_due).collect()
    }

    /// Those of them that have settled, or need not.
    fn settled_under(&self, pod: &Pod, node: &NodeFacts) -> Vec<&'static str> {
        let mut keys = self.due_under(pod, node);
        keys.retain(|&key| {
            key == OUT_OF_SERVICE || node.arrivals[key] + self.controls.taint_settle <= self.time
        });
        keys
    }

    pub fn is_off(&self, pod: &Pod, node: &NodeFacts) -> bool {
        self.due_under(pod, node).contains(&OUT_OF_SERVICE)
    }

    fn is_failover(&self, pod: &Pod, node: &NodeFacts) -> bool {
        self.settled_under(pod, node).iter().any(|&key| key != PLANNED)
    }

    fn is_node_held(&self, pod: &Pod, node: &NodeFacts) -> bool {
        self.controls.allow_holds && self.time < node.held_until && !self.is_off(pod, node)
    }

    /// Whether the brake keeps the pod, as a replica whose view is up to date must see it.
    pub fn is_braked(&self, pod: &Pod) -> bool {
        let Some(NodeLimit::Count(most)) = self.controls.max_affected_nodes else {
            return false;
        };
        let node = &self.etcd.nodes[&pod.node].1;
        let failover = self.is_failover(pod, node);
        let counts =
            |other: &NodeFacts| !failover || other.arrivals.keys().any(|&it| it != PLANNED);
        let affected = self.etcd.nodes.iter().filter(|(name, (_, facts))| {
            counts(facts) && self.pending().any(|(pod, _)| pod.node == **name)
        });
        affected.count() > most as usize && !self.is_off(pod, node)
    }

    /// `checked` is the node as the caller's last read found it.
    ///
    /// The pod is taken as it was judged. It can have changed since only under a write that names no
    /// version, which is the window that `docs/safety.md` states.
    pub fn assert_may_be_touched(&self, call: &PodCall, checked: &NodeFacts) {
        let (pod, time) = (&*call.pod, self.time);
        let twice =
            self.etcd.pods[&pod.name].pod.terminating && call.precondition != Precondition::Uid;
        assert!(!twice, "{pod} is removed twice");
        assert!(
            !self.due_under(pod, checked).is_empty(),
            "{pod} is early, or the wrong pod, at {time:?}"
        );
        let settled = !self.settled_under(pod, checked).is_empty();
        assert!(settled, "{pod} goes for a taint that has not settled, at {time:?}");
        assert!(!self.is_node_held(pod, checked), "{pod} goes while its node is held, at {time:?}");
        let has_had_its_say = self.answers.get(&pod.uid).is_some_and(|it| {
            it.allowed.contains(&pod.pdb_digest)
                || it.first_setback.is_some_and(|at| at + PDB_TIMEOUT <= time)
        });
        let may_delete = has_had_its_say || self.is_failover(pod, checked);
        assert!(
            call.step == Step::Evict || may_delete,
            "{pod} is taken from its budget at {time:?}"
        );
    }

    /// How many pods the brake keeps, if they are the only ones with a deadline.
    pub fn only_braked(&self) -> Option<usize> {
        self.pending().all(|(pod, _)| self.is_braked(pod)).then(|| self.pending().count())
    }
}

/// Since when each pod of a dead node has had nothing to wait for.
#[derive(Default)]
pub struct Lateness(BTreeMap<Uid, Duration>);

impl Lateness {
    pub fn assert_bounded(&mut self, server: &Server) {
        let is_free = |&(pod, node): &(&Pod, &NodeFacts)| {
            let paced = server.controls.removal_interval.is_some() && !server.is_off(pod, node);
            server.is_failover(pod, node)
                && !(paced || server.is_node_held(pod, node) || server.is_braked(pod))
                && !server.tenants[&*pod.namespace].deletes_hang
                && server.restored.is_none_or(|at| at + RESTART < server.time)
        };
        let since = |(pod, _): (&Pod, _)| {
            let since = self.0.get(&pod.uid).copied().unwrap_or(server.time);
            assert!(server.time <= since + MOST_LATE, "{pod} is late, since {since:?}");
            (pod.uid.clone(), since)
        };
        self.0 = server.pending().filter(is_free).map(since).collect();
    }
}
