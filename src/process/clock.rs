//! The real clocks, which the engine is told about and never reads.

use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};

use crate::model::{Moment, Now, Timestamp};

/// How far the wall clock may run ahead before it counts as having been set.
const DRIFT: TimeDelta = TimeDelta::milliseconds(500);

/// Reads [`Moment`]s off the monotonic clock.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    started: Instant,
    /// What the wall clock showed at [`Moment::START`], or a little less.
    wall_at_start: Timestamp,
}

impl Clock {
    /// A clock whose [`Moment::START`] is now.
    pub fn start() -> Self {
        Self { wall_at_start: Utc::now(), started: Instant::now() }
    }

    pub fn moment(self) -> Moment {
        Moment::START + self.started.elapsed()
    }

    /// The wall time is worked out from the moment, so that one deadline is always told as the same
    /// time. Two clocks cannot be read at once, and their difference would vary with each reading.
    pub fn now(&mut self) -> Now {
        let before = self.started.elapsed();
        let wall = Utc::now();
        self.reading(before, wall, self.started.elapsed())
    }

    /// `wall` was read between `before` and `after`. It counts only if it shows that the clock was set.
    fn reading(&mut self, before: Duration, wall: Timestamp, after: Duration) -> Now {
        let (earliest, latest) = (wall - after, wall - before);
        if self.wall_at_start > latest || self.wall_at_start < earliest - DRIFT {
            self.wall_at_start = earliest;
        }
        let moment = Moment::START + after;
        Now { moment, wall: self.wall_at_start + moment.since(Moment::START) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_told_as_one_time_however_the_readings_fall_until_the_clock_is_set() {
        let (micros, start) = (Duration::from_micros, Timestamp::UNIX_EPOCH);
        let mut clock = Clock { wall_at_start: start, started: Instant::now() };
        let deadline = Moment::START + Duration::from_secs(600);
        let mut told = |before, wall, after| {
            let now = clock.reading(micros(before), start + micros(wall), micros(after));
            (now.wall_at(deadline).unwrap() - start).num_microseconds().unwrap()
        };
        assert_eq!(told(1_999, 1_999, 2_001), 600_000_000);
        // The thread is put aside between two of the readings.
        assert_eq!(told(5_000, 5_000, 2_000_000), 600_000_000);
        assert_eq!(told(3_000_000, 5_000_000, 5_000_000), 600_000_000);
        // The clock is set ahead, and then back.
        assert_eq!(told(6_000_000, 16_000_000, 6_000_000), 610_000_000);
        assert_eq!(told(7_000_000, 16_900_000, 7_000_000), 609_900_000);
    }
}
