//! Keeps the deletes at one budget's time-out apart, so that a quorum does not go at once.

use std::collections::HashMap;

use super::refusal_groups::Holder;
use crate::domain::{
    engine::countdowns::DuePod,
    model::{Moment, Uid},
};

/// For each budget, the pod that last had its turn to be deleted.
#[derive(Default)]
pub struct Spacing(HashMap<Holder, Turn>);

struct Turn {
    pod: Uid,
    /// When it got the turn, or the last moment at which its delete may have been carried out.
    at: Moment,
    /// The same for the pod before it.
    previous: Option<Moment>,
    kept_until: Moment,
}

impl Spacing {
    /// The pod whose turn it is.
    pub fn holder_of_turn(&self, budget: &Holder) -> Option<&Uid> {
        self.0.get(budget).map(|it| &it.pod)
    }

    /// From when the pod may be deleted, for all that the budget's other pods have done.
    pub fn opens_at(&self, budget: &Holder, due: &DuePod) -> Moment {
        let spacing = due.terms.delete_spacing;
        let other = self.last_of_another(budget, due).filter(|_| !spacing.is_zero());
        other.map_or(Moment::LONG_AGO, |at| at + spacing)
    }

    /// The pod is being deleted at `now`.
    pub fn note(&mut self, budget: &Holder, due: &DuePod, now: Moment) {
        let spacing = due.terms.delete_spacing;
        if spacing.is_zero() || matches!(budget, Holder::Alone(_)) {
            return;
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, it| now < it.kept_until);
        }
        let previous = self.last_of_another(budget, due);
        let turn = Turn { pod: due.pod.uid.clone(), at: now, previous, kept_until: now + spacing };
        self.0.insert(budget.clone(), turn);
    }

    /// Another engine deleted one of the budget's pods then.
    pub fn adopt(&mut self, budget: &Holder, at: Moment) {
        let turn = Turn { pod: Uid::default(), at, previous: None, kept_until: Moment::NEVER };
        self.0.insert(budget.clone(), turn);
    }

    pub fn last_of_another(&self, budget: &Holder, due: &DuePod) -> Option<Moment> {
        let turn = self.0.get(budget)?;
        if turn.pod == due.pod.uid { turn.previous } else { Some(turn.at) }
    }
}
