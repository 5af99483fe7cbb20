//! Takes over a running controller's holds, for a plan.

use super::{
    QueueKey, Removals,
    state::{Refused, State},
};
use crate::{
    engine::{Refusal, clock_readings::HoldClock},
    model::{Moment, Uid},
};

impl Removals {
    /// The pod has been refused for so long. Its eviction is asked for all the same.
    pub fn adopt_hold(&mut self, uid: &Uid, hold: &HoldClock, now: Moment) {
        self.change(uid, now, |this, removal, state| {
            let refusal = match (&hold.budget, removal.due.opt_out()) {
                (Some(name), _) => Refusal::Budget(name.clone()),
                (None, Some(annotation)) => Refusal::OptOut(annotation),
                (None, None) => Refusal::Other(String::new()),
            };
            let mut refused = Box::new(Refused::new(refusal, &removal.due.pod, now));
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
