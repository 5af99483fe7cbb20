//! Whether the watches are delivering.

use std::time::Duration;

use super::Feed;
use crate::domain::model::Moment;

/// Each watch is renewed this often, so that even a quiet cluster is heard from.
pub const WATCH_RENEWAL: Duration = Duration::from_secs(10);

/// A watch that has missed two renewals is taken for lost.
const SILENCE: Duration = WATCH_RENEWAL.saturating_mul(2);

/// When each watch last gave a sign of life; `None` while it is down.
#[derive(Default)]
pub struct Freshness {
    nodes: Option<Moment>,
    pods: Option<Moment>,
}

impl Freshness {
    pub fn heard(&mut self, feed: Feed, now: Moment) {
        *self.of(feed) = Some(now);
    }

    pub fn lost(&mut self, feed: Feed) {
        *self.of(feed) = None;
    }

    /// Whether both watches are up.
    pub fn is_live(&self, now: Moment) -> bool {
        [self.nodes, self.pods]
            .into_iter()
            .all(|heard| heard.is_some_and(|at| now.since(at) <= SILENCE))
    }

    fn of(&mut self, feed: Feed) -> &mut Option<Moment> {
        match feed {
            Feed::Nodes => &mut self.nodes,
            Feed::Pods => &mut self.pods,
        }
    }
}
