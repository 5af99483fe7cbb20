//! The two clocks: a monotonic one that times countdowns, and the wall clock of recorded stamps.

use std::{
    ops::{Add, Sub},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};

/// A wall-clock time recorded in an object.
pub type Timestamp = DateTime<Utc>;

/// A point on the monotonic clock, in milliseconds since the process started.
///
/// It is signed because a countdown may have begun before the process did. Arithmetic saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(i64);

impl Moment {
    /// When the process started.
    pub const START: Self = Self(0);
    /// Before every other moment.
    pub const LONG_AGO: Self = Self(i64::MIN);
    /// After every other moment.
    pub const NEVER: Self = Self(i64::MAX);

    /// The time from `earlier` to this moment; zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    /// Whole seconds from `earlier`, rounded up. `None` if this moment never comes.
    pub fn seconds_after(self, earlier: Self) -> Option<u64> {
        let span = self.since(earlier);
        (self < Self::NEVER).then(|| span.as_secs() + u64::from(span.subsec_nanos() > 0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        let millis = span.as_millis().try_into().unwrap_or(i64::MAX);
        Self(self.0.saturating_add(millis))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        let millis = span.as_millis().try_into().unwrap_or(i64::MAX);
        Self(self.0.saturating_sub(millis))
    }
}

/// The present, on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Times every countdown.
    pub moment: Moment,
    /// Only places recorded stamps, and words times for people.
    pub wall: Timestamp,
}

impl Now {
    /// The moment at which the wall clock showed `timestamp`.
    pub fn moment_of(self, timestamp: Timestamp) -> Moment {
        let age = (self.wall - timestamp).num_milliseconds();
        Moment(self.moment.0.saturating_sub(age))
    }

    /// What the wall clock will show at `moment`, unless that is beyond the calendar.
    pub fn wall_at(self, moment: Moment) -> Option<Timestamp> {
        let ahead = TimeDelta::try_milliseconds(moment.0.saturating_sub(self.moment.0))?;
        self.wall.checked_add_signed(ahead)
    }
}
