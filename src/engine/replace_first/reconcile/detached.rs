//! How the wait of a detached pod ends.

use std::time::Duration;

use super::Reconciler;
use crate::engine::{
    Blockage, BrakeState, Control, UrgentReason,
    countdowns::{DuePod, Mode},
    priority::Class,
    replace_first::{
        action::Action,
        member::{Detached, Member},
        notice::{CutShort, Progress, Reason, Shortfall},
        obstacle::Obstacle,
    },
};
use crate::model::{Pod, Timestamp, Uid};

/// A pod that cannot wait is held up this long at most, to be put back before its eviction.
pub const PUT_BACK_LIMIT: Duration = Duration::from_secs(2);

/// The pod watch may show the `drain` command's detach this long before the node watch shows its cordon.
pub const CORDON_LAG: Duration = Duration::from_secs(3);

/// A pod whose time has run out leaves as it is, once it could not be put back this often.
const MOST_FAILURES: u32 = 3;

impl Reconciler<'_> {
    pub(super) fn while_detached(&mut self, member: &Member, attempt: &Detached) -> Action {
        let is_judged = self.view.nodes_found && !self.view.lists.is_listing(&member.pod.node);
        match &member.due {
            _ if self.is_anothers(member) => Action::LeaveToAnother,
            None if !is_judged => Action::Pause,
            _ if member.pod.is_orphaned() => self.while_orphaned(member, attempt),
            None => Action::Reattach(Reason::NotDue),
            Some(due) => match self.while_due(member, due, attempt) {
                Action::Reattach(reason) if self.is_stuck(member, due, attempt) => {
                    Action::ReattachOrLeave(reason)
                }
                action => action,
            },
        }
    }

    /// Whether the pod is detached, and is for another process to evict or put back.
    pub fn is_anothers(&self, member: &Member) -> bool {
        let (Some(attempt), pod) = (&member.detached, &member.pod) else {
            return false;
        };
        if let Some(scope) = self.view.scope {
            let is_version_2 = pod.detachment.as_ref().is_some_and(|it| it.deployment.is_some());
            let is_controllers = is_version_2 && attempt.until.is_none();
            return !scope.has(pod) || (is_controllers && member.due.is_none());
        }
        let is_cordoned =
            self.view.nodes.is_cordoned(&pod.node) || self.now < attempt.seen + CORDON_LAG;
        let is_wanted_sooner =
            member.due.as_ref().is_some_and(|it| !it.is_drained() || it.is_urgent());
        attempt.until.is_some_and(|it| self.now < it) && is_cordoned && !is_wanted_sooner
    }

    fn while_due(&mut self, member: &Member, due: &DuePod, attempt: &Detached) -> Action {
        let time_out = member.time_out_from(attempt.since);
        let is_refused = time_out <= attempt.refused && !due.is_urgent();
        let give_up = |obstacle| Action::Reattach(Reason::Obstacle(obstacle));
        if member.pod.finished {
            return Action::Leave(Progress::CutShort(CutShort::Finished));
        }
        if let Some(why) = why_it_cannot_wait(due).filter(|_| !is_refused) {
            return self.cut_short(member, attempt, why);
        }
        match self.control_over(due) {
            Some(control) if self.now < time_out && self.is_in_doubt(control) => {
                return Action::Pause;
            }
            Some(control) => return Action::Reattach(Reason::Delayed(control)),
            None => {}
        }
        if let Some(opt_out) = due.opt_out() {
            return give_up(Obstacle::OptOut(opt_out));
        }
        // Under `drain` a refusal holds for as long as it takes, but the command has promised an end.
        let has_to_end = due.is_only_unblocked() || self.view.scope.is_some();
        // Only the loss of a pod of its own wakes a `ReplicaSet` that is failing to make one.
        let lacks_pods = self.replicas().is_some_and(|it| it.lacks_pods(&member.pod));
        if is_refused && (has_to_end || lacks_pods) {
            return give_up(Obstacle::TimedOut);
        }
        if !has_turned_back(member, attempt)
            && let Some(ready) = self.take_replacement(member, attempt)
        {
            return Action::Leave(ready);
        }
        if let Some(reason) = self.reason_to_put_back(member, due) {
            let has_begun = attempt.put_back_since.is_some();
            let has_gained =
                self.reads.failures == 0 && self.replicas().is_some_and(|it| it.has_unread_gain);
            let may_be_ready = has_gained || (!has_begun && self.needs_fresh_read());
            return if may_be_ready { Action::ReadWorkload } else { Action::Reattach(reason) };
        }
        if due.mode == Mode::Overtaken && !is_refused {
            return self.cut_short(member, attempt, CutShort::Overtaken);
        }
        if self.steady_replicas().is_some_and(|it| it.is_in_rollouts_way(&member.pod))
            && !is_refused
            && !due.is_drained()
        {
            return Action::Leave(Progress::CutShort(CutShort::InRolloutsWay));
        }
        if self.now < time_out {
            // Another replacement may take as long as all the wait so far.
            let left = time_out.min(due.times.must_leave_by).since(self.now);
            // Once it has been let go, its eviction may be on its way.
            let is_staying = member.pod.ready && attempt.told.is_none();
            self.lasting += usize::from(is_staying && self.now.since(attempt.since) <= left);
            return Action::Await;
        }
        if self.needs_read_since(time_out) {
            Action::ReadWorkload
        } else if is_refused || due.is_drained() {
            give_up(Obstacle::TimedOut)
        } else if lacks_pods {
            Action::Reattach(Reason::NoReplacement)
        } else {
            Action::Leave(Progress::TimedOut(self.shortfall(member)))
        }
    }

    /// With no `ReplicaSet` to go back to, the pod serves until its Deployment can do without it.
    fn while_orphaned(&mut self, member: &Member, attempt: &Detached) -> Action {
        let due = member.due.as_ref();
        if let Some(why) = due.and_then(why_it_cannot_wait) {
            return Action::Leave(Progress::CutShort(why));
        }
        if self.obstacle_to_all() == Some(Obstacle::ScaledToZero) {
            // At 0 replicas a budget refuses for ever.
            let is_sure = member.calls.in_flight || self.has_fresh_read();
            return if is_sure { Action::DeleteOrphan } else { Action::ReadWorkload };
        }
        let overtaken = due.filter(|it| it.mode == Mode::Overtaken).map(|_| CutShort::Overtaken);
        let finished = due.filter(|_| member.pod.finished).map(|_| CutShort::Finished);
        if let Some(why) = overtaken.or(finished) {
            return Action::Leave(Progress::CutShort(why));
        }
        match (self.take_replacement(member, attempt), due) {
            (Some(ready), Some(_)) => Action::Leave(ready),
            (Some(_), None) => Action::EvictOrphan,
            (None, None) if member.pod.finished => Action::EvictOrphan,
            (None, Some(due))
                if due.is_wholly_drained() && member.time_out_from(attempt.since) <= self.now =>
            {
                Action::Block(Blockage::NoReplacement(self.shortfall(member)))
            }
            (None, _) => Action::Await,
        }
    }

    /// The pod leaves now. If its `ReplicaSet` is failing to make a pod, that has to have it back first.
    fn cut_short(&self, member: &Member, attempt: &Detached, why: CutShort) -> Action {
        let is_failing = matches!(self.shortfall(member), Shortfall::NotCreated(Some(_)));
        let has_time = attempt.put_back_since.is_none_or(|at| self.now < at + PUT_BACK_LIMIT);
        if is_failing && has_time {
            Action::Reattach(Reason::NoReplacement)
        } else {
            Action::Leave(Progress::CutShort(why))
        }
    }

    fn reason_to_put_back(&self, member: &Member, due: &DuePod) -> Option<Reason> {
        if member.pod.detachment.as_ref().is_some_and(|it| it.is_half_undone) {
            Some(Reason::ByAnother)
        } else if due.mode == Mode::Ordinary {
            Some(Reason::RuleGone)
        } else {
            // A read that is forbidden says nothing of the replacement.
            let obstacle =
                self.obstacle_to_all().filter(|it| !matches!(it, Obstacle::Forbidden(_)));
            obstacle.map(Reason::Obstacle)
        }
    }

    fn is_stuck(&self, member: &Member, due: &DuePod, attempt: &Detached) -> bool {
        let keeps_failing = member.calls.failures >= MOST_FAILURES || member.calls.is_forbidden;
        keeps_failing && member.time_out_from(attempt.since) <= self.now && !due.is_drained()
    }

    /// Whether it only waits for a list, which is no cause to throw a replacement away.
    fn is_in_doubt(&self, control: Control) -> bool {
        let brake = self.view.removals.controls.brake.state(Class::Planned);
        control == Control::AwaitingLabels
            || (control == Control::Brake && brake == BrakeState::Unsure)
    }

    /// The news that the Deployment can do without `member`, if it can. The pod then no longer counts.
    ///
    /// Say that of five replicas one is broken, and two are detached. Both recorded four. When one
    /// replacement is available there are five, so the first may go. That leaves four, so the second waits.
    fn take_replacement(&mut self, member: &Member, attempt: &Detached) -> Option<Progress> {
        let (replicas, uid) = (self.steady_replicas()?, &member.pod.uid);
        replicas.labels_of(uid)?;
        let wanted = replicas.workload.deployment.as_ref().filter(|it| it.replicas > 0)?.replicas;
        let before = member.pod.detachment.as_ref()?.available_before;
        let counted = &mut self.availability.as_mut()?.counted;
        // Two processes must not both count on one replacement, so the pod that was detached first has it.
        let is_ahead = |other: &Pod| {
            !self.own_detached.contains(&other.uid)
                && place_of(other).is_some_and(|it| Some(it) < place_of(&member.pod))
        };
        let others = counted.iter().filter(|it| it.uid != *uid && !is_ahead(it)).count();
        if others < before.unwrap_or(wanted).clamp(1, wanted) {
            return None;
        }
        counted.retain(|it| it.uid != *uid);
        self.one_is_leaving = true;
        let unnamed =
            counted.iter().rfind(|it| it.detachment.is_none() && !self.named.contains(&it.uid));
        let replacement = unnamed.or(counted.last())?;
        self.named.push(replacement.uid.clone());
        let (name, node) = (replacement.name.clone(), replacement.node.clone());
        Some(Progress::Ready { name, node, took: self.now.since(attempt.since) })
    }
}

/// Whether the pod was free to go, and is now to be put back. That stops the removals of its siblings,
/// which would make it free to go again, and so on without end.
fn has_turned_back(member: &Member, attempt: &Detached) -> bool {
    matches!(attempt.told, Some(Progress::Ready { .. }))
        && member.action.puts_back()
        && member.calls.failures == 0
}

/// Where the pod is in the order of detaching, which every process sees alike.
fn place_of(pod: &Pod) -> Option<(Option<Timestamp>, &Uid)> {
    Some((pod.detachment.as_ref()?.at, &pod.uid))
}

fn why_it_cannot_wait(due: &DuePod) -> Option<CutShort> {
    let reason = due.urgent_reason.unwrap_or(UrgentReason::DeadNode);
    due.cannot_wait().then_some(CutShort::Urgent(reason))
}
