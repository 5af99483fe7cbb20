//! The objects that make pods, as far as they decide whether and how one is made again.

pub mod daemon_set;
pub mod job;
pub mod stateful_set;

use std::fmt;

use self::{job::JobRules, stateful_set::StatefulRules};
use super::scheduler::PodInfo;

/// The label by which a `StatefulSet` or a `DaemonSet` tells which template a pod was made from.
pub const REVISION_LABEL: &str = "controller-revision-hash";

/// An object's controller.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OwnerKind {
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    CronJob,
    Job,
    /// A pod with no owner stands for itself.
    Pod,
    /// That of a static pod.
    Node,
    Other(String),
}

/// An owner that was read.
pub struct OwnerRecord {
    pub parent: Option<Owner>,
    pub is_terminating: bool,
    /// `None` if it does not say.
    pub replicas: Option<u32>,
    /// After admission. `None` if the pod that leaves is a better guide.
    pub template: Option<PodInfo>,
    pub stateful: StatefulRules,
    pub job: JobRules,
}

impl OwnerKind {
    /// One of Kubernetes' own, if it has one of this name.
    pub fn built_in(kind: &str) -> Self {
        match kind {
            "Deployment" => Self::Deployment,
            "ReplicaSet" => Self::ReplicaSet,
            "ReplicationController" => Self::ReplicationController,
            "StatefulSet" => Self::StatefulSet,
            "DaemonSet" => Self::DaemonSet,
            "CronJob" => Self::CronJob,
            "Job" => Self::Job,
            "Node" => Self::Node,
            other => Self::Other(other.to_owned()),
        }
    }

    /// Whether the scheduler spreads its pods unless they have constraints of their own.
    pub fn is_spread_by_default(&self) -> bool {
        matches!(
            self,
            Self::Deployment | Self::ReplicaSet | Self::ReplicationController | Self::StatefulSet
        )
    }
}

impl fmt::Display for OwnerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(kind) => f.write_str(kind),
            built_in => write!(f, "{built_in:?}"),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
