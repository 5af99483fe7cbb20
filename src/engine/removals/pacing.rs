//! Gives the probes and the retries their turns.

use super::{
    QueueKey, Removals,
    retries::Retry,
    state::{CallState, Removal, State},
};
use crate::{engine::priority::Class, model::Moment};

/// A retry that succeeds sends this many more at once, so that a recovery takes moments.
const FOLLOWERS: usize = 2;

impl Removals {
    /// Puts the probes that are due in line, and sends what has its turn.
    pub(super) fn pace_retries(&mut self, now: Moment) {
        for (line, blocker) in self.ledger.groups.due_probes(now) {
            self.ledger.retries.planned.insert(line, now, Retry::Probe(blocker));
        }
        for class in Class::ALL {
            while let Some(retry) = self.ledger.retries[class].pop(now) {
                let calls = self.send_retry(retry, now);
                self.ledger.retries[class].charge(calls, now);
            }
        }
    }

    /// The pod has left. If it had to wait for a turn, what kept the others may be over too.
    pub(super) fn send_followers(&mut self, removal: &Removal, now: Moment) {
        let mut wanted = if removal.was_paced { FOLLOWERS } else { 0 };
        while wanted > 0
            && let Some(retry) =
                self.ledger.retries[removal.due.class()].pop_near(&removal.due.pod.namespace)
        {
            // A probe finds nobody to send if all of its group are out asking.
            wanted -= usize::from(self.send_retry(retry, now) > 0);
        }
    }

    /// Puts the pod in line for a slot, and returns how many calls on it that may take.
    fn send_retry(&mut self, retry: Retry, now: Moment) -> u32 {
        let uid = match retry {
            Retry::Probe(blocker) => self.ledger.groups.begin_probe(blocker, now),
            Retry::Pod(uid) => Some(uid),
        };
        let (queue_key, mut calls) = (QueueKey::retry(now), 0);
        if let Some(uid) = uid {
            self.change(&uid, now, |_, removal, state| {
                (removal.was_paced, calls) = (true, state.calls_of_retry());
                Some(match state {
                    State::Held(refused) => State::evicting(Some(refused), queue_key),
                    paced => paced.at(CallState::Queued(queue_key)),
                })
            });
        }
        calls
    }
}
