//! What follows from each reply.

use std::time::Duration;

use super::{
    Lane, Removals,
    holds::Holder,
    removal::{Hold, Obstacle, Phase, Removal},
};
use crate::domain::{
    engine::{Failure, Method, NoticeKind, Outcome, PodCall, ReadNode, Refusal, Step},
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
            self.resume(&call.node);
            return ended_outage;
        }
        let failures = check.unconfirmed(failure, call.sent, now);
        // One wait for all, so that one read serves them all again.
        let wait = self.wait_after(failure, failures);
        for mut removal in self.take_waiting_on(&call.node) {
            self.rest(&mut removal, failure, wait, now);
            self.ledger.put(removal);
        }
        false
    }

    /// Takes the outcome of a call on a pod.
    pub fn pod_call_ended(&mut self, call: &PodCall, outcome: Outcome, now: Moment) {
        let failure = if let Outcome::Failed(failure) = &outcome { Some(failure) } else { None };
        self.ledger.queue.free_slot(call.lane, failure, now);
        let Some(mut removal) = self.ledger.take(&call.pod.uid) else {
            return;
        };
        match (call.step, &outcome) {
            (Step::Mark, Outcome::Marked(_) | Outcome::Failed(Failure::Transient { .. })) => {
                removal.marked = true;
            }
            (_, Outcome::Unmarked) => removal.marked = false,
            _ => {}
        }
        match outcome {
            Outcome::Evicted => {
                let holder = removal.hold().map(|hold| &hold.holder);
                if let Some(next) = holder.and_then(|it| self.ledger.holds.released(it, now)) {
                    self.unpark(&next);
                }
                return self.finish(removal, Some(Method::Evicted));
            }
            Outcome::Deleted => {
                let method = removal.delete_reason.take().map(Method::Deleted);
                return self.finish(removal, method);
            }
            Outcome::Gone => return self.finish(removal, None),
            Outcome::Unmarked if !removal.wanted => return self.clean_up(removal),
            _ if !removal.wanted && call.step != Step::Unmark => return self.clean_up(removal),
            Outcome::Failed(failure) => {
                removal.failures = removal.failures.saturating_add(1);
                let wait = self.wait_after(Some(&failure), removal.failures);
                removal.step = if self.must_unmark(&removal) { Step::Unmark } else { Step::Evict };
                self.rest(&mut removal, Some(&failure), wait, now);
            }
            Outcome::Stale => self.conflicted(&mut removal, call.lane, now),
            Outcome::Refused(refusal) => self.refused(&mut removal, refusal, now),
            Outcome::NamespaceTerminating => {
                self.set_obstacle(&mut removal, Some(Obstacle::NamespaceTerminating));
                removal.queue(Step::Mark, call.lane);
            }
            Outcome::Marked(pod) => removal.queue(Step::Delete(pod.version), Lane::First),
            Outcome::Read(_) | Outcome::Unmarked => removal.queue(Step::Evict, call.lane),
        }
        if !removal.is_deleting() {
            self.refund_turn(&mut removal);
        }
        self.file(removal, now);
    }

    fn must_unmark(&self, removal: &Removal) -> bool {
        !removal.wanted || (removal.marked && self.delay_of(removal).is_some())
    }

    fn finish(&mut self, mut removal: Removal, method: Option<Method>) {
        self.set_obstacle(&mut removal, None);
        self.notices.extend(method.map(|it| removal.notice(NoticeKind::Removed(it))));
    }

    /// The first conflict is settled at once; a pod that keeps changing is backed off from.
    fn conflicted(&mut self, removal: &mut Removal, lane: Lane, now: Moment) {
        let step = if self.must_unmark(removal) { Step::Unmark } else { Step::Read };
        removal.queue(step, lane);
        if removal.failures > 0 {
            removal.phase = Phase::Resting(now + self.backoff.after(removal.failures, None));
        }
        removal.failures = removal.failures.saturating_add(1);
    }

    fn refused(&mut self, removal: &mut Removal, refusal: Refusal, now: Moment) {
        let holder = Holder::of(&refusal, &removal.due.pod);
        let earlier = removal.hold();
        let hold = Hold {
            since: earlier.map_or(now, |earlier| self.ledger.start_of(earlier)),
            told: earlier.and_then(|earlier| earlier.told.clone()),
            holder: holder.clone(),
            refusal,
        };
        // Joining before leaving keeps the group, and its next probe, if the holder is the same.
        self.ledger.holds.join(&holder, now);
        self.set_obstacle(removal, Some(Obstacle::Hold(hold)));
        if let Some(other) = self.ledger.holds.second_opinion(&holder, &removal.due.pod.uid, now) {
            self.unpark(&other);
        }

        if self.delete_reason(removal, now).is_some() {
            let lane = if removal.failures == 0 { Lane::First } else { Lane::Retry };
            removal.queue(Step::Mark, lane);
        } else if removal.marked {
            removal.queue(Step::Unmark, Lane::Retry);
        } else {
            removal.failures = 0;
            removal.phase = Phase::Parked;
            if removal.hold().is_some_and(|it| it.told.as_ref().is_none_or(|told| told.0 != holder))
            {
                self.tell_of_hold(removal);
            }
        }
    }

    fn wait_after(&mut self, failure: Option<&Failure>, failures: u32) -> Duration {
        match failure {
            Some(Failure::Denied(_)) => DENIED_RETRY,
            _ => self.backoff.after(failures, failure.and_then(Failure::retry_after)),
        }
    }

    fn rest(
        &mut self,
        removal: &mut Removal,
        failure: Option<&Failure>,
        wait: Duration,
        now: Moment,
    ) {
        removal.phase = Phase::Resting(now + wait);
        // After a failure the server may have acted, so the turn is spent.
        removal.turn = None;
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
