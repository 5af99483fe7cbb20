//! A Deployment and what surrounds it, as far as they decide whether a pod can be replaced first.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    Budget, DeploymentRef, HASH_LABEL, Labels, Node, Pod, Selector, Timestamp, Toleration, Uid,
    tolerations::tolerated,
};

/// The annotation by which one run of `drain` tells the next which workloads to wait for.
pub const DRAIN_NOTE: &str = "taint-evictor/ready-before-drain";

/// What the pods of one workload have in common, whatever their revision.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadKey {
    pub namespace: Arc<str>,
    /// As [`Pod::workload`] has it. A bare pod has its UID here.
    pub name: Arc<str>,
}

#[derive(Clone, Debug, Default)]
pub struct Workload {
    /// `None` if the `ReplicaSet`s have another controller, or it is being deleted.
    pub deployment: Option<Deployment>,
    /// Those of its pods. `None` for one that has gone.
    pub replica_sets: BTreeMap<Uid, Option<ReplicaSet>>,
    pub selectors: Arc<NamespaceSelectors>,
}

/// What the Services and the budgets of a namespace select.
#[derive(Debug, Default)]
pub struct NamespaceSelectors {
    /// Those that look at the hash, each with its object as `Kind name`.
    pub on_hash: Vec<(String, Selector)>,
    /// Those of the budgets that allow no eviction even when all their pods are healthy.
    pub closed_budgets: Vec<Selector>,
    /// Those of all the budgets.
    pub budgets: Vec<Selector>,
}

#[derive(Clone, Debug, Default)]
pub struct Deployment {
    pub reference: DeploymentRef,
    pub replicas: usize,
    pub min_ready: Duration,
    /// As a number of pods. `None` for the strategy `Recreate`.
    pub max_surge: Option<usize>,
    /// Its controller has seen its latest spec.
    pub observed: bool,
    /// One of its `ReplicaSet`s cannot make a pod.
    pub is_failing: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ReplicaSet {
    pub replicas: usize,
    /// Why it cannot make a pod, in its own words.
    pub failure: Option<String>,
    pub template: ReplicaTemplate,
    /// A claim of the template that two pods on two nodes cannot share.
    pub exclusive_claim: Option<String>,
}

/// How many pods a Deployment or a `StatefulSet` wants, and what they are like.
#[derive(Clone, Debug)]
pub struct Scale {
    pub replicas: usize,
    /// By its status, which can be behind.
    pub ready_replicas: usize,
    pub selector: Selector,
    pub template: ReplicaTemplate,
    /// The names of a `StatefulSet`'s `volumeClaimTemplates`.
    pub claim_templates: Vec<String>,
}

/// A workload as it was before a drain. A Node's [`DRAIN_NOTE`] is a list of these, and a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct BeforeDrain {
    pub namespace: Arc<str>,
    /// As `Kind/name`.
    pub workload: Arc<str>,
    /// How many Ready pods it had in all.
    pub ready: usize,
    /// Those that were on the node.
    pub pods: BTreeSet<String>,
}

/// What a `ReplicaSet`'s next pod will ask for.
#[derive(Clone, Debug, Default)]
pub struct ReplicaTemplate {
    pub tolerations: Arc<[Toleration]>,
    pub node_name: String,
    pub node_selector: Selector,
    /// The terms of its required node affinity, of which one must hold if there is any.
    pub node_affinity: Vec<Selector>,
    /// Its hard spreads and required anti-affinities over anything but the host name, which count pods
    /// of every revision.
    pub separations: Vec<Separation>,
    /// All its required anti-affinities.
    pub anti_affinities: Vec<Separation>,
    pub claims: Vec<String>,
    /// A volume that attaches a disk with no claim.
    pub disk: Option<String>,
}

/// A rule that keeps a pod apart from those that `selector` matches.
#[derive(Clone, Debug)]
pub struct Separation {
    pub topology_key: String,
    pub selector: Selector,
}

/// A pod of a Deployment, attached or not, that has neither finished nor begun to terminate.
#[derive(Clone, Debug)]
pub struct Replica {
    /// Its node is empty until it is bound.
    pub pod: Pod,
    pub created: Option<Timestamp>,
    pub ready_since: Option<Timestamp>,
    /// Why the scheduler finds it no node.
    pub unschedulable: Option<String>,
}

/// The name of the Deployment that would give its `ReplicaSet` this name: its own, and the hash of the
/// template.
pub fn deployment_name<'a>(replica_set: &'a str, hash: &str) -> Option<&'a str> {
    replica_set.strip_suffix(hash)?.strip_suffix('-')
}

impl WorkloadKey {
    pub fn of(pod: &Pod) -> Self {
        let name = pod.workload.as_ref().unwrap_or(&pod.uid);
        Self { namespace: pod.namespace.clone(), name: name.clone() }
    }
}

impl Workload {
    /// `None` if the pod has none, or it has gone or was not read.
    pub fn replica_set_of(&self, pod: &Pod) -> Option<&ReplicaSet> {
        self.replica_sets.get(&pod.replica_set.as_ref()?.uid)?.as_ref()
    }

    pub fn max_surge(&self) -> usize {
        self.deployment.as_ref().and_then(|it| it.max_surge).unwrap_or(0)
    }
}

impl NamespaceSelectors {
    pub fn new<'a>(
        services: impl Iterator<Item = &'a (String, Selector)>,
        budgets: impl Iterator<Item = &'a Budget> + Clone,
    ) -> Self {
        let closed = budgets.clone().filter(|it| !it.can_be_met);
        let all_budgets = budgets.clone().filter_map(|it| it.selector.clone()).collect();
        let services = services.map(|(name, selector)| ("Service", &**name, selector));
        let budgets = budgets
            .filter_map(|it| Some(("PodDisruptionBudget", &*it.name, it.selector.as_ref()?)));
        let on_hash = services
            .chain(budgets)
            .filter(|(.., selector)| selector.0.iter().any(|it| it.key == HASH_LABEL))
            .map(|(kind, name, selector)| (format!("{kind} {name}"), selector.clone()));
        Self {
            on_hash: on_hash.collect(),
            closed_budgets: closed.filter_map(|it| it.selector.clone()).collect(),
            budgets: all_budgets,
        }
    }
}

impl ReplicaTemplate {
    pub fn tolerates(&self, node: &Node) -> bool {
        node.repelling_taints().all(|it| tolerated(&self.tolerations, it))
    }

    /// Whether the node's labels and taints let the pod on. Whether it has room is not known.
    pub fn admits(&self, node: &Node) -> bool {
        self.tolerates(node)
            && self.node_selector.matches(&node.labels)
            && node.meets_affinity(&self.node_affinity)
    }

    /// The topology keys over which a pod with these labels is kept apart from the next.
    pub fn keys_that_count(&self, labels: &Labels) -> Vec<String> {
        let counting = self.separations.iter().filter(|it| it.selector.matches(labels));
        counting.map(|it| it.topology_key.clone()).collect()
    }
}
