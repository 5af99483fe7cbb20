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
    TimedOut(Refusal),
    NamespaceTerminating,
}
