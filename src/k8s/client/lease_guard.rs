//! The right to write, which lasts as long as the leadership.

use tokio::sync::watch;

use crate::{domain::model::Moment, process::clock::Clock};

/// Says, on the monotonic clock, until when this replica may act.
#[derive(Clone)]
pub struct LeaseGuard {
    pub until: watch::Receiver<Moment>,
    pub clock: Clock,
}

impl LeaseGuard {
    /// Ends when the mandate has, which may be at once.
    pub(in crate::k8s) async fn lapsed(&self) {
        loop {
            let left = self.until.borrow().since(self.clock.moment());
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left).await;
        }
    }
}
