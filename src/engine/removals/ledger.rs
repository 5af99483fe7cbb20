//! The removals under way, and the indexes that find them.
//!
//! A record is changed by taking it out and putting it back, so no index can fall out of step.

use std::collections::{BTreeSet, HashMap};

use super::{
    dispatcher::Dispatcher,
    node_checks::NodeChecks,
    refusal_groups::RefusalGroups,
    retries::{Retries, Retry, RetryKind, RetryLine},
    spacing::Spacing,
    state::{CallState, Refused, Removal, State},
};
use crate::{
    engine::{
        Backoff, Control, Settings,
        countdowns::{DuePod, Rank},
        priority::{ByClass, Class},
        wheel::Wheel,
    },
    model::{Moment, Uid},
};

/// Every removal, filed by its [`State`].
pub struct Ledger {
    /// Boxed, since a table that grows holds up to three times the room of its entries.
    records: HashMap<Uid, Box<(Removal, State)>>,
    pub dispatcher: Dispatcher,
    pub checks: NodeChecks,
    pub groups: RefusalGroups,
    pub spacing: Spacing,
    /// Apart, so that no planned removal takes an urgent one's turn.
    pub retries: ByClass<Retries>,
    /// The ends of back-offs and of budgets' time-outs.
    pub timers: Wheel<Uid>,
    /// The due pods that no refusal holds and no control delays.
    pub due: BTreeSet<Rank>,
    pub held: BTreeSet<Rank>,
    /// In the order of [`Control::ALL`].
    pub delayed: [BTreeSet<Rank>; Control::ALL.len()],
    /// The pods that are due under a dead node's taint, whatever their state, by since when.
    pub stranded: BTreeSet<Rank>,
    /// The urgent ones among those that wait on the rate limit.
    urgent_turns: BTreeSet<Rank>,
}

impl Ledger {
    pub fn new(settings: &Settings, jitter: Backoff) -> Self {
        Self {
            records: HashMap::new(),
            dispatcher: Dispatcher::new(settings.max_concurrent_removals),
            checks: NodeChecks::default(),
            groups: RefusalGroups::new(jitter),
            spacing: Spacing::default(),
            retries: ByClass::default(),
            timers: Wheel::default(),
            due: BTreeSet::new(),
            held: BTreeSet::new(),
            delayed: Default::default(),
            stranded: BTreeSet::new(),
            urgent_turns: BTreeSet::new(),
        }
    }

    /// When the time-out ends, as things stand; `None` if there is none.
    pub fn time_out_of(&self, due: &DuePod, refused: &Refused) -> Option<Moment> {
        let end = self.groups.start_of(refused) + due.pod_settings.pdb_timeout?;
        Some(end.max(self.spacing.opens_at(&refused.blocker, due)))
    }

    /// When the hold ends, at the time-out or at a rule's `deadline`.
    pub fn end_of(&self, due: &DuePod, refused: &Refused) -> Option<Moment> {
        let must_leave_by = Some(due.times.must_leave_by).filter(|&it| it < Moment::NEVER);
        self.time_out_of(due, refused).into_iter().chain(must_leave_by).min()
    }

    /// The pods that are due, in no particular order but the same one each time.
    pub fn uids(&self) -> Vec<Uid> {
        let tallies = [&self.due, &self.held].into_iter().chain(&self.delayed);
        tallies.flatten().map(|(_, uid)| uid.clone()).collect()
    }

    /// The pod that gets the rate limit's next turn.
    pub fn next_for_a_turn(&self) -> Option<(Class, &Rank)> {
        let any = self.delayed[Control::RateLimit as usize].first();
        self.urgent_turns
            .first()
            .map(|it| (Class::Urgent, it))
            .or(any.map(|it| (Class::Planned, it)))
    }

    pub fn get(&self, uid: &Uid) -> Option<&(Removal, State)> {
        self.records.get(uid).map(Box::as_ref)
    }

    /// In no particular order.
    pub fn all(&self) -> impl Iterator<Item = &(Removal, State)> {
        self.records.values().map(Box::as_ref)
    }

    pub fn put(&mut self, removal: Removal, state: State) {
        let rank = removal.due.rank();
        let uid = rank.1.clone();
        if state.is_due() {
            self.tally_of(&removal, &state).insert(rank.clone());
            self.stranded.extend(removal.due.failover_due.map(|since| (since, uid.clone())));
        }
        if removal.due.is_urgent() && state.control() == Some(Control::RateLimit) {
            self.urgent_turns.insert(rank.clone());
        }
        if let Some(refused) = state.refused() {
            self.groups.join(refused, &removal.due.pod, state.unanswered());
        }
        if let State::Held(refused) = &state {
            self.groups.park(&refused.blocker, &removal.due);
            // The announced end, which is never after the real one: if that has moved, say so then.
            if let Some(end) = refused.told.and_then(|it| it.end) {
                self.timers.set(uid.clone(), end);
            }
        }
        match state.call_state() {
            Some(CallState::Queued(queue_key)) => self.dispatcher.enqueue(&removal.due, queue_key),
            Some(CallState::AwaitingNode(_)) => {
                self.checks.of(&removal.due.pod.node).waiting.insert(uid.clone());
            }
            Some(CallState::Postponed(until) | CallState::BackingOff(until)) => {
                self.timers.set(uid.clone(), until);
            }
            Some(CallState::Paced(since)) => {
                let retry = Retry::Pod(uid.clone());
                self.retries[removal.due.class()].insert(line_of(&removal), since, retry);
            }
            Some(CallState::InFlight) | None => {}
        }
        self.records.insert(uid, Box::new((removal, state)));
    }

    pub fn take(&mut self, uid: &Uid) -> Option<(Removal, State)> {
        let (removal, state) = *self.records.remove(uid)?;
        let rank = removal.due.rank();
        self.tally_of(&removal, &state).remove(&rank);
        self.urgent_turns.remove(&rank);
        if let Some(since) = removal.due.failover_due {
            self.stranded.remove(&(since, uid.clone()));
        }
        if let Some(refused) = state.refused() {
            self.groups.leave(refused, &removal.due.pod, state.unanswered());
        }
        if let State::Held(refused) = &state {
            self.groups.unpark(&refused.blocker, &rank);
            self.timers.cancel(uid);
        }
        match state.call_state() {
            Some(CallState::Queued(queue_key)) => self.dispatcher.dequeue(&removal.due, queue_key),
            Some(CallState::AwaitingNode(_)) => {
                if let Some(check) = self.checks.get(&removal.due.pod.node) {
                    check.waiting.remove(uid);
                }
            }
            Some(CallState::Postponed(_) | CallState::BackingOff(_)) => self.timers.cancel(uid),
            Some(CallState::Paced(since)) => {
                let retry = Retry::Pod(uid.clone());
                self.retries[removal.due.class()].remove(&line_of(&removal), since, retry);
            }
            Some(CallState::InFlight) | None => {}
        }
        Some((removal, state))
    }

    fn tally_of(&mut self, removal: &Removal, state: &State) -> &mut BTreeSet<Rank> {
        match state.control() {
            Some(control) => &mut self.delayed[control as usize],
            None if state.held_by(&removal.due).is_some() => &mut self.held,
            None => &mut self.due,
        }
    }
}

fn line_of(removal: &Removal) -> RetryLine {
    let kind = match (removal.failures, removal.was_paced) {
        (0, _) => RetryKind::TimeOuts,
        (_, false) => RetryKind::FirstRetries,
        (_, true) => RetryKind::LaterRetries,
    };
    RetryLine { namespace: removal.due.pod.namespace.clone(), kind }
}
