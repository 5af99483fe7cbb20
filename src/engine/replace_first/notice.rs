//! What there is to tell of a pod that is replaced first.

use std::{fmt, sync::Arc, time::Duration};

use super::obstacle::Obstacle;
use crate::{
    engine::{Control, UrgentReason},
    model::{Moment, NodeName, Pod, Taint},
    policy::RuleNames,
};

#[derive(Clone, Debug)]
pub struct ReplacementNotice {
    pub pod: Arc<Pod>,
    /// `None` if the pod is not due.
    pub taint: Option<Arc<Taint>>,
    pub rules: RuleNames,
    pub progress: Progress,
    /// It is the first word on how this attempt ended, which makes it the attempt's outcome.
    pub is_outcome: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The pod was detached, and waits until then at most.
    Requested {
        until: Moment,
    },
    Ready {
        name: String,
        node: NodeName,
        took: Duration,
    },
    Skipped(Obstacle),
    TimedOut(Shortfall),
    /// It leaves without waiting any longer.
    CutShort(CutShort),
    /// It was put back.
    Cancelled(Reason),
    /// A call has failed with this cause, and the pod stays as it is.
    Delayed(String),
    /// Its `ReplicaSet` has gone, and it is removed since its Deployment no longer needs it.
    Orphaned,
    /// Someone else removed it.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CutShort {
    Urgent(UrgentReason),
    /// Another taint makes it due, under which it is not to wait.
    Overtaken,
    /// A rollout cannot make its next pod while this one is there.
    InRolloutsWay,
    /// Its phase is `Succeeded` or `Failed`.
    Finished,
}

/// What the Deployment lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// It has too few pods, with the `ReplicaSet`'s words for why if it gives any.
    NotCreated(Option<String>),
    /// A pod has no node, with the scheduler's words.
    NotScheduled(String, Option<String>),
    NotAvailable(String, NodeName),
    MustLeave(String, NodeName),
    /// It could not be read, or was being changed.
    Unknown,
}

/// Why a pod is put back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    NotDue,
    RuleGone,
    Delayed(Control),
    /// It is about to be evicted, and only the loss of a pod of its own wakes a `ReplicaSet` that has
    /// failed to make one.
    NoReplacement,
    /// Someone else put it back, or began to.
    ByAnother,
    Obstacle(Obstacle),
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted =
            |words: &Option<String>| words.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        match self {
            Self::NotCreated(words) => {
                write!(f, "its ReplicaSet has not made one{}", quoted(words))
            }
            Self::NotScheduled(name, words) => write!(f, "{name} has no node{}", quoted(words)),
            Self::NotAvailable(name, node) => write!(f, "{name} is not available on node {node}"),
            Self::MustLeave(name, node) => write!(f, "{name} has to leave node {node} too"),
            Self::Unknown => f.write_str("its Deployment cannot be read, or keeps changing"),
        }
    }
}
