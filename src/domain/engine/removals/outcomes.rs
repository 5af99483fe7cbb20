//! What follows from each reply.

use std::time::Duration;

use super::{
    Lane, Removals,
    state::{Attempt, Next, Progress, Refused, Removal, State},
};
use crate::domain::{
    engine::{DeleteReason, Failure, Method, NoticeKind, Outcome, PodCall, ReadNode},
    model::Moment,
};

/// A denial lasts until someone changes a rule, so it is retried slowly.
const DENIED_RETRY: Duration = Duration::from_secs(30);

/// A denial that lasts is told again before its Event, which lives an hour, expires.
const DENIED_REMINDER: Duration = Duration::from_mins(30);

/// What came of reading a node before touching its pods.
pub enum NodeCheck {
    /// It is as the view has it.
    Confirmed,
    /// It has changed, and the watch has to catch up.
    ViewBehind,
    Failed(Failure),
}

impl Removals {
    /// Takes the result of a node read. Returns whether it ended an outage: a long run of failed
    /// reads.
    pub fn node_read(&mut self, call: &ReadNode, result: &NodeCheck, now: Moment) -> bool {
        let failure = if let NodeCheck::Failed(failure) = result { Some(failure) } else { None };
        self.ledger.queue.free_slot(call.lane, failure, now);
        let Some(check) = self.ledger.checks.get(&call.node) else {
            return false;
        };
        if matches!(result, NodeCheck::Confirmed) {
            let ended_outage = check.confirmed(call.sent, now);
            self.resume(&call.node, now);
            return ended_outage;
        }
        let failures = check.unconfirmed(failure, call.sent, now);
        // One wait for all, so that one read serves them all again.
        let wait = self.wait_after(failure, failures);
        for uid in self.ledger.checks.waiting_on(&call.node) {
            self.change(&uid, now, |this, removal, mut state| {
                this.tell_of_denial(removal, failure, now);
                if let State::Removing(attempt, _) = &mut state {
                    attempt.turn = None;
                }
                Some(state.at(Progress::BackingOff(now + wait)))
            });
        }
        false
    }

    /// Takes the outcome of a call on a pod.
    pub fn pod_call_ended(&mut self, call: &PodCall, outcome: Outcome, now: Moment) {
        let failure = if let Outcome::Failed(failure) = &outcome { Some(failure) } else { None };
        self.ledger.queue.free_slot(call.lane, failure, now);
        self.change(&call.pod.uid, now, |this, removal, state| match state {
            State::Removing(attempt, _) => {
                let attempt = this.unless_ended(removal, attempt, &outcome, now)?;
                Some(this.go_on(removal, attempt, outcome, call.lane, now))
            }
            State::Cancelled(attempt) => {
                this.unless_ended(removal, attempt, &outcome, now)?.called_off()
            }
            State::Unmarking(refused, _) => {
                this.unmarked_while_due(removal, refused, &outcome, call.lane, now)
            }
            State::Restoring(_) => match outcome {
                Outcome::Unmarked | Outcome::Gone => None,
                _ => Some(State::Restoring(this.retry(removal, &outcome, call.lane, now))),
            },
            waiting @ (State::Delayed { .. } | State::Held(_)) => Some(waiting),
        });
    }

    /// Notes what the call did to the pod, and gives the attempt back unless the pod has left.
    fn unless_ended(
        &mut self,
        removal: &Removal,
        mut attempt: Attempt,
        outcome: &Outcome,
        now: Moment,
    ) -> Option<Attempt> {
        let method = match (outcome, &attempt.next) {
            (Outcome::Evicted, _) => {
                self.released(&attempt, now);
                Method::Evicted
            }
            (Outcome::Deleted, Next::Delete(reason, _)) => Method::Deleted(reason.clone()),
            (Outcome::Gone, _) => return None,
            (Outcome::Marked(_) | Outcome::Failed(Failure::Transient { .. }), Next::Mark(_)) => {
                attempt.marked = true;
                return Some(attempt);
            }
            _ => return Some(attempt),
        };
        self.notices.push_back(removal.notice(NoticeKind::Removed(method)));
        None
    }

    /// The next step for a pod that is still there, and still due.
    fn go_on(
        &mut self,
        removal: &mut Removal,
        mut attempt: Attempt,
        outcome: Outcome,
        lane: Lane,
        now: Moment,
    ) -> State {
        match (outcome, std::mem::take(&mut attempt.next)) {
            (Outcome::Refused(refusal), _) => self.refused(removal, attempt, refusal, now),
            (Outcome::NamespaceTerminating, _) => {
                attempt.refused = None;
                attempt.then(Next::Mark(DeleteReason::NamespaceTerminating), Progress::Queued(lane))
            }
            (Outcome::Marked(pod), Next::Mark(reason)) => {
                attempt.then(Next::Delete(reason, pod.version), Progress::Queued(Lane::First))
            }
            (Outcome::Stale, _) => {
                self.refund_turn(&mut attempt);
                attempt.then(Next::Read, self.retry(removal, &Outcome::Stale, lane, now))
            }
            (failed @ Outcome::Failed(_), _) => {
                // The server may have acted, so the turn is spent.
                attempt.turn = None;
                attempt.then(Next::Evict, self.retry(removal, &failed, lane, now))
            }
            _ => attempt.then(Next::Evict, Progress::Queued(lane)),
        }
    }

    fn unmarked_while_due(
        &mut self,
        removal: &mut Removal,
        refused: Option<Box<Refused>>,
        outcome: &Outcome,
        lane: Lane,
        now: Moment,
    ) -> Option<State> {
        if matches!(outcome, Outcome::Gone | Outcome::Unmarked) {
            return (*outcome == Outcome::Unmarked).then(|| State::evicting(refused, lane));
        }
        let progress = self.retry(removal, outcome, lane, now);
        Some(if self.is_delayed(removal, now) {
            State::Unmarking(refused, progress)
        } else {
            Attempt { marked: true, refused, ..Attempt::default() }.then(Next::Evict, progress)
        })
    }

    /// The wait after a call that got nowhere. The first conflict is settled at once.
    fn retry(
        &mut self,
        removal: &mut Removal,
        outcome: &Outcome,
        lane: Lane,
        now: Moment,
    ) -> Progress {
        let failure = if let Outcome::Failed(failure) = outcome { Some(failure) } else { None };
        removal.failures = removal.failures.saturating_add(1);
        if failure.is_none() && removal.failures == 1 {
            return Progress::Queued(lane);
        }
        self.tell_of_denial(removal, failure, now);
        Progress::BackingOff(now + self.wait_after(failure, removal.failures))
    }

    fn wait_after(&mut self, failure: Option<&Failure>, failures: u32) -> Duration {
        match failure {
            Some(Failure::Denied(_)) => DENIED_RETRY,
            _ => self.backoff.after(failures, failure.and_then(Failure::retry_after)),
        }
    }

    fn tell_of_denial(&mut self, removal: &mut Removal, failure: Option<&Failure>, now: Moment) {
        if let Some(Failure::Denied(cause)) = failure {
            let repeat = removal.denial_told.is_some_and(|at| now.since(at) < DENIED_REMINDER);
            if !repeat {
                removal.denial_told = Some(now);
            }
            let cause = cause.clone();
            self.notices.push_back(removal.notice(NoticeKind::Denied { cause, repeat }));
        }
    }
}
