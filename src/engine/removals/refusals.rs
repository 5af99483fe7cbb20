//! How a refused pod waits, and what justifies deleting it.

use super::{
    QueueKey, Removals,
    blocker::Blocker,
    state::{Announced, Attempt, CallState, DeleteStep, Next, Refused, Removal, State},
};
use crate::{
    engine::{DeleteReason, NoticeKind, Refusal, Step, countdowns::DuePod},
    model::{Moment, OptOut, Pod, Uid},
};

impl Removals {
    /// The opt-out that keeps the pod from being evicted or deleted. It has a time-out of its own,
    /// which taking the annotation off and putting it back does not renew.
    pub(super) fn opt_out_in_force(
        &self,
        removal: &mut Removal,
        attempt: &Attempt,
        now: Moment,
    ) -> Option<OptOut> {
        let is_doomed = matches!(attempt.next, Next::Delete(DeleteReason::NamespaceTerminating, _));
        let opt_out = removal.due.opt_out().filter(|_| !is_doomed)?;
        let held = attempt.refused.as_ref().filter(|it| matches!(it.blocker, Blocker::OptOut(_)));
        let since = held.map_or(now, |it| self.ledger.groups.start_of(it));
        let since = *removal.opted_out.get_or_insert(since);
        removal.due.pod_settings.pdb_timeout.is_none_or(|it| now < since + it).then_some(opt_out)
    }

    /// What follows from a refusal of the eviction.
    pub(super) fn refused(
        &mut self,
        removal: &mut Removal,
        mut attempt: Attempt,
        refusal: Refusal,
        queue_key: QueueKey,
        now: Moment,
    ) -> State {
        let mut refused = Box::new(Refused::new(refusal, &removal.due.pod, now));
        let groups = &mut self.ledger.groups;
        groups.note_refusal(&refused.blocker, now);
        // The time behind one blocker says nothing of another.
        let earlier = attempt.refused.take().filter(|it| it.blocker == refused.blocker);
        let start = match (&earlier, &refused.blocker) {
            (Some(earlier), _) => groups.start_of(earlier).min(now),
            (None, Blocker::OptOut(_)) => removal.opted_out.unwrap_or(now),
            (None, _) => now,
        };
        groups.set_start(&mut refused, start);
        refused.told = earlier.and_then(|it| it.told);
        if let Some(other) = groups.second_opinion(&refused.blocker, &removal.due.pod) {
            self.ledger.retries.planned.charge(1, now);
            self.ask_again(&other, now);
        }

        if let Some(reason) = self.overrule(&removal.due, &refused, now) {
            attempt.refused = Some(refused);
            return attempt.then(Next::set_condition(reason), CallState::Queued(queue_key));
        }
        self.refund_turn(&mut attempt);
        if attempt.has_condition {
            return State::ClearingCondition(
                Some(refused),
                CallState::Queued(QueueKey::retry(now)),
            );
        }
        removal.failures = 0;
        if refused.told.is_none() {
            self.tell_of_hold(removal, &mut refused);
        }
        State::Held(refused)
    }

    /// The pod was evicted. If it had been refused, the next of its group is sent at once.
    pub(super) fn released(&mut self, attempt: &Attempt, now: Moment) {
        self.note_release(attempt, now);
        let blocker = attempt.refused.as_ref().map(|it| &it.blocker);
        if let Some(next) = blocker.and_then(|it| self.ledger.groups.first_parked(it)) {
            self.ask_again(&next, now);
        }
    }

    pub(super) fn note_release(&mut self, attempt: &Attempt, now: Moment) {
        if let Some(refused) = &attempt.refused {
            self.ledger.groups.note_release(&refused.blocker, now);
        }
    }

    pub(super) fn note_failure(&mut self, removal: &Removal, attempt: &Attempt, now: Moment) {
        if let Some(refused) = &attempt.refused {
            self.ledger.groups.note_failure(&refused.blocker, &removal.due.pod.uid, now);
        }
    }

    /// Whether a delete at a time-out has to wait, as its budget may just have let another pod go.
    pub(super) fn awaits_earlier_answer(&self, attempt: &Attempt, now: Moment) -> bool {
        let is_in_doubt =
            |refused: &Refused| self.ledger.groups.awaits_earlier_answer(refused, now);
        matches!(attempt.next, Next::Delete(DeleteReason::TimedOut(_), _))
            && attempt.refused.as_deref().is_some_and(is_in_doubt)
    }

    pub fn ask_first_again(&mut self, refusal: &Refusal, pod: &Pod, now: Moment) {
        if let Some(uid) = self.ledger.groups.first_parked(&Blocker::of(refusal, pod)) {
            self.ask_again(&uid, now);
        }
    }

    pub fn ask_again(&mut self, uid: &Uid, now: Moment) {
        self.change(uid, now, |_, _, state| match state {
            State::Held(refused) => Some(State::evicting(Some(refused), QueueKey::retry(now))),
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
            let has_asked = !matches!(refused.blocker, Blocker::OptOut(_));
            let state = State::evicting(Some(refused), QueueKey::first(now));
            return if has_asked { state.at(CallState::Paced(now)) } else { state };
        }
        let timeout = removal.due.pod_settings.pdb_timeout;
        if timeout.is_some_and(|it| self.ledger.groups.start_of(&refused) + it <= now) {
            // Another pod of its budget got the turn. Its owner was told that this could happen.
            refused.told = Some(Announced { end: self.ledger.end_of(&removal.due, &refused) });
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
        if let Some(urgent_reason) = due.urgent_reason {
            return Some(DeleteReason::Overruled(urgent_reason, refused.refusal.clone()));
        }
        let turns = self.ledger.spacing.whose_turn(&refused.blocker, &due.pod);
        for other in turns.iter().filter(|&it| *it != due.pod.uid) {
            self.prolong_turn(other, now);
        }
        if now < self.ledger.time_out_of(due, refused)? {
            return None;
        }
        if turns.is_empty() || turns.iter().any(|it| *it != due.pod.uid) {
            self.ledger.spacing.note(&refused.blocker, due, now);
        }
        Some(DeleteReason::TimedOut(refused.refusal.clone()))
    }

    /// A pod keeps its turn while it has yet to be offered, and while its delete has no reply, since
    /// that may be carried out at any moment.
    fn prolong_turn(&mut self, uid: &Uid, now: Moment) {
        let Some((removal, State::Removing(attempt, call_state))) = self.ledger.get(uid) else {
            return;
        };
        let is_pending = match call_state {
            CallState::Paced(_) => removal.failures == 0,
            CallState::InFlight => attempt.next.call().0 == Step::Delete,
            _ => false,
        };
        if let Some(refused) = attempt.refused.as_ref().filter(|_| is_pending) {
            let (blocker, due) = (refused.blocker.clone(), removal.due.clone());
            self.ledger.spacing.note(&blocker, &due, now);
        }
    }

    /// Before each write of a delete: if its reason no longer holds, it is back to the eviction.
    pub(super) fn review_delete(&mut self, due: &DuePod, attempt: &mut Attempt, now: Moment) {
        let Next::Delete(reason, step) = &attempt.next else {
            return;
        };
        let present = match reason {
            _ if due.is_only_unblocked() => None,
            DeleteReason::NamespaceTerminating if due.is_drained() && !due.is_urgent() => None,
            DeleteReason::NamespaceTerminating => return,
            DeleteReason::EvictionFailed(..) if due.is_urgent() => return,
            // The read is what tells.
            DeleteReason::Allowed if matches!(step, DeleteStep::ReadThenSetCondition) => return,
            DeleteReason::Allowed if attempt.is_allowed(now) => return,
            DeleteReason::Allowed | DeleteReason::EvictionFailed(..) => None,
            DeleteReason::Overruled(..) | DeleteReason::TimedOut(_) => {
                let is_recent =
                    |it: &&Refused| due.is_urgent() || !self.ledger.groups.is_outdated(it);
                attempt
                    .refused
                    .as_deref()
                    .filter(is_recent)
                    .and_then(|it| self.overrule(due, it, now))
            }
        };
        attempt.next = present.map_or(Next::Evict, |reason| Next::Delete(reason, *step));
    }

    /// Says who holds the pod and until when, if that is news.
    fn tell_of_hold(&mut self, removal: &Removal, refused: &mut Refused) {
        let until = self.ledger.end_of(&removal.due, refused);
        let announced = Some(Announced { end: until });
        if refused.told != announced {
            refused.told = announced;
            let by = refused.refusal.clone();
            self.notices.push_back(removal.notice(NoticeKind::Held { by, until }));
        }
    }
}
