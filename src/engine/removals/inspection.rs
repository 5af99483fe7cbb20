//! What each removal is waiting for, and for how long it has.

use super::{
    QueueKey, Removals,
    state::{Refused, State},
};
use crate::{
    engine::{
        Delay, Refusal,
        clock_readings::{HoldClock, Millis},
        countdowns::DuePod,
        inspection::Wait,
    },
    model::{Moment, Uid},
};

impl Removals {
    /// `None` if the pod is not being removed.
    pub fn standing(&self, uid: &Uid) -> Option<(&DuePod, Wait<'_>)> {
        let (removal, state) = self.ledger.get(uid).filter(|(_, state)| state.is_due())?;
        let (due, failure) = (&removal.due, removal.last_failure.as_deref());
        let wait = match (state.control(), state.held_by(due)) {
            (Some(control), _) => {
                let told = removal.delay_told.filter(|it| it.control == control);
                let delay = told.unwrap_or(Delay { control, until: None });
                Wait::Delayed { delay, at_most: due.times.controls_end() }
            }
            (None, Some(refused)) => Wait::Held {
                by: &refused.refusal,
                until: self.ledger.end_of(due, refused),
                failure,
            },
            (None, None) => Wait::Call(failure),
        };
        Some((due, wait))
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

    /// The pod has been refused for so long. Its eviction is asked for all the same.
    pub fn adopt_hold(&mut self, uid: &Uid, hold: &HoldClock, now: Moment) {
        self.change(uid, now, |this, removal, state| {
            let refusal = match (&hold.budget, removal.due.opt_out()) {
                (Some(name), _) => Refusal::Budget(name.clone()),
                (None, Some(annotation)) => Refusal::OptOut(annotation),
                (None, None) => Refusal::Other(String::new()),
            };
            let mut refused = Refused::new(refusal, &removal.due.pod, now);
            this.ledger.groups.set_start(&mut refused, now - hold.age.span());
            if let Some(age) = hold.last_delete {
                this.ledger.spacing.adopt(&refused.blocker, &removal.due.pod, now - age.span());
            }
            let refused = Some(refused);
            Some(match state {
                State::Delayed { by, since, .. } => State::Delayed { by, since, refused },
                _ => State::evicting(refused, QueueKey::first(now)),
            })
        });
    }
}
