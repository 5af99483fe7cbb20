//! The API calls that the engine asks for, and what can come of them.

use std::{fmt, sync::Arc, time::Duration};

use super::removals::Lane;
use crate::domain::model::{Moment, Node, NodeName, Pod, ResourceVersion, Taint};

/// A call to make now. Each must be answered with its [`Reply`].
#[derive(Clone, Debug)]
pub enum Call {
    ListPods(ListPods),
    ReadNode(ReadNode),
    Pod(PodCall),
}

/// A call, handed back with its result.
#[derive(Clone, Debug)]
pub enum Reply {
    ListPods(ListPods, Result<PodList, Failure>),
    /// `None` if the node does not exist.
    ReadNode(ReadNode, Result<Option<Node>, Failure>),
    Pod(PodCall, Outcome),
}

/// List the pods of one node.
#[derive(Clone, Debug)]
pub struct ListPods {
    pub node: NodeName,
    pub not_older_than: ResourceVersion,
    /// Tells this list from an earlier one for the same node.
    pub(super) ticket: u64,
}

/// The pods of one node, as of one version.
#[derive(Clone, Debug)]
pub struct PodList {
    pub version: ResourceVersion,
    pub pods: Vec<Pod>,
}

/// Read one node, consistently.
#[derive(Clone, Debug)]
pub struct ReadNode {
    pub node: NodeName,
    pub(super) sent: Moment,
    pub(super) lane: Lane,
}

/// Take one step in the removal of a pod.
#[derive(Clone, Debug)]
pub struct PodCall {
    /// The pod as it was judged. Its UID and version are the call's preconditions.
    pub pod: Arc<Pod>,
    pub taint: Arc<Taint>,
    pub step: Step,
    pub(super) lane: Lane,
}

/// A step in the removal of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Call the Eviction API. Every attempt begins here.
    Evict,
    /// Read the pod again, after a conflict.
    Read,
    /// Set the `DisruptionTarget` condition.
    Mark,
    /// Delete the pod, if it is still at the version that [`Step::Mark`] gave it.
    Delete(ResourceVersion),
    /// Set the condition back to False.
    Unmark,
}

/// What came of a [`PodCall`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Evicted,
    Read(Pod),
    Marked(Pod),
    Deleted,
    Unmarked,
    /// No pod has that UID any more.
    Gone,
    /// The pod has changed since it was judged.
    Stale,
    Refused(Refusal),
    /// The namespace takes no evictions, as it is being deleted.
    NamespaceTerminating,
    Failed(Failure),
}

/// Somebody's "no" to an eviction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// By the budget of this name, in the pod's namespace.
    Budget(Arc<str>),
    /// By anything else, in the API server's words: two budgets, an admission rule, a dead webhook.
    Other(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Budget(name) => write!(f, "PodDisruptionBudget {name}"),
            Self::Other(words) => write!(f, "the API server ({words})"),
        }
    }
}

/// A call that did not go through. A failure never leads to a delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// RBAC or an admission rule forbids it, and will until someone changes that.
    Denied(String),
    /// Overload, a server error, a time-out or a lost connection. The server may have acted.
    Transient {
        cause: String,
        retry_after: Option<Duration>,
        /// It is a 429: the server asks for fewer calls.
        throttled: bool,
    },
}

impl Failure {
    /// What went wrong, in one line.
    pub fn cause(&self) -> &str {
        match self {
            Self::Denied(cause) | Self::Transient { cause, .. } => cause,
        }
    }

    /// The least wait that the server asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Denied(_) => None,
            Self::Transient { retry_after, .. } => *retry_after,
        }
    }
}
