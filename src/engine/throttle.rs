//! Makes fewer calls while the API server is overloaded.
//!
//! A 429 that is not a PDB's halves the number of calls in flight. So does a node read that times out, and so
//! do time-outs in several namespaces. Each round of calls that are answered raises the number by one. If even
//! one call at a time gets a 429, calls pause for its `Retry-After`. Urgent and planned removals are slowed
//! apart, and a 429 to a retry slows only retries.

use std::{collections::VecDeque, iter, sync::Arc, time::Duration};

use crate::{engine::priority::CallPriority, model::Moment};

/// The pause when a 429 names none. It is what the API server asks for.
const PAUSE: Duration = Duration::from_secs(1);

/// Time-outs in this many namespaces, within this long, are no one tenant's doing.
const SEVERAL: usize = 3;
const TOGETHER: Duration = Duration::from_secs(10);

/// How many calls may be in flight: halved by overload, and raised by one for each round without.
pub struct Throttle {
    most: usize,
    window: usize,
    in_flight: usize,
    /// The answers since `window` last changed.
    answers: usize,
    /// Counts down the calls that were in flight when it last narrowed, and is 0 after them.
    earlier: usize,
    /// Set when even one call at a time was too many.
    paused_until: Option<Moment>,
}

impl Throttle {
    pub fn new(most: usize) -> Self {
        Self { most, window: most, in_flight: 0, answers: 0, earlier: 0, paused_until: None }
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub fn window(&self) -> usize {
        self.window
    }

    pub fn has_room(&self) -> bool {
        self.paused_until.is_none() && self.in_flight < self.window
    }

    pub fn sent(&mut self) {
        self.in_flight += 1;
    }

    pub fn ended(&mut self) {
        self.in_flight -= 1;
        self.earlier = self.earlier.saturating_sub(1);
    }

    /// The call that ended got a 429.
    pub fn overloaded(&mut self, retry_after: Option<Duration>, now: Moment) {
        if self.window == 1 && self.in_flight == 0 {
            self.paused_until = Some(now + retry_after.unwrap_or(PAUSE));
        }
        self.narrow();
    }

    pub fn narrow(&mut self) {
        self.answers = 0;
        // Otherwise the call was sent under a wider window, which has been answered for.
        if self.earlier == 0 {
            (self.window, self.earlier) = ((self.window / 2).max(1), self.in_flight + 1);
        }
    }

    /// The call that ended got an answer: no error of the server's, and no silence.
    pub fn answered(&mut self) {
        self.answers += 1;
        if self.answers >= self.window {
            (self.window, self.answers) = (self.most.min(self.window + 1), 0);
        }
    }

    pub fn advance(&mut self, now: Moment) {
        self.paused_until.take_if(|until| *until <= now);
    }

    pub fn next_wake(&self) -> Moment {
        self.paused_until.unwrap_or(Moment::NEVER)
    }
}

/// A retry counts in both, and a 429 to it narrows only `retries`, so as to delay no first attempt.
pub struct Throttles {
    pub all: Throttle,
    pub retries: Throttle,
}

impl Throttles {
    pub fn has_room_for_retry(&self) -> bool {
        self.retries.has_room() && self.retries.in_flight() < self.all.window().div_ceil(2)
    }

    /// Those that a call of `priority` counts in.
    pub fn each(&mut self, priority: CallPriority) -> impl Iterator<Item = &mut Throttle> {
        iter::once(&mut self.all).chain(priority.is_retry.then_some(&mut self.retries))
    }
}

/// The last few namespaces in which a call timed out, and when.
#[derive(Default)]
pub struct TimeOuts(VecDeque<(Arc<str>, Moment)>);

impl TimeOuts {
    /// Notes a time-out. One in no namespace, as of a node read, is no tenant's doing either.
    pub fn mean_overload(&mut self, namespace: Option<&Arc<str>>, now: Moment) -> bool {
        let Some(namespace) = namespace else {
            return true;
        };
        self.0.retain(|(other, at)| other != namespace && now.since(*at) <= TOGETHER);
        self.0.push_front((namespace.clone(), now));
        self.0.truncate(SEVERAL);
        self.0.len() == SEVERAL
    }
}
