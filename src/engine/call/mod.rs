//! The API calls that the engine asks for, and what can come of them.

mod replacement;

use std::{fmt, sync::Arc, time::Duration};

pub use self::replacement::{
    Answer, ReadWorkload, ReplacementCall, ReplacementStep, WorkloadState,
};
use super::priority::{CallPriority, QueueKey};
use crate::model::{Labels, Moment, Node, NodeName, OptOut, Pod, ResourceVersion, Taint, Uid};

/// A call to make now. Each but [`Call::Abandon`] must be answered with its [`Reply`].
#[derive(Clone, Debug)]
pub enum Call {
    ListPods(ListPods),
    /// Read the labels of this namespace, consistently.
    ReadNamespace(Arc<str>),
    ReadNode(ReadNode),
    Pod(PodCall),
    Replacement(ReplacementCall),
    /// Give up the `PodCall` that is in flight on this pod, and answer it with `Failure::abandoned`.
    Abandon(Uid),
}

impl Call {
    /// How long to wait for the reply, if less than usual.
    pub fn time_limit(&self) -> Option<Duration> {
        match self {
            Self::ListPods(call) => call.time_limit,
            Self::Pod(call) => call.time_limit,
            _ => None,
        }
    }

    /// Whether a standby makes it too.
    pub fn is_for_any_role(&self) -> bool {
        matches!(self, Self::ListPods(_) | Self::ReadNamespace(_))
    }
}

/// A call, handed back with its result.
#[derive(Clone, Debug)]
pub enum Reply {
    ListPods(ListPods, Result<PodList, Failure>),
    /// `None` if the namespace does not exist.
    ReadNamespace(Arc<str>, Result<Option<Labels>, Failure>),
    /// `None` if the node does not exist.
    ReadNode(ReadNode, Result<Option<Node>, Failure>),
    Pod(PodCall, Outcome),
    Replacement(ReplacementCall, Answer),
}

/// List the pods of one node.
#[derive(Clone, Debug)]
pub struct ListPods {
    pub node: NodeName,
    pub not_older_than: ResourceVersion,
    /// Set if a failover waits for it, and so should not wait long for a reply that was lost.
    pub time_limit: Option<Duration>,
    /// Tells this list from an earlier one for the same node.
    pub(super) serial: u64,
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
    pub(super) priority: CallPriority,
}

/// Take one step in the removal of a pod.
#[derive(Clone, Debug)]
pub struct PodCall {
    /// The pod as it was judged.
    pub pod: Arc<Pod>,
    pub taint: Arc<Taint>,
    pub step: Step,
    pub precondition: Precondition,
    /// For an urgent removal, how long to wait for the reply.
    pub time_limit: Option<Duration>,
    pub(super) priority: CallPriority,
    pub(super) queue_key: QueueKey,
}

impl PodCall {
    /// Whether the removal goes on without this step if it fails.
    pub fn is_dispensable(&self) -> bool {
        self.time_limit.is_some() && self.step != Step::Delete
    }
}

/// What of the judged pod must still be so, for a write to go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precondition {
    UidAndVersion,
    /// For a pod that is written to faster than its version can be named. It follows a fresh read.
    Uid,
}

/// A step in the removal of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Call the Eviction API. Every attempt begins here.
    Evict,
    /// Read the pod again, after a conflict.
    Read,
    /// Set the `DisruptionTarget` condition.
    SetDisruptionTarget,
    Delete,
    /// Set the condition back to False.
    ClearDisruptionTarget,
}

/// What came of a `PodCall`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Evicted,
    Read(Pod),
    DisruptionTargetSet(Pod),
    Deleted,
    DisruptionTargetCleared,
    /// No pod has that UID any more.
    Gone,
    /// The pod has changed since it was judged. An eviction gets this only once it has been allowed.
    Stale,
    /// The eviction met a conflict that is not about the pod, such as one on its budget.
    Contended,
    Refused(Refusal),
    /// The namespace is being deleted, and takes no evictions; or has gone, and takes only deletes.
    NamespaceTerminating,
    Failed(Failure),
}

/// Somebody's "no" to an eviction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// By the budget of this name, in the pod's namespace.
    Budget(Arc<str>),
    /// By the pod itself. No eviction is sent.
    OptOut(OptOut),
    /// By anything else, in the API server's words: two budgets, an admission rule, a dead webhook.
    Other(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Budget(name) => write!(f, "PodDisruptionBudget {name}"),
            Self::OptOut(it) => write!(f, "the annotation {}", it.key()),
            Self::Other(words) => write!(f, "the API server ({words})"),
        }
    }
}

/// A call that did not go through. Unless it was denied, the server may have acted all the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    /// What went wrong, in one line.
    pub cause: String,
    /// The least wait that the server asked for.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// RBAC or an admission rule forbids it, and will until someone changes that.
    Denied,
    /// The server's own 429, which asks for fewer calls.
    Overloaded,
    TimedOut,
    /// The engine gave it up, to free its slot.
    Abandoned,
    /// A server error, or a lost connection.
    Other,
}

impl Failure {
    pub fn new(kind: FailureKind, cause: &str) -> Self {
        Self { kind, cause: cause.to_owned(), retry_after: None }
    }

    /// The reply to a call that [`Call::Abandon`] named.
    pub fn abandoned() -> Self {
        Self::new(FailureKind::Abandoned, "the call was slow, and another pod needed its slot")
    }
}

impl Outcome {
    pub fn failure(&self) -> Option<&Failure> {
        if let Self::Failed(failure) = self { Some(failure) } else { None }
    }
}
