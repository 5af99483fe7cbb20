//! When each pod is due: the tainted nodes, their pods, and the due times that follow from them.

mod adoption;
mod clocks;
mod drains;
mod due_pod;
mod inspection;
mod judging;
mod loops;
mod namespaces;
mod resolver;
mod tainted_node;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use indexmap::IndexMap;

use self::{
    clocks::Clocks, drains::Drain, loops::Round, resolver::PolicyResolver,
    tainted_node::TaintedNode,
};
pub use self::{
    drains::stays_through_drain,
    due_pod::{DuePod, Mode, Rank},
};
use super::{DueTime, OnRestart, PodNotice, Scope, Settings, Shift, restart, wheel::Wheel};
use crate::{
    model::{Moment, Node, NodeName, Now, Pod, Pool, ReplicaSetRef, Toleration, Uid, Urgency},
    policy::LabelKeys,
};

/// A consequence of an update, for the rest of the engine to act on.
#[derive(Debug)]
pub enum Update {
    /// The node gained its first `NoExecute` taint, or began to be drained, so its pods are needed.
    NodeFollowed(NodeName),
    /// The node's taints, its hold or a label that a rule reads changed.
    NodeRetainted(NodeName),
    NodeDropped(NodeName),
    /// The last of the node's pods that had a due time no longer has one.
    NodeCleared(NodeName),
    /// The policy reads labels that were not kept, so the pods have to be listed again.
    PodLabelsNeeded,
    /// The pod's due time was cancelled, or is new or has moved and lies ahead.
    NotDue(PodNotice),
    /// Something to tell that moves no due time.
    Warning(PodNotice),
    /// The pod is due. This is repeated whenever the pod or its taints change.
    Due(DuePod),
    /// The pod was due under a drain, and no longer is.
    Undrained(Arc<Pod>),
    /// The pod had a due time, and is gone or terminating.
    Gone(Uid),
}

/// The controller's view of the cluster. It holds only tainted nodes and their pods.
pub struct Countdowns {
    resolver: PolicyResolver,
    counts_loops: bool,
    /// A drain evicts a running pod that has no controller.
    evicts_bare_pods: bool,
    nodes: BTreeMap<NodeName, TaintedNode>,
    /// Dense, since the empty buckets of a hash table would take more room than the pods.
    pods: IndexMap<Uid, FollowedPod>,
    /// Most pods have these in common with many others.
    names: Pool<str>,
    tolerations: Pool<[Toleration]>,
    replica_sets: Pool<ReplicaSetRef>,
    timers: Wheel<Uid>,
    drain_timers: Wheel<Uid>,
    /// Those of `nodes` that have no `NoExecute` taint.
    only_drained: BTreeSet<NodeName>,
    /// How many of `pods` are [`Countdown::Counting`].
    counting: usize,
    updates: VecDeque<Update>,
}

struct FollowedPod {
    pod: Arc<Pod>,
    /// Which of its labels were kept.
    label_keys: LabelKeys,
    clocks: Clocks,
    countdown: Countdown,
    shift: Option<Shift>,
    /// These warnings hold, and have been told.
    told_of_unknown_toleration: bool,
    told_of_ignored_taint: bool,
    /// The drain under which it is due, and its round under the node's first.
    drain: Option<Drain>,
    drain_round: Round,
}

enum Countdown {
    Tolerating,
    Counting(DueTime),
    Due(DueTime),
    /// A call found it gone. It stays until the watch agrees, so that no late event revives it.
    Left,
}

impl Countdown {
    fn has_due_time(&self) -> bool {
        matches!(self, Self::Counting(_) | Self::Due(_))
    }
}

impl Countdowns {
    pub fn new(settings: &Settings) -> Self {
        Self {
            resolver: PolicyResolver::new(settings),
            counts_loops: settings.controls.loop_backoff,
            evicts_bare_pods: false,
            nodes: BTreeMap::new(),
            pods: IndexMap::new(),
            names: Pool::default(),
            tolerations: Pool::default(),
            replica_sets: Pool::default(),
            timers: Wheel::default(),
            drain_timers: Wheel::default(),
            only_drained: BTreeSet::new(),
            counting: 0,
            updates: VecDeque::new(),
        }
    }

    pub fn confine_to(&mut self, scope: &Scope) {
        (self.evicts_bare_pods, self.resolver.keeps_all_labels) = (scope.evicts_bare_pods, true);
    }

    /// Takes the nodes that are there at start-up.
    pub fn nodes_found(&mut self, nodes: Vec<Node>, on_restart: OnRestart, now: Now) {
        for node in nodes {
            self.follow(TaintedNode::new(node, self.policy(), now, |node, taint| {
                on_restart.taint_arrived(node, taint, now)
            }));
        }
    }

    /// Takes every node, after a gap in the watch.
    pub fn nodes_relisted(&mut self, nodes: Vec<Node>, now: Now) {
        let mut missing: BTreeSet<NodeName> = self.nodes.keys().cloned().collect();
        for node in nodes {
            missing.remove(&node.name);
            self.doubt_rewritten_taints(&node);
            self.node_changed(node, now);
        }
        for name in missing {
            self.node_deleted(&name, now.moment);
        }
    }

    pub fn node_changed(&mut self, node: Node, now: Now) {
        if self.node(&node.name).is_some_and(|known| known.uid != node.uid) {
            self.doubt_rewritten_taints(&node);
        }
        let (name, policy) = (node.name.clone(), &self.resolver.policy);
        let Some(known) = self.nodes.get_mut(&name) else {
            return self.follow(TaintedNode::new(node, policy, now, |_, _| now.moment));
        };
        let same_taints = known.taints.iter().map(|it| &it.taint).eq(&node.taints);
        let same_hold = known.node.hold == node.hold;
        let same_labels = known.node.labels == node.labels && known.label_keys == policy.node_keys;
        let (was_deleted, drains) = (known.deleted, known.drains.len());
        let same_no_schedule = known.node.no_schedule == node.no_schedule;
        known.update(node, policy, now);
        let same_drains = same_no_schedule && known.drains.len() == drains;
        let untainted = !known.is_of_interest();
        self.note_kind(&name);
        if untainted || !(same_taints && same_hold && same_labels && same_drains) {
            self.updates.push_back(Update::NodeRetainted(name.clone()));
            let cause = (same_taints && !same_labels).then_some(Shift::Policy);
            self.judge_pods_of(&name, now.moment, cause);
        }
        if untainted {
            self.drop_node(&name);
        } else if was_deleted {
            // Pods without a countdown were let go while the node was away.
            self.updates.push_back(Update::NodeFollowed(name));
        }
    }

    /// The node's running countdowns go on, and no new one begins.
    pub fn node_deleted(&mut self, name: &NodeName, now: Moment) {
        if let Some(known) = self.nodes.get_mut(name) {
            known.deleted = true;
            self.judge_pods_of(name, now, None);
            self.drop_node_if_spent(name);
        }
    }

    /// Keeps every present `not-ready` and `unreachable` taint from removing anything until `ends`.
    pub fn grant_grace(&mut self, ends: Moment, now: Moment) {
        let names: Vec<NodeName> = self.nodes.keys().cloned().collect();
        self.nodes.values_mut().for_each(|node| node.grant_grace(ends));
        for name in &names {
            self.judge_pods_of(name, now, None);
        }
    }

    /// Takes all the pods of a node. Those already known keep their clocks.
    pub fn pods_listed(&mut self, name: &NodeName, pods: Vec<Pod>, now: Now) {
        let Some(known) = self.nodes.get(name) else {
            return;
        };
        let (mut missing, populated) = (known.pods.clone(), known.populated);
        for pod in pods {
            missing.remove(&pod.uid);
            // A pod that had left can be back, if etcd was restored from a backup.
            if let Some(FollowedPod { countdown: countdown @ Countdown::Left, .. }) =
                self.pods.get_mut(&pod.uid)
            {
                *countdown = Countdown::Tolerating;
            }
            let not_before =
                if populated { now.moment } else { restart::pod_tolerating_since(&pod, now) };
            self.put_pod(pod, not_before, now.moment);
        }
        for uid in &missing {
            self.pod_deleted(uid);
        }
        if let Some(known) = self.nodes.get_mut(name) {
            known.populated = true;
        }
        self.drop_node_if_spent(name);
    }

    /// Takes a pod from the watch or from a read, unless a later version is known.
    pub fn pod_changed(&mut self, pod: Pod, now: Moment) {
        let known = self.pods.get(&pod.uid);
        if known.is_none_or(|known| known.pod.version < pod.version) {
            self.put_pod(pod, now, now);
        }
    }

    /// Takes a pod from the reply to a call, which may be ahead of the watch or behind it.
    pub fn pod_read(&mut self, pod: Pod, now: Moment) {
        if pod.is_left_alone() {
            self.pod_left(&pod.uid);
        } else if self.pods.contains_key(&pod.uid) {
            self.pod_changed(pod, now);
        }
    }

    /// A call removed the pod, or found it gone.
    pub fn pod_left(&mut self, uid: &Uid) {
        let old = self.set_countdown(uid, Countdown::Left);
        if old.as_ref().is_some_and(Countdown::has_due_time) {
            self.updates.push_back(Update::Gone(uid.clone()));
        }
        if let Some(FollowedPod { pod, clocks, drain, drain_round, .. }) = self.pods.get(uid)
            && let Some(node) = self.nodes.get_mut(&pod.node)
        {
            if let Some(Countdown::Due(_)) = old.filter(|_| self.counts_loops) {
                clocks.rounds().for_each(|(taint, round)| node.loops.left(pod, taint, round));
            } else if let (Some(Drain::Whole), Some(active)) = (drain, node.drains.first()) {
                node.loops.left(pod, &active.taint, *drain_round);
            }
        }
        self.timers.cancel(uid);
        self.judge_drain(uid, Moment::NEVER);
    }

    pub fn pod_deleted(&mut self, uid: &Uid) {
        self.pod_left(uid);
        let Some(followed) = self.pods.swap_remove(uid) else {
            return;
        };
        if let Some(node) = self.nodes.get_mut(&followed.pod.node) {
            node.pods.remove(uid);
        }
        self.drop_node_if_spent(&followed.pod.node);
    }

    /// Ends the countdowns that have run out.
    pub fn advance(&mut self, now: Moment) {
        self.resolver.namespaces.advance(now);
        for uid in self.timers.expire(now) {
            self.judge(&uid, now, now);
        }
        for uid in self.drain_timers.expire(now) {
            self.judge_drain(&uid, now);
        }
    }

    pub fn next_wake(&self) -> Moment {
        let timers = self.timers.next_wake().min(self.drain_timers.next_wake());
        timers.min(self.resolver.namespaces.next_wake())
    }

    pub fn poll_update(&mut self) -> Option<Update> {
        self.updates.pop_front()
    }

    /// Whether a consistent read of a node bears out the view. A deleted node counts as tainted.
    pub fn is_confirmed_by(&self, name: &NodeName, read: Option<&Node>) -> bool {
        let known = self.nodes.get(name);
        known.is_some_and(|known| read.is_none_or(|read| known.is_confirmed_by(read)))
    }

    pub fn urgency_of(&self, name: &NodeName) -> Urgency {
        self.nodes.get(name).map_or(Urgency::Planned, |it| it.node.urgency())
    }

    pub fn counting(&self) -> usize {
        self.counting
    }

    pub fn tainted_nodes(&self) -> usize {
        self.nodes.len() - self.only_drained.len()
    }

    /// The node, if its pods are followed.
    pub fn node(&self, name: &NodeName) -> Option<&Node> {
        self.nodes.get(name).map(|it| &it.node)
    }

    /// Whether it is known that no `NoExecute` taint is going to remove `pod`.
    pub fn may_stay(&self, pod: &Pod) -> bool {
        let is_tolerating = |it: &FollowedPod| matches!(it.countdown, Countdown::Tolerating);
        self.nodes.get(&pod.node).is_none_or(|it| it.taints.is_empty())
            || self.pods.get(&pod.uid).is_some_and(is_tolerating)
    }

    /// Starts again the clocks of the taints that `next` does not surely carry on.
    fn doubt_rewritten_taints(&mut self, next: &Node) {
        let Some(known) = self.nodes.get_mut(&next.name) else {
            return;
        };
        known.doubt_rewritten_taints(next);
        for uid in &known.pods {
            if let Some(followed) = self.pods.get_mut(uid) {
                followed.clocks.keep_only(&known.taints);
            }
        }
    }

    fn note_kind(&mut self, name: &NodeName) {
        if self.nodes.get(name).is_some_and(|it| it.taints.is_empty()) {
            self.only_drained.insert(name.clone());
        } else {
            self.only_drained.remove(name);
        }
    }

    fn follow(&mut self, node: TaintedNode) {
        if node.is_of_interest() {
            let name = node.node.name.clone();
            self.updates.push_back(Update::NodeFollowed(name.clone()));
            self.nodes.insert(name.clone(), node);
            self.note_kind(&name);
        }
    }

    fn drop_node(&mut self, name: &NodeName) {
        if let Some(node) = self.nodes.remove(name) {
            self.note_kind(name);
            node.pods.iter().for_each(|uid| self.pod_deleted(uid));
            self.updates.push_back(Update::NodeDropped(name.clone()));
        }
    }

    fn drop_node_if_spent(&mut self, name: &NodeName) {
        let spent = |node: &TaintedNode| node.deleted && node.populated && node.pods.is_empty();
        if self.nodes.get(name).is_some_and(spent) {
            self.drop_node(name);
        }
    }

    fn put_pod(&mut self, mut pod: Pod, not_before: Moment, now: Moment) {
        let uid = pod.uid.clone();
        if pod.is_left_alone() {
            return self.pod_deleted(&uid);
        }
        self.names.share(&mut pod.namespace);
        pod.workload.iter_mut().for_each(|it| self.names.share(it));
        pod.replica_set.iter_mut().for_each(|it| self.replica_sets.share(it));
        self.resolver.trim(&mut pod);
        let label_keys = self.policy().pod_keys.clone();
        self.tolerations.share(&mut pod.tolerations);
        if let Some(followed) = self.pods.get_mut(&uid) {
            let edited = (followed.pod.tolerations != pod.tolerations).then_some(Shift::Edited);
            let cause = edited.or((followed.pod.labels != pod.labels).then_some(Shift::Policy));
            followed.label_keys = label_keys;
            // The copies that the indexes hold.
            let (uid, node) = (followed.pod.uid.clone(), followed.pod.node.clone());
            followed.pod = Arc::new(Pod { uid: uid.clone(), node, ..pod });
            self.judge_because(&uid, not_before, now, cause);
        } else {
            let takes_pods = |node: &&mut TaintedNode| !(node.deleted && node.populated);
            let Some(node) = self.nodes.get_mut(&pod.node).filter(takes_pods) else {
                return;
            };
            node.pods.insert(uid.clone());
            let clocks = if node.populated {
                Clocks::of_newcomer(&pod, node, &self.resolver.flags)
            } else {
                Clocks::default()
            };
            let drain = node.drains.first().filter(|_| node.populated);
            let drain_round = drain.map_or(0, |it| node.loops.arrived(&pod, &it.taint));
            let followed = FollowedPod {
                pod: Arc::new(Pod { node: node.node.name.clone(), ..pod }),
                label_keys,
                clocks,
                countdown: Countdown::Tolerating,
                shift: None,
                told_of_unknown_toleration: false,
                told_of_ignored_taint: false,
                drain: None,
                drain_round,
            };
            self.pods.insert(uid.clone(), followed);
            self.judge(&uid, not_before, now);
        }
    }
}
