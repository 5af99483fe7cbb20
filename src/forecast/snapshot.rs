//! A whole cluster at one time, cut down to what a forecast needs.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use super::{
    admission::quota::NamespaceLimits,
    owner::{Owner, OwnerKind, OwnerRecord},
    scheduler::{AssumedPod, AssumedPodId, Cluster, NodeInfo, PodInfo, Storage},
};
use crate::model::{
    Budget, HASH_LABEL, Labels, Node, Pod, Taint, Workload, deployment_name,
    tolerations::ends_daemon,
};

/// A terminating pod with more than this keeps its room for longer than a replacement should wait.
const SHORT_GRACE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Snapshot {
    pub namespaces: HashMap<Arc<str>, Labels>,
    /// In the order of their names.
    pub nodes: Vec<NodeRecord>,
    /// Those that are bound to a node, by namespace and name.
    pub pods: Vec<PodRecord>,
    /// Those that wait for one. A pod's node is the one that it is nominated for, or empty.
    pub pending: Vec<PodRecord>,
    pub budgets: Vec<Budget>,
    /// By namespace. A snapshot need not have them, nor the next two.
    pub owners: HashMap<Arc<str>, HashMap<Owner, OwnerRecord>>,
    pub limits: NamespaceLimits,
    pub storage: Arc<Storage>,
    /// The extended resources that a `DeviceClass` serves.
    pub devices: HashSet<String>,
    /// By the namespace and name of the `ReplicaSet`, and only for a policy that replaces pods first.
    pub workloads: HashMap<(Arc<str>, Arc<str>), WorkloadOrUnread>,
}

/// An error names what was not read.
pub type WorkloadOrUnread = Result<Arc<Workload>, String>;

/// A node, as the controller and as the scheduler see it.
pub struct NodeRecord {
    pub node: Node,
    pub node_info: NodeInfo,
    /// By its `Ready` condition or, if it has none, by its taints.
    pub is_ready: bool,
}

pub struct PodRecord {
    /// It has no UID, since a file that someone wrote need not give one.
    pub pod: Pod,
    /// The pod as it is on its node.
    pub present: PodInfo,
    /// The template that it stands for, if that of its owner is not known.
    pub template: PodInfo,
    pub owner: Option<Arc<Owner>>,
    /// It has Succeeded or Failed, and takes no room.
    pub finished: bool,
    /// How often its index of an indexed Job has failed.
    pub index_failures: u32,
}

impl PodRecord {
    pub fn is_of_daemon_set(&self) -> bool {
        self.owner.as_ref().is_some_and(|it| it.kind == OwnerKind::DaemonSet)
    }

    /// Whether its owner counts it as one of its pods.
    pub fn is_active(&self) -> bool {
        !(self.finished || self.pod.terminating)
    }
}

impl Snapshot {
    pub fn owner(&self, namespace: &str, owner: &Owner) -> Option<&OwnerRecord> {
        self.owners.get(namespace)?.get(owner)
    }

    /// The owner that people know the pod by, such as its Deployment. An operator's object is not it, since
    /// one of its parts can be down while the others are up.
    pub fn top_owner(&self, record: &PodRecord) -> Owner {
        let Some(owner) = record.owner.as_deref() else {
            return Owner { kind: OwnerKind::Pod, name: record.pod.name.clone() };
        };
        if matches!(owner.kind, OwnerKind::StatefulSet | OwnerKind::DaemonSet) {
            return owner.clone();
        } else if let Some(read) = self.owner(&record.pod.namespace, owner) {
            return read.parent.as_ref().unwrap_or(owner).clone();
        }
        let hash =
            record.present.labels.get(HASH_LABEL).filter(|_| owner.kind == OwnerKind::ReplicaSet);
        match hash.and_then(|it| deployment_name(&owner.name, it)) {
            Some(name) => Owner { kind: OwnerKind::Deployment, name: name.to_owned() },
            None => owner.clone(),
        }
    }

    /// Whether the `DaemonSet` controller deletes the pod at once for `taint`. It goes by its template, for
    /// which the pod stands if that was not read.
    pub fn is_deleted_by_daemon_set(&self, record: &PodRecord, taint: &Taint) -> bool {
        let owner = record.owner.as_ref().and_then(|it| self.owner(&record.pod.namespace, it));
        let template = owner.and_then(|it| it.template.as_ref()).unwrap_or(&record.template);
        record.is_of_daemon_set()
            && ends_daemon(&template.requirements.node_rules.tolerations, taint)
    }

    /// Where the pod of this name is among those that are bound.
    pub fn position_of(&self, namespace: &str, name: &str) -> Option<usize> {
        self.pods
            .binary_search_by(|it| (&*it.pod.namespace, &*it.pod.name).cmp(&(namespace, name)))
            .ok()
    }

    /// The scheduler's view, and what it calls each of `pods` that takes room.
    pub fn cluster(&self) -> (Cluster, Vec<Option<AssumedPodId>>) {
        let node_infos = self.nodes.iter().map(|it| it.node_info.clone()).collect();
        let mut cluster = Cluster::new(
            node_infos,
            self.namespaces.clone(),
            self.storage.clone(),
            self.devices.clone(),
        );
        let add = |record: &PodRecord| {
            let node = cluster.find(&record.pod.node).filter(|_| !record.finished)?;
            let (pod, terminating) = (record.present.clone(), record.pod.terminating);
            Some(cluster.add(AssumedPod { pod, node, terminating }))
        };
        let assumed_pods = self.pods.iter().map(add).collect();
        (cluster, assumed_pods)
    }

    /// The same once the pods that are terminating have gone, as far as they will.
    pub fn cluster_after_terminations(&self) -> (Cluster, Vec<Option<AssumedPodId>>) {
        let (mut cluster, mut assumed_pods) = self.cluster();
        for (record, assumed) in self.pods.iter().zip(&mut assumed_pods) {
            if let Some(id) = assumed.take_if(|_| self.is_about_to_go(record)) {
                cluster.set_stopping(id);
            }
        }
        (cluster, assumed_pods)
    }

    /// Its kubelet is stopping it and soon will have, and its owner does not take its place back.
    pub fn is_about_to_go(&self, record: &PodRecord) -> bool {
        let owner = record.owner.as_ref().map(|it| &it.kind);
        record.pod.terminating
            && !record.finished
            && record.pod.grace_period() <= SHORT_GRACE
            && !matches!(owner, Some(OwnerKind::StatefulSet | OwnerKind::DaemonSet))
            && self.node_of(record).is_some_and(|it| it.is_ready)
    }

    /// Whether its node would keep it Terminating.
    pub fn is_unreachable(&self, record: &PodRecord) -> bool {
        self.node_of(record).is_some_and(|it| it.node_info.keeps_terminating_pods())
    }

    pub fn node_of(&self, record: &PodRecord) -> Option<&NodeRecord> {
        let found = self.nodes.binary_search_by(|it| it.node_info.name.cmp(&record.pod.node));
        found.ok().map(|it| &self.nodes[it])
    }

    /// The pending pods, in the order in which the scheduler takes them.
    pub fn queue(&self) -> Vec<&PodRecord> {
        let mut queue: Vec<_> = self.pending.iter().collect();
        queue.sort_by_key(|it| {
            (Reverse(it.present.requirements.priority.value), it.pod.tolerating_since)
        });
        queue
    }
}

/// Gives a pending pod the room that it will get. A nominated one has its room while its victims stop.
pub fn schedule_pending(cluster: &mut Cluster, record: &PodRecord) -> Option<AssumedPodId> {
    let pod = &record.present;
    cluster.judge(pod).occupy(cluster, pod).or_else(|| {
        let node = cluster
            .find(&record.pod.node)
            .filter(|&it| pod.requirements.node_rules.tolerate(cluster.node_info(it)))?;
        Some(cluster.add(AssumedPod { pod: pod.clone(), node, terminating: false }))
    })
}

/// What stands for a `ReplicaSet`'s UID, which a snapshot that someone wrote need not have.
pub fn replica_set_uid(namespace: &str, name: &str) -> Arc<str> {
    format!("{namespace}/{name}").into()
}
