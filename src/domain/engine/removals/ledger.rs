//! The removals under way, and the indexes that find them.
//!
//! A record is changed by taking it out and putting it back, so no index can fall out of step.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use super::{
    holds::Holds,
    node_checks::NodeChecks,
    queue::{Queue, Rank},
    removal::{Hold, Phase, Removal},
};
use crate::domain::{
    engine::{Backoff, Control, Settings, wheel::Wheel},
    model::{Moment, Uid},
};

/// Every removal, filed by its [`Phase`].
pub struct Ledger {
    records: HashMap<Uid, Removal>,
    pub queue: Queue,
    pub checks: NodeChecks,
    pub holds: Holds,
    /// The ends of back-offs and of holds.
    pub timers: Wheel<Uid>,
    /// The due pods that no refusal holds and no control delays.
    pub due: BTreeSet<Rank>,
    pub held: BTreeSet<Rank>,
    /// In the order of [`Control::ALL`].
    pub delayed: [BTreeSet<Rank>; Control::ALL.len()],
    pdb_timeout: Option<Duration>,
}

impl Ledger {
    pub fn new(settings: &Settings, jitter: Backoff) -> Self {
        Self {
            records: HashMap::new(),
            queue: Queue::new(settings.max_concurrent_removals),
            checks: NodeChecks::default(),
            holds: Holds::new(jitter),
            timers: Wheel::default(),
            due: BTreeSet::new(),
            held: BTreeSet::new(),
            delayed: Default::default(),
            pdb_timeout: settings.pdb_timeout,
        }
    }

    /// Where the time-out of `hold` counts from: it starts again when the holder lets a pod go.
    pub fn start_of(&self, hold: &Hold) -> Moment {
        let release = self.holds.last_release(&hold.holder);
        release.map_or(hold.since, |release| release.max(hold.since))
    }

    /// When `hold` runs out, as things stand; `None` if holds never do.
    pub fn end_of(&self, hold: &Hold) -> Option<Moment> {
        Some(self.start_of(hold) + self.pdb_timeout?)
    }

    /// The pods that are due, in no particular order but the same one each time.
    pub fn uids(&self) -> Vec<Uid> {
        let tallies = [&self.due, &self.held].into_iter().chain(&self.delayed);
        tallies.flatten().map(|(_, uid)| uid.clone()).collect()
    }

    pub fn first_delayed_by(&self, control: Control) -> Option<&Rank> {
        self.delayed[control as usize].first()
    }

    pub fn get(&self, uid: &Uid) -> Option<&Removal> {
        self.records.get(uid)
    }

    pub fn put(&mut self, removal: Removal) {
        let rank = removal.rank();
        let uid = rank.1.clone();
        if removal.wanted {
            self.tally_of(&removal).insert(rank.clone());
        }
        match removal.phase {
            Phase::Queued(lane) => self.queue.insert(lane, rank),
            Phase::AwaitingNode(_) => {
                self.checks.of(&removal.due.pod.node).waiting.insert(uid.clone());
            }
            Phase::InFlight | Phase::Delayed { .. } => {}
            Phase::Resting(until) => self.timers.set(uid.clone(), until),
            Phase::Parked => {
                if let Some(parked) = self.parked_with(&removal) {
                    parked.insert(rank);
                }
                // The announced end, which is never after the real one: if that has moved, say so
                // then.
                if let Some((_, Some(end))) = removal.hold().and_then(|hold| hold.told.as_ref()) {
                    self.timers.set(uid.clone(), *end);
                }
            }
        }
        self.records.insert(uid, removal);
    }

    pub fn take(&mut self, uid: &Uid) -> Option<Removal> {
        let removal = self.records.remove(uid)?;
        let rank = removal.rank();
        self.tally_of(&removal).remove(&rank);
        match removal.phase {
            Phase::Queued(lane) => self.queue.remove(lane, &rank),
            Phase::AwaitingNode(_) => {
                if let Some(check) = self.checks.get(&removal.due.pod.node) {
                    check.waiting.remove(uid);
                }
            }
            Phase::InFlight | Phase::Delayed { .. } => {}
            Phase::Resting(_) => self.timers.cancel(uid),
            Phase::Parked => {
                if let Some(parked) = self.parked_with(&removal) {
                    parked.remove(&rank);
                }
                self.timers.cancel(uid);
            }
        }
        Some(removal)
    }

    fn tally_of(&mut self, removal: &Removal) -> &mut BTreeSet<Rank> {
        match removal.control() {
            Some(control) => &mut self.delayed[control as usize],
            None if removal.is_held() => &mut self.held,
            None => &mut self.due,
        }
    }

    fn parked_with(&mut self, removal: &Removal) -> Option<&mut BTreeSet<Rank>> {
        self.holds.parked(&removal.hold()?.holder)
    }
}
