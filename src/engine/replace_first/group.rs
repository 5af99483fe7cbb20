//! The members of one `ReplicaSet`, what is known of it, and when it is to be read again.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    Order, Progress, Reason, ReplacementNotice,
    member::{CallHistory, Member},
    reconcile::{ADOPTION, Action, Reconciler, View},
    replicas::Replicas,
};
use crate::{
    engine::{Obstacle, PodEvent},
    model::{Moment, Pod, ReplicaSetRef, Uid},
};

/// The pod watch shows neither a rollout nor a change of scale, so the `ReplicaSet` is polled: while
/// its Deployment is being changed, while a pod waits, and while all are evicted without waiting.
const ROLLOUT_POLL: Duration = Duration::from_secs(1);
const WAITING_POLL: Duration = Duration::from_secs(5);
const SKIPPED_POLL: Duration = Duration::from_mins(1);

/// Replacements that become Ready together share a read.
const GATHERING: Duration = Duration::from_millis(100);

pub struct ReplicaSetGroup {
    pub namespace: Arc<str>,
    /// `None` in the group of one that a pod with no `ReplicaSet` makes.
    pub replica_set: Option<Arc<ReplicaSetRef>>,
    pub members: BTreeMap<Uid, Member>,
    pub observed: Observed,
    pub reads: CallHistory,
    /// Those that came while the read was in flight, which may be older than they are.
    pub events: Vec<PodEvent>,
    /// The read in flight was sent before [`Self::doubt`].
    pub doubted_in_flight: bool,
    /// When the last read was answered.
    pub read_at: Moment,
    /// When the watch showed a gain that no read has yet.
    pub gained: Option<Moment>,
    /// When a member was last detached, put back or removed.
    pub progress: Moment,
}

/// The least time between two polls of one group, which grows with the number of its kind.
#[derive(Clone, Copy)]
pub struct PollSpacing {
    pub waiting: Duration,
    pub skipped: Duration,
}

pub enum Observed {
    None,
    /// The `ReplicaSet` is gone, or may not be read.
    Obstacle(Obstacle),
    Replicas(Box<Replicas>),
}

impl Observed {
    pub fn replicas(&self) -> Option<&Replicas> {
        if let Self::Replicas(it) = self { Some(it) } else { None }
    }
}

impl ReplicaSetGroup {
    /// A group is known by the UID of its `ReplicaSet`, or else of its one pod.
    pub fn key_of(pod: &Pod) -> &Uid {
        pod.replica_set.as_ref().map_or(&pod.uid, |it| &it.uid)
    }

    pub fn of(pod: &Pod) -> Self {
        Self {
            namespace: pod.namespace.clone(),
            replica_set: pod.replica_set.clone(),
            members: BTreeMap::new(),
            observed: match pod.replica_set {
                Some(_) => Observed::None,
                None => Observed::Obstacle(Obstacle::NoDeployment),
            },
            reads: CallHistory::default(),
            events: Vec::new(),
            doubted_in_flight: false,
            read_at: Moment::LONG_AGO,
            gained: None,
            progress: Moment::LONG_AGO,
        }
    }

    /// Takes a write to any pod of the `ReplicaSet`.
    pub fn observe(&mut self, event: &PodEvent, now: Moment) {
        self.events.extend(self.reads.in_flight.then(|| event.clone()));
        if let Observed::Replicas(replicas) = &mut self.observed
            && replicas.observe(event)
        {
            self.gained.get_or_insert(now);
        }
    }

    /// Nothing is to be detached or evicted on the strength of the reads so far.
    pub fn doubt(&mut self) {
        self.doubted_in_flight = self.reads.in_flight;
        if let Observed::Replicas(replicas) = &mut self.observed {
            replicas.stale = true;
        }
    }

    /// Sets each member's action, and gives the orders and the notices that follow.
    pub fn review(
        &mut self,
        view: &View,
        now: Moment,
        orders: &mut impl Extend<Order>,
        notices: &mut impl Extend<ReplacementNotice>,
    ) {
        let replicas = self.observed.replicas();
        let availability = replicas.map(|it| it.availability(view.countdowns, now));
        let mut members: Vec<&mut Member> = self.members.values_mut().collect();
        members.sort_by_key(|it| (it.detached.is_none(), it.due.as_ref().map(|it| it.due_time.at)));
        let count =
            |which: fn(&Member) -> bool| members.iter().filter(|it| !it.left && which(it)).count();
        let detached = count(|it| it.detached.is_some())
            .max(availability.as_ref().map_or(0, |it| it.detached));
        let mut reconciler = Reconciler {
            view,
            observed: &self.observed,
            availability,
            surge: detached + count(Member::is_detaching),
            lasting: 0,
            one_is_leaving: false,
            progress: self.progress,
            now,
        };
        for member in members {
            if !member.action.is_in_line() {
                member.waiting_since = now;
            }
            member.action = reconciler.reconcile(member);
            if let Some((attempt, it)) = member.detached.as_mut().zip(replicas) {
                attempt.most_replicas = attempt.most_replicas.max(it.workload.replica_set.replicas);
            }
            let progress = match &member.action {
                Action::Skip(Obstacle::TimedOut) => None,
                Action::Skip(obstacle) => Some(Progress::Skipped(obstacle.clone())),
                Action::Leave(progress) => Some(progress.clone()),
                Action::Reattach(Reason::Obstacle(Obstacle::TimedOut))
                    if member.detached.as_ref().is_some_and(|it| it.told.is_none()) =>
                {
                    Some(Progress::TimedOut(reconciler.shortfall()))
                }
                _ => None,
            };
            notices.extend(progress.and_then(|it| member.notice(it)));
            orders.extend(member.order(now));
        }
    }

    /// When the next read is wanted. With no `spacing` there are no polls.
    pub fn next_read(&self, spacing: Option<PollSpacing>) -> Moment {
        let any = |which: fn(&Member) -> bool| self.members.values().any(which);
        let is_waiting = any(|it| match &it.action {
            Action::Leave(progress) => !matches!(progress, Progress::CutShort(Some(_))),
            action => matches!(action, Action::Await | Action::ReadWorkload | Action::Covered),
        });
        let is_skipped = any(|it| matches!(&it.action, Action::Skip(it) if it.may_end_unseen()));
        let poll = |period: Duration| {
            spacing.map_or(Moment::NEVER, |it| {
                self.read_at + period.max(if is_waiting { it.waiting } else { it.skipped })
            })
        };
        let wanted = match &self.observed {
            _ if self.reads.in_flight || self.replica_set.is_none() => Moment::NEVER,
            _ if !is_waiting && is_skipped => poll(SKIPPED_POLL),
            _ if !is_waiting => Moment::NEVER,
            Observed::Replicas(it) if !it.stale && !any(|it| it.action == Action::ReadWorkload) => {
                let is_changing = !it.workload.is_stable() || it.has_surplus();
                let poll = poll(if is_changing { ROLLOUT_POLL } else { WAITING_POLL });
                let gathering = spacing.map_or(Duration::ZERO, |_| GATHERING);
                self.gained.map_or(poll, |it| poll.min(it + gathering))
            }
            _ => Moment::LONG_AGO,
        };
        wanted.max(self.reads.retry_at.unwrap_or(Moment::LONG_AGO))
    }

    /// When time alone next changes an action.
    pub fn next_change(&self, polls: bool, now: Moment) -> Moment {
        let of_member = |it: &Member| {
            let time_out = match &it.detached {
                Some(attempt) => it.time_out_from(attempt.since),
                None if it.action.is_in_line() => it.surge_slot_given_up(self.progress),
                None => Moment::NEVER,
            };
            let dry_run_eviction =
                if it.is_drained() && polls { it.next_dry_run() } else { Moment::NEVER };
            [time_out, it.reattached + ADOPTION, it.calls.retry_at.unwrap_or(now), dry_run_eviction]
        };
        let available = self.observed.replicas().map(|it| it.next_available(now));
        let moments = self.members.values().flat_map(of_member).chain(available);
        moments.filter(|&it| now < it).min().unwrap_or(Moment::NEVER)
    }
}
