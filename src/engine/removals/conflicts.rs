//! How a pod leaves that is written to while it is being removed.
//!
//! The API server checks an eviction's preconditions last, after admission and after it has taken a
//! disruption from the budget. So a conflict about the pod is a yes, and asking again would be
//! refused for want of the disruption that it used. If a read shows that nothing has changed that
//! the yes depends on, a delete finishes the eviction.

use std::time::Duration;

use super::{
    QueueKey, Removals,
    dispatcher::STEP_LIMIT,
    state::{Attempt, CallState, DeleteStep, Next, Removal, State, Unanswered},
};
use crate::{
    engine::{DeleteReason, Precondition, Refusal, Step},
    model::{Moment, Pod},
};

/// A budget keeps a disruption for the pod that it was taken for, for twice this long.
const ALLOWANCE: Duration = Duration::from_secs(60);

/// This many conflicts that lead nowhere count as a refusal, which has a time-out.
const MOST_CONFLICTS: u32 = 3;

/// What a write's conflict was about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conflict {
    Pod,
    /// Its budget, say.
    Other,
}

impl Attempt {
    /// The eviction is being sent.
    pub fn ask(&mut self, now: Moment) {
        self.allowance_ends = Some(now + ALLOWANCE);
        let first = self.unanswered.map_or(now, |it| it.first);
        self.unanswered = Some(Unanswered { first, latest: now });
    }

    pub fn note_edit(&mut self, before: &Pod, after: &Pod) {
        if (before.pdb_digest, before.opt_out) != (after.pdb_digest, after.opt_out)
            || before.tolerations != after.tolerations
        {
            self.allowance_ends = None;
        }
    }

    pub fn is_allowed(&self, now: Moment) -> bool {
        self.allowance_ends.is_some_and(|end| now < end)
    }

    /// Whether stopping here would leave our condition on the pod, or a disruption used for nothing.
    pub fn is_half_done(&self) -> bool {
        self.next.call().0 == Step::Delete
            || matches!(self.next, Next::Delete(DeleteReason::Allowed, _))
    }
}

impl Removals {
    /// The call `last` met a conflict.
    pub(super) fn conflicted(
        &mut self,
        removal: &Removal,
        mut attempt: Attempt,
        last: Next,
        about: Conflict,
        queue_key: QueueKey,
        now: Moment,
    ) -> State {
        attempt.conflicts += 1;
        let next = match last {
            Next::Delete(reason, DeleteStep::Delete(_)) => {
                Next::Delete(reason, DeleteStep::ReadThenDelete)
            }
            // No write to the pod explains that, and an urgent removal can do without the condition.
            Next::Delete(reason, DeleteStep::SetCondition(Precondition::Uid))
                if removal.due.is_urgent() =>
            {
                self.read_node_again(&removal.due.pod.node);
                Next::Delete(reason, DeleteStep::ReadThenDelete)
            }
            Next::Delete(reason, _) => Next::Delete(reason, DeleteStep::ReadThenSetCondition),
            Next::Evict if about == Conflict::Pod => {
                self.note_release(&attempt, now);
                Next::Delete(DeleteReason::Allowed, DeleteStep::ReadThenSetCondition)
            }
            _ => Next::Read,
        };
        // The evictions' share, and one for each write of the delete.
        let call_state = match attempt.conflicts.saturating_sub(MOST_CONFLICTS + 2) {
            0 => CallState::Queued(queue_key),
            excess => CallState::BackingOff(now + self.backoff.after(excess, None)),
        };
        attempt.then(next, call_state)
    }

    /// The call `last`, a read or a write of the condition, has shown the pod as it is now.
    pub(super) fn pod_seen(
        &mut self,
        removal: &mut Removal,
        mut attempt: Attempt,
        (last, pod): (Next, &Pod),
        queue_key: QueueKey,
        now: Moment,
    ) -> State {
        attempt.note_edit(&removal.due.pod, pod);
        let as_judged = pod.tolerations == removal.due.pod.tolerations;
        let after_read = if as_judged { Precondition::Uid } else { Precondition::UidAndVersion };
        let next = match last {
            Next::Delete(reason, step)
                if reason != DeleteReason::Allowed || attempt.is_allowed(now) =>
            {
                Next::Delete(
                    reason,
                    match step {
                        DeleteStep::ReadThenSetCondition => DeleteStep::SetCondition(after_read),
                        DeleteStep::SetCondition(first @ Precondition::UidAndVersion) => {
                            DeleteStep::Delete(first)
                        }
                        _ => DeleteStep::Delete(after_read),
                    },
                )
            }
            _ => {
                let out_of_time = removal.due.is_urgent() && now >= queue_key.since + STEP_LIMIT;
                if out_of_time || attempt.conflicts >= MOST_CONFLICTS {
                    let refusal = Refusal::Other("each eviction meets a conflict".into());
                    return self.refused(removal, attempt, refusal, queue_key, now);
                }
                self.keep_turn(&attempt);
                Next::Evict
            }
        };
        attempt.then(next, CallState::Queued(queue_key))
    }
}
