//! What a pod asks of its place, after the API server's defaulting.

use std::{fmt, sync::Arc};

use super::{ClaimUse, NodeId, NodeTerm, NonZeroRequests, Resources};
use crate::model::{Labels, Selector, Toleration};

/// A pod, as the scheduler sees it.
#[derive(Clone, Debug)]
pub struct PodInfo {
    pub namespace: Arc<str>,
    pub labels: Arc<Labels>,
    pub requirements: Arc<PodRequirements>,
    pub claims: Arc<[ClaimUse]>,
}

/// The part of a pod's spec that bears on placement. Replicas have the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodRequirements {
    /// Set only where a manifest names the node.
    pub node_name: Option<String>,
    pub node_rules: Arc<NodeRules>,
    pub requests: Resources,
    pub non_zero: NonZeroRequests,
    pub ports: Vec<HostPort>,
    pub pod_terms: Vec<PodTerm>,
    pub spread: Vec<Spread>,
    /// Its owner is of a kind whose pods the scheduler spreads unless they have constraints.
    pub is_spread_by_default: bool,
    pub priority: Priority,
    pub unmodelled: Vec<Unmodelled>,
    pub admission: Admission,
}

/// What admission looks at besides the requests, and what it has found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Admission {
    pub limits: Resources,
    /// Each container's requests and limits, since pods with equal sums can meet a `LimitRange` differently.
    pub containers: Vec<ContainerResources>,
    /// Which of `requests.cpu`, `requests.memory`, `limits.cpu` and `limits.memory` a container lacks.
    pub unspecified: Vec<&'static str>,
    pub has_deadline: bool,
    /// Why the API server would not create the pod.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ContainerResources {
    pub requests: Resources,
    pub limits: Resources,
}

/// The needs that depend on the node alone, and not on its pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeRules {
    pub tolerations: Arc<[Toleration]>,
    pub selector: Selector,
    /// One of these must match, if there is such a list.
    pub required: Option<Vec<NodeTerm>>,
    /// With their weights.
    pub preferred: Vec<(i64, NodeTerm)>,
}

/// A port of the node that a container takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// `None` is every address.
    pub address: Option<String>,
    pub protocol: String,
    pub port: u16,
}

/// A term of pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    pub kind: PodTermKind,
    pub topology_key: String,
    /// `None` selects no pod.
    pub selector: Option<Selector>,
    /// A pod may be in one of these, or in one that `namespace_selector` matches.
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
}

/// What a [`PodTerm`] does about the pods that it selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PodTermKind {
    RequiredAffinity,
    RequiredAntiAffinity,
    /// The weight is negative for anti-affinity.
    Preferred(i64),
}

/// A topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub topology_key: String,
    pub max_skew: u32,
    pub min_domains: u32,
    pub when_unsatisfiable: WhenUnsatisfiable,
    /// `None` selects no pod.
    pub selector: Option<Selector>,
    pub honors_node_affinity: bool,
    pub honors_taints: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum WhenUnsatisfiable {
    DoNotSchedule,
    ScheduleAnyway,
}

/// What decides whether a pod may preempt another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Priority {
    /// `None` if a manifest names a class whose value is not known.
    pub value: Option<i32>,
    pub class: Option<String>,
    pub preempts: bool,
}

/// A reason why no verdict can be sure.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unmodelled {
    /// A disk that is attached without a claim.
    Disk(String),
    ResourceClaim(String),
    Scheduler(String),
    SchedulingGate(String),
    /// A class that admission has yet to write into the pod.
    RuntimeClass(String),
    /// The pod is placed with others, or not at all.
    SchedulingGroup,
    /// Only a node that declares this feature takes the pod.
    NodeFeature(&'static str),
}

impl fmt::Display for Unmodelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(name) => write!(f, "the disk of volume {name}"),
            Self::ResourceClaim(name) => write!(f, "the resource claim {name}"),
            Self::Scheduler(name) => write!(f, "the scheduler {name}"),
            Self::SchedulingGate(name) => write!(f, "the scheduling gate {name}"),
            Self::RuntimeClass(name) => write!(f, "the RuntimeClass {name}"),
            Self::SchedulingGroup => f.write_str("its scheduling group"),
            Self::NodeFeature(name) => write!(f, "which nodes declare {name}"),
        }
    }
}

impl PodInfo {
    /// Takes a pod template, and makes a new pod of this name from it.
    #[must_use]
    pub fn named(&self, name: &str) -> Self {
        if self.claims.is_empty() {
            return self.clone();
        }
        Self { claims: self.claims.iter().map(|it| it.of_new_pod(name)).collect(), ..self.clone() }
    }
}

/// A pod on a node.
#[derive(Clone, Debug)]
pub struct AssumedPod {
    pub pod: PodInfo,
    pub node: NodeId,
    /// It keeps its room and its affinities, and no longer counts for spreading.
    pub terminating: bool,
}

impl AssumedPod {
    pub(super) fn priority(&self) -> i32 {
        self.pod.requirements.priority.value.unwrap_or(0)
    }
}
