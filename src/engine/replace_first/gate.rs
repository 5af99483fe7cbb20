//! What the removals are told of a member: that it waits, or that it may go.

use super::{member::Member, reconcile::Action};
use crate::{
    engine::countdowns::DuePod,
    model::{Moment, Uid},
};

/// A pod that cannot be put back this often in a row is not kept from its removal any longer.
const MOST_FAILURES: u32 = 3;

pub enum Order {
    /// With `ask_again`, an earlier refusal of its eviction is out of date.
    Want {
        due: DuePod,
        ask_again: bool,
    },
    Withdraw(Uid),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    Closed,
    Open,
    /// It is detached and its time has run out, so the next refusal puts it back.
    LastTry,
}

impl Member {
    /// What the removals have yet to be told.
    pub fn order(&mut self, now: Moment) -> Option<Order> {
        let gate = self.gate_at(now);
        let (was, rejudged) =
            (std::mem::replace(&mut self.gate, gate), std::mem::take(&mut self.rejudged));
        let Some((due, gate)) = self.due.as_ref().zip(gate) else {
            return was.map(|_| Order::Withdraw(self.pod.uid.clone()));
        };
        (rejudged || was != Some(gate)).then(|| {
            let mut due = due.clone();
            due.times.awaits_replacement = gate == Gate::Closed;
            Order::Want {
                due,
                ask_again: matches!(self.action, Action::Leave(_)) && was != Some(gate),
            }
        })
    }

    /// `None` if the pod is not to be removed.
    fn gate_at(&self, now: Moment) -> Option<Gate> {
        self.due.as_ref().filter(|_| !self.left)?;
        let is_over = self.detached.as_ref().is_some_and(|it| self.time_out_from(it.since) <= now);
        let is_stuck = self.calls.denied.is_some() || self.calls.failures >= MOST_FAILURES;
        match self.action {
            Action::Leave(_) if is_over => Some(Gate::LastTry),
            Action::Leave(_) => Some(Gate::Open),
            // A drain removes only a pod that was replaced for it.
            _ if self.is_drained() => self.detached.as_ref().map(|_| Gate::Closed),
            Action::Ordinary | Action::Skip(_) | Action::Covered => Some(Gate::Open),
            Action::Reattach(_) if is_stuck => Some(Gate::Open),
            _ => Some(Gate::Closed),
        }
    }
}
