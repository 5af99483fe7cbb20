//! The order in which groups get the slots for calls: namespaces take turns, and none has them all.
//!
//! A 429 takes slots away, as it does from the removals.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
};

use crate::{
    engine::{Answer, FailureKind, throttle::Throttle},
    model::{Moment, WorkloadKey},
};

const MOST: usize = 16;
const MOST_IN_NAMESPACE: usize = 12;

/// Writes go before reads, whose freshness they depend on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    PodCall,
    ReadWorkload,
}

pub struct CallQueue {
    /// For each [`Need`], the groups of each namespace.
    waiting: BTreeMap<Need, BTreeMap<Arc<str>, BTreeSet<WorkloadKey>>>,
    last_served: Arc<str>,
    in_flight: HashMap<Arc<str>, usize>,
    pub throttle: Throttle,
}

impl Default for CallQueue {
    fn default() -> Self {
        let (waiting, last_served, in_flight) = Default::default();
        Self { waiting, last_served, in_flight, throttle: Throttle::new(MOST) }
    }
}

impl CallQueue {
    pub fn join(&mut self, need: Need, group: &WorkloadKey) {
        let namespace = &group.namespace;
        self.waiting
            .entry(need)
            .or_default()
            .entry(namespace.clone())
            .or_default()
            .insert(group.clone());
    }

    /// A standby takes no turns, so its line would only grow.
    pub fn leave(&mut self, group: &WorkloadKey) {
        let namespace = &group.namespace;
        for waiting in self.waiting.values_mut() {
            if waiting.get_mut(namespace).is_some_and(|it| it.remove(group) && it.is_empty()) {
                waiting.remove(namespace);
            }
        }
    }

    /// The group whose turn it is, if there is a slot for it. It may no longer need one.
    pub fn next(&mut self) -> Option<WorkloadKey> {
        if !self.throttle.has_room() {
            return None;
        }
        let has_room =
            |it: &&Arc<str>| self.in_flight.get(*it).is_none_or(|&it| it < MOST_IN_NAMESPACE);
        let (waiting, namespace) = self.waiting.values_mut().find_map(|waiting| {
            let later = waiting.range::<Arc<str>, _>((Excluded(&self.last_served), Unbounded));
            let namespace = later.map(|it| it.0).chain(waiting.keys()).find(has_room)?.clone();
            Some((waiting, namespace))
        })?;
        let groups = waiting.get_mut(&namespace)?;
        let group = groups.pop_first();
        if groups.is_empty() {
            waiting.remove(&namespace);
        }
        self.last_served = namespace;
        group
    }

    pub fn sent(&mut self, namespace: &Arc<str>) {
        *self.in_flight.entry(namespace.clone()).or_default() += 1;
        self.throttle.sent();
    }

    pub fn ended(&mut self, namespace: &Arc<str>, answer: &Answer, now: Moment) {
        self.throttle.ended();
        match answer {
            Answer::Failed(failure) if failure.kind == FailureKind::Overloaded => {
                self.throttle.overloaded(failure.retry_after, now);
            }
            Answer::Failed(failure) if failure.kind != FailureKind::Denied => {}
            _ => self.throttle.answered(),
        }
        if let Some(calls) = self.in_flight.get_mut(namespace) {
            *calls -= 1;
        }
        self.in_flight.retain(|_, calls| *calls > 0);
    }
}
