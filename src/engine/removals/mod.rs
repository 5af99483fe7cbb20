//! Getting due pods off their nodes.
//!
//! Each removal is in one [`State`]. [`calls`] says which call comes next, [`outcomes`] what follows
//! from its reply, [`refusals`] how a refused pod waits, [`conflicts`] how a pod that keeps changing
//! leaves, [`pacing`] when it may ask again, and [`delays`] how the controls bear on all that. The
//! [`dispatcher`] says whose call is next.

mod adoption;
mod blocker;
mod calls;
mod conflicts;
mod delays;
mod dispatcher;
mod inspection;
mod ledger;
mod node_checks;
mod outcomes;
mod pacing;
mod refusal_groups;
mod refusals;
mod retries;
mod spacing;
mod state;

use std::collections::{BTreeSet, VecDeque};

pub use self::outcomes::NodeCheck;
use self::{
    ledger::Ledger,
    node_checks::Outage,
    state::{Attempt, CallState, Next, Removal, State},
};
use super::{
    Backoff, Overdue, PodNotice, Refusal, Settings, Status,
    controls::ActiveControls,
    countdowns::{DuePod, Rank},
    priority::{Class, QueueKey},
};
use crate::model::{Moment, NodeName, Pod, Uid};

/// Why a removal is no longer wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Withdrawal {
    NotDue,
    PodGone,
}

/// The removals under way.
pub struct Removals {
    pub controls: ActiveControls,
    ledger: Ledger,
    outage: Outage,
    backoff: Backoff,
    notices: VecDeque<PodNotice>,
    winding_down: bool,
}

impl Removals {
    pub fn new(settings: &Settings, mut backoff: Backoff) -> Self {
        Self {
            controls: ActiveControls::new(&settings.controls),
            ledger: Ledger::new(settings, backoff.fork()),
            backoff,
            outage: Outage::default(),
            notices: VecDeque::new(),
            winding_down: false,
        }
    }

    /// Starts to remove a pod, or takes the latest judgement of one that is being removed.
    pub fn want(&mut self, due: DuePod, now: Moment) {
        let first = QueueKey::first(now);
        let Some((removal, state)) = self.ledger.take(&due.pod.uid) else {
            return self.file(Removal::new(due), State::evicting(None, first), now);
        };
        let has_finished = due.pod.finished && !removal.due.pod.finished;
        let mut state = match state {
            State::Held(refused) if due.is_urgent() || has_finished => {
                State::evicting(Some(refused), first)
            }
            // It is due anew, so an earlier answer to its eviction no longer counts.
            State::Cancelled(attempt) => {
                let attempt = Attempt { refused: None, allowance_ends: None, ..attempt };
                State::Removing(attempt, CallState::InFlight)
            }
            State::Restoring(CallState::InFlight) => {
                State::ClearingCondition(None, CallState::InFlight)
            }
            State::Restoring(_) => Attempt { has_condition: true, ..Attempt::default() }
                .then(Next::Evict, CallState::Queued(first)),
            other => other,
        };
        if let State::Removing(attempt, _) = &mut state {
            attempt.note_edit(&removal.due.pod, &due.pod);
        }
        if due.hold_settings() != removal.due.hold_settings() {
            state.forget_told_end();
        }
        let (mut failures, mut was_paced) = (removal.failures, removal.was_paced);
        if due.is_urgent() && !removal.due.is_urgent() {
            // A failover does not wait out what the planned removal had run into.
            (failures, was_paced) = (0, false);
            if state.call_state() == Some(CallState::InFlight) {
                self.ledger.dispatcher.supersede(&due.pod.uid);
            } else {
                state = state.at(CallState::Queued(first));
            }
        }
        self.file(Removal { due, failures, was_paced, ..removal }, state, now);
    }

    /// Ends a removal. A pod that stays has its condition cleared.
    pub fn withdraw(&mut self, uid: &Uid, why: Withdrawal, now: Moment) {
        let gone = why == Withdrawal::PodGone;
        // Another's eviction, or one of ours whose reply was lost, may be what took it.
        if gone
            && let Some(blocker) = self.ledger.get(uid).and_then(|it| it.1.waiting_for().cloned())
        {
            self.ledger.groups.note_release(&blocker, now);
        }
        self.change(uid, now, |_, _, state| match state {
            State::Removing(attempt, CallState::InFlight) | State::Cancelled(attempt) => {
                Some(State::Cancelled(Attempt {
                    has_condition: attempt.has_condition && !gone,
                    ..attempt
                }))
            }
            State::ClearingCondition(_, CallState::InFlight)
            | State::Restoring(CallState::InFlight) => Some(State::Restoring(CallState::InFlight)),
            _ if gone => None,
            State::Removing(attempt, _) => attempt.called_off(now),
            State::ClearingCondition(_, call_state) | State::Restoring(call_state) => {
                Some(State::Restoring(call_state))
            }
            State::Delayed { .. } | State::Held(_) => None,
        });
    }

    /// The watch shows that somebody's eviction of `pod` was allowed.
    pub fn note_eviction(&mut self, pod: &Pod, now: Moment) {
        self.ledger.groups.note_eviction(pod, now);
    }

    /// The API server is out of reach.
    pub fn note_outage(&mut self, now: Moment) {
        self.ledger.groups.note_outage(now);
    }

    /// Another leader may have acted, so no earlier answer says anything of a budget now.
    pub fn restart_time_outs(&mut self, now: Moment) {
        for uid in self.ledger.uids() {
            self.change(&uid, now, |_, removal, state| {
                removal.opted_out = None;
                Some(state.without_answers(now))
            });
        }
    }

    /// Another leader may have deleted a pod at its time-out just now.
    pub fn restart_spacing(&mut self, now: Moment) {
        self.ledger.spacing.restart(now);
    }

    /// No earlier read vouches for the node any more.
    pub fn read_node_again(&mut self, node: &NodeName) {
        if let Some(check) = self.ledger.checks.get(node) {
            check.invalidate();
        }
    }

    pub fn node_dropped(&mut self, node: &NodeName) {
        self.ledger.checks.forget(node);
    }

    /// Puts the pods that wait on `node` back in line.
    pub fn resume(&mut self, node: &NodeName, now: Moment) {
        for uid in self.ledger.checks.waiting_on(node) {
            self.change(&uid, now, |_, _, state| match state.call_state() {
                Some(CallState::AwaitingNode(queue_key)) => {
                    Some(state.at(CallState::Queued(queue_key)))
                }
                _ => Some(state),
            });
        }
    }

    pub fn stop_probing(&mut self) {
        self.ledger.groups.stop_probing();
    }

    /// From here on, only finish what was begun: delete the pods that have our condition, or clear it.
    pub fn wind_down(&mut self) {
        self.winding_down = true;
    }

    /// Ends the back-offs and time-outs that have run out, and sends out the probes that are due.
    pub fn advance(&mut self, now: Moment) {
        self.ledger.dispatcher.advance(now);
        for uid in self.ledger.timers.expire(now) {
            self.change(&uid, now, |this, removal, state| match state {
                State::Held(refused) => Some(this.hold_ran_out(removal, refused, now)),
                _ if matches!(state.call_state(), Some(CallState::BackingOff(_))) => {
                    Some(state.at(CallState::Paced(now)))
                }
                postponed => Some(postponed.at(CallState::Queued(QueueKey::retry(now)))),
            });
        }
        self.pace_retries(now);
        self.admit_next(now);
    }

    pub fn poll_notice(&mut self) -> Option<PodNotice> {
        self.notices.pop_front()
    }

    pub fn next_wake(&self) -> Moment {
        let Ledger { timers, dispatcher, groups, retries, .. } = &self.ledger;
        let controls = self.controls.brake.next_wake().min(self.next_admission());
        let retries =
            groups.next_wake().min(retries.urgent.next_wake()).min(retries.planned.next_wake());
        timers.next_wake().min(dispatcher.next_wake()).min(retries).min(controls)
    }

    pub fn poll_abandoned(&mut self) -> Option<Uid> {
        self.ledger.dispatcher.poll_abandoned()
    }

    /// The part of the status that is about due pods.
    pub fn status(&self) -> Status {
        let count = |ranks: &BTreeSet<Rank>| Overdue {
            pods: ranks.len(),
            oldest: ranks.first().map(|&(at, _)| at),
        };
        Status {
            due: count(&self.ledger.due),
            held: count(&self.ledger.held),
            delayed: self.ledger.delayed.each_ref().map(count),
            on_dead_nodes: count(&self.ledger.stranded),
            brake: self.controls.brake.state(Class::Planned),
            backlog: self.ledger.dispatcher.has_backlog(),
            ..Status::default()
        }
    }

    /// Moves a removal to the state that `step` gives; `None` ends it.
    fn change(
        &mut self,
        uid: &Uid,
        now: Moment,
        step: impl FnOnce(&mut Self, &mut Removal, State) -> Option<State>,
    ) {
        if let Some((mut removal, state)) = self.ledger.take(uid)
            && let Some(state) = step(self, &mut removal, state)
        {
            self.file(removal, state, now);
        }
    }

    /// Every removal enters the ledger here, so none gets past a control.
    fn file(&mut self, mut removal: Removal, state: State, now: Moment) {
        let state = match self.under_controls(&mut removal, state, now) {
            State::Held(refused)
                if matches!(refused.refusal, Refusal::OptOut(_))
                    && removal.due.opt_out().is_none() =>
            {
                State::evicting(Some(refused), QueueKey::first(now))
            }
            State::Held(refused) if refused.told.is_none() => {
                self.hold_ran_out(&removal, refused, now)
            }
            state => state,
        };
        self.ledger.put(removal, state);
    }
}
