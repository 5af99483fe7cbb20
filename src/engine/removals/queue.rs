//! The order in which due pods get the slots for API calls.

use std::{collections::BTreeSet, num::NonZeroUsize};

use crate::model::{Moment, Uid};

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

#[derive(Default)]
struct Line {
    waiting: BTreeSet<Rank>,
    in_flight: usize,
}

impl Queue {
    pub fn new(slots: NonZeroUsize) -> Self {
        Self { slots: slots.get(), first: Line::default(), retry: Line::default() }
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
        if let Some((_, uid)) = self.first.waiting.first() {
            return Some((Lane::First, uid.clone()));
        }
        let (_, uid) = self.retry.waiting.first()?;
        (self.retry.in_flight < self.slots.div_ceil(2)).then(|| (Lane::Retry, uid.clone()))
    }

    pub fn take_slot(&mut self, lane: Lane) {
        self.line(lane).in_flight += 1;
    }

    pub fn free_slot(&mut self, lane: Lane) {
        self.line(lane).in_flight -= 1;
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
