//! How it is with the calls on one pod, or the reads of one workload, and when to try again.

use std::time::Duration;

use crate::{
    engine::{Answer, Backoff, FailureKind, pacer::Pacer},
    model::Moment,
};

/// A denial lasts until someone changes a rule.
const DENIED_RETRY: Duration = Duration::from_mins(1);

/// Retries make twenty calls a second in all, as those of removals do. Each can take a read of the
/// workload, which is three calls, and a patch.
const RETRY_TURN: Duration = Duration::from_millis(200);
const BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct CallHistory {
    pub in_flight: bool,
    /// Those in a row that got nowhere, and when to make the next.
    pub failures: u32,
    pub retry_at: Option<Moment>,
    /// Why the last one failed. A conflict has no cause to tell.
    pub cause: Option<String>,
    /// It was RBAC that said no.
    pub is_forbidden: bool,
    /// It was an admission rule.
    pub is_denied: bool,
}

/// Gives each retry its time.
pub struct RetrySchedule {
    backoff: Backoff,
    pacer: Pacer,
}

impl RetrySchedule {
    pub fn new(backoff: Backoff) -> Self {
        Self { backoff, pacer: Pacer::saving_up(RETRY_TURN, BURST) }
    }
}

impl CallHistory {
    pub fn may_send(&self, now: Moment) -> bool {
        !self.in_flight && self.retry_at.is_none_or(|it| it <= now)
    }

    /// Returns whether the call went through.
    pub fn ended(&mut self, answer: &Answer, schedule: &mut RetrySchedule, now: Moment) -> bool {
        let failures = std::mem::take(self).failures.saturating_add(1);
        let wait = match answer {
            Answer::Forbidden(_) => DENIED_RETRY,
            Answer::Failed(failure) if failure.kind == FailureKind::Denied => DENIED_RETRY,
            Answer::Failed(failure) => schedule.backoff.after(failures, failure.retry_after),
            Answer::Stale => schedule.backoff.after(failures, None),
            _ => return true,
        };
        let turn = schedule.pacer.next_turn();
        schedule.pacer.take(now);
        (self.failures, self.retry_at) = (failures, Some(turn.max(now + wait)));
        self.cause = answer.cause().map(str::to_owned);
        self.is_forbidden = matches!(answer, Answer::Forbidden(_));
        self.is_denied = matches!(answer, Answer::Failed(it) if it.kind == FailureKind::Denied);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Failure;

    #[test]
    fn however_many_calls_keep_failing_five_a_second_are_made_again_and_each_has_its_turn() {
        let mut schedule = RetrySchedule::new(Backoff::new(1));
        let mut histories: Vec<CallHistory> = (0..200).map(|_| CallHistory::default()).collect();
        let (down, mut calls) = (Answer::Failed(Failure::new(FailureKind::Other, "down")), 0);
        for tenth in 0..1000 {
            let now = Moment::START + Duration::from_millis(100) * tenth;
            for history in histories.iter_mut().filter(|it| it.may_send(now)) {
                history.ended(&down, &mut schedule, now);
                calls += 1;
            }
        }
        assert!((200 + 490..=200 + 510).contains(&calls), "{calls}");
        assert!(histories.iter().all(|it| it.failures >= 3));
    }
}
