//! Paces all that is asked again: the probes of refused pods, and the retries after a failure.
//!
//! Each takes turns from one pacer, so calls that get nowhere have a bounded rate, however many
//! pods make them. The lines take turns too, so that a crowd in one does not starve another.
//! Urgent and planned removals each have their twenty turns a second. Namespaces take turns, and a pod's first
//! retry does not wait behind later ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
    time::Duration,
};

use super::blocker::Blocker;
use crate::{
    engine::pacer::Pacer,
    model::{Moment, Uid},
};

/// Twenty turns a second. A turn pays for one call on a pod.
const TURN: Duration = Duration::from_millis(50);

/// Turns are saved up for this long, so that a handful of pods never wait.
const BURST: Duration = Duration::from_secs(1);

/// What waits for a turn.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Retry {
    /// The group's first pod is offered for eviction again.
    Probe(Blocker),
    Pod(Uid),
}

/// Each namespace has a line of each kind.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RetryLine {
    pub namespace: Arc<str>,
    pub kind: RetryKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RetryKind {
    /// The pod has had no turn yet, so its failure may well be a passing one.
    FirstRetries,
    /// The last offer before a delete.
    TimeOuts,
    Probes,
    LaterRetries,
}

pub struct Retries {
    /// Each in the order of arrival. None is empty.
    lines: BTreeMap<RetryLine, BTreeSet<(Moment, Retry)>>,
    last_served: Option<RetryLine>,
    pacer: Pacer,
}

impl Default for Retries {
    fn default() -> Self {
        Self { lines: BTreeMap::new(), last_served: None, pacer: Pacer::saving_up(TURN, BURST) }
    }
}

impl Retries {
    pub fn insert(&mut self, line: RetryLine, since: Moment, retry: Retry) {
        self.lines.entry(line).or_default().insert((since, retry));
    }

    pub fn remove(&mut self, line: &RetryLine, since: Moment, retry: Retry) {
        if let Some(waiting) = self.lines.get_mut(line) {
            waiting.remove(&(since, retry));
            if waiting.is_empty() {
                self.lines.remove(line);
            }
        }
    }

    /// The retry whose turn has come. The caller then pays with [`Self::charge`].
    pub fn pop(&mut self, now: Moment) -> Option<Retry> {
        if now < self.pacer.next_turn() {
            return None;
        }
        let line = self.next_line()?;
        self.last_served = Some(line.clone());
        self.pop_from(&line)
    }

    /// A retry that is to go without a turn: one of `namespace`, if any of those waits.
    pub fn pop_near(&mut self, namespace: &Arc<str>) -> Option<Retry> {
        let first = RetryLine { namespace: namespace.clone(), kind: RetryKind::FirstRetries };
        let own = self.lines.range(first..).next().filter(|(it, _)| it.namespace == *namespace);
        let line = own.map(|(line, _)| line.clone()).or_else(|| self.next_line())?;
        self.pop_from(&line)
    }

    pub fn charge(&mut self, calls: u32, now: Moment) {
        for _ in 0..calls {
            self.pacer.take(now);
        }
    }

    pub fn next_wake(&self) -> Moment {
        if self.lines.is_empty() { Moment::NEVER } else { self.pacer.next_turn() }
    }

    fn next_line(&self) -> Option<RetryLine> {
        let after = self.last_served.as_ref().map_or(Unbounded, Excluded);
        let next = self.lines.range((after, Unbounded)).next();
        next.or(self.lines.first_key_value()).map(|(line, _)| line.clone())
    }

    fn pop_from(&mut self, line: &RetryLine) -> Option<Retry> {
        let (since, retry) = self.lines.get(line)?.first()?.clone();
        self.remove(line, since, retry.clone());
        Some(retry)
    }
}
