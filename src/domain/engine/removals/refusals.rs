//! How a refused pod waits, and what justifies deleting it.

use super::{
    Removals, Ticket,
    refusal_groups::Holder,
    state::{Attempt, CallState, DeleteStep, Next, Refused, Removal, State},
};
use crate::domain::{
    engine::{DeleteReason, NoticeKind, Refusal, countdowns::DuePod},
    model::{Moment, Uid},
};

impl Removals {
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

    pub(super) fn ask_again(&mut self, uid: &Uid, now: Moment) {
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
        self.tell_of_hold(removal, &mut refused);
        State::Held(refused)
    }

    /// What would justify deleting a refused pod now.
    pub(super) fn overrule(
        &self,
        due: &DuePod,
        refused: &Refused,
        now: Moment,
    ) -> Option<DeleteReason> {
        if due.dead_node {
            return Some(DeleteReason::DeadNode(refused.refusal.clone()));
        }
        (self.ledger.end_of(refused)? <= now)
            .then(|| DeleteReason::TimedOut(refused.refusal.clone()))
    }

    /// Before each write of a delete: if its reason no longer holds, it is back to the eviction.
    pub(super) fn review_delete(&self, due: &DuePod, attempt: &mut Attempt, now: Moment) {
        let Next::Delete(reason, step) = &attempt.next else {
            return;
        };
        let present = match reason {
            DeleteReason::NamespaceTerminating => return,
            DeleteReason::EvictionFailed(_) if due.dead_node => return,
            // The read is what tells.
            DeleteReason::Allowed if matches!(step, DeleteStep::ReadThenMark) => return,
            DeleteReason::Allowed if attempt.is_allowed(now) => return,
            DeleteReason::Allowed | DeleteReason::EvictionFailed(_) => None,
            DeleteReason::DeadNode(_) | DeleteReason::TimedOut(_) => {
                attempt.refused.as_ref().and_then(|it| self.overrule(due, it, now))
            }
        };
        attempt.next = present.map_or(Next::Evict, |reason| Next::Delete(reason, *step));
    }

    /// Says who holds the pod and until when, if that is news.
    fn tell_of_hold(&mut self, removal: &Removal, refused: &mut Refused) {
        let until = self.ledger.end_of(refused);
        // A refusal's wording can differ each time, so the holder is compared instead.
        let gist = Some((refused.holder.clone(), until));
        if refused.told != gist {
            refused.told = gist;
            let by = refused.refusal.clone();
            self.notices.push_back(removal.notice(NoticeKind::Held { by, until }));
        }
    }
}
