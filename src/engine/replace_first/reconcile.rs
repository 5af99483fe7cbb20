//! What to do about each pod of one `ReplicaSet`. All the decisions of replacing first are here.

use std::time::Duration;

use super::{
    Progress, Reason, Shortfall,
    group::Observed,
    member::{Detached, Member},
    replicas::{Availability, Replicas},
};
use crate::{
    engine::{
        BrakeState, Control, Obstacle, Role, UrgentReason,
        controls::{ActiveControls, RateLimitTurn},
        countdowns::{Countdowns, DuePod, Mode},
        pod_lists::PodLists,
        priority::Class,
    },
    model::Moment,
};

/// A pod that was put back is left alone for this long. Its `ReplicaSet` is deleting the surplus, and
/// its budget still counts that.
pub const ADOPTION: Duration = Duration::from_secs(2);

/// A pod is detached only on a read, and under a drain on a refusal, that is this fresh.
const FRESH_READ: Duration = Duration::from_secs(2);
const FRESH_REFUSAL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Replacing first has no part in what becomes of it.
    Ordinary,
    Skip(Obstacle),
    DryRunEviction,
    /// It waits for something that no read would show.
    Pause,
    Await,
    /// It would be detached or skipped, on a fresher read.
    ReadWorkload,
    Detach,
    /// It is a replacement that has to leave, and a detached pod serves meanwhile.
    Covered,
    /// It is evicted while it is detached.
    Leave(Progress),
    Reattach(Reason),
}

impl Action {
    /// Whether the time counts towards the time-out of a pod that waits to be detached.
    pub fn is_in_line(&self) -> bool {
        matches!(
            self,
            Self::DryRunEviction
                | Self::Await
                | Self::ReadWorkload
                | Self::Detach
                | Self::Skip(Obstacle::NoSurgeSlot)
        )
    }
}

/// The rest of the engine.
pub struct View<'a> {
    pub countdowns: &'a Countdowns,
    pub controls: &'a ActiveControls,
    pub lists: &'a PodLists,
    pub nodes_found: bool,
    pub role: Role,
}

/// Decides on one member after another: the detached first, and then in the order of their
/// due times.
pub struct Reconciler<'a> {
    pub view: &'a View<'a>,
    pub observed: &'a Observed,
    pub availability: Option<Availability<'a>>,
    /// The pods that are detached, or about to be.
    pub surge: usize,
    /// The detached pods that can serve until another replacement is available.
    pub lasting: usize,
    /// A pod is on its way out, so the count of the others is about to change.
    pub one_is_leaving: bool,
    /// When a pod was last detached, put back or removed.
    pub progress: Moment,
    pub now: Moment,
}

impl Reconciler<'_> {
    pub fn reconcile(&mut self, member: &Member) -> Action {
        match (&member.due, &member.detached) {
            _ if member.left => Action::Ordinary,
            (None, None) => Action::Ordinary,
            (None, Some(_))
                if !self.view.nodes_found || self.view.lists.is_listing(&member.pod.node) =>
            {
                Action::Pause
            }
            (None, Some(_)) => Action::Reattach(Reason::NotDue),
            (Some(due), Some(attempt)) => self.while_detached(member, due, attempt),
            (Some(due), None) => self.while_attached(member, due),
        }
    }

    fn while_detached(&mut self, member: &Member, due: &DuePod, attempt: &Detached) -> Action {
        let time_out = member.time_out_from(attempt.since);
        let (is_over, is_drain) = (time_out <= self.now, due.is_drained());
        if is_drain && is_over {
            return Action::Reattach(Reason::Obstacle(Obstacle::TimedOut));
        }
        let is_refused = time_out <= attempt.refused && !due.is_urgent();
        if due.cannot_wait() && !is_refused {
            return Action::Leave(Progress::CutShort(
                due.urgent_reason.or(Some(UrgentReason::DeadNode)),
            ));
        }
        match self.control_over(due) {
            Some(control) if !is_over && self.is_in_doubt(control) => return Action::Pause,
            Some(control) => return Action::Reattach(Reason::Delayed(control)),
            None => {}
        }
        if due.mode == Mode::Ordinary {
            return Action::Reattach(Reason::RuleGone);
        }
        let obstacle = due.opt_out().map(Obstacle::OptOut).or_else(|| self.obstacle_to_all());
        let obstacle = obstacle.or(is_refused.then_some(Obstacle::TimedOut));
        if let Some(obstacle) = obstacle {
            return Action::Reattach(Reason::Obstacle(obstacle));
        }
        if self
            .replicas()
            .is_some_and(|it| it.workload.replica_set.replicas < attempt.most_replicas)
        {
            return Action::Reattach(Reason::ScaledDown);
        }
        if due.mode == Mode::Overtaken {
            return Action::Leave(Progress::CutShort(None));
        }
        match self.take_replacement(member, attempt) {
            Some(ready) => Action::Leave(ready),
            None if is_over => Action::Leave(Progress::TimedOut(self.shortfall())),
            None => {
                // Another replacement may take as long as all the wait so far.
                let left = time_out.min(due.times.must_leave_by).since(self.now);
                // Once it has been let go, its eviction may be on its way.
                let is_staying = member.pod.ready && attempt.told.is_none();
                self.lasting += usize::from(is_staying && self.now.since(attempt.since) <= left);
                Action::Await
            }
        }
    }

    fn while_attached(&mut self, member: &Member, due: &DuePod) -> Action {
        let is_drain = due.is_drained();
        if due.cannot_wait() {
            return Action::Ordinary;
        }
        if self.now < member.reattached + ADOPTION {
            return Action::Pause;
        }
        if !due.mode.replaces() || (is_drain && !member.pod.ready) {
            return Action::Ordinary;
        }
        if due.due_time.at <= member.timed_out {
            return Action::Skip(Obstacle::TimedOut);
        }
        if self.control_over(due).is_some() {
            return Action::Pause;
        }
        if let Some(cause) =
            member.calls.denied.as_ref().filter(|_| !member.calls.may_send(self.now))
        {
            return Action::Skip(Obstacle::Denied(cause.clone()));
        }
        if is_drain && member.next_dry_run() <= self.now {
            return Action::DryRunEviction;
        }
        if is_drain && member.last_dry_run.is_some_and(|(_, refused)| !refused) {
            return Action::Ordinary;
        }
        if let Some(obstacle) = self.obstacle_to(member, due) {
            // The gate is not opened on old news, nor shut again for each poll.
            let is_open = matches!(member.action, Action::Skip(_));
            return if !is_open && self.is_read_old() {
                Action::ReadWorkload
            } else {
                Action::Skip(obstacle)
            };
        }
        if self.take_detached_cover(member) {
            return Action::Covered;
        }
        if !self.take_surge_slot(member) {
            let time_out = member.surge_slot_given_up(self.progress);
            return if time_out <= self.now {
                Action::Skip(Obstacle::NoSurgeSlot)
            } else {
                Action::Await
            };
        }
        if is_drain && member.last_dry_run.is_some_and(|(at, _)| self.now.since(at) > FRESH_REFUSAL)
        {
            Action::DryRunEviction
        } else if self.is_read_old() {
            Action::ReadWorkload
        } else {
            Action::Detach
        }
    }

    /// Whether it is old, and nothing says that a new one cannot be had.
    fn is_read_old(&self) -> bool {
        self.replicas().is_some_and(|it| !it.stale && self.now.since(it.read_at) > FRESH_READ)
    }

    pub fn shortfall(&self) -> Shortfall {
        self.availability.as_ref().and_then(|it| it.shortfall.clone()).unwrap_or(Shortfall::Unknown)
    }

    fn control_over(&self, due: &DuePod) -> Option<Control> {
        Some(self.view.controls.delay(&due.times, RateLimitTurn::NotNeeded, self.now)?.control)
    }

    /// Whether it only waits for a list, which is no cause to throw a replacement away.
    fn is_in_doubt(&self, control: Control) -> bool {
        control == Control::AwaitingLabels
            || (control == Control::Brake
                && self.view.controls.brake.state(Class::Planned) == BrakeState::Unsure)
    }

    fn replicas(&self) -> Option<&Replicas> {
        self.observed.replicas()
    }

    /// Whether the read can be acted on: it is current, and no controller is about to change it.
    fn is_steady(&self) -> bool {
        self.replicas().is_some_and(|it| !it.stale && it.workload.is_stable())
            && self.availability.as_ref().is_some_and(|it| !it.surplus)
    }

    fn obstacle_to_all(&self) -> Option<Obstacle> {
        match self.observed {
            Observed::None => None,
            Observed::Obstacle(obstacle) => Some(obstacle.clone()),
            Observed::Replicas(it) => Obstacle::in_workload(&it.workload),
        }
    }

    fn obstacle_to(&self, member: &Member, due: &DuePod) -> Option<Obstacle> {
        let in_place = || {
            let (replicas, node) = (self.replicas()?, self.view.countdowns.node(&member.pod.node)?);
            Obstacle::in_place(&replicas.workload, replicas.labels_of(&member.pod.uid)?, node)
        };
        let own = Obstacle::in_pod(&member.pod).or(due.opt_out().map(Obstacle::OptOut));
        own.or_else(|| self.obstacle_to_all()).or_else(in_place)
    }

    /// The news that `member` is replaced, if it is. Each replacement is named once.
    fn take_replacement(&mut self, member: &Member, attempt: &Detached) -> Option<Progress> {
        let is_counted = self.is_steady() && self.replicas()?.labels_of(&member.pod.uid).is_some();
        let availability =
            self.availability.as_mut().filter(|it| is_counted && it.shortfall.is_none())?;
        let replacement = availability.replacements.pop()?;
        self.one_is_leaving = true;
        let (name, node) = (replacement.name.clone(), replacement.node.clone());
        Some(Progress::Ready { name, node, took: self.now.since(attempt.since) })
    }

    /// Whether `member` is a replacement that can go as it is, as a detached pod will serve in its place.
    fn take_detached_cover(&mut self, member: &Member) -> bool {
        let is_replacement = |availability: &Availability| {
            matches!(availability.shortfall, Some(Shortfall::MustLeave(..)))
                && availability.replacements.iter().any(|it| it.uid == member.pod.uid)
        };
        let may = self.lasting > 0
            && self.is_steady()
            && !member.is_drained()
            && self.availability.as_ref().is_some_and(is_replacement);
        self.lasting -= usize::from(may);
        self.one_is_leaving |= may;
        may
    }

    /// Whether `member` may be detached, for all that the others do.
    fn take_surge_slot(&mut self, member: &Member) -> bool {
        if member.is_detaching() {
            return true;
        }
        let has_room = |it: &Replicas| {
            self.surge < it.workload.max_surge() && it.labels_of(&member.pod.uid).is_some()
        };
        let may = self.is_steady()
            && !self.one_is_leaving
            && member.pod.replica_set.as_ref().is_some_and(|it| it.controller)
            && member.calls.may_send(self.now)
            && self.replicas().is_some_and(has_room);
        self.surge += usize::from(may);
        may
    }
}
