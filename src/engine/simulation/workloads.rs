//! The server's Deployments with their budgets, its scheduler and its kubelets.

use std::{sync::Arc, time::Duration};

use chrono::SubsecRound;

use super::{
    TICK,
    policies::dress,
    server::{Server, StoredPod},
};
use crate::{
    engine::{
        Answer, Precondition, ReadWorkload, ReplacementCall, ReplacementStep, WorkloadState,
        tests::sim::server_error,
    },
    model::{
        Deployment, DeploymentRef, NamespaceSelectors, Node, Pod, Replica, ReplicaSet,
        ReplicaSetRef, Timestamp, Workload,
    },
};

pub const CORDON: &str = "cordon";
/// A `NoSchedule` taint that a rule with `drain` names.
pub const DRAIN: &str = "drain";
/// Planned taints with rules of their own: one has a `deadline`, and the other does not replace first.
pub const SPOT: &str = "spot";
pub const NO_WAIT: &str = "now";

const LONGEST_BACK_OFF: Duration = Duration::from_secs(1000);

/// Adding this to a pod's digest changes nothing that [`dress`] takes from it.
const NEUTRAL_CHANGE: u64 = 30;

/// A Deployment, with its `ReplicaSet` and perhaps the one before.
#[derive(Clone)]
pub struct Set {
    namespace: &'static str,
    pub deployment: Deployment,
    /// What each of its `ReplicaSet`s is like.
    pub template: ReplicaSet,
    pub selectors: Arc<NamespaceSelectors>,
    revision: u32,
    /// The pods that the last revision still wants, until its `ReplicaSet` is deleted.
    old_replicas: Option<usize>,
    /// A budget wants this many of its pods healthy, less those that it lets be unavailable.
    pub max_unavailable: Option<usize>,
    pub start_up: Duration,
    pub has_room: bool,
    /// The most pods that it may have, terminating ones included.
    pub quota: Option<usize>,
    /// Its controller is busy, and looks at it only this often.
    pub sync_period: Duration,
    next_sync: Duration,
    /// After a failure to make a pod, it waits twice as long each time.
    back_off: Duration,
}

impl Set {
    pub fn of(namespace: &'static str, replicas: usize) -> Self {
        Self {
            namespace,
            deployment: Deployment {
                replicas,
                max_surge: Some(1),
                observed: true,
                ..Deployment::default()
            },
            template: ReplicaSet::default(),
            selectors: Arc::default(),
            revision: 0,
            old_replicas: None,
            max_unavailable: None,
            start_up: Duration::from_secs(2),
            has_room: true,
            quota: None,
            sync_period: TICK,
            next_sync: Duration::ZERO,
            back_off: Duration::ZERO,
        }
    }

    pub fn replicas(&self) -> usize {
        self.deployment.replicas
    }

    pub fn scale(&mut self, replicas: usize) {
        self.deployment.replicas = replicas;
        self.wake();
    }

    /// Begins a rollout that makes no pod unavailable, unless one is under way.
    pub fn roll_out(&mut self) {
        if self.old_replicas.is_none() {
            (self.revision, self.old_replicas) = (self.revision + 1, Some(self.replicas()));
            self.wake();
        }
    }

    /// As a rollout does that allows unavailable pods. The controllers next look at it at `until`.
    pub fn scale_old_revision_down(&mut self, until: Duration) {
        (self.old_replicas, self.next_sync, self.back_off) = (Some(0), until, Duration::ZERO);
    }

    /// One of its own pods has changed, which ends a back-off. A detached pod is not its own.
    pub fn wake(&mut self) {
        if !self.back_off.is_zero() {
            self.next_sync = Duration::ZERO;
        }
    }

    /// How many pods the `ReplicaSet` with this name wants. `None` if it has gone.
    pub fn wanted_by(&self, replica_set: &str) -> Option<usize> {
        let revision: u32 = replica_set.rsplit_once('-')?.1.parse().ok()?;
        match self.revision.checked_sub(revision)? {
            0 => Some(self.replicas()),
            1 => self.old_replicas,
            _ => None,
        }
    }
}

impl Server {
    /// Adds a set with a Ready pod on each of `nodes`, and gives the names of those.
    pub fn add_set(&mut self, name: &'static str, set: Set, nodes: &[&str]) -> Vec<String> {
        let reference = DeploymentRef { name: name.into(), uid: name.into() };
        let deployment = Deployment { reference, ..set.deployment };
        self.etcd.sets.insert(name, Set { deployment, ..set });
        nodes.iter().map(|node| self.create_replica(name, 0, node)).collect()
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
            self.sync(name);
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
            (pod.ready || self.is_dead(&pod.node)) && !pod.terminating && pod.detachment.is_none()
        };
        let mut sets = self.etcd.sets.iter();
        self.etcd.pods.values().filter(|it| it.set.is_some()).all(is_whole)
            && sets.all(|(name, set)| {
                // A new pod that stays on a dead node stalls a rollout.
                let is_stalled =
                    set.old_replicas.is_some() && self.replicas_of(name).any(|it| !it.pod.ready);
                is_stalled || self.replicas_of(name).count() == set.replicas()
            })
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
            ReplacementCall::ReadWorkload(call) => self.read_workload(call),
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
            ReplacementStep::ListNodesInDomain { .. } => return Answer::Nodes(self.nodes()),
            ReplacementStep::EvictOrphan if self.budget_refuses(name) => {
                return Answer::Failed(server_error());
            }
            ReplacementStep::EvictOrphan | ReplacementStep::DeleteOrphan => {
                self.assert_orphan_may_go(judged, step);
                self.write_pod(name, |pod| pod.terminating = true);
                return Answer::Gone;
            }
            ReplacementStep::Detach { marks, .. } => (Some(marks.clone()), None),
            // The patch names a reference that is no longer there.
            ReplacementStep::Reattach { .. } if self.etcd.pods[name].pod.is_orphaned() => {
                return Answer::Failed(server_error());
            }
            ReplacementStep::Reattach { timed_out } => (None, *timed_out),
        };
        let patched = self.write_pod(name, |pod| {
            if let Some(owner) = &mut pod.replica_set {
                Arc::make_mut(owner).controller = marks.is_none();
            }
            pod.detachment = marks.map(Box::new);
            pod.replace_timed_out = timed_out.or(pod.replace_timed_out);
            dress(pod, pod.pdb_digest + NEUTRAL_CHANGE);
        });
        if let Some(marks) = &patched.detachment {
            self.replacing.detached_at.extend(marks.at.map(|at| (name.clone(), at)));
            self.assert_rightly_detached(&patched);
        } else {
            self.replacing.put_back.insert(name.clone(), self.time);
        }
        Answer::Patched(Box::new(patched))
    }

    fn read_workload(&self, call: &ReadWorkload) -> Answer {
        let name = call.workload.name.trim_start_matches("Deployment/");
        let Some(set) = self.etcd.sets.get(name) else {
            return Answer::Gone;
        };
        let stamp = |at: Duration| Some((Timestamp::UNIX_EPOCH + at).trunc_subsecs(0));
        let replica = |it: &StoredPod| Replica {
            pod: it.pod.clone(),
            created: stamp(it.created),
            ready_since: stamp(it.since),
            unschedulable: it.pod.node.is_empty().then(|| "no room".into()),
        };
        let replica_set = |owner: &Arc<ReplicaSetRef>| {
            let failure = (!set.back_off.is_zero()).then(|| "exceeded quota".into());
            let model = |replicas| ReplicaSet { replicas, failure, ..set.template.clone() };
            (owner.uid.clone(), set.wanted_by(&owner.name).map(model))
        };
        let owners = self.replicas_of(name).filter_map(|it| it.pod.replica_set.as_ref());
        let workload = Workload {
            deployment: Some(set.deployment.clone()),
            replica_sets: call.replica_sets.iter().chain(owners).map(replica_set).collect(),
            selectors: set.selectors.clone(),
        };
        let replicas = self.replicas_of(name).map(replica).collect();
        Answer::WorkloadRead(Box::new(WorkloadState {
            workload,
            replicas,
            is_budget_behind: false,
        }))
    }

    /// It is Ready at once if it is given a node.
    fn create_replica(&mut self, set: &'static str, revision: u32, node: &str) -> String {
        self.pods_made += 1;
        let name = format!("{set}-{:04}", self.pods_made);
        let owner: Arc<str> = format!("{set}-{revision}").into();
        let mut pod = Pod {
            uid: name.as_str().into(),
            ready: !node.is_empty(),
            workload: Some(format!("Deployment/{set}").into()),
            replica_set: Some(
                ReplicaSetRef { name: owner.clone(), uid: owner, controller: true }.into(),
            ),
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

    /// The pods that the `ReplicaSet` with this name counts.
    pub fn attached_to(&self, replica_set: &str) -> Vec<StoredPod> {
        let is_own = |pod: &Pod| {
            let is_owned = pod.replica_set.as_ref().is_some_and(|it| *it.name == *replica_set);
            is_owned && pod.detachment.is_none() && !pod.terminating
        };
        self.etcd.pods.values().filter(|it| is_own(&it.pod)).cloned().collect()
    }

    /// What the Deployment's controller and the `ReplicaSet`s' do.
    fn sync(&mut self, name: &'static str) {
        let set = self.etcd.sets[name].clone();
        if self.time < set.next_sync {
            return;
        }
        let mut has_failed = !self.keep_count(name, set.revision, set.replicas());
        let mut old_replicas = None;
        if let Some(before) = set.old_replicas {
            let (old, new) =
                (format!("{name}-{}", set.revision - 1), format!("{name}-{}", set.revision));
            let ready = self.attached_to(&new).iter().filter(|it| it.pod.ready).count();
            if before > 0 || !self.attached_to(&old).is_empty() {
                let wanted = *old_replicas.insert(before.min(set.replicas().saturating_sub(ready)));
                has_failed |= !self.keep_count(name, set.revision - 1, wanted);
            } else {
                self.collect_garbage(&old);
            }
        }
        let back_off = if has_failed {
            (2 * set.back_off).clamp(TICK, LONGEST_BACK_OFF)
        } else {
            Duration::ZERO
        };
        let next_sync = self.time + set.sync_period.max(back_off);
        self.etcd.sets.insert(name, Set { old_replicas, next_sync, back_off, ..set });
    }

    /// Returns false if the quota forbade a pod.
    fn keep_count(&mut self, name: &'static str, revision: u32, replicas: usize) -> bool {
        let mut attached = self.attached_to(&format!("{name}-{revision}"));
        attached.sort_by_key(|it| (!it.pod.ready, it.created));
        for surplus in attached.iter().skip(replicas) {
            self.write_pod(&surplus.pod.name, |it| it.terminating = true);
        }
        for _ in attached.len()..replicas {
            let used = self.etcd.pods.values().filter(|it| it.set == Some(name)).count();
            if self.etcd.sets[name].quota.is_some_and(|it| it <= used) {
                return false;
            }
            self.create_replica(name, revision, "");
        }
        true
    }

    /// The `ReplicaSet` has been deleted. Its detached pods have another owner, and lose this one.
    fn collect_garbage(&mut self, replica_set: &str) {
        let is_owned =
            |pod: &&Pod| pod.replica_set.as_ref().is_some_and(|it| *it.name == *replica_set);
        let pods = self.etcd.pods.values().map(|it| &it.pod).filter(is_owned);
        for pod in pods.filter(|it| it.detachment.is_some()).cloned().collect::<Vec<_>>() {
            self.write_pod(&pod.name, |it| it.replica_set = None);
        }
    }
}
