//! What there is to tell of a pod that is replaced first.

use std::{sync::Arc, time::Duration};

use crate::{
    engine::{Control, Obstacle, UrgentReason},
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
    /// It leaves without waiting any longer. With `None`, for a taint that is not to wait.
    CutShort(Option<UrgentReason>),
    /// It was put back.
    Cancelled(Reason),
    /// Someone else removed it.
    Gone,
}

/// What the `ReplicaSet` lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// It has too few pods, with its own words for why if it gives any.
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
    ScaledDown,
    /// Someone else put it back.
    ByAnother,
    Obstacle(Obstacle),
}
