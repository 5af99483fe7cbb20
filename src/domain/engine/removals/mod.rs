//! Getting due pods off their nodes: which call comes next. [`outcomes`] says what follows from it.

mod delays;
mod holds;
mod ledger;
mod node_checks;
mod outcomes;
mod pacer;
mod queue;
mod removal;
mod throttle;

use std::collections::{BTreeSet, VecDeque};

use self::{
    delays::RateLimit,
    ledger::Ledger,
    queue::Rank,
    removal::{Obstacle, Phase, Removal},
};
pub use self::{outcomes::NodeCheck, queue::Lane};
use super::{
    Backoff, BrakeState, Call, Control, DeleteReason, Notice, NoticeKind, Overdue, PodCall,
    PodState, ReadNode, Settings, Step, countdowns::DuePod,
};
use crate::domain::model::{Moment, NodeName, Uid};

/// The removals under way.
pub struct Removals {
    ledger: Ledger,
    backoff: Backoff,
    notices: VecDeque<Notice>,
    brake: BrakeState,
    rate_limit: Option<RateLimit>,
    winding_down: bool,
}

impl Removals {
    pub fn new(settings: &Settings, mut backoff: Backoff) -> Self {
        Self {
            ledger: Ledger::new(settings, backoff.fork()),
            backoff,
            notices: VecDeque::new(),
            brake: BrakeState::Released,
            rate_limit: settings.controls.removal_interval.map(RateLimit::new),
            winding_down: false,
        }
    }

    /// Starts to remove a pod, or takes the latest judgement of one that is being removed.
    pub fn want(&mut self, due: DuePod, now: Moment) {
        let Some(mut removal) = self.ledger.take(&due.pod.uid) else {
            return self.file(Removal::new(due), now);
        };
        let node_died = due.dead_node && removal.phase == Phase::Parked;
        if node_died || (!removal.wanted && removal.phase != Phase::InFlight) {
            removal.queue(Step::Evict, Lane::First);
        }
        if !removal.wanted {
            // It is due anew, so an earlier refusal no longer counts towards a time-out.
            self.set_obstacle(&mut removal, None);
        }
        removal.due = due;
        removal.wanted = true;
        self.file(removal, now);
    }

    /// The pod is no longer due, or is `gone`. One that stays has its condition set back.
    pub fn withdraw(&mut self, uid: &Uid, gone: bool) {
        let Some(mut removal) = self.ledger.take(uid) else {
            return;
        };
        removal.wanted = false;
        removal.marked &= !gone;
        if removal.phase == Phase::InFlight {
            self.ledger.put(removal);
        } else {
            self.clean_up(removal);
        }
    }

    /// No earlier read can vouch for the node's new taints.
    pub fn node_retainted(&mut self, node: &NodeName) {
        if let Some(check) = self.ledger.checks.get(node) {
            check.invalidate();
        }
    }

    pub fn node_dropped(&mut self, node: &NodeName) {
        self.ledger.checks.forget(node);
    }

    /// Puts the pods that wait on `node` back in line.
    pub fn resume(&mut self, node: &NodeName) {
        for mut removal in self.take_waiting_on(node) {
            if let Phase::AwaitingNode(lane) = removal.phase {
                removal.phase = Phase::Queued(lane);
            }
            self.ledger.put(removal);
        }
    }

    pub fn stop_probing(&mut self) {
        self.ledger.holds.stop_probing();
    }

    /// From here on, only finish what was begun: delete or unmark the pods that are marked.
    pub fn wind_down(&mut self) {
        self.winding_down = true;
    }

    /// Ends back-offs and holds that have run out, and sends out the probes that are due.
    pub fn advance(&mut self, now: Moment) {
        self.ledger.queue.advance(now);
        for uid in self.ledger.timers.expire(now) {
            let Some(mut removal) = self.ledger.take(&uid) else {
                continue;
            };
            match removal.phase {
                Phase::Resting(_) => removal.phase = Phase::Queued(Lane::Retry),
                // Even now the pod is offered for eviction first: only a fresh refusal deletes.
                _ if self.delete_reason(&removal, now).is_some() => {
                    removal.queue(Step::Evict, Lane::First);
                }
                _ => self.tell_of_hold(&mut removal),
            }
            self.ledger.put(removal);
        }
        while let Some(uid) = self.ledger.holds.next_prober(now) {
            self.unpark(&uid);
        }
        self.admit_next(now);
    }

    /// The next call to make, if a slot is free. `is_listed` says whose pods are up to date.
    pub fn poll_call(
        &mut self,
        now: Moment,
        is_listed: impl Fn(&NodeName) -> bool,
    ) -> Option<Call> {
        loop {
            let (lane, uid) = self.ledger.queue.next()?;
            let mut removal = self.ledger.take(&uid)?;
            let call = self.next_call(&mut removal, lane, now, &is_listed);
            self.ledger.put(removal);
            if call.is_some() {
                self.ledger.queue.take_slot(lane);
                return call;
            }
        }
    }

    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub fn next_wake(&self) -> Moment {
        let timers = self.ledger.timers.next_wake().min(self.ledger.queue.next_wake());
        timers.min(self.ledger.holds.next_wake()).min(self.next_admission())
    }

    pub fn has_backlog(&self) -> bool {
        self.ledger.queue.has_backlog()
    }

    /// Adds to `pod_state` whatever holds or delays the pod.
    pub fn amend(&self, uid: &Uid, pod_state: &mut PodState) {
        let Some(removal) = self.ledger.get(uid) else {
            return;
        };
        if let Some(control @ (Control::Brake | Control::RateLimit)) = removal.control() {
            (pod_state.delayed_by, pod_state.leaves_at) = (Some(control), None);
        } else if let Some(hold) = removal.hold().filter(|_| removal.is_held()) {
            (pod_state.held_by, pod_state.leaves_at) =
                (Some(hold.refusal.clone()), self.ledger.end_of(hold));
        }
    }

    /// The pods that are free to go, those that a refusal holds, and those that each control
    /// delays.
    pub fn overdue(&self) -> (Overdue, Overdue, [Overdue; Control::ALL.len()]) {
        let count = |ranks: &BTreeSet<Rank>| Overdue {
            pods: ranks.len(),
            oldest: ranks.first().map(|&(at, _)| at),
        };
        let Ledger { due, held, delayed, .. } = &self.ledger;
        (count(due), count(held), delayed.each_ref().map(count))
    }

    pub fn brake(&self) -> BrakeState {
        self.brake
    }

    /// Moves `removal` out of the queue, and gives the call, if any, that this takes.
    fn next_call(
        &mut self,
        removal: &mut Removal,
        lane: Lane,
        now: Moment,
        is_listed: impl Fn(&NodeName) -> bool,
    ) -> Option<Call> {
        if removal.is_deleting() && self.delete_reason(removal, now).is_none() {
            removal.step = Step::Evict;
        }
        if self.winding_down && !matches!(removal.step, Step::Delete(_) | Step::Unmark) {
            removal.phase = Phase::Resting(Moment::NEVER);
            return None;
        }
        if !self.admit(removal, now) {
            return None;
        }
        if !matches!(removal.step, Step::Read | Step::Unmark) {
            let node = removal.due.pod.node.clone();
            let check = self.ledger.checks.of(&node);
            if !(is_listed(&node) && check.is_good(now)) {
                removal.phase = Phase::AwaitingNode(lane);
                let read = is_listed(&node) && check.begin_read(now);
                return read.then_some(Call::ReadNode(ReadNode { node, sent: now, lane }));
            }
        }
        if !self.may_send(removal, now) {
            return None;
        }
        if removal.is_deleting() {
            removal.delete_reason = self.delete_reason(removal, now);
        }
        removal.phase = Phase::InFlight;
        Some(Call::Pod(PodCall {
            pod: removal.due.pod.clone(),
            taint: removal.due.deadline.taint.clone(),
            step: removal.step,
            lane,
        }))
    }

    /// What would justify deleting the pod now. Nothing else leads to a delete.
    fn delete_reason(&self, removal: &Removal, now: Moment) -> Option<DeleteReason> {
        match removal.obstacle.as_ref()? {
            Obstacle::NamespaceTerminating => Some(DeleteReason::NamespaceTerminating),
            Obstacle::Hold(hold) if removal.due.dead_node => {
                Some(DeleteReason::DeadNode(hold.refusal.clone()))
            }
            Obstacle::Hold(hold) => (self.ledger.end_of(hold)? <= now)
                .then(|| DeleteReason::TimedOut(hold.refusal.clone())),
        }
    }

    /// Says who holds the pod and until when, if that is news.
    fn tell_of_hold(&mut self, removal: &mut Removal) {
        let Some(Obstacle::Hold(hold)) = &mut removal.obstacle else {
            return;
        };
        let until = self.ledger.end_of(hold);
        // A refusal's wording can differ each time, so the holder is compared instead.
        let gist = Some((hold.holder.clone(), until));
        if hold.told != gist {
            hold.told = gist;
            let by = hold.refusal.clone();
            self.notices.push_back(removal.notice(NoticeKind::Held { by, until }));
        }
    }

    fn unpark(&mut self, uid: &Uid) {
        if let Some(mut removal) = self.ledger.take(uid) {
            removal.queue(Step::Evict, Lane::Retry);
            self.ledger.put(removal);
        }
    }

    /// Ends a removal, by way of [`Step::Unmark`] if the pod is marked.
    fn clean_up(&mut self, mut removal: Removal) {
        self.set_obstacle(&mut removal, None);
        if removal.marked {
            removal.queue(Step::Unmark, Lane::First);
            self.ledger.put(removal);
        }
    }

    fn set_obstacle(&mut self, removal: &mut Removal, obstacle: Option<Obstacle>) {
        if let Some(Obstacle::Hold(old)) = std::mem::replace(&mut removal.obstacle, obstacle) {
            self.ledger.holds.leave(&old.holder);
        }
    }

    fn take_waiting_on(&mut self, node: &NodeName) -> Vec<Removal> {
        let waiting = self.ledger.checks.get(node).map(|it| std::mem::take(&mut it.waiting));
        let uids = waiting.unwrap_or_default();
        uids.iter().filter_map(|uid| self.ledger.take(uid)).collect()
    }
}
