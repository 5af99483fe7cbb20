//! How a refused pod waits, and what justifies deleting it.

use super::{
    Removals, Ticket,
    refusal_groups::Holder,
    state::{Attempt, CallState, DeleteStep, Next, Refused, Removal, State},
};
use crate::domain::{
    engine::{DeleteReason, NoticeKind, Refusal, Step, countdowns::DuePod},
    model::{Moment, OptOut, Pod, Uid},
};

impl Removals {
    /// The opt-out that keeps the pod's eviction from being sent, or completed after a conflict. It
    /// shares the budget's time-out.
    pub(super) fn opt_out_in_force(
        &self,
        removal: &mut Removal,
        attempt: &Attempt,
        now: Moment,
    ) -> Option<OptOut> {
        let is_eviction =
            matches!(attempt.next, Next::Evict | Next::Delete(DeleteReason::Allowed, _));
        let opt_out = removal.due.opt_out().filter(|_| is_eviction)?;
        let held_since = attempt.refused.as_ref().map_or(now, |it| self.ledger.start_of(it));
        let since = *removal.opted_out.get_or_insert(held_since);
        removal
            .due
            .terms
            .pdb_timeout
            .is_none_or(|it| now < since.min(held_since) + it)
            .then_some(opt_out)
    }

    /// What follows from a refusal of the eviction.
    pub(super) fn refused(
        &mut self,
        removal: &mut Removal,
        mut attempt: Attempt,
        refusal: Refusal,
        ticket: Ticket,
        now: Moment,
    ) -> State {
        let earlier = attempt.refused.take();
        let mut refused = Box::new(Refused {
            holder: Holder::of(&refusal, &removal.due.pod),
            refusal,
            at: now,
            since: earlier.as_ref().map_or(now, |earlier| self.ledger.start_of(earlier)),
            told: earlier.and_then(|earlier| earlier.told),
        });
        let uid = &removal.due.pod.uid;
        if let Some(other) = self.ledger.groups.second_opinion(&refused.holder, uid, now) {
            self.ask_again(&other, now);
        }

        if let Some(reason) = self.overrule(&removal.due, &refused, now) {
            attempt.refused = Some(refused);
            return attempt.then(Next::mark(reason), CallState::Queued(ticket));
        }
        self.refund_turn(&mut attempt);
        if attempt.marked {
            return State::Unmarking(Some(refused), CallState::Queued(Ticket::retry(now)));
        }
        removal.failures = 0;
        if refused.told.as_ref().is_none_or(|(holder, _)| *holder != refused.holder) {
            self.tell_of_hold(removal, &mut refused);
        }
        State::Held(refused)
    }

    /// The pod was evicted. If it had been refused, the next of its group is sent at once.
    pub(super) fn released(&mut self, attempt: &Attempt, now: Moment) {
        let holder = attempt.refused.as_ref().map(|it| &it.holder);
        if let Some(next) = holder.and_then(|it| self.ledger.groups.released(it, now)) {
            self.ask_again(&next, now);
        }
    }

    pub fn ask_first_again(&mut self, refusal: &Refusal, pod: &Pod, now: Moment) {
        let parked = self.ledger.groups.parked(&Holder::of(refusal, pod));
        if let Some((_, uid)) = parked.and_then(|it| it.first().cloned()) {
            self.ask_again(&uid, now);
        }
    }

    pub fn ask_again(&mut self, uid: &Uid, now: Moment) {
        self.change(uid, now, |_, _, state| match state {
            State::Held(refused) => Some(State::evicting(Some(refused), Ticket::retry(now))),
            other => Some(other),
        });
    }

    /// The end that was announced has come, though the real one may have moved since.
    pub(super) fn hold_ran_out(
        &mut self,
        removal: &Removal,
        mut refused: Box<Refused>,
        now: Moment,
    ) -> State {
        if self.overrule(&removal.due, &refused, now).is_some() {
            // Even now the pod is offered for eviction first: only a fresh refusal deletes.
            return State::evicting(Some(refused), Ticket::first(now));
        }
        let timeout = removal.due.terms.pdb_timeout;
        if timeout.is_some_and(|it| self.ledger.start_of(&refused) + it <= now) {
            // Another pod of its budget got the turn. Its owner was told that this could happen.
            refused.told =
                Some((refused.holder.clone(), self.ledger.end_of(&removal.due, &refused)));
        } else {
            self.tell_of_hold(removal, &mut refused);
        }
        State::Held(refused)
    }

    /// What justifies deleting a refused pod now. At a time-out, the pod takes its budget's turn.
    pub(super) fn overrule(
        &mut self,
        due: &DuePod,
        refused: &Refused,
        now: Moment,
    ) -> Option<DeleteReason> {
        if let Some(haste) = due.haste {
            return Some(DeleteReason::Overruled(haste, refused.refusal.clone()));
        }
        let budget = &refused.holder;
        // A delete that has no reply yet may be carried out at any moment.
        if let Some((other, State::Removing(attempt, CallState::InFlight))) =
            self.ledger.spacing.holder_of_turn(budget).and_then(|it| self.ledger.get(it))
            && attempt.next.call().0 == Step::Delete
        {
            let other = other.due.clone();
            self.ledger.spacing.note(budget, &other, now);
        }
        if now < self.ledger.time_out_of(due, refused)? {
            return None;
        }
        if self.ledger.spacing.holder_of_turn(budget) != Some(&due.pod.uid) {
            self.ledger.spacing.note(budget, due, now);
        }
        Some(DeleteReason::TimedOut(refused.refusal.clone()))
    }

    /// Before each write of a delete: if its reason no longer holds, it is back to the eviction.
    pub(super) fn review_delete(&mut self, due: &DuePod, attempt: &mut Attempt, now: Moment) {
        let Next::Delete(reason, step) = &attempt.next else {
            return;
        };
        let present = match reason {
            _ if due.is_drained() => None,
            DeleteReason::NamespaceTerminating => return,
            DeleteReason::EvictionFailed(..) if due.is_urgent() => return,
            // The read is what tells.
            DeleteReason::Allowed if matches!(step, DeleteStep::ReadThenMark) => return,
            DeleteReason::Allowed if attempt.is_allowed(now) => return,
            DeleteReason::Allowed | DeleteReason::EvictionFailed(..) => None,
            DeleteReason::Overruled(..) | DeleteReason::TimedOut(_) => {
                attempt.refused.as_ref().and_then(|it| self.overrule(due, it, now))
            }
        };
        attempt.next = present.map_or(Next::Evict, |reason| Next::Delete(reason, *step));
    }

    /// Says who holds the pod and until when, if that is news.
    fn tell_of_hold(&mut self, removal: &Removal, refused: &mut Refused) {
        let until = self.ledger.end_of(&removal.due, refused);
        // A refusal's wording can differ each time, so the holder is compared instead.
        let gist = Some((refused.holder.clone(), until));
        if refused.told != gist {
            refused.told = gist;
            let by = refused.refusal.clone();
            self.notices.push_back(removal.notice(NoticeKind::Held { by, until }));
        }
    }
}
