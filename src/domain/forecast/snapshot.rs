//! A whole cluster at one time, cut down to what a forecast needs.

use std::{collections::HashMap, sync::Arc};

use crate::domain::{
    model::{Budget, Labels, Node, Pod, Workload},
    scheduler::{AssumedPod, AssumedPodId, Cluster, NodeInfo, PodInfo, PodRequirements},
};

#[derive(Default)]
pub struct Snapshot {
    pub namespaces: HashMap<Arc<str>, Labels>,
    /// In the order of their names.
    pub nodes: Vec<NodeRecord>,
    /// Those that are bound to a node, by namespace and name.
    pub pods: Vec<PodRecord>,
    pub budgets: Vec<Budget>,
    /// By namespace and name. A snapshot need not have them.
    pub jobs: HashMap<(Arc<str>, String), JobPolicy>,
    /// By the namespace and name of the `ReplicaSet`, and only for a policy that replaces pods first. An
    /// error names what was not read.
    pub workloads: HashMap<(Arc<str>, Arc<str>), Result<Workload, String>>,
    /// The values of the priority classes that it has, or that its pods name.
    pub priorities: HashMap<String, i32>,
}

/// A node, as the controller and as the scheduler see it.
pub struct NodeRecord {
    pub node: Node,
    pub node_info: NodeInfo,
}

pub struct PodRecord {
    /// It has no UID, since a file that someone wrote need not give one.
    pub pod: Pod,
    /// The pod as it is on its node.
    pub present: PodInfo,
    /// What another like it would need. That differs only while it is being resized.
    pub requirements: Arc<PodRequirements>,
    pub owner: Option<Arc<Owner>>,
    /// It has Succeeded or Failed, and takes no room.
    pub finished: bool,
}

/// A pod's controller.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OwnerKind {
    /// Or a `ReplicationController`.
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    Job,
    /// That of a static pod.
    Node,
    Other(String),
}

/// A Job's `podReplacementPolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobPolicy {
    TerminatingOrFailed,
    Failed,
}

impl PodRecord {
    /// The pod that its owner would make in its place.
    pub fn successor(&self) -> PodInfo {
        PodInfo { requirements: self.requirements.clone(), ..self.present.clone() }
    }
}

impl OwnerKind {
    /// Whether the scheduler spreads its pods unless they have constraints of their own.
    pub fn is_spread_by_default(&self) -> bool {
        matches!(self, Self::ReplicaSet | Self::StatefulSet)
    }
}

impl Snapshot {
    pub fn node_info(&self, name: &str) -> Option<&NodeInfo> {
        let position = self.nodes.binary_search_by(|it| (*it.node_info.name).cmp(name)).ok()?;
        Some(&self.nodes[position].node_info)
    }

    /// The scheduler's view, and what it calls each of `pods` that takes room.
    pub fn cluster(&self) -> (Cluster, Vec<Option<AssumedPodId>>) {
        let node_infos = self.nodes.iter().map(|it| it.node_info.clone()).collect();
        let mut cluster = Cluster::new(node_infos, self.namespaces.clone());
        let add = |record: &PodRecord| {
            let node = cluster.find(&record.pod.node).filter(|_| !record.finished)?;
            let (pod, terminating) = (record.present.clone(), record.pod.terminating);
            Some(cluster.add(AssumedPod { pod, node, terminating }))
        };
        let assumed_pods = self.pods.iter().map(add).collect();
        (cluster, assumed_pods)
    }
}
