//! The order in which due pods get the slots for API calls.
//!
//! Dead nodes go first, with pods at a rule's `deadline`, whose machine is about to die too.
//! Within a lane pods go in the order in which they got in line, node by node,
//! so that one read of a node serves many. A namespace whose calls are slow, or that has most of the
//! slots, lets the others by.

use std::{
    collections::{BTreeSet, HashMap},
    num::NonZeroUsize,
    sync::Arc,
};

use super::slots::{Share, Slots};
use crate::{
    engine::countdowns::DuePod,
    model::{Moment, NodeName, Uid},
};

/// A pod's due time, with what breaks a tie.
pub type Rank = (Moment, Uid);

/// When and how a pod got in line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    kind: Entry,
    pub since: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Entry {
    /// It goes straight on from the attempt's last call.
    Continued,
    First,
    Retry,
}

impl QueueKey {
    pub fn first(since: Moment) -> Self {
        Self { kind: Entry::First, since }
    }

    pub fn retry(since: Moment) -> Self {
        Self { kind: Entry::Retry, since }
    }

    pub fn continued(self) -> Self {
        Self { kind: Entry::Continued, ..self }
    }

    pub fn lane(self, due: &DuePod) -> Lane {
        Lane { failover: due.is_urgent(), retry: self.kind == Entry::Retry }
    }
}

/// Retries go after first attempts and get at most half the slots, so they cannot delay those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    /// Its pods are on dead nodes, or at a rule's `deadline`.
    pub failover: bool,
    pub retry: bool,
}

impl Lane {
    /// The most urgent comes first.
    pub const ALL: [Self; 4] = [
        Self { failover: true, retry: false },
        Self { failover: true, retry: true },
        Self { failover: false, retry: false },
        Self { failover: false, retry: true },
    ];

    pub fn index(self) -> usize {
        2 * usize::from(!self.failover) + usize::from(self.retry)
    }
}

type Place = (QueueKey, NodeName, Rank);

/// The pods that are ready for their next call.
pub struct Queue {
    lines: [Line; Lane::ALL.len()],
    pub slots: Slots,
}

#[derive(Default)]
struct Line {
    namespaces: HashMap<Arc<str>, BTreeSet<Place>>,
    /// The first of each namespace.
    heads: BTreeSet<(Place, Arc<str>)>,
}

/// The pod that a lane would send next.
struct Head<'a> {
    place: &'a Place,
    namespace: &'a Arc<str>,
    /// Set if its namespace has to let others by. The lower goes first.
    gives_way: Option<Share>,
}

impl Queue {
    pub fn new(slots: NonZeroUsize) -> Self {
        Self { lines: Default::default(), slots: Slots::new(slots.get()) }
    }

    pub fn insert(&mut self, due: &DuePod, queue_key: QueueKey) {
        self.edit(due, queue_key, BTreeSet::insert);
    }

    pub fn remove(&mut self, due: &DuePod, queue_key: QueueKey) {
        self.edit(due, queue_key, |places, place| places.remove(&place));
    }

    /// The pod whose turn it is, if there is a slot for it.
    pub fn next(&self) -> Option<(QueueKey, Uid)> {
        if self.slots.are_all_taken() {
            return None;
        }
        let has_had_enough = |head: &Head| {
            self.slots.is_slow(true, head.namespace) && self.slots.slow_failovers().is_ge()
        };
        let head = match self.next_of(true) {
            Some(failover) if !has_had_enough(&failover) => failover,
            failover => self.next_of(false).or(failover)?,
        };
        let (queue_key, _, (_, uid)) = head.place;
        Some((*queue_key, uid.clone()))
    }

    /// The pod whose slow call should give up its slot to a pod in line, if there is one.
    pub fn poll_abandoned(&mut self) -> Option<Uid> {
        if !self.slots.may_abandon() {
            return None;
        }
        let victim = self.slots.superseded().or_else(|| {
            let victim_for = |lane| self.slots.victim_for(lane, self.head(lane)?.namespace);
            Lane::ALL.into_iter().find_map(victim_for)
        })?;
        self.slots.abandon(&victim);
        Some(victim)
    }

    /// Whether first attempts are waiting for a slot.
    pub fn has_backlog(&self) -> bool {
        Lane::ALL.iter().any(|lane| !lane.retry && !self.lines[lane.index()].heads.is_empty())
    }

    /// When the failover got in line that is first there, or has a call with a time limit in flight.
    pub fn oldest_failover(&self) -> Moment {
        let line = &self.lines[Lane { failover: true, retry: false }.index()];
        let mut queue_keys = line.heads.iter().map(|((queue_key, ..), _)| queue_key);
        let firsts = [queue_keys.next(), queue_keys.find(|it| it.kind == Entry::First)];
        let in_line = firsts.into_iter().flatten().map(|it| it.since);
        self.slots.hurried_since().chain(in_line).min().unwrap_or(Moment::NEVER)
    }

    fn next_of(&self, failover: bool) -> Option<Head<'_>> {
        let [first, retry] = [false, true].map(|retry| Lane { failover, retry });
        let next_retry = || self.slots.has_room_in(retry).then(|| self.head(retry))?;
        match self.head(first) {
            None => next_retry(),
            Some(_) if !self.slots.has_room_in(first) => None,
            Some(head) if head.gives_way.is_none() => Some(head),
            Some(head) => next_retry()
                .filter(|it| it.namespace != head.namespace && it.gives_way < head.gives_way)
                .or(Some(head)),
        }
    }

    fn head(&self, lane: Lane) -> Option<Head<'_>> {
        let mut best: Option<Head> = None;
        for (place, namespace) in &self.lines[lane.index()].heads {
            let continued = place.0.kind == Entry::Continued;
            let gives_way = self.slots.overuse(lane, namespace, continued);
            let head = Head { place, namespace, gives_way };
            if gives_way.is_none() {
                return Some(head);
            }
            best = best.filter(|it| it.gives_way <= gives_way).or(Some(head));
        }
        best
    }

    fn edit(
        &mut self,
        due: &DuePod,
        queue_key: QueueKey,
        edit: fn(&mut BTreeSet<Place>, Place) -> bool,
    ) {
        let Line { namespaces, heads } = &mut self.lines[queue_key.lane(due).index()];
        let namespace = &due.pod.namespace;
        let places = namespaces.entry(namespace.clone()).or_default();
        let before = places.first().cloned();
        edit(places, (queue_key, due.pod.node.clone(), due.rank()));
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
