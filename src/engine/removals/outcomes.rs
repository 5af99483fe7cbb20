//! What follows from each reply.

use std::time::Duration;

use super::{
    QueueKey, Removals,
    conflicts::Conflict,
    state::{Attempt, CallState, DeleteStep, Next, Refused, Removal, State},
};
use crate::{
    engine::{
        DeleteReason, Failure, FailureKind, Method, NoticeKind, Outcome, PodCall, ReadNode,
        Refusal, Step, UrgentReason, priority::Class,
    },
    model::Moment,
};

/// A denial lasts until someone changes a rule, so it is retried slowly.
const DENIED_RETRY: Duration = Duration::from_secs(30);
/// On a dead node it is tried sooner, so that the pod still leaves within 15 s of the change.
const DENIED_FAILOVER_RETRY: Duration = Duration::from_secs(10);

/// A denial that lasts is told again before its Event, which lives an hour, expires.
const DENIED_REMINDER: Duration = Duration::from_mins(30);

/// They take three seconds at most.
const QUICK_RETRIES: u32 = 4;

/// No webhook can delay a read, so one that takes this long shows that the API server was away.
const STALLED_READ: Duration = Duration::from_secs(3);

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
        self.ledger.dispatcher.node_read_ended(call.priority, failure, now);
        let ended_outage = self.outage.ends_with(failure, call.sent, now);
        if now.since(call.sent) >= STALLED_READ {
            self.note_outage(now);
        }
        let Some(check) = self.ledger.checks.get(&call.node) else {
            return ended_outage;
        };
        if matches!(result, NodeCheck::Confirmed) {
            check.confirmed(call.sent, now);
            self.resume(&call.node, now);
            return ended_outage;
        }
        let failures = check.unconfirmed(now);
        // One wait for all, so that one read serves them all again.
        let wait = self.wait_after(failure, failures, call.priority.class);
        for uid in self.ledger.checks.waiting_on(&call.node) {
            self.change(&uid, now, |this, removal, mut state| {
                this.tell_of_denial(removal, failure, now);
                removal.last_failure = failure.map(|it| it.cause.as_str().into());
                if let State::Removing(attempt, _) = &mut state {
                    attempt.turn = None;
                    this.note_failure(removal, attempt, now);
                }
                Some(state.at(CallState::Postponed(now + wait)))
            });
        }
        ended_outage
    }

    /// Takes the outcome of a call on a pod.
    pub fn pod_call_ended(&mut self, call: &PodCall, outcome: Outcome, now: Moment) {
        self.ledger.dispatcher.pod_call_ended(call, outcome.failure(), now);
        self.change(&call.pod.uid, now, |this, removal, state| match state {
            State::Removing(attempt, _) => {
                removal.last_failure = outcome.failure().map(|it| it.cause.as_str().into());
                let attempt = this.unless_ended(removal, attempt, &outcome, now)?;
                let queue_key = if removal.due.is_urgent() && call.priority.class == Class::Planned
                {
                    QueueKey::first(now)
                } else {
                    call.queue_key
                };
                Some(this.go_on(removal, attempt, outcome, queue_key.continued(), now))
            }
            State::Cancelled(attempt) => {
                this.unless_ended(removal, attempt, &outcome, now)?.called_off(now)
            }
            State::ClearingCondition(refused, _) => {
                this.condition_cleared_while_due(removal, refused, &outcome, now)
            }
            State::Restoring(_) => match outcome {
                Outcome::DisruptionTargetCleared
                | Outcome::Gone
                | Outcome::NamespaceTerminating => None,
                _ => Some(State::Restoring(this.retry(removal, outcome.failure(), now))),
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
        if let (Next::Delete(DeleteReason::TimedOut(_), DeleteStep::Delete(_)), Some(refused)) =
            (&attempt.next, &attempt.refused)
            && outcome.failure().is_none_or(|it| it.kind != FailureKind::Denied)
        {
            self.ledger.spacing.note(&refused.blocker, &removal.due, now);
        }
        let method = match (outcome, &attempt.next) {
            (Outcome::Evicted, _) => {
                self.released(&attempt, now);
                self.note_eviction(&removal.due.pod, now);
                if removal.due.urgent_reason == Some(UrgentReason::NodeDeadline) {
                    Method::EvictedAtNodeDeadline
                } else {
                    Method::Evicted
                }
            }
            (Outcome::Deleted, Next::Delete(reason, _)) => {
                if *reason == DeleteReason::Allowed {
                    self.released(&attempt, now);
                    self.note_eviction(&removal.due.pod, now);
                }
                Method::Deleted(reason.clone())
            }
            (Outcome::Gone, next) => {
                if !attempt.has_condition && !matches!(next, Next::Delete(..)) {
                    self.note_release(&attempt, now);
                }
                self.send_followers(removal, now);
                return None;
            }
            (
                Outcome::DisruptionTargetSet(_) | Outcome::Failed(_),
                Next::Delete(_, DeleteStep::SetCondition(_)),
            ) => {
                attempt.has_condition |=
                    outcome.failure().is_none_or(|it| it.kind != FailureKind::Denied);
                return Some(attempt);
            }
            _ => return Some(attempt),
        };
        self.notices.push_back(removal.notice(NoticeKind::Removed(method)));
        self.send_followers(removal, now);
        None
    }

    /// The next step for a pod that is still there, and still due.
    fn go_on(
        &mut self,
        removal: &mut Removal,
        mut attempt: Attempt,
        outcome: Outcome,
        queue_key: QueueKey,
        now: Moment,
    ) -> State {
        let last = std::mem::take(&mut attempt.next);
        if outcome.failure().is_none() {
            attempt.unanswered = None;
        }
        match outcome {
            Outcome::Refused(Refusal::Budget(_)) if is_budget_behind(removal, &attempt) => {
                self.refund_turn(&mut attempt);
                removal.failures += 1;
                let wait = self.backoff.after(removal.failures, None);
                attempt.then(Next::Evict, CallState::Postponed(now + wait))
            }
            Outcome::Refused(refusal) => self.refused(removal, attempt, refusal, queue_key, now),
            Outcome::NamespaceTerminating
                if removal.due.is_drained() && !removal.due.is_urgent() =>
            {
                let refusal = Refusal::Other("the namespace is terminating".into());
                self.refused(removal, attempt, refusal, queue_key, now)
            }
            Outcome::NamespaceTerminating => {
                attempt.refused = None;
                let reason = DeleteReason::NamespaceTerminating;
                match last.call().0 {
                    Step::Evict => {
                        attempt.then(Next::set_condition(reason), CallState::Queued(queue_key))
                    }
                    // A namespace that has gone takes no condition either.
                    Step::SetDisruptionTarget => {
                        attempt.then(Next::delete(reason), CallState::Queued(queue_key))
                    }
                    _ => attempt.then(Next::Evict, self.retry(removal, None, now)),
                }
            }
            Outcome::Read(pod) | Outcome::DisruptionTargetSet(pod) => {
                self.pod_seen(removal, attempt, (last, &pod), queue_key, now)
            }
            Outcome::Stale => {
                self.conflicted(removal, attempt, last, Conflict::Pod, queue_key, now)
            }
            Outcome::Contended => {
                self.conflicted(removal, attempt, last, Conflict::Other, queue_key, now)
            }
            Outcome::Failed(failure) => {
                self.failed(removal, attempt, (last, failure), queue_key, now)
            }
            Outcome::Evicted
            | Outcome::Deleted
            | Outcome::Gone
            | Outcome::DisruptionTargetCleared => {
                attempt.then(Next::Evict, CallState::Queued(queue_key))
            }
        }
    }

    /// In an urgent removal, a failure of the eviction or of the condition leads on to the delete. Any other
    /// is retried.
    fn failed(
        &mut self,
        removal: &mut Removal,
        mut attempt: Attempt,
        (last, failure): (Next, Failure),
        queue_key: QueueKey,
        now: Moment,
    ) -> State {
        let (urgent_reason, at_once) = (removal.due.urgent_reason, CallState::Queued(queue_key));
        if last.call().0 == Step::Delete && failure.kind == FailureKind::TimedOut {
            attempt.has_lost_a_delete = true;
        }
        let next = match (last, failure.kind) {
            (Next::Evict, FailureKind::Abandoned) if urgent_reason.is_some() => {
                return attempt.then(Next::Evict, at_once);
            }
            (Next::Evict, kind)
                if let Some(urgent_reason) = urgent_reason
                    && kind != FailureKind::Overloaded =>
            {
                return attempt.then(
                    Next::set_condition(DeleteReason::EvictionFailed(urgent_reason, failure.cause)),
                    at_once,
                );
            }
            (Next::Delete(reason, DeleteStep::SetCondition(_)), _) if urgent_reason.is_some() => {
                self.read_node_again(&removal.due.pod.node);
                return attempt.then(Next::delete(reason), at_once);
            }
            // A budget may have opened meanwhile, and a rule that denies a delete may allow an eviction.
            (Next::Delete(reason, step), kind)
                if kind != FailureKind::Denied
                    && (urgent_reason.is_some() || reason == DeleteReason::Allowed) =>
            {
                match step {
                    DeleteStep::ReadThenSetCondition | DeleteStep::SetCondition(_) => {
                        Next::set_condition(reason)
                    }
                    DeleteStep::ReadThenDelete | DeleteStep::Delete(_) => Next::delete(reason),
                }
            }
            _ => Next::Evict,
        };
        // The server may have acted, so the turn is spent.
        (attempt.turn, attempt.conflicts) = (None, 0);
        self.note_failure(removal, &attempt, now);
        attempt.then(next, self.retry(removal, Some(&failure), now))
    }

    fn condition_cleared_while_due(
        &mut self,
        removal: &mut Removal,
        refused: Option<Box<Refused>>,
        outcome: &Outcome,
        now: Moment,
    ) -> Option<State> {
        if matches!(
            outcome,
            Outcome::Gone | Outcome::DisruptionTargetCleared | Outcome::NamespaceTerminating
        ) {
            return (*outcome != Outcome::Gone)
                .then(|| State::evicting(refused, QueueKey::first(now)));
        }
        let call_state = self.retry(removal, outcome.failure(), now);
        Some(if self.is_delayed(removal, now) {
            State::ClearingCondition(refused, call_state)
        } else {
            Attempt { has_condition: true, refused, ..Attempt::default() }
                .then(Next::Evict, call_state)
        })
    }

    /// The wait after a call that got nowhere.
    fn retry(
        &mut self,
        removal: &mut Removal,
        failure: Option<&Failure>,
        now: Moment,
    ) -> CallState {
        removal.failures = removal.failures.saturating_add(1);
        self.tell_of_denial(removal, failure, now);
        let until = now + self.wait_after(failure, removal.failures, removal.due.class());
        match failure.map(|it| it.kind) {
            // The throttle paces the first, and the second has kept a slot for seconds.
            Some(FailureKind::Overloaded | FailureKind::Abandoned) => CallState::Postponed(until),
            _ => CallState::BackingOff(until),
        }
    }

    fn wait_after(&mut self, failure: Option<&Failure>, failures: u32, class: Class) -> Duration {
        match failure {
            Some(Failure { kind: FailureKind::Denied, .. }) if class == Class::Urgent => {
                DENIED_FAILOVER_RETRY
            }
            Some(Failure { kind: FailureKind::Denied, .. }) => DENIED_RETRY,
            _ => self.backoff.after(failures, failure.and_then(|it| it.retry_after)),
        }
    }

    fn tell_of_denial(&mut self, removal: &mut Removal, failure: Option<&Failure>, now: Moment) {
        if let Some(Failure { kind: FailureKind::Denied, cause, .. }) = failure {
            let repeat = removal.denial_told.is_some_and(|at| now.since(at) < DENIED_REMINDER);
            if !repeat {
                removal.denial_told = Some(now);
            }
            let cause = cause.clone();
            self.notices.push_back(removal.notice(NoticeKind::Denied { cause, repeat }));
        }
    }
}

/// A budget learns of a replacement a moment after we do, so its first refusals are no hold yet.
fn is_budget_behind(removal: &Removal, attempt: &Attempt) -> bool {
    let is_replaced = removal.due.pod.detachment.is_some() && !removal.due.is_urgent();
    is_replaced && attempt.refused.is_none() && removal.failures < QUICK_RETRIES
}
