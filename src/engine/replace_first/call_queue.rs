//! The order in which groups get the slots for calls: namespaces take turns, and none has them all.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
};

use crate::model::Uid;

const MOST: usize = 16;
const MOST_IN_NAMESPACE: usize = 12;

/// Writes go before reads, whose freshness they depend on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    PodCall,
    ReadWorkload,
}

#[derive(Default)]
pub struct CallQueue {
    /// For each [`Need`], the groups of each namespace.
    waiting: BTreeMap<Need, BTreeMap<Arc<str>, BTreeSet<Uid>>>,
    last_served: Arc<str>,
    in_flight: HashMap<Arc<str>, usize>,
}

impl CallQueue {
    pub fn join(&mut self, need: Need, namespace: &Arc<str>, group: &Uid) {
        self.waiting
            .entry(need)
            .or_default()
            .entry(namespace.clone())
            .or_default()
            .insert(group.clone());
    }

    /// A standby takes no turns, so its line would only grow.
    pub fn leave(&mut self, namespace: &Arc<str>, group: &Uid) {
        for waiting in self.waiting.values_mut() {
            if waiting.get_mut(namespace).is_some_and(|it| it.remove(group) && it.is_empty()) {
                waiting.remove(namespace);
            }
        }
    }

    /// The group whose turn it is, if there is a slot for it. It may no longer need one.
    pub fn next(&mut self) -> Option<Uid> {
        if self.in_flight.values().sum::<usize>() >= MOST {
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
    }

    pub fn ended(&mut self, namespace: &Arc<str>) {
        if let Some(calls) = self.in_flight.get_mut(namespace) {
            *calls -= 1;
        }
        self.in_flight.retain(|_, calls| *calls > 0);
    }
}
