//! What the engine has to tell people.

use std::sync::Arc;

use super::{Blockage, Control, Delay, Refusal, UrgentReason};
use crate::{
    model::{Moment, NodeName, Pod, Taint, Uid},
    policy::{PodSettings, RuleNames, Setting},
};

/// Something that happened to a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeNotice {
    pub node: NodeName,
    pub uid: Uid,
    pub kind: NodeNoticeKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeNoticeKind {
    /// The first call went out for one of its pods.
    Began { taints: Vec<Arc<Taint>>, leaving: usize, staying: usize },
    /// None of its pods has a due time any more.
    Finished { evicted: usize, deleted: usize, still_tainted: bool },
    /// Its `taint-evictor/hold-until` annotation has this value, which is not a time.
    UnreadableHold(String),
}

/// When a pod must leave, and which taint says so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DueTime {
    pub at: Moment,
    pub taint: Arc<Taint>,
}

/// Something that happened to a pod.
#[derive(Clone, Debug)]
pub struct PodNotice {
    pub pod: Arc<Pod>,
    /// The due time that it concerns; for a cancellation, the one that no longer holds.
    pub due_time: DueTime,
    pub kind: NoticeKind,
    /// `None` if the taint has gone.
    pub pod_settings: Option<Arc<PodSettings>>,
}

impl PodNotice {
    /// The rules that have a part in it.
    pub fn rules(&self) -> RuleNames {
        self.pod_settings.as_ref().map(|it| self.kind.rules(it)).unwrap_or_default()
    }
}

/// The kinds of [`PodNotice`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    /// A countdown began, or its end moved.
    Scheduled,
    Cancelled,
    /// A toleration from a newer Kubernetes might apply to the taint, which so removes nothing.
    UnknownToleration,
    /// A rule ignores the taint, which would otherwise remove the pod.
    Ignored,
    /// The eviction was refused. The pod will be deleted at `until`; with `None`, never.
    Held {
        by: Refusal,
        until: Option<Moment>,
    },
    /// The pod is due, and one of the operator's controls keeps it in place.
    Delayed(Delay),
    /// The pod is due under a drain, which leaves it serving.
    Blocked(Arc<Blockage>),
    /// A call that the removal needs is forbidden.
    Denied {
        cause: String,
        /// The pod's owner was told so a short while ago.
        repeat: bool,
    },
    Removed(Method),
}

impl NoticeKind {
    pub fn of_delay(delay: Delay, blockage: Option<&Arc<Blockage>>) -> Self {
        blockage.map_or(Self::Delayed(delay), |it| Self::Blocked(it.clone()))
    }

    /// Whether it is about a state of things, which a new leader tells of again.
    pub fn lasts(&self) -> bool {
        matches!(
            self,
            Self::Scheduled
                | Self::Delayed(_)
                | Self::Blocked(_)
                | Self::UnknownToleration
                | Self::Ignored
        )
    }

    /// The rules that have a part in it, for a pod with these settings.
    pub fn rules(&self, pod_settings: &PodSettings) -> RuleNames {
        use Setting::{DeleteSpacing, HonorOptOuts, NodeDeadline, PdbTimeout, Settle};
        let settings: &[Setting] = match self {
            Self::Delayed(Delay { control: Control::Settle, .. }) => &[Settle, NodeDeadline],
            Self::Delayed(Delay { control: Control::Replacement, .. }) => &[Setting::ReplaceFirst],
            Self::Held { by: Refusal::OptOut(_), .. } => &[HonorOptOuts, PdbTimeout, NodeDeadline],
            Self::Held { .. } => &[PdbTimeout, DeleteSpacing, NodeDeadline],
            Self::Removed(Method::Deleted(DeleteReason::TimedOut(_))) => {
                &[Settle, HonorOptOuts, PdbTimeout, DeleteSpacing]
            }
            Self::Delayed(_)
            | Self::Blocked(_)
            | Self::Removed(
                Method::EvictedAtNodeDeadline
                | Method::Deleted(
                    DeleteReason::Overruled(UrgentReason::NodeDeadline, _)
                    | DeleteReason::EvictionFailed(UrgentReason::NodeDeadline, _),
                ),
            ) => &[NodeDeadline],
            Self::Removed(_) => &[Settle, HonorOptOuts],
            _ => &[],
        };
        let mut rules = pod_settings.rules(settings.iter().copied());
        if matches!(self, Self::Delayed(Delay { control: Control::AwaitingLabels, .. })) {
            rules.extend(pod_settings.undecided_by.clone());
        }
        rules
    }
}

/// How a pod was removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Method {
    Evicted,
    /// A rule's `deadline` had come, so that nothing could delay or hold it any longer.
    EvictedAtNodeDeadline,
    Deleted(DeleteReason),
}

/// What justifies deleting a pod that could not be evicted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeleteReason {
    Overruled(UrgentReason, Refusal),
    /// The eviction failed with this cause, and there is no time to try again.
    EvictionFailed(UrgentReason, String),
    /// The eviction was allowed, and then met a write that changed nothing that it depends on.
    Allowed,
    TimedOut(Refusal),
    NamespaceTerminating,
}
