//! How long to wait before trying again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(200);

/// No back-off is longer, unless the server asks for more.
const LONGEST: Duration = Duration::from_secs(5);

/// A source of jittered waits. The same seed gives the same waits.
pub struct Backoff(fastrand::Rng);

impl Backoff {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Another source, seeded from this one.
    pub fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    /// The wait after this many failures in a row, and no less than the server's `Retry-After`.
    pub fn after(&mut self, failures: u32, retry_after: Option<Duration>) -> Duration {
        let doubled = FIRST.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
        let wait = doubled.min(LONGEST);
        self.between(wait / 2, wait).max(retry_after.unwrap_or_default())
    }

    /// A wait from `shortest` to `longest`.
    pub fn between(&mut self, shortest: Duration, longest: Duration) -> Duration {
        shortest + longest.saturating_sub(shortest).mul_f64(self.0.f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_are_jittered_and_at_most_five_seconds() {
        let mut backoff = Backoff::new(1);
        assert!(backoff.after(1, None) <= FIRST);
        let waits = [6, 7, 40, u32::MAX].map(|failures| backoff.after(failures, None));
        assert!(waits.iter().all(|wait| (LONGEST / 2..=LONGEST).contains(wait)));
        assert_ne!(waits[0], waits[1]);
    }

    #[test]
    fn the_server_may_ask_for_longer() {
        let asked = Duration::from_secs(12);
        assert_eq!(Backoff::new(1).after(1, Some(asked)), asked);
    }
}
