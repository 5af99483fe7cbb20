//! The right to write, which lasts as long as the leadership.

use tokio::sync::watch;

use crate::{model::Moment, process::clock::Clock};

/// Says, on the monotonic clock, until when this replica may act.
#[derive(Clone)]
pub struct LeaseGuard {
    pub until: watch::Receiver<Moment>,
    pub clock: Clock,
}

impl LeaseGuard {
    /// Ends when the right to act has, which may be at once.
    pub(in crate::k8s) async fn lapsed(&self) {
        let mut until = self.until.clone();
        loop {
            let left = until.borrow_and_update().since(self.clock.moment());
            if left.is_zero() {
                return;
            }
            // The Lease can be lost before its time.
            tokio::select! {
                Ok(()) = until.changed() => {}
                () = tokio::time::sleep(left) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn losing_the_lease_ends_the_wait_at_once() {
        let (clock, until) =
            (Clock::start(), watch::Sender::new(Moment::START + Duration::from_secs(600)));
        let guard = LeaseGuard { until: until.subscribe(), clock };
        let mut lapsed = Box::pin(guard.lapsed());
        assert_eq!((&mut lapsed).now_or_never(), None);
        until.send_replace(Moment::LONG_AGO);
        assert_eq!(lapsed.now_or_never(), Some(()));
    }
}
