//! Whether the watches are delivering.

use std::time::Duration;

use super::WatchKind;
use crate::model::Moment;

/// Each watch is renewed this often, so that even a quiet cluster is heard from.
pub const WATCH_RENEWAL: Duration = Duration::from_secs(10);

/// A watch that has missed two renewals is taken for lost.
const SILENCE: Duration = WATCH_RENEWAL.saturating_mul(2);

/// When each watch last gave a sign of life; `None` while it is down.
#[derive(Default)]
pub struct Liveness {
    nodes: Option<Moment>,
    pods: Option<Moment>,
}

impl Liveness {
    pub fn heard(&mut self, kind: WatchKind, now: Moment) {
        *self.of(kind) = Some(now);
    }

    pub fn lost(&mut self, kind: WatchKind) {
        *self.of(kind) = None;
    }

    /// Whether both watches are up.
    pub fn is_live(&self, now: Moment) -> bool {
        [self.nodes, self.pods]
            .into_iter()
            .all(|heard| heard.is_some_and(|at| now.since(at) <= SILENCE))
    }

    fn of(&mut self, kind: WatchKind) -> &mut Option<Moment> {
        match kind {
            WatchKind::Nodes => &mut self.nodes,
            WatchKind::Pods => &mut self.pods,
        }
    }
}
