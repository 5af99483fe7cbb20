//! The server's `ReplicaSet`s with their budgets, its scheduler and its kubelets.

use std::{sync::Arc, time::Duration};

use chrono::SubsecRound;

use super::{
    policies::dress,
    server::{Server, StoredPod},
};
use crate::{
    engine::{Answer, Precondition, ReplacementCall, ReplacementStep, WorkloadState},
    model::{
        Deployment, Detachment, Node, Pod, Replica, ReplicaSet, ReplicaSetRef, Timestamp, Workload,
    },
};

pub const CORDON: &str = "cordon";
/// Planned taints with rules of their own: one has a `deadline`, and the other does not replace first.
pub const SPOT: &str = "spot";
pub const NO_WAIT: &str = "now";

/// Adding this to a pod's digest changes nothing that [`dress`] takes from it.
const NEUTRAL_CHANGE: u64 = 30;

#[derive(Clone)]
pub struct Set {
    namespace: &'static str,
    pub workload: Workload,
    /// A budget wants this many of its pods healthy, less those that it lets be unavailable.
    pub max_unavailable: Option<usize>,
    pub start_up: Duration,
    pub has_room: bool,
    pub has_quota: bool,
}

impl Set {
    pub fn of(namespace: &'static str, replicas: usize) -> Self {
        let deployment = Deployment { max_surge: Some(1), observed: true, ..Deployment::default() };
        let workload = Workload {
            deployment: Some(deployment),
            replica_set: ReplicaSet::default(),
            ..Workload::default()
        };
        let mut set = Self {
            namespace,
            workload,
            max_unavailable: None,
            start_up: Duration::from_secs(2),
            has_room: true,
            has_quota: true,
        };
        set.scale(replicas);
        set
    }

    pub fn replicas(&self) -> usize {
        self.workload.replica_set.replicas
    }

    pub fn scale(&mut self, replicas: usize) {
        (self.workload.replica_set.replicas, self.deployment().replicas) = (replicas, replicas);
    }

    pub fn deployment(&mut self) -> &mut Deployment {
        self.workload.deployment.as_mut().unwrap()
    }
}

impl Server {
    /// Adds a set with a Ready pod on each of `nodes`, and gives the names of those.
    pub fn add_set(&mut self, name: &'static str, set: Set, nodes: &[&str]) -> Vec<String> {
        self.etcd.sets.insert(name, set);
        nodes.iter().map(|node| self.create_replica(name, node)).collect()
    }

    /// The set's pods that are not terminating.
    pub fn replicas_of<'a>(&'a self, set: &'a str) -> impl Iterator<Item = &'a StoredPod> {
        self.etcd.pods.values().filter(move |it| it.set == Some(set) && !it.pod.terminating)
    }

    pub fn is_dead(&self, node: &str) -> bool {
        self.etcd.nodes.get(node).is_some_and(|(_, facts)| facts.is_dead())
    }

    pub fn set_ready(&mut self, name: &str, ready: bool) {
        self.write_pod(name, |pod| {
            (pod.ready, pod.pdb_digest) = (ready, pod.pdb_digest + NEUTRAL_CHANGE);
        });
    }

    /// One pass of each controller.
    pub fn run_controllers(&mut self) {
        for name in self.etcd.sets.keys().copied().collect::<Vec<_>>() {
            self.keep_count(name);
        }
        let replicas = self.etcd.pods.values().filter(|it| it.set.is_some());
        for StoredPod { pod, set, since, .. } in replicas.cloned().collect::<Vec<_>>() {
            let (name, age) = (&pod.name, self.time.saturating_sub(since));
            match set.and_then(|it| self.etcd.sets.get(it)) {
                _ if pod.terminating && age >= Duration::from_secs(1) => self.delete_pod(name),
                _ if pod.terminating => {}
                None => drop(self.write_pod(name, |it| it.terminating = true)),
                Some(set) if pod.node.is_empty() && set.has_room => self.schedule(name),
                Some(_) if pod.node.is_empty() => {}
                Some(set) => {
                    let is_up = !self.is_dead(&pod.node) && (pod.ready || age >= set.start_up);
                    if is_up != pod.ready {
                        self.set_ready(name, is_up);
                    }
                }
            }
        }
    }

    /// Whether each set has just its own pods, and those on living nodes are Ready.
    pub fn are_replica_sets_whole(&self) -> bool {
        let is_whole = |StoredPod { pod, .. }: &StoredPod| {
            (pod.ready || self.is_dead(&pod.node))
                && !pod.terminating
                && pod.detachment.is_none()
                && pod.replica_set.as_ref().is_some_and(|it| it.controller)
        };
        let mut sets = self.etcd.sets.iter();
        self.etcd.pods.values().filter(|it| it.set.is_some()).all(is_whole)
            && sets.all(|(name, set)| self.replicas_of(name).count() == set.replicas())
    }

    pub fn budget_refuses(&self, name: &str) -> bool {
        let StoredPod { pod, set: Some(set), .. } = &self.etcd.pods[name] else {
            return false;
        };
        let healthy = self.replicas_of(set).filter(|it| it.pod.ready).count();
        let set = self.etcd.sets.get(set);
        let wanted = set.and_then(|it| Some(it.replicas().saturating_sub(it.max_unavailable?)));
        pod.ready && !pod.terminating && wanted.is_some_and(|it| healthy <= it)
    }

    pub fn answer_replacement(&mut self, call: &ReplacementCall) -> Answer {
        match call {
            ReplacementCall::Search { .. } => {
                let pods = self.etcd.pods.values().map(|it| &it.pod);
                Answer::Found(pods.filter(|it| it.detachment.is_some()).cloned().collect())
            }
            ReplacementCall::ReadWorkload { replica_set, .. } => {
                self.read_workload(&replica_set.name)
            }
            ReplacementCall::Pod(pod, _) if !self.etcd.pods.contains_key(&pod.name) => Answer::Gone,
            ReplacementCall::Pod(pod, step) => self.take_replacement_step(pod, step),
        }
    }

    fn take_replacement_step(&mut self, judged: &Pod, step: &ReplacementStep) -> Answer {
        let name = &judged.name;
        self.touch(name, self.tenants[&*judged.namespace].writes);
        let (marks, timed_out) = match step {
            ReplacementStep::DryRunEviction => {
                return Answer::DryRunAnswered { refused: self.budget_refuses(name) };
            }
            ReplacementStep::Detach { precondition: Precondition::UidAndVersion, .. }
                if self.etcd.pods[name].pod.version != judged.version =>
            {
                return Answer::Stale;
            }
            ReplacementStep::Detach { hash, at, .. } => {
                (Some(Detachment { hash: hash.clone(), at: Some(*at) }), None)
            }
            ReplacementStep::Reattach { timed_out } => (None, *timed_out),
        };
        let patched = self.write_pod(name, |pod| {
            if marks.is_some() {
                set_controller(pod, false);
            }
            pod.detachment = marks.map(Box::new);
            pod.replace_timed_out = timed_out.or(pod.replace_timed_out);
            dress(pod, pod.pdb_digest + NEUTRAL_CHANGE);
        });
        if patched.detachment.is_some() {
            self.assert_within_surge(&patched);
        }
        Answer::Patched(Box::new(patched))
    }

    fn read_workload(&self, name: &str) -> Answer {
        let stamp = |at: Duration| Some((Timestamp::UNIX_EPOCH + at).trunc_subsecs(0));
        let replica = |it: &StoredPod| Replica {
            pod: it.pod.clone(),
            created: stamp(it.created),
            ready_since: stamp(it.since),
            unschedulable: it.pod.node.is_empty().then(|| "no room".into()),
        };
        self.etcd.sets.get(name).map_or(Answer::Gone, |set| {
            let mut workload = set.workload.clone();
            workload.replica_set.failure = (!set.has_quota).then(|| "exceeded quota".into());
            let replicas = self.replicas_of(name).map(replica).collect();
            Answer::WorkloadRead(Box::new(WorkloadState { workload, replicas }))
        })
    }

    /// It is Ready at once if it is given a node.
    fn create_replica(&mut self, set: &'static str, node: &str) -> String {
        self.pods_made += 1;
        let name = format!("{set}-{:04}", self.pods_made);
        let owner = ReplicaSetRef { name: set.into(), uid: set.into(), controller: true };
        let mut pod = Pod {
            uid: name.as_str().into(),
            ready: !node.is_empty(),
            workload: Some(format!("Deployment/{set}").into()),
            replica_set: Some(Arc::new(owner)),
            ..Pod::new(self.etcd.sets[set].namespace.into(), name.clone(), node.into())
        };
        dress(&mut pod, 1);
        self.create_pod(pod, Some(set));
        name
    }

    /// Binds the pod to the emptiest node that has no taint, if there is one.
    fn schedule(&mut self, name: &str) {
        let nodes = self.etcd.nodes.values().map(|(node, _)| node);
        let clean = nodes.filter(|it| it.repelling_taints().next().is_none());
        let load =
            |node: &&Node| self.etcd.pods.values().filter(|it| it.pod.node == node.name).count();
        if let Some(node) = clean.min_by_key(load).map(|it| it.name.clone()) {
            let stamp = self.stamp();
            self.write_pod(name, |pod| (pod.node, pod.tolerating_since) = (node, Some(stamp)));
        }
    }

    fn keep_count(&mut self, name: &'static str) {
        let mut attached: Vec<_> =
            self.replicas_of(name).filter(|it| it.pod.detachment.is_none()).cloned().collect();
        for orphan in attached.iter().filter(|it| !it.pod.replica_set.as_ref().unwrap().controller)
        {
            self.write_pod(&orphan.pod.name, |it| set_controller(it, true));
        }
        let set = &self.etcd.sets[name];
        let (replicas, has_quota) = (set.replicas(), set.has_quota);
        for _ in (attached.len()..replicas).filter(|_| has_quota) {
            self.create_replica(name, "");
        }
        attached.sort_by_key(|it| (!it.pod.ready, it.created));
        for surplus in attached.iter().skip(replicas) {
            self.write_pod(&surplus.pod.name, |it| it.terminating = true);
        }
    }
}

fn set_controller(pod: &mut Pod, controller: bool) {
    Arc::make_mut(pod.replica_set.as_mut().unwrap()).controller = controller;
}
