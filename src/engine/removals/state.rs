//! How far the removal of one pod has got.
//!
//! A pod that waits for a control or a budget has no call under way and carries no condition of
//! ours, a delete has a reason, and a pod that is not due only ever has its condition cleared. [`State`] can say
//! nothing else.

use std::time::Duration;

use super::{QueueKey, blocker::Blocker};
use crate::{
    engine::{
        Control, Delay, DeleteReason, NoticeKind, PodNotice, Precondition, Refusal, Step,
        countdowns::DuePod,
    },
    model::{Moment, Pod},
};

/// What is kept about a removal in every [`State`].
pub struct Removal {
    /// The latest judgement that found the pod due.
    pub due: DuePod,
    /// Calls in a row that got nowhere.
    pub failures: u32,
    /// Why the last call failed, if it did.
    pub last_failure: Option<Box<str>>,
    pub denial_told: Option<Moment>,
    pub delay_told: Option<Delay>,
    /// When its opt-out began to hold it.
    pub opted_out: Option<Moment>,
    /// It has had to wait for a turn to ask again.
    pub was_paced: bool,
}

pub enum State {
    /// A control keeps the pod in place.
    Delayed {
        by: Control,
        since: Moment,
        refused: Option<Box<Refused>>,
    },
    /// Its eviction was refused. It waits with its group, for its turn to ask or its time-out.
    Held(Box<Refused>),
    Removing(Attempt, CallState),
    /// It is due but may not go now, so its `DisruptionTarget` condition is being cleared.
    ClearingCondition(Option<Box<Refused>>, CallState),
    /// It stopped being due while a call of this attempt was in flight.
    Cancelled(Attempt),
    /// It is no longer due, and its condition is being cleared.
    Restoring(CallState),
}

/// The calls that are to take a pod off its node.
#[derive(Default)]
pub struct Attempt {
    pub next: Next,
    /// The pod may carry a `DisruptionTarget` condition from this process.
    pub has_condition: bool,
    /// The answer to the last eviction, if that was a refusal.
    pub refused: Option<Box<Refused>>,
    /// When the rate limit gave it its turn.
    pub turn: Option<Moment>,
    /// Until when a yes to the last eviction would hold. An edit that it depends on ends that.
    pub allowance_ends: Option<Moment>,
    pub unanswered: Option<Unanswered>,
    pub conflicts: u32,
    pub has_lost_a_delete: bool,
}

/// When a pod's evictions were sent that may have gone through unheard.
#[derive(Clone, Copy)]
pub struct Unanswered {
    pub first: Moment,
    pub latest: Moment,
}

/// The next call of an [`Attempt`], or the one in flight.
#[derive(Default)]
pub enum Next {
    #[default]
    Evict,
    /// After a conflict, and before another eviction.
    Read,
    Delete(DeleteReason, DeleteStep),
}

/// Each of the two writes is guarded by the pod's version first. If that conflicts, the pod is read.
#[derive(Clone, Copy)]
pub enum DeleteStep {
    ReadThenSetCondition,
    SetCondition(Precondition),
    ReadThenDelete,
    Delete(Precondition),
}

/// Where the next call is waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallState {
    Queued(QueueKey),
    AwaitingNode(QueueKey),
    InFlight,
    /// It is put off until then, and has nothing to make up for.
    Postponed(Moment),
    /// Its last call got nowhere. It waits until then, and is then paced.
    BackingOff(Moment),
    /// It has waited since then for a turn to ask again.
    Paced(Moment),
}

/// A refusal, and how long it has stood.
pub struct Refused {
    pub refusal: Refusal,
    pub blocker: Blocker,
    pub at: Moment,
    /// The pod's first refusal by this blocker. `RefusalGroups::start_of` says what moves that on.
    pub since: Moment,
    /// How long its group had been unable to ask when `since` was set.
    pub blind_time_before: Duration,
    pub told: Option<Announced>,
}

/// The end of its hold that the pod's owner was last told of; `None` for never.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Announced {
    pub end: Option<Moment>,
}

impl Removal {
    pub fn new(due: DuePod) -> Self {
        Self {
            due,
            failures: 0,
            last_failure: None,
            denial_told: None,
            delay_told: None,
            opted_out: None,
            was_paced: false,
        }
    }

    pub fn notice(&self, kind: NoticeKind) -> PodNotice {
        self.due.notice(kind)
    }
}

impl Refused {
    pub fn new(refusal: Refusal, pod: &Pod, at: Moment) -> Self {
        let blocker = Blocker::of(&refusal, pod);
        Self { refusal, blocker, at, since: at, blind_time_before: Duration::ZERO, told: None }
    }
}

impl State {
    /// In line for an eviction.
    pub fn evicting(refused: Option<Box<Refused>>, queue_key: QueueKey) -> Self {
        Self::Removing(Attempt { refused, ..Attempt::default() }, CallState::Queued(queue_key))
    }

    pub fn is_due(&self) -> bool {
        !matches!(self, Self::Cancelled(_) | Self::Restoring(_))
    }

    pub fn control(&self) -> Option<Control> {
        if let Self::Delayed { by, .. } = self { Some(*by) } else { None }
    }

    pub fn refused(&self) -> Option<&Refused> {
        match self {
            Self::Held(refused) => Some(refused),
            Self::Delayed { refused, .. } | Self::ClearingCondition(refused, _) => {
                refused.as_deref()
            }
            Self::Removing(attempt, _) | Self::Cancelled(attempt) => attempt.refused.as_deref(),
            Self::Restoring(_) => None,
        }
    }

    /// The refusal of a pod that is not being deleted past it, so that only its blocker can let it go.
    pub fn waiting_for(&self) -> Option<&Blocker> {
        match self {
            Self::Removing(attempt, _) | Self::Cancelled(attempt)
                if attempt.has_condition || matches!(attempt.next, Next::Delete(..)) =>
            {
                None
            }
            _ => self.refused().map(|it| &it.blocker),
        }
    }

    pub fn unanswered(&self) -> Option<Unanswered> {
        match self {
            Self::Removing(attempt, _) | Self::Cancelled(attempt) => attempt.unanswered,
            _ => None,
        }
    }

    /// How many calls it may take to ask again: an eviction can lead on to the two writes of a delete.
    pub fn calls_of_retry(&self) -> u32 {
        match self {
            Self::Removing(Attempt { next: Next::Evict, has_condition, refused, .. }, _)
                if *has_condition || refused.is_some() =>
            {
                3
            }
            _ => 1,
        }
    }

    /// The same, as if none of its evictions had been answered yet.
    pub fn without_answers(self, now: Moment) -> Self {
        let afresh = |attempt| Attempt { refused: None, allowance_ends: None, ..attempt };
        match self {
            Self::Delayed { by, since, .. } => Self::Delayed { by, since, refused: None },
            Self::Held(_) => Self::evicting(None, QueueKey::first(now)),
            Self::Removing(attempt, call_state) => Self::Removing(afresh(attempt), call_state),
            Self::ClearingCondition(_, call_state) => Self::ClearingCondition(None, call_state),
            Self::Cancelled(attempt) => Self::Cancelled(afresh(attempt)),
            Self::Restoring(_) => self,
        }
    }

    /// The end of its hold has to be worked out and told again.
    pub fn forget_told_end(&mut self) {
        let refused = match self {
            Self::Held(refused) => Some(refused),
            Self::Delayed { refused, .. } | Self::ClearingCondition(refused, _) => refused.as_mut(),
            Self::Removing(attempt, _) | Self::Cancelled(attempt) => attempt.refused.as_mut(),
            Self::Restoring(_) => None,
        };
        if let Some(refused) = refused {
            refused.told = None;
        }
    }

    /// The refusal that keeps the pod. None can keep an urgent one.
    pub fn held_by(&self, due: &DuePod) -> Option<&Refused> {
        self.refused().filter(|_| !due.is_urgent())
    }

    pub fn call_state(&self) -> Option<CallState> {
        match self {
            Self::Delayed { .. } | Self::Held(_) => None,
            Self::Cancelled(_) => Some(CallState::InFlight),
            Self::Removing(_, it) | Self::ClearingCondition(_, it) | Self::Restoring(it) => {
                Some(*it)
            }
        }
    }

    /// The same, with its next call waiting elsewhere.
    pub fn at(mut self, call_state: CallState) -> Self {
        if let Self::Removing(_, it) | Self::ClearingCondition(_, it) | Self::Restoring(it) =
            &mut self
        {
            *it = call_state;
        }
        self
    }
}

impl Attempt {
    pub fn then(self, next: Next, call_state: CallState) -> State {
        State::Removing(Self { next, ..self }, call_state)
    }

    /// What is left to do for a pod that is no longer due.
    pub fn called_off(&self, now: Moment) -> Option<State> {
        self.has_condition.then_some(State::Restoring(CallState::Queued(QueueKey::first(now))))
    }
}

impl Next {
    /// The first write of a delete.
    pub fn set_condition(reason: DeleteReason) -> Self {
        Self::Delete(reason, DeleteStep::SetCondition(Precondition::UidAndVersion))
    }

    /// The second.
    pub fn delete(reason: DeleteReason) -> Self {
        Self::Delete(reason, DeleteStep::Delete(Precondition::UidAndVersion))
    }

    pub fn call(&self) -> (Step, Precondition) {
        match *self {
            Self::Evict => (Step::Evict, Precondition::UidAndVersion),
            Self::Read
            | Self::Delete(_, DeleteStep::ReadThenSetCondition | DeleteStep::ReadThenDelete) => {
                (Step::Read, Precondition::Uid)
            }
            Self::Delete(_, DeleteStep::SetCondition(precondition)) => {
                (Step::SetDisruptionTarget, precondition)
            }
            Self::Delete(_, DeleteStep::Delete(precondition)) => (Step::Delete, precondition),
        }
    }
}
