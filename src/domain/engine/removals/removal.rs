//! How far the removal of one pod has got.

use super::{
    holds::Holder,
    queue::{Lane, Rank},
};
use crate::domain::{
    engine::{Control, Delay, DeleteReason, Notice, NoticeKind, Refusal, Step, countdowns::DuePod},
    model::Moment,
};

/// A pod that is due, or that was and still needs a call.
pub struct Removal {
    pub due: DuePod,
    /// False once the pod stops being due. The record stays for a call in flight, or to unmark it.
    pub wanted: bool,
    /// The next call.
    pub step: Step,
    pub phase: Phase,
    /// Calls in a row that got nowhere.
    pub failures: u32,
    pub obstacle: Option<Obstacle>,
    /// What justified the latest step towards a delete.
    pub delete_reason: Option<DeleteReason>,
    /// The pod may carry a `DisruptionTarget` condition from this process.
    pub marked: bool,
    pub denial_told: Option<Moment>,
    pub delay_told: Option<Delay>,
    /// When the rate limit gave this attempt its turn.
    pub turn: Option<Moment>,
}

/// Where a removal is waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Queued(Lane),
    AwaitingNode(Lane),
    InFlight,
    /// Backing off until then.
    Resting(Moment),
    /// With the other pods of its holder, until its turn to probe or its time-out.
    Parked,
    /// Set aside by a control.
    Delayed {
        by: Control,
        since: Moment,
    },
}

/// Why the last answered eviction did not remove the pod.
pub enum Obstacle {
    Hold(Hold),
    NamespaceTerminating,
}

/// A refusal, and how long it has stood.
pub struct Hold {
    pub refusal: Refusal,
    pub holder: Holder,
    /// The pod's first refusal. The time-out counts from here, or from the holder's last release.
    pub since: Moment,
    /// The holder and the end that the pod's owner was last told of.
    pub told: Option<(Holder, Option<Moment>)>,
}

impl Removal {
    pub fn new(due: DuePod) -> Self {
        Self {
            due,
            wanted: true,
            step: Step::Evict,
            phase: Phase::Queued(Lane::First),
            failures: 0,
            obstacle: None,
            delete_reason: None,
            marked: false,
            denial_told: None,
            delay_told: None,
            turn: None,
        }
    }

    pub fn rank(&self) -> Rank {
        (self.due.deadline.at, self.due.pod.uid.clone())
    }

    pub fn hold(&self) -> Option<&Hold> {
        match &self.obstacle {
            Some(Obstacle::Hold(hold)) => Some(hold),
            Some(Obstacle::NamespaceTerminating) | None => None,
        }
    }

    /// Whether a refusal is what keeps the pod. On a dead node none can.
    pub fn is_held(&self) -> bool {
        self.hold().is_some() && !self.due.dead_node
    }

    pub fn control(&self) -> Option<Control> {
        match self.phase {
            Phase::Delayed { by, .. } => Some(by),
            _ => None,
        }
    }

    /// Whether its next call is one of the two writes of a delete.
    pub fn is_deleting(&self) -> bool {
        matches!(self.step, Step::Mark | Step::Delete(_))
    }

    /// Whether its next call begins an attempt that counts against the rate limit.
    pub fn needs_turn(&self) -> bool {
        self.step == Step::Evict && !self.due.machine_off
    }

    /// Gets in line for `step`.
    pub fn queue(&mut self, step: Step, lane: Lane) {
        self.step = step;
        self.phase = Phase::Queued(lane);
    }

    pub fn notice(&self, kind: NoticeKind) -> Notice {
        Notice { pod: self.due.pod.clone(), deadline: self.due.deadline.clone(), kind }
    }
}
