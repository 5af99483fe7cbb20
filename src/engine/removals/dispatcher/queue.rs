//! The order in which due pods get the slots for API calls.
//!
//! There is a line for each [`CallPriority`]. Within one, pods go in the order in which they got in line,
//! node by node, so that one read of a node serves many. A namespace whose calls are slow, or that has
//! three quarters of the slots, lets the others by. While no other wants one, it can have them all.
//!
//! Urgent removals go before planned ones, and first attempts before retries.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::slots::{Share, Slots};
use crate::{
    engine::{
        countdowns::{DuePod, Rank},
        priority::{ByClass, CallPriority, Class, QueueKey},
    },
    model::{Moment, NodeName, Uid},
};

type Place = (QueueKey, NodeName, Rank);

#[derive(Default)]
pub struct Queue {
    first_attempts: ByClass<Line>,
    retries: ByClass<Line>,
}

#[derive(Default)]
struct Line {
    namespaces: HashMap<Arc<str>, BTreeSet<Place>>,
    /// The first of each namespace.
    heads: BTreeSet<(Place, Arc<str>)>,
}

/// The pod that a line would send next.
pub struct Head<'a> {
    pub key: QueueKey,
    pub uid: &'a Uid,
    pub namespace: &'a Arc<str>,
    /// Set if its namespace has to let others by. The lower goes first.
    pub gives_way: Option<Share>,
}

impl Queue {
    pub fn insert(&mut self, due: &DuePod, key: QueueKey) {
        self.edit(due, key, BTreeSet::insert);
    }

    pub fn remove(&mut self, due: &DuePod, key: QueueKey) {
        self.edit(due, key, |places, place| places.remove(&place));
    }

    pub fn has_first_attempts(&self) -> bool {
        Class::ALL.into_iter().any(|class| !self.first_attempts[class].heads.is_empty())
    }

    /// When the urgent pods got in line that are first to go on with an attempt, and to begin one.
    pub fn first_urgent_since(&self) -> impl Iterator<Item = Moment> {
        let mut keys = self.first_attempts.urgent.heads.iter().map(|((key, ..), _)| key);
        let firsts = [keys.next(), keys.find(|it| it.is_first())];
        firsts.into_iter().flatten().map(|it| it.since)
    }

    /// The first pod whose namespace need not give way, or else that of the one with the least share.
    pub fn head(&self, priority: CallPriority, slots: &Slots) -> Option<Head<'_>> {
        let lines = if priority.is_retry { &self.retries } else { &self.first_attempts };
        let mut best: Option<Head> = None;
        for ((key, _, (_, uid)), namespace) in &lines[priority.class].heads {
            let continued = key.is_continued();
            let gives_way = slots.overuse(priority, namespace, continued);
            let head = Head { key: *key, uid, namespace, gives_way };
            if gives_way.is_none() {
                return Some(head);
            }
            best = best.filter(|it| it.gives_way <= gives_way).or(Some(head));
        }
        best
    }

    fn edit(&mut self, due: &DuePod, key: QueueKey, edit: fn(&mut BTreeSet<Place>, Place) -> bool) {
        let priority = key.priority(due.class());
        let lines = if priority.is_retry { &mut self.retries } else { &mut self.first_attempts };
        let Line { namespaces, heads } = &mut lines[priority.class];
        let namespace = &due.pod.namespace;
        let places = namespaces.entry(namespace.clone()).or_default();
        let before = places.first().cloned();
        edit(places, (key, due.pod.node.clone(), due.rank()));
        if places.first() != before.as_ref() {
            if let Some(before) = before {
                heads.remove(&(before, namespace.clone()));
            }
            heads.extend(places.first().map(|first| (first.clone(), namespace.clone())));
        }
        if places.is_empty() {
            namespaces.remove(namespace);
        }
    }
}
