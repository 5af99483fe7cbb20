//! Spaces turns evenly.

use std::time::Duration;

use crate::model::Moment;

/// A turn that is taken this little late does not push back the next, or a high rate would fall
/// short.
const LATENESS: Duration = Duration::from_millis(5);

/// Gives one turn for each `interval`.
pub struct Pacer {
    interval: Duration,
    /// Turns that nobody takes are kept for this long.
    burst: Duration,
    /// When the next turn is, from [`Moment::START`], if none were kept. It is finer than a `Moment`,
    /// for high rates.
    next: Duration,
}

impl Pacer {
    /// One that saves no turns up.
    pub fn new(interval: Duration) -> Self {
        Self::saving_up(interval, Duration::ZERO)
    }

    pub fn saving_up(interval: Duration, burst: Duration) -> Self {
        Self { interval, burst, next: Duration::ZERO }
    }

    pub fn next_turn(&self) -> Moment {
        // A `Moment` would round it down, and the turn would come early.
        Moment::START + self.next.saturating_add(Duration::from_nanos(999_999)) - self.burst
    }

    /// Takes a turn, if it is time for one.
    pub fn try_take(&mut self, now: Moment) -> bool {
        let free = self.next_turn() <= now;
        if free {
            self.take(now);
        }
        free
    }

    /// Takes the next turn, even if that is ahead of time.
    pub fn take(&mut self, now: Moment) {
        let now = now.since(Moment::START);
        let punctual = !self.next.is_zero() && now <= self.next.saturating_add(LATENESS);
        self.next = if punctual { self.next } else { now }.saturating_add(self.interval);
    }

    /// Gives back the turn that was taken at `taken`, unless another has been taken since.
    pub fn refund(&mut self, taken: Moment) {
        if self.next_turn() <= taken + self.interval + Duration::from_millis(1) {
            self.next = self.next.saturating_sub(self.interval);
        }
    }
}
