//! An API server with `ReplicaSet`s, a scheduler, kubelets and budgets.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::SubsecRound;

use crate::{
    engine::{
        Answer, Call, Input, Outcome, PodCall, PodEvent, PodList, Precondition, Refusal,
        ReplacementCall, ReplacementStep, Reply, Step, WorkloadState,
    },
    fixtures::labels,
    model::{
        Deployment, Detachment, Effect, Node, NodeName, Pod, Replica, ReplicaSet, ReplicaSetRef,
        ResourceVersion, Taint, Timestamp, UNREACHABLE, Workload,
    },
};

pub const NODES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone)]
pub struct Set {
    pub workload: Workload,
    /// A budget wants this many of its pods healthy, less those that it lets be unavailable.
    pub max_unavailable: Option<usize>,
    pub start_up: Duration,
    pub has_room: bool,
    pub has_quota: bool,
}

#[derive(Clone)]
pub struct StoredPod {
    pub pod: Pod,
    pub set: &'static str,
    created: Duration,
    /// When it last changed hands: was bound, became Ready or not, or began to terminate.
    pub since: Duration,
}

#[derive(Default)]
pub struct Cluster {
    pub time: Duration,
    pub version: ResourceVersion,
    /// Every write to a node, and to a pod.
    pub events: [Vec<(ResourceVersion, Input)>; 2],
    pub nodes: BTreeMap<NodeName, Node>,
    pub sets: BTreeMap<&'static str, Set>,
    pub pods: BTreeMap<String, StoredPod>,
}

impl Set {
    pub fn of(replicas: usize) -> Self {
        let deployment = Deployment { max_surge: Some(1), observed: true, ..Deployment::default() };
        let workload = Workload {
            deployment: Some(deployment),
            replica_set: ReplicaSet::default(),
            ..Workload::default()
        };
        let mut set = Self {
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

impl Cluster {
    pub fn new() -> Self {
        let mut cluster = Self::default();
        for name in NODES {
            cluster.taint(name, &[]);
        }
        cluster
    }

    pub fn wall(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.time
    }

    /// Replaces the node's taints. `cordon` stands for one, and any other key is `NoExecute`.
    pub fn taint(&mut self, name: &str, keys: &[&str]) {
        let taints: Vec<_> = keys
            .iter()
            .filter(|&&it| it != "cordon")
            .map(|it| Taint::new(it, "", Effect::NoExecute))
            .collect();
        let written = Some(self.wall().trunc_subsecs(0));
        self.write_node(name, |node| {
            node.set_taints(&taints, keys.contains(&"cordon"));
            node.taints_written = written;
        });
    }

    pub fn write_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        self.version.0 += 1;
        let node = self.nodes.entry(name.into()).or_default();
        (node.name, node.uid, node.version) = (name.into(), name.into(), self.version);
        change(node);
        self.events[0].push((self.version, Input::NodeChanged(node.clone())));
    }

    /// Makes a pod of the set, which is Ready at once if it is given a node.
    pub fn create(&mut self, set: &'static str, node: &str) -> String {
        let name = format!("{set}-{:04}", self.version.0);
        let pod = Pod {
            uid: name.as_str().into(),
            tolerating_since: Some(self.wall().trunc_subsecs(0)),
            labels: Some(labels("pod-template-hash=h").into()),
            ready: !node.is_empty(),
            replica_set: Some(Arc::new(ReplicaSetRef {
                name: set.into(),
                uid: set.into(),
                controller: true,
            })),
            ..Pod::new("default".into(), name.clone(), node.into())
        };
        self.pods
            .insert(name.clone(), StoredPod { pod, set, created: self.time, since: self.time });
        self.write_pod(&name, |_| {});
        name
    }

    pub fn write_pod(&mut self, name: &str, change: impl FnOnce(&mut Pod)) -> Pod {
        self.version.0 += 1;
        let StoredPod { pod, since, .. } = self.pods.get_mut(name).unwrap();
        let before = (pod.node.clone(), pod.ready, pod.terminating);
        change(pod);
        pod.version = self.version;
        if before != (pod.node.clone(), pod.ready, pod.terminating) {
            *since = self.time;
        }
        let event = if pod.node.is_empty() {
            Input::PodsReached(self.version)
        } else {
            Input::Pod(PodEvent::Changed(pod.clone()))
        };
        self.events[1].push((self.version, event));
        pod.clone()
    }

    /// The set's pods that are not terminating.
    pub fn pods_of<'a>(&'a self, set: &'a str) -> impl Iterator<Item = &'a StoredPod> {
        self.pods.values().filter(move |it| it.set == set && !it.pod.terminating)
    }

    pub fn is_dead(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|it| it.taints.iter().any(|it| *it.key == *UNREACHABLE))
    }

    /// One pass of each controller.
    pub fn reconcile(&mut self) {
        for name in self.sets.keys().copied().collect::<Vec<_>>() {
            self.keep_count(name);
        }
        for (name, StoredPod { pod, set, since, .. }) in self.pods.clone() {
            let (set, age) = (self.sets.get(set), self.time.saturating_sub(since));
            let (has_room, start_up) =
                set.map_or((false, Duration::MAX), |it| (it.has_room, it.start_up));
            let clean = self.nodes.values().filter(|it| it.repelling_taints().next().is_none());
            let load =
                |node: &&Node| self.pods.values().filter(|it| it.pod.node == node.name).count();
            if pod.terminating && age >= Duration::from_secs(1) {
                let pod = self.write_pod(&name, |_| {});
                self.pods.remove(&name);
                self.events[1].last_mut().unwrap().1 = Input::Pod(PodEvent::Deleted(pod));
            } else if set.is_none() && !pod.terminating {
                self.write_pod(&name, |it| it.terminating = true);
            } else if pod.node.is_empty() {
                if let Some(node) =
                    clean.min_by_key(load).filter(|_| has_room).map(|it| it.name.clone())
                {
                    self.write_pod(&name, |it| it.node = node);
                }
            } else if pod.ready == self.is_dead(&pod.node) && (pod.ready || age >= start_up) {
                self.write_pod(&name, |it| it.ready ^= true);
            }
        }
    }

    fn keep_count(&mut self, name: &'static str) {
        let mut attached: Vec<_> =
            self.pods_of(name).filter(|it| it.pod.detachment.is_none()).cloned().collect();
        for StoredPod { pod, .. } in
            attached.iter().filter(|it| !it.pod.replica_set.as_ref().unwrap().controller)
        {
            self.write_pod(&pod.name, |it| set_controller(it, true));
        }
        let (replicas, has_quota) = (self.sets[name].replicas(), self.sets[name].has_quota);
        for _ in (attached.len()..replicas).filter(|_| has_quota) {
            self.create(name, "");
        }
        attached.sort_by_key(|it| (!it.pod.ready, it.created));
        for surplus in attached.iter().skip(replicas) {
            self.write_pod(&surplus.pod.name, |it| it.terminating = true);
        }
    }

    pub fn answer(&mut self, call: Call) -> Reply {
        match call {
            Call::ReadNamespace(_) => unreachable!("no rule reads their labels"),
            Call::Abandon(_) => unreachable!("it is not sent"),
            Call::ListPods(call) => {
                let pods =
                    self.pods.values().map(|it| it.pod.clone()).filter(|it| it.node == call.node);
                let list = PodList { version: self.version, pods: pods.collect() };
                Reply::ListPods(call, Ok(list))
            }
            Call::ReadNode(call) => {
                Reply::ReadNode(call.clone(), Ok(self.nodes.get(&call.node).cloned()))
            }
            Call::Pod(call) => Reply::Pod(call.clone(), self.remove(&call)),
            Call::Replacement(call) => Reply::Replacement(call.clone(), self.replace(&call)),
        }
    }

    fn refuses(&self, StoredPod { pod, set, .. }: &StoredPod) -> bool {
        let healthy = self.pods_of(set).filter(|it| it.pod.ready).count();
        let wanted = self
            .sets
            .get(set)
            .and_then(|it| Some(it.replicas().saturating_sub(it.max_unavailable?)));
        pod.ready && !pod.terminating && wanted.is_some_and(|it| healthy <= it)
    }

    fn remove(&mut self, call: &PodCall) -> Outcome {
        let Some(stored) = self.pods.get(&call.pod.name) else {
            return Outcome::Gone;
        };
        let is_stale = call.precondition == Precondition::UidAndVersion
            && stored.pod.version != call.pod.version;
        match call.step {
            Step::Read => Outcome::Read(stored.pod.clone()),
            Step::ClearDisruptionTarget => Outcome::DisruptionTargetCleared,
            Step::Evict if self.refuses(stored) => {
                Outcome::Refused(Refusal::Budget(stored.set.into()))
            }
            _ if is_stale => Outcome::Stale,
            Step::SetDisruptionTarget => {
                Outcome::DisruptionTargetSet(self.write_pod(&call.pod.name, |_| {}))
            }
            step => {
                self.write_pod(&call.pod.name, |it| it.terminating = true);
                if step == Step::Evict { Outcome::Evicted } else { Outcome::Deleted }
            }
        }
    }

    fn replace(&mut self, call: &ReplacementCall) -> Answer {
        let (pod, step) = match call {
            ReplacementCall::Search { .. } => {
                let pods = self.pods.values().map(|it| it.pod.clone());
                return Answer::Found(pods.filter(|it| it.detachment.is_some()).collect());
            }
            ReplacementCall::ReadWorkload { replica_set, .. } => {
                return self.read_workload(&replica_set.name);
            }
            ReplacementCall::Pod(pod, step) => (pod, step),
        };
        let Some(stored) = self.pods.get(&pod.name) else {
            return Answer::Gone;
        };
        let (marks, timed_out) = match step {
            ReplacementStep::DryRunEviction => {
                return Answer::DryRunAnswered { refused: self.refuses(stored) };
            }
            ReplacementStep::Detach { precondition: Precondition::UidAndVersion, .. }
                if stored.pod.version != pod.version =>
            {
                return Answer::Stale;
            }
            ReplacementStep::Detach { hash, at, .. } => {
                (Some(Detachment { hash: hash.clone(), at: Some(*at) }), None)
            }
            ReplacementStep::Reattach { timed_out } => (None, *timed_out),
        };
        Answer::Patched(Box::new(self.write_pod(&pod.name, |pod| {
            let hash = marks.as_ref().map_or("h", |_| Detachment::MARKER);
            if marks.is_some() {
                set_controller(pod, false);
            }
            pod.labels = Some(labels(&format!("pod-template-hash={hash}")).into());
            pod.pdb_digest += 1;
            (pod.detachment, pod.replace_timed_out) =
                (marks.map(Box::new), timed_out.or(pod.replace_timed_out));
        })))
    }

    fn read_workload(&self, name: &str) -> Answer {
        let stamp = |at: Duration| Some((Timestamp::UNIX_EPOCH + at).trunc_subsecs(0));
        let replica = |it: &StoredPod| Replica {
            pod: it.pod.clone(),
            created: stamp(it.created),
            ready_since: stamp(it.since),
            unschedulable: it.pod.node.is_empty().then(|| "no room".into()),
        };
        self.sets.get(name).map_or(Answer::Gone, |set| {
            let mut workload = set.workload.clone();
            workload.replica_set.failure = (!set.has_quota).then(|| "exceeded quota".into());
            Answer::WorkloadRead(Box::new(WorkloadState {
                workload,
                replicas: self.pods_of(name).map(replica).collect(),
            }))
        })
    }
}

fn set_controller(pod: &mut Pod, controller: bool) {
    Arc::make_mut(pod.replica_set.as_mut().unwrap()).controller = controller;
}
