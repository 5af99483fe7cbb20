//! The API calls that replacing a pod first takes, and their answers.

use std::sync::Arc;

use crate::{
    engine::{Failure, Precondition},
    model::{Pod, Replica, ReplicaSetRef, ResourceVersion, Timestamp, Workload},
};

#[derive(Clone, Debug)]
pub enum ReplacementCall {
    /// List the detached pods of the whole cluster.
    Search {
        not_older_than: ResourceVersion,
        /// No rule needs the rights, so find none unless pods may be patched.
        if_allowed: bool,
    },
    /// Read a `ReplicaSet`, what surrounds it, and last of all its pods.
    ReadWorkload {
        namespace: Arc<str>,
        replica_set: Arc<ReplicaSetRef>,
        not_older_than: ResourceVersion,
    },
    Pod(Arc<Pod>, ReplacementStep),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplacementStep {
    /// Ask for its eviction, as a dry run.
    DryRunEviction,
    Detach {
        hash: Arc<str>,
        at: Timestamp,
        precondition: Precondition,
    },
    /// Put its label back, and record a time-out if that is the cause.
    Reattach {
        timed_out: Option<Timestamp>,
    },
}

#[derive(Clone, Debug)]
pub enum Answer {
    Found(Vec<Pod>),
    WorkloadRead(Box<WorkloadState>),
    DryRunAnswered {
        refused: bool,
    },
    Patched(Box<Pod>),
    /// The pod has changed since it was judged.
    Stale,
    /// The pod, or the `ReplicaSet` of a read.
    Gone,
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub struct WorkloadState {
    pub workload: Workload,
    /// With all their labels.
    pub replicas: Vec<Replica>,
}
