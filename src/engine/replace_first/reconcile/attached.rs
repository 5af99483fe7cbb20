//! Whether a due pod is detached, waits to be, or is evicted without waiting.

use std::time::Duration;

use super::{Reconciler, View};
use crate::{
    engine::{
        Blockage,
        countdowns::DuePod,
        replace_first::{action::Action, member::Member, obstacle::Obstacle, replicas::Replicas},
    },
    model::{Detachment, Moment, NodeName, Pod},
};

const MOST_DETACHES: u32 = 3;

/// Under `unblockDrain`, a pod is detached only on a refusal that is this fresh.
const FRESH_REFUSAL: Duration = Duration::from_secs(10);

/// A budget that refuses for this long is taken not to open by itself.
const LONG_REFUSAL: Duration = Duration::from_mins(2);

/// A pod in line outwaits the one before it by this much, which has yet to be evicted or put back.
const LEEWAY: Duration = Duration::from_secs(30);

impl Reconciler<'_> {
    pub(super) fn while_attached(&mut self, member: &Member, due: &DuePod) -> Action {
        match self.way_out(member, due) {
            Action::Skip(obstacle) if obstacle.blocks_a_drain() && due.is_wholly_drained() => {
                let failure =
                    self.time_out_on(&member.pod.node).filter(|_| obstacle == Obstacle::TimedOut);
                Action::Block(failure.cloned().unwrap_or(Blockage::NotReplaced(obstacle)))
            }
            action => action,
        }
    }

    /// What becomes of the pod, if any obstacle lets it leave without its replacement.
    fn way_out(&mut self, member: &Member, due: &DuePod) -> Action {
        let is_unblocked = due.is_only_unblocked();
        if due.cannot_wait() {
            return Action::Ordinary;
        }
        if self.one_is_put_back {
            return Action::AwaitAdoption;
        }
        if !due.mode.replaces() || (is_unblocked && !member.pod.ready) {
            return Action::Ordinary;
        }
        // What kept one pod's replacement from coming would keep each of the others' for as long again.
        let follows_a_time_out = due.is_wholly_drained()
            && member.pod.ready
            && self.time_out_on(&member.pod.node).is_some();
        if member.has_timed_out(self.now) || follows_a_time_out {
            return Action::Skip(Obstacle::TimedOut);
        }
        if self.control_over(due).is_some() {
            return Action::Pause;
        }
        if let Some(action) = self.after_failure(member, due) {
            return action;
        }
        if is_unblocked && member.next_dry_run() <= self.now {
            return Action::DryRunEviction;
        }
        if is_unblocked && !member.was_refused() {
            return Action::Ordinary;
        }
        if let Some(obstacle) = self.obstacle_to(member, due) {
            // It is not let go on old news, nor held back again for each poll.
            let is_sure = member.action.obstacle().is_some()
                || matches!(obstacle, Obstacle::NotReady | Obstacle::OptOut(_))
                || !self.needs_fresh_read();
            return if is_sure { Action::Skip(obstacle) } else { Action::ReadWorkload };
        }
        if self.take_detached_cover(member) {
            return Action::Covered;
        }
        if let Some(action) = self.while_in_its_replacements_way(member) {
            return action;
        }
        self.while_in_line(member)
    }

    fn time_out_on(&self, node: &NodeName) -> Option<&Blockage> {
        self.time_outs.iter().find(|(on, _)| on == node).map(|(_, why)| why)
    }

    /// When a pod stops waiting to be detached, if nothing moves in its group after `progress`.
    pub fn turn_given_up(member: &Member, progress: Moment) -> Moment {
        member.time_out_from(member.waiting_since.max(progress)) + LEEWAY
    }

    /// Whether the pod was put back, and its `ReplicaSet` or a budget has yet to finish with that.
    pub fn awaits_adoption(&self, member: &Member) -> bool {
        let is_adopted = member.pod.replica_set.as_ref().is_none_or(|it| it.controller);
        let is_over = match self.observed.replicas() {
            Some(_) => is_adopted && self.steady_replicas().is_some_and(|it| !it.is_budget_behind),
            None => self.obstacle_to_all().is_some(),
        };
        // Only the wait for what cannot be seen has a time-out.
        let has_surplus = self.replicas().is_some_and(|it| !it.stale && it.has_surplus());
        let has_time = |at| has_surplus || self.now < member.time_out_from(at);
        !is_over && member.put_back.is_some_and(has_time)
    }

    /// No failure lets a pod go before its time-out. Only a permission that is missing does.
    fn after_failure(&self, member: &Member, due: &DuePod) -> Option<Action> {
        let calls = &member.calls;
        let is_backing_off = calls.retry_at.is_some_and(|at| self.now < at);
        let cause = calls.cause.as_ref().or(self.reads.cause.as_ref())?.clone();
        if (calls.is_forbidden || (calls.is_denied && due.is_wholly_drained())) && is_backing_off {
            Some(Action::Skip(Obstacle::Forbidden(cause)))
        } else if member.time_out_from(member.waiting_since.max(self.progress)) <= self.now {
            Some(Action::Skip(Obstacle::CallsFail(cause)))
        } else {
            is_backing_off.then_some(Action::BackOff)
        }
    }

    fn obstacle_to(&self, member: &Member, due: &DuePod) -> Option<Obstacle> {
        let pod = &member.pod;
        let in_place = || {
            let (replicas, node) = (self.replicas()?, self.view.countdowns.node(&pod.node)?);
            Obstacle::in_place(&replicas.workload, pod, replicas.labels_of(&pod.uid)?, node)
        };
        let too_often =
            (member.earlier.count >= MOST_DETACHES).then_some(Obstacle::DetachedTooOften);
        let own = Obstacle::in_pod(pod).or(due.opt_out().map(Obstacle::OptOut)).or(too_often);
        own.or_else(|| self.obstacle_to_all()).or_else(in_place)
    }

    /// Whether `member` is a replacement that can go as it is, as a detached pod will serve in its place.
    fn take_detached_cover(&mut self, member: &Member) -> bool {
        let mut passing = self.availability.iter().flat_map(|it| &it.passing);
        let may = self.lasting > 0
            && self.steady_replicas().is_some()
            && !member.due.as_ref().is_some_and(DuePod::is_drained)
            && passing.any(|it| it.uid == member.pod.uid);
        self.lasting -= usize::from(may);
        self.one_is_leaving |= may;
        may
    }

    /// A pod that a spread over zones still counts would push its replacement into another zone for good.
    /// So if its own zone has a node for that, and another pod serves meanwhile, it is evicted first.
    ///
    /// It is replaced first after all if a budget refuses, and is not going to open by itself.
    fn while_in_its_replacements_way(&self, member: &Member) -> Option<Action> {
        let (replicas, pod) = (self.replicas()?, &member.pod);
        let labels = replicas.labels_of(&pod.uid)?;
        let template = &replicas.workload.replica_set_of(pod)?.template;
        let key = template.keys_that_count(&Detachment::relabel(labels)).pop()?;
        let View { countdowns, nodes, .. } = self.view;
        let stays = |it: &&Pod| {
            // Another `drain` command could be counting on this pod in turn.
            let may_be_drained = countdowns.is_drained(&it.uid)
                || (countdowns.is_drained(&pod.uid) && nodes.is_cordoned(&it.node));
            it.node != pod.node
                && it.detachment.is_none()
                && countdowns.may_stay(it)
                && !may_be_drained
        };
        if member.is_detaching() || !self.availability.as_ref()?.counted.iter().any(stays) {
            return None;
        }
        let is_closed =
            replicas.workload.selectors.closed_budgets.iter().any(|it| it.matches(labels))
                || replicas.has_broken_pod(member.joined)
                || member.refused_since.is_some_and(|at| at + LONG_REFUSAL <= self.now);
        match member.has_spare_node {
            Some(false) => None,
            _ if is_closed && member.was_refused() => None,
            None => Some(Action::ListNodesInDomain),
            Some(true) if !member.action.lets_go() && self.needs_fresh_read() => {
                Some(Action::ReadWorkload)
            }
            Some(true) if is_closed => Some(Action::Ordinary),
            Some(true) => Some(Action::Skip(Obstacle::InItsReplacementsWay(key))),
        }
    }

    fn while_in_line(&mut self, member: &Member) -> Action {
        let is_unread = |it: &Replicas| {
            let owner = member.pod.replica_set.as_ref();
            owner.is_some_and(|owner| !it.workload.replica_sets.contains_key(&owner.uid))
        };
        if self.replicas().is_some_and(is_unread) && self.reads.failures == 0 {
            return Action::ReadWorkload;
        }
        if !self.take_surge_slot(member) {
            let is_over = Self::turn_given_up(member, self.progress) <= self.now;
            return if is_over { Action::Skip(Obstacle::NoSurgeSlot) } else { Action::Await };
        }
        let is_refusal_old = member.last_answer.is_some_and(|at| at + FRESH_REFUSAL < self.now);
        if member.is_only_unblocked() && is_refusal_old {
            Action::DryRunEviction
        } else if self.replicas().is_some_and(|it| it.has_unread_gain) || self.needs_fresh_read() {
            Action::ReadWorkload
        } else {
            Action::Detach { available_before: self.available_with(&member.pod) }
        }
    }

    /// Whether `member` may be detached, for all that the others do.
    fn take_surge_slot(&mut self, member: &Member) -> bool {
        if member.is_detaching() {
            return true;
        }
        let has_room = |it: &Replicas| {
            self.surge < it.workload.max_surge()
                && it.workload.deployment.as_ref().is_some_and(|it| it.observed)
                && it.labels_of(&member.pod.uid).is_some()
        };
        let may = !self.one_is_leaving
            && member.pod.replica_set.as_ref().is_some_and(|it| it.controller)
            && self.steady_replicas().is_some_and(has_room);
        self.surge += usize::from(may);
        may
    }

    /// How many available pods the Deployment has, `pod` included. Any more than another detached pod
    /// recorded are spare replacements.
    fn available_with(&self, pod: &Pod) -> usize {
        // One whose eviction is on its way may stay after all, so it is in this count.
        let all = self.replicas().map(|it| it.availability(self.view.countdowns, self.now).counted);
        let available = 1 + all.iter().flatten().filter(|it| it.uid != pod.uid).count();
        let detached = self.replicas().into_iter().flat_map(Replicas::detached);
        let recorded = detached.filter_map(|it| it.detachment.as_ref()?.available_before).max();
        available.min(recorded.unwrap_or(available))
    }
}
