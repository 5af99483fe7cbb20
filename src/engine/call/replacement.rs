//! The API calls that replacing a pod first takes, and their answers.

use std::sync::Arc;

use crate::{
    engine::{Failure, Precondition},
    model::{
        Detachment, Node, Pod, Replica, ReplicaSetRef, ResourceVersion, Selector, Timestamp,
        Workload, WorkloadKey,
    },
};

#[derive(Clone, Debug)]
pub enum ReplacementCall {
    /// List the detached pods of the whole cluster.
    Search {
        not_older_than: ResourceVersion,
    },
    ReadWorkload(ReadWorkload),
    Pod(Arc<Pod>, ReplacementStep),
}

/// Read a Deployment, what surrounds it, and last of all its pods.
#[derive(Clone, Debug)]
pub struct ReadWorkload {
    pub workload: WorkloadKey,
    /// Those of the pods that are being replaced.
    pub replica_sets: Vec<Arc<ReplicaSetRef>>,
    pub not_older_than: ResourceVersion,
    /// Also count the healthy pods of each budget that selects any of them.
    pub recounts_budgets: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplacementStep {
    /// Ask for its eviction, as a dry run.
    DryRunEviction,
    /// List the nodes that `among` selects, and that have its node's values for these labels.
    ListNodesInDomain {
        topology_keys: Vec<String>,
        among: Selector,
    },
    Detach {
        marks: Detachment,
        precondition: Precondition,
    },
    /// Give it back to its `ReplicaSet`, and record a time-out if that is the cause.
    Reattach {
        timed_out: Option<Timestamp>,
    },
    /// These two are for a detached pod whose `ReplicaSet` has gone, and which nothing else would remove.
    EvictOrphan,
    DeleteOrphan,
}

#[derive(Clone, Debug)]
pub enum Answer {
    Found(Vec<Pod>),
    WorkloadRead(Box<WorkloadState>),
    DryRunAnswered {
        refused: bool,
    },
    Nodes(Vec<Node>),
    Patched(Box<Pod>),
    /// The pod has changed since it was judged.
    Stale,
    /// The pod has gone, or the workload is no Deployment.
    Gone,
    /// RBAC does not allow the call, in these words.
    Forbidden(String),
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub struct WorkloadState {
    pub workload: Workload,
    /// Of every revision, with all their labels.
    pub replicas: Vec<Replica>,
    /// A budget was recounted, and still counts a pod that is no longer healthy.
    pub is_budget_behind: bool,
}

impl Answer {
    /// Why the call got nowhere.
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Forbidden(cause) | Self::Failed(Failure { cause, .. }) => Some(cause),
            _ => None,
        }
    }
}
