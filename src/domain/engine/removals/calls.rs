//! Which call comes next.

use super::{
    Lane, Removals,
    state::{Attempt, Next, Progress, Removal, State},
};
use crate::domain::{
    engine::{Call, PodCall, ReadNode, Step},
    model::{Moment, NodeName},
};

impl Removals {
    /// The next call to make, if a slot is free. `is_listed` says whose pods are up to date.
    pub fn poll_call(
        &mut self,
        now: Moment,
        is_listed: impl Fn(&NodeName) -> bool,
    ) -> Option<Call> {
        loop {
            let (lane, uid) = self.ledger.queue.next()?;
            let (mut removal, state) = self.ledger.take(&uid)?;
            let (state, call) = match state {
                State::Removing(attempt, _) => {
                    let listed = is_listed(&removal.due.pod.node);
                    self.next_call(&mut removal, attempt, lane, listed, now)
                }
                unmarking => {
                    (unmarking.at(Progress::InFlight), Some(pod_call(&removal, Step::Unmark, lane)))
                }
            };
            self.file(removal, state, now);
            if call.is_some() {
                self.ledger.queue.take_slot(lane);
                return call;
            }
        }
    }

    /// Moves `attempt` out of the queue, and gives the call, if any, that this takes.
    fn next_call(
        &mut self,
        removal: &mut Removal,
        mut attempt: Attempt,
        lane: Lane,
        listed: bool,
        now: Moment,
    ) -> (State, Option<Call>) {
        self.review_delete(&removal.due, &mut attempt, now);
        if self.winding_down && !matches!(attempt.next, Next::Delete(..)) {
            return (State::Removing(attempt, Progress::BackingOff(Moment::NEVER)), None);
        }
        if let Err(delay) = self.take_turn(removal, &mut attempt, now) {
            return (self.set_aside(removal, attempt, delay, now), None);
        }
        if !matches!(attempt.next, Next::Read) {
            let node = removal.due.pod.node.clone();
            let check = self.ledger.checks.of(&node);
            if !(listed && check.is_good(now)) {
                let read = listed && check.begin_read(now);
                let call = read.then_some(Call::ReadNode(ReadNode { node, sent: now, lane }));
                return (State::Removing(attempt, Progress::AwaitingNode(lane)), call);
            }
        }
        if let Err(until) = self.pace(removal, &mut attempt, now) {
            return (State::Removing(attempt, Progress::BackingOff(until)), None);
        }
        let call = pod_call(removal, attempt.next.step(), lane);
        (State::Removing(attempt, Progress::InFlight), Some(call))
    }
}

fn pod_call(removal: &Removal, step: Step, lane: Lane) -> Call {
    let (pod, taint) = (removal.due.pod.clone(), removal.due.deadline.taint.clone());
    Call::Pod(PodCall { pod, taint, step, lane })
}
