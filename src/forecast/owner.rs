//! The objects that make pods, as far as they decide whether and how one is made again.

use std::fmt;

use super::scheduler::PodInfo;
use crate::model::Timestamp;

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

#[derive(Clone, Copy, Debug, Default)]
pub struct StatefulRules {
    pub first_ordinal: u32,
    /// It makes no pod while an earlier one is not Ready.
    pub ordered: bool,
    /// Pods below this ordinal are made from the template that they had.
    pub partition: u32,
}

#[derive(Clone, Debug, Default)]
pub struct JobRules {
    /// Why it makes no more pods, like "is suspended".
    pub stopped: Option<&'static str>,
    /// The controller that runs it, if that is not the built-in one.
    pub managed_by: Option<String>,
    /// It replaces a pod only once that has stopped.
    pub waits_for_failure: bool,
    pub on_disruption: OnDisruption,
    /// The failures that lengthen its back-off. A success starts that afresh.
    pub failures_in_a_row: u32,
    /// How many more pods may fail.
    pub retries_left: u32,
    pub retries_per_index: Option<u32>,
    pub deadline: Option<Timestamp>,
}

/// What a Job's `podFailurePolicy` makes of an evicted pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDisruption {
    #[default]
    Count,
    Ignore,
    FailJob,
    FailIndex,
    /// An earlier rule goes by the exit code.
    Unknown,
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
