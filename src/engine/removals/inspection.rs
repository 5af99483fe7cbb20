//! What each removal is waiting for, and for how long it has.

use super::{
    Removals,
    state::{Next, State},
};
use crate::{
    engine::{
        Delay, Refusal, Wait,
        clock_readings::{HoldClock, Millis},
        countdowns::DuePod,
    },
    model::{Moment, Uid, WorkloadKey},
};

/// What a removal adds to its pod's outlook.
pub struct Standing<'a> {
    pub due: &'a DuePod,
    pub waits_for: Wait,
    pub hold_ends: Option<Moment>,
    pub last_failure: Option<Box<str>>,
}

impl Removals {
    /// `None` if the pod is not being removed.
    pub fn standing(&self, uid: &Uid) -> Option<Standing<'_>> {
        let (removal, state) = self.ledger.get(uid).filter(|(_, state)| state.is_due())?;
        let due = &removal.due;
        let waits_for = match (state.control(), state.held_by(due)) {
            (Some(control), _) => {
                let told = removal.delay_told.filter(|it| it.control == control);
                let delay = told.unwrap_or(Delay { control, until: None });
                Wait::Delayed { delay, at_most: due.times.controls_end() }
            }
            (None, Some(refused)) => {
                Wait::Held { by: refused.refusal.clone(), until: self.ledger.end_of(due, refused) }
            }
            (None, None) => Wait::Call,
        };
        let refused = state.control().and(state.held_by(due));
        let hold_ends = refused.map(|it| self.ledger.end_of(due, it).unwrap_or(Moment::NEVER));
        Some(Standing { due, waits_for, hold_ends, last_failure: removal.last_failure.clone() })
    }

    /// Whether a call that takes the pod may have been sent, with nothing known to have stopped it.
    pub fn may_have_removed(&self, uid: &Uid) -> bool {
        self.ledger.get(uid).is_some_and(|(_, state)| match state {
            State::Removing(attempt, _) | State::Cancelled(attempt) => {
                attempt.unanswered.is_some() || matches!(attempt.next, Next::Delete(..))
            }
            _ => false,
        })
    }

    /// It costs as much as there are removals.
    pub fn due_pods_of(&self, workload: &WorkloadKey) -> impl Iterator<Item = &DuePod> {
        let all = self.ledger.all().filter(|(_, state)| state.is_due()).map(|it| &it.0.due);
        all.filter(|it| {
            it.pod.workload.as_ref() == Some(&workload.name)
                && it.pod.namespace == workload.namespace
        })
    }

    pub fn hold_clock(&self, uid: &Uid, now: Moment) -> Option<HoldClock> {
        let (removal, state) = self.ledger.get(uid)?;
        let refused = state.refused()?;
        // The clock stands still under a control.
        let until = if let State::Delayed { since, .. } = state { *since } else { now };
        let last_delete = self.ledger.spacing.last_of_another(&refused.blocker, &removal.due.pod);
        Some(HoldClock {
            age: Millis::between(self.ledger.groups.start_of(refused), until),
            budget: match &refused.refusal {
                Refusal::Budget(name) => Some(name.clone()),
                Refusal::OptOut(_) | Refusal::Other(_) => None,
            },
            last_delete: last_delete.map(|at| Millis::between(at, now)),
        })
    }
}
