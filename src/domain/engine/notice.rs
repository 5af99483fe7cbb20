//! What the engine has to tell people.

use std::sync::Arc;

use super::{Delay, Refusal};
use crate::domain::model::{Moment, Pod, Taint};

/// When a pod must leave, and which taint says so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deadline {
    pub at: Moment,
    pub taint: Arc<Taint>,
}

/// Something that happened to a pod.
#[derive(Clone, Debug)]
pub struct Notice {
    pub pod: Arc<Pod>,
    /// The deadline that it concerns; for a cancellation, the one that no longer holds.
    pub deadline: Deadline,
    pub kind: NoticeKind,
}

/// The kinds of [`Notice`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    /// A countdown began, or its end moved.
    Scheduled,
    Cancelled,
    /// A toleration from a newer Kubernetes might apply to the taint, which so removes nothing.
    UnknownToleration,
    /// The eviction was refused. The pod will be deleted at `until`; with `None`, never.
    Held {
        by: Refusal,
        until: Option<Moment>,
    },
    /// The pod is due, and one of the operator's controls keeps it in place.
    Delayed(Delay),
    /// A call that the removal needs is forbidden.
    Denied {
        cause: String,
        /// The pod's owner was told so a short while ago.
        repeat: bool,
    },
    Removed(Method),
}

impl NoticeKind {
    /// Whether it is about a state of things, which a new leader tells of again.
    pub fn lasts(&self) -> bool {
        matches!(self, Self::Scheduled | Self::Delayed(_) | Self::UnknownToleration)
    }
}

/// How a pod was removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Method {
    Evicted,
    Deleted(DeleteReason),
}

/// What justifies deleting a pod that could not be evicted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeleteReason {
    DeadNode(Refusal),
    /// The node is dead, and the eviction failed with this cause.
    EvictionFailed(String),
    /// The eviction was allowed, and then met a write that changed nothing that it depends on.
    Allowed,
    TimedOut(Refusal),
    NamespaceTerminating,
}
