//! The order in which due pods get the slots for API calls.

use std::{collections::BTreeSet, num::NonZeroUsize};

use super::throttle::Throttle;
use crate::domain::{
    engine::Failure,
    model::{Moment, Uid},
};

/// A pod's place in line: earliest deadline first.
pub type Rank = (Moment, Uid);

/// Retries go after first attempts and get at most half the slots, so they cannot delay those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    First,
    Retry,
}

/// The pods that are ready for their next call, and the calls in flight.
pub struct Queue {
    slots: usize,
    first: Line,
    retry: Line,
}

struct Line {
    waiting: BTreeSet<Rank>,
    in_flight: usize,
    /// Each lane has its own, so that a 429 to a retry does not delay a first attempt.
    throttle: Throttle,
}

impl Line {
    fn new(slots: usize) -> Self {
        Self { waiting: BTreeSet::new(), in_flight: 0, throttle: Throttle::new(slots) }
    }

    fn next(&self) -> Option<Uid> {
        let (_, uid) = self.waiting.first()?;
        self.throttle.has_room(self.in_flight).then(|| uid.clone())
    }
}

impl Queue {
    pub fn new(slots: NonZeroUsize) -> Self {
        let slots = slots.get();
        Self { slots, first: Line::new(slots), retry: Line::new(slots.div_ceil(2)) }
    }

    pub fn insert(&mut self, lane: Lane, rank: Rank) {
        self.line(lane).waiting.insert(rank);
    }

    pub fn remove(&mut self, lane: Lane, rank: &Rank) {
        self.line(lane).waiting.remove(rank);
    }

    /// The pod whose turn it is, if there is a slot for it.
    pub fn next(&self) -> Option<(Lane, Uid)> {
        if self.first.in_flight + self.retry.in_flight >= self.slots {
            return None;
        }
        if self.has_backlog() {
            Some((Lane::First, self.first.next()?))
        } else {
            Some((Lane::Retry, self.retry.next()?))
        }
    }

    pub fn take_slot(&mut self, lane: Lane) {
        self.line(lane).in_flight += 1;
    }

    /// A call has ended, in `failure` or in an answer.
    pub fn free_slot(&mut self, lane: Lane, failure: Option<&Failure>, now: Moment) {
        let Line { in_flight, throttle, .. } = self.line(lane);
        *in_flight -= 1;
        match failure {
            Some(&Failure::Transient { throttled: true, retry_after, .. }) => {
                throttle.overloaded(*in_flight, retry_after, now);
            }
            _ => throttle.answered(),
        }
    }

    /// Ends the pauses that a 429 began.
    pub fn advance(&mut self, now: Moment) {
        self.first.throttle.advance(now);
        self.retry.throttle.advance(now);
    }

    pub fn next_wake(&self) -> Moment {
        self.first.throttle.next_wake().min(self.retry.throttle.next_wake())
    }

    /// Whether first attempts are waiting for a slot.
    pub fn has_backlog(&self) -> bool {
        !self.first.waiting.is_empty()
    }

    fn line(&mut self, lane: Lane) -> &mut Line {
        match lane {
            Lane::First => &mut self.first,
            Lane::Retry => &mut self.retry,
        }
    }
}
