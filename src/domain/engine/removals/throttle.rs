//! Makes fewer calls while the API server says that it is overloaded.

use std::time::Duration;

use crate::domain::model::Moment;

/// The pause when a 429 names none. It is what the API server asks for.
const PAUSE: Duration = Duration::from_secs(1);

/// How many calls may be in flight: halved by a 429, and raised by one for each round without.
pub struct Throttle {
    most: usize,
    window: usize,
    /// The replies since `window` last changed.
    replies: usize,
    /// Set when even one call at a time was too many.
    paused_until: Option<Moment>,
}

impl Throttle {
    pub fn new(most: usize) -> Self {
        Self { most, window: most, replies: 0, paused_until: None }
    }

    pub fn has_room(&self, in_flight: usize) -> bool {
        self.paused_until.is_none() && in_flight < self.window
    }

    /// A call got a 429, and `in_flight` others are still unanswered.
    pub fn overloaded(&mut self, in_flight: usize, retry_after: Option<Duration>, now: Moment) {
        self.replies = 0;
        if in_flight >= self.window {
            // It was sent under a wider window, which has been answered for.
        } else if self.window > 1 {
            self.window /= 2;
        } else {
            self.paused_until = Some(now + retry_after.unwrap_or(PAUSE));
        }
    }

    /// A call got any other reply.
    pub fn answered(&mut self) {
        self.replies += 1;
        if self.replies >= self.window {
            (self.window, self.replies) = (self.most.min(self.window + 1), 0);
        }
    }

    pub fn advance(&mut self, now: Moment) {
        self.paused_until.take_if(|until| *until <= now);
    }

    pub fn next_wake(&self) -> Moment {
        self.paused_until.unwrap_or(Moment::NEVER)
    }
}
