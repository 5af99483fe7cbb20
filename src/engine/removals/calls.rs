//! Which call comes next.

use std::time::Duration;

use super::{
    QueueKey, Removals,
    dispatcher::FIRST_DELETE_LIMIT,
    state::{Attempt, CallState, Next, Removal, State},
};
use crate::{
    engine::{
        Call, DeleteReason, PodCall, Precondition, ReadNode, Refusal, Step, countdowns::DuePod,
    },
    model::{Moment, NodeName},
};

/// How often a delete that waits for the answer to another pod's eviction looks again.
const ANSWER_POLL: Duration = Duration::from_millis(100);

impl Removals {
    /// The next call to make, if a slot is free. `is_listed` says whose pods are up to date.
    pub fn poll_call(
        &mut self,
        now: Moment,
        is_listed: impl Fn(&NodeName) -> bool,
    ) -> Option<Call> {
        loop {
            let (queue_key, uid) = self.ledger.dispatcher.next()?;
            let (mut removal, state) = self.ledger.take(&uid)?;
            let (state, call) = if let State::Removing(attempt, _) = state {
                let listed = is_listed(&removal.due.pod.node);
                self.next_call(&mut removal, attempt, queue_key, listed, now)
            } else {
                let clear = (Step::ClearDisruptionTarget, Precondition::Uid);
                (
                    state.at(CallState::InFlight),
                    Some(self.send(&removal.due, clear, None, queue_key, now)),
                )
            };
            self.file(removal, state, now);
            if call.is_some() {
                return call;
            }
        }
    }

    /// Moves `attempt` out of the queue, and gives the call, if any, that this takes.
    fn next_call(
        &mut self,
        removal: &mut Removal,
        mut attempt: Attempt,
        queue_key: QueueKey,
        listed: bool,
        now: Moment,
    ) -> (State, Option<Call>) {
        self.review_delete(&removal.due, &mut attempt, now);
        if self.winding_down && !attempt.is_half_done() {
            return (State::Removing(attempt, CallState::Postponed(Moment::NEVER)), None);
        }
        if self.awaits_earlier_answer(&attempt, now) {
            return (State::Removing(attempt, CallState::Postponed(now + ANSWER_POLL)), None);
        }
        if let Err(delay) = self.take_turn(removal, &mut attempt, now) {
            return (self.set_aside(removal, attempt, delay, now), None);
        }
        if attempt.next.call().0 != Step::Read {
            let (node, priority) =
                (removal.due.pod.node.clone(), queue_key.priority(removal.due.class()));
            let check = self.ledger.checks.of(&node);
            if !(listed && check.is_good(now)) {
                let call = (listed && check.begin_read(now)).then(|| {
                    self.ledger.dispatcher.node_read_sent(priority);
                    Call::ReadNode(ReadNode { node, sent: now, priority })
                });
                return (State::Removing(attempt, CallState::AwaitingNode(queue_key)), call);
            }
        }
        if let Some(opt_out) = self.opt_out_in_force(removal, &attempt, now) {
            self.refund_admission(&mut attempt);
            return (
                self.refused(removal, attempt, Refusal::OptOut(opt_out), queue_key, now),
                None,
            );
        }
        if let Err(until) = self.pace(removal, &mut attempt, now) {
            return (State::Removing(attempt, CallState::Postponed(until)), None);
        }
        let time_limit = self.hurry(&removal.due, &mut attempt, queue_key, now);
        if matches!(attempt.next, Next::Evict) {
            attempt.ask(now);
        }
        let call = self.send(&removal.due, attempt.next.call(), time_limit, queue_key, now);
        (State::Removing(attempt, CallState::InFlight), Some(call))
    }

    /// For an urgent removal, skips the steps that there is no time for, and gives the next one's limit.
    fn hurry(
        &self,
        due: &DuePod,
        attempt: &mut Attempt,
        queue_key: QueueKey,
        now: Moment,
    ) -> Option<Duration> {
        while let (step @ (Step::Evict | Step::SetDisruptionTarget), _) = attempt.next.call()
            && let Some(urgent_reason) = due.urgent_reason
        {
            let limit = self.ledger.dispatcher.time_limit(step, &due.pod.namespace, queue_key, now);
            if limit.is_some() {
                return limit;
            }
            attempt.next = match std::mem::take(&mut attempt.next) {
                Next::Delete(reason, _) => Next::delete(reason),
                _ => Next::set_condition(DeleteReason::EvictionFailed(
                    urgent_reason,
                    "those before it timed out".into(),
                )),
            };
        }
        let is_delete = due.is_urgent() && attempt.next.call().0 == Step::Delete;
        (is_delete && !attempt.has_lost_a_delete).then_some(FIRST_DELETE_LIMIT)
    }

    fn send(
        &mut self,
        due: &DuePod,
        (step, precondition): (Step, Precondition),
        time_limit: Option<Duration>,
        queue_key: QueueKey,
        now: Moment,
    ) -> Call {
        let (pod, taint, priority) =
            (due.pod.clone(), due.due_time.taint.clone(), queue_key.priority(due.class()));
        let call = PodCall { pod, taint, step, precondition, time_limit, priority, queue_key };
        self.ledger.dispatcher.pod_call_sent(&call, now);
        Call::Pod(call)
    }
}
