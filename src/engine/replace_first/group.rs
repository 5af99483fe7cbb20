//! The members of one `ReplicaSet`, what is known of it, and when it is to be surveyed again.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    Order, Progress, Reason, ReplacementNotice,
    course::{ADOPTION, Course, Pilot, View},
    member::{Calls, Member},
    replicas::Replicas,
};
use crate::{
    engine::{Obstacle, PodEvent},
    model::{Moment, Pod, ReplicaSetRef, Uid},
};

/// The pod watch shows neither a rollout nor a change of scale, so the `ReplicaSet` is polled: while
/// its Deployment is being changed, while a pod waits, and while all take the ordinary path.
const UNSETTLED_POLL: Duration = Duration::from_secs(1);
const WAITING_POLL: Duration = Duration::from_secs(5);
const SKIPPED_POLL: Duration = Duration::from_mins(1);

/// Replacements that become Ready together share a survey.
const GATHERING: Duration = Duration::from_millis(100);

pub struct Group {
    pub namespace: Arc<str>,
    /// `None` in the group of one that a pod with no `ReplicaSet` makes.
    pub replica_set: Option<Arc<ReplicaSetRef>>,
    pub members: BTreeMap<Uid, Member>,
    pub knowledge: Knowledge,
    pub surveys: Calls,
    /// Those that came while the survey was in flight, which may be older than they are.
    pub events: Vec<PodEvent>,
    /// The survey in flight was sent before [`Self::doubt`].
    pub doubted_in_flight: bool,
    /// When the last survey was answered.
    pub surveyed: Moment,
    /// When the watch showed a gain that no survey has yet.
    pub gained: Option<Moment>,
    /// When a member was last detached, put back or removed.
    pub progress: Moment,
}

/// The least time between two polls of one group, which grows with the number of its kind.
#[derive(Clone, Copy)]
pub struct Spacing {
    pub waiting: Duration,
    pub skipped: Duration,
}

pub enum Knowledge {
    None,
    /// The `ReplicaSet` is gone, or may not be read.
    Obstacle(Obstacle),
    Replicas(Box<Replicas>),
}

impl Knowledge {
    pub fn replicas(&self) -> Option<&Replicas> {
        if let Self::Replicas(it) = self { Some(it) } else { None }
    }
}

impl Group {
    /// A group is known by the UID of its `ReplicaSet`, or else of its one pod.
    pub fn key_of(pod: &Pod) -> &Uid {
        pod.replica_set.as_ref().map_or(&pod.uid, |it| &it.uid)
    }

    pub fn of(pod: &Pod) -> Self {
        Self {
            namespace: pod.namespace.clone(),
            replica_set: pod.replica_set.clone(),
            members: BTreeMap::new(),
            knowledge: match pod.replica_set {
                Some(_) => Knowledge::None,
                None => Knowledge::Obstacle(Obstacle::NoDeployment),
            },
            surveys: Calls::default(),
            events: Vec::new(),
            doubted_in_flight: false,
            surveyed: Moment::LONG_AGO,
            gained: None,
            progress: Moment::LONG_AGO,
        }
    }

    /// Takes a write to any pod of the `ReplicaSet`.
    pub fn observe(&mut self, event: &PodEvent, now: Moment) {
        self.events.extend(self.surveys.in_flight.then(|| event.clone()));
        if let Knowledge::Replicas(replicas) = &mut self.knowledge
            && replicas.observe(event)
        {
            self.gained.get_or_insert(now);
        }
    }

    /// Nothing is to be detached or evicted on the strength of the surveys so far.
    pub fn doubt(&mut self) {
        self.doubted_in_flight = self.surveys.in_flight;
        if let Knowledge::Replicas(replicas) = &mut self.knowledge {
            replicas.stale = true;
        }
    }

    /// Sets each member's course, and gives the orders and the notices that follow.
    pub fn review(
        &mut self,
        view: &View,
        now: Moment,
        orders: &mut impl Extend<Order>,
        notices: &mut impl Extend<ReplacementNotice>,
    ) {
        let replicas = self.knowledge.replicas();
        let cover = replicas.map(|it| it.cover(view.countdowns, now));
        let mut members: Vec<&mut Member> = self.members.values_mut().collect();
        members.sort_by_key(|it| (it.detached.is_none(), it.due.as_ref().map(|it| it.deadline.at)));
        let count =
            |which: fn(&Member) -> bool| members.iter().filter(|it| !it.left && which(it)).count();
        let detached =
            count(|it| it.detached.is_some()).max(cover.as_ref().map_or(0, |it| it.detached));
        let mut pilot = Pilot {
            view,
            knowledge: &self.knowledge,
            cover,
            surge: detached + count(Member::is_detaching),
            lasting: 0,
            one_is_leaving: false,
            progress: self.progress,
            now,
        };
        for member in members {
            if !member.course.is_in_line() {
                member.waiting_since = now;
            }
            member.course = pilot.course(member);
            if let Some((attempt, it)) = member.detached.as_mut().zip(replicas) {
                attempt.most_replicas = attempt.most_replicas.max(it.workload.replica_set.replicas);
            }
            let progress = match &member.course {
                Course::Skip(Obstacle::TimedOut) => None,
                Course::Skip(obstacle) => Some(Progress::Skipped(obstacle.clone())),
                Course::Leave(progress) => Some(progress.clone()),
                Course::Reattach(Reason::Obstacle(Obstacle::TimedOut))
                    if member.detached.as_ref().is_some_and(|it| it.told.is_none()) =>
                {
                    Some(Progress::TimedOut(pilot.shortfall()))
                }
                _ => None,
            };
            notices.extend(progress.and_then(|it| member.notice(it)));
            orders.extend(member.order(now));
        }
    }

    /// When the next survey is wanted. With no `spacing` there are no polls.
    pub fn next_survey(&self, spacing: Option<Spacing>) -> Moment {
        let any = |which: fn(&Member) -> bool| self.members.values().any(which);
        let is_waiting = any(|it| match &it.course {
            Course::Leave(progress) => !matches!(progress, Progress::CutShort(Some(_))),
            course => matches!(course, Course::Await | Course::Survey | Course::Covered),
        });
        let is_skipped = any(|it| matches!(&it.course, Course::Skip(it) if it.may_end_unseen()));
        let poll = |period: Duration| {
            spacing.map_or(Moment::NEVER, |it| {
                self.surveyed + period.max(if is_waiting { it.waiting } else { it.skipped })
            })
        };
        let wanted = match &self.knowledge {
            _ if self.surveys.in_flight || self.replica_set.is_none() => Moment::NEVER,
            _ if !is_waiting && is_skipped => poll(SKIPPED_POLL),
            _ if !is_waiting => Moment::NEVER,
            Knowledge::Replicas(it) if !it.stale && !any(|it| it.course == Course::Survey) => {
                let is_changing = !it.workload.is_settled() || it.has_surplus();
                let poll = poll(if is_changing { UNSETTLED_POLL } else { WAITING_POLL });
                let gathering = spacing.map_or(Duration::ZERO, |_| GATHERING);
                self.gained.map_or(poll, |it| poll.min(it + gathering))
            }
            _ => Moment::LONG_AGO,
        };
        wanted.max(self.surveys.retry_at.unwrap_or(Moment::LONG_AGO))
    }

    /// When time alone next changes a course.
    pub fn next_change(&self, polls: bool, now: Moment) -> Moment {
        let of_member = |it: &Member| {
            let time_out = match &it.detached {
                Some(attempt) => it.time_out_from(attempt.since),
                None if it.course.is_in_line() => it.turn_given_up(self.progress),
                None => Moment::NEVER,
            };
            let probe = if it.is_drained() && polls { it.next_probe() } else { Moment::NEVER };
            [time_out, it.reattached + ADOPTION, it.calls.retry_at.unwrap_or(now), probe]
        };
        let available = self.knowledge.replicas().map(|it| it.next_available(now));
        let moments = self.members.values().flat_map(of_member).chain(available);
        moments.filter(|&it| now < it).min().unwrap_or(Moment::NEVER)
    }
}
