//! Has a pod's replacement made before the pod is removed.
//!
//! This stands between the countdowns and the removals. A due pod that is to be replaced first, and any
//! pod that is detached, is a [`Member`] of its workload's [`WorkloadGroup`]. Whenever something in a group
//! changes, [`reconcile`] works out afresh what to do about each member, from the marks on the pod and the
//! latest read. So a new leader goes on where the last stopped.

mod action;
mod call_history;
mod call_queue;
mod calls;
mod group;
mod member;
mod notice;
mod obstacle;
mod reconcile;
mod replicas;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use self::{
    action::Action,
    call_history::{CallHistory, RetrySchedule},
    call_queue::{CallQueue, Need},
    group::{PollSpacing, WorkloadGroup},
    member::Member,
    replicas::Observed,
};
pub use self::{
    group::Handover,
    notice::{CutShort, Progress, Reason, ReplacementNotice, Shortfall},
    obstacle::Obstacle,
    reconcile::View,
};
use super::{Backoff, Outcome, Overdue, PodEvent, Refusal, Role, countdowns::DuePod, wheel::Wheel};
use crate::model::{Moment, Now, Pod, ResourceVersion, Timestamp, Uid, WorkloadKey};

/// All groups of one kind together are polled no more often than this.
const POLL_SPACING: Duration = Duration::from_millis(100);

/// What a member is waiting for.
#[derive(Clone, Debug)]
pub struct ReplacementWait {
    /// When it stops waiting for its replacement. `None` if it is not detached.
    pub ends: Option<Moment>,
    pub shortfall: Option<Shortfall>,
    /// It waits for its `ReplicaSet` to drop the surplus from a put-back.
    pub awaits_adoption: bool,
    /// Why the last call failed, if it did.
    pub failure: Option<Box<str>>,
}

pub struct Replacements {
    groups: BTreeMap<WorkloadKey, WorkloadGroup>,
    /// The key of each member's group.
    homes: HashMap<Uid, WorkloadKey>,
    /// The groups that are to be reviewed: now, and later.
    changed: BTreeSet<WorkloadKey>,
    timers: Wheel<WorkloadKey>,
    /// The groups that have detached pods.
    detached: BTreeMap<WorkloadKey, Overdue>,
    /// Those that have just joined them. Their other pods may be with the removals already.
    newly_detached: Vec<WorkloadKey>,
    call_queue: CallQueue,
    /// Pods may have been detached that the watch has not shown.
    search_wanted: bool,
    searches: CallHistory,
    polls: bool,
    retries: RetrySchedule,
    /// The last reading of both clocks, to place timestamps by.
    clock: Now,
    handovers: VecDeque<Handover>,
    notices: VecDeque<ReplacementNotice>,
}

impl Replacements {
    pub fn new(backoff: Backoff) -> Self {
        Self {
            groups: BTreeMap::new(),
            homes: HashMap::new(),
            changed: BTreeSet::new(),
            timers: Wheel::default(),
            detached: BTreeMap::new(),
            newly_detached: Vec::new(),
            call_queue: CallQueue::default(),
            search_wanted: false,
            searches: CallHistory::default(),
            polls: true,
            retries: RetrySchedule::new(backoff),
            clock: Now { moment: Moment::START, wall: Timestamp::UNIX_EPOCH },
            handovers: VecDeque::new(),
            notices: VecDeque::new(),
        }
    }

    pub fn set_clock(&mut self, now: Now) {
        self.clock = now;
    }

    /// Takes a judgement, and gives it back if it is for the removals as it is.
    pub fn want(&mut self, due: DuePod, now: Moment) -> Option<DuePod> {
        self.touch(&due.pod);
        let is_member = self.homes.contains_key(&due.pod.uid);
        let is_sibling =
            self.groups.get(&WorkloadKey::of(&due.pod)).is_some_and(WorkloadGroup::is_in_flux);
        if !(is_member || is_sibling || due.is_to_be_replaced() || due.pod.detachment.is_some()) {
            return Some(due).filter(|it| !it.is_only_unblocked());
        }
        let now = Now { moment: now, wall: self.clock.wall_at(now).unwrap_or(self.clock.wall) };
        let pod = due.pod.clone();
        self.admit(&pod, now).set_due(Some(due));
        None
    }

    /// The pod is no longer due, and the removals know it.
    pub fn withdraw(&mut self, uid: &Uid) {
        if let Some(member) = self.member(uid) {
            member.set_due(None);
        }
    }

    /// The prospects of `pod` have changed, which matters if it replaces another.
    pub fn touch(&mut self, pod: &Pod) {
        let key = &WorkloadKey::of(pod);
        self.changed.extend(self.detached.contains_key(key).then(|| key.clone()));
    }

    /// Something has changed that bears on detached pods, or their replacements.
    pub fn touch_detached(&mut self) {
        self.changed.extend(self.detached.keys().cloned());
    }

    pub fn touch_all(&mut self) {
        self.changed.extend(self.groups.keys().cloned());
    }

    /// Takes a write to any pod of the cluster.
    pub fn observe(&mut self, event: &PodEvent, now: Now) {
        let pod = event.pod();
        if event.is_departure() {
            self.forget(pod, now.moment);
        } else if pod.detachment.is_some() || self.homes.contains_key(&pod.uid) {
            self.admit(&Arc::new(pod.clone()), now);
        }
        let key = &WorkloadKey::of(pod);
        if let Some(group) = self.groups.get_mut(key) {
            group.observe(event, now.moment);
            self.changed.insert(key.clone());
        }
    }

    /// A call removed the pod, or found it gone.
    pub fn left(&mut self, pod: &Pod, now: Moment) {
        if let Some(member) = self.member(&pod.uid) {
            (member.left, member.has_changed) = (true, true);
        }
        self.note_departure(pod, now);
    }

    /// The pod's eviction was refused, or is forbidden.
    pub fn refused(&mut self, uid: &Uid, outcome: &Outcome, now: Moment) {
        match self.member(uid) {
            Some(Member { detached: Some(attempt), .. }) => attempt.refused = now,
            Some(member) if matches!(outcome, Outcome::Refused(Refusal::Budget(_))) => {
                member.note_answer(true, now);
            }
            _ => {}
        }
    }

    /// The pod watch has missed events, and versions may even have gone back.
    pub fn restart(&mut self) {
        self.search_again();
        for group in self.groups.values_mut() {
            group.doubt();
            for member in group.members.values_mut() {
                member.has_changed |= std::mem::take(&mut member.left);
                Arc::make_mut(&mut member.pod).version = ResourceVersion::default();
            }
        }
        self.touch_all();
    }

    pub fn search_again(&mut self) {
        (self.search_wanted, self.searches.retry_at) = (true, None);
    }

    /// This replica acts from now on. What it concluded while it could not is void.
    pub fn take_over(&mut self, now: Moment) {
        self.search_again();
        self.notices.clear();
        for group in self.groups.values_mut() {
            group.doubt();
            for member in group.members.values_mut() {
                (member.waiting_since, member.skip_told, member.failure_told) = (now, None, false);
                member.detached.iter_mut().for_each(|it| it.told = None);
            }
        }
        self.touch_all();
    }

    pub fn stop_polling(&mut self) {
        self.polls = false;
    }

    /// Reviews the groups in which something has changed, or whose time has come.
    pub fn advance(&mut self, view: &View, now: Moment) {
        self.changed.extend(self.timers.expire(now));
        self.call_queue.throttle.advance(now);
        self.searches.retry_at.take_if(|it| *it <= now);
        while let Some(key) = self.changed.pop_first() {
            self.review(&key, view, now);
            self.admit_siblings(view, now);
        }
    }

    pub fn next_wake(&self) -> Moment {
        self.timers
            .next_wake()
            .min(self.call_queue.throttle.next_wake())
            .min(self.searches.retry_at.unwrap_or(Moment::NEVER))
    }

    pub fn poll_handover(&mut self) -> Option<Handover> {
        self.handovers.pop_front()
    }

    pub fn poll_notice(&mut self) -> Option<ReplacementNotice> {
        self.notices.pop_front()
    }

    /// `None` if the pod is no member.
    pub fn wait_of(&self, uid: &Uid) -> Option<ReplacementWait> {
        let group = self.groups.get(self.homes.get(uid)?)?;
        let member = group.members.get(uid)?;
        let attempt = member.detached.as_ref();
        Some(ReplacementWait {
            ends: attempt.map(|it| member.time_out_from(it.since)),
            shortfall: attempt.and_then(|it| it.shortfall.clone()),
            awaits_adoption: member.action == Action::AwaitAdoption,
            failure: member.calls.cause.as_deref().or(group.reads.cause.as_deref()).map(Box::from),
        })
    }

    /// How many pods are detached, and since when the first has been.
    pub fn detached(&self) -> Overdue {
        let oldest = self.detached.values().filter_map(|it| it.oldest).min();
        Overdue { pods: self.detached.values().map(|it| it.pods).sum(), oldest }
    }

    /// Those that are detached, or are being, and are not another process's to look after.
    pub fn own_detached_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let members = self.groups.values().flat_map(|it| it.members.values());
        let own = members.filter(|it| !it.left && it.action != Action::LeaveToAnother);
        own.filter(|it| it.detached.is_some() || it.is_detaching()).map(|it| &it.pod)
    }

    fn review(&mut self, key: &WorkloadKey, view: &View, now: Moment) {
        let spacing = self.poll_spacing();
        let Some(group) = self.groups.get_mut(key) else {
            return;
        };
        group.review(view, now, &mut self.handovers, &mut self.notices);
        // If a standby's watch missed the end of such a pod, no call would show it. A new leader searches.
        let is_the_leaders =
            |member: &Member| view.role == Role::Standby && member.is_to_be_put_back();
        let (position, is_in_flux) = (view.lists.position(), group.is_in_flux());
        let is_done = |it: &Member| it.is_done(position, now) && !(is_in_flux && it.due.is_some());
        for (uid, _) in group.members.extract_if(.., |_, it| is_done(it) || is_the_leaders(it)) {
            self.homes.remove(&uid);
        }
        let staying = group.members.values().filter(|it| !it.left);
        let since = staying.filter_map(|it| Some(it.detached.as_ref()?.since));
        let overdue = Overdue { pods: since.clone().count(), oldest: since.min() };
        if overdue.pods == 0 {
            self.detached.remove(key);
        } else if self.detached.insert(key.clone(), overdue).is_none() {
            self.newly_detached.push(key.clone());
        }
        if group.members.is_empty() && !group.reads.in_flight {
            self.call_queue.leave(key);
            self.groups.remove(key);
            return self.timers.cancel(key);
        }
        let (read, mut wake) = (group.next_read(spacing), group.next_change(self.polls, now));
        if group.caller(now).is_some() {
            self.call_queue.join(Need::PodCall, key);
        }
        if read <= now {
            self.call_queue.join(Need::ReadWorkload, key);
        } else {
            wake = wake.min(read);
        }
        if wake < Moment::NEVER {
            self.timers.set(key.clone(), wake);
        } else {
            self.timers.cancel(key);
        }
    }

    /// A put-back has to hold up every pod of its workload, also one that was due before the detach.
    fn admit_siblings(&mut self, view: &View, now: Moment) {
        while let Some(key) = self.newly_detached.pop() {
            for due in view.removals.due_pods_of(&key) {
                if !self.homes.contains_key(&due.pod.uid) {
                    self.want(due.clone(), now);
                }
            }
        }
    }

    fn poll_spacing(&self) -> Option<PollSpacing> {
        let among = |groups: usize| POLL_SPACING * u32::try_from(groups).unwrap_or(u32::MAX);
        self.polls.then(|| PollSpacing {
            with_detached_pods: among(self.detached.len()),
            any: among(self.groups.len()),
        })
    }

    /// The member with this UID, whose group is then to be reviewed.
    fn member(&mut self, uid: &Uid) -> Option<&mut Member> {
        let key = self.homes.get(uid)?;
        self.changed.insert(key.clone());
        self.groups.get_mut(key)?.members.get_mut(uid)
    }

    fn take_member(&mut self, uid: &Uid) -> Option<Member> {
        let key = self.homes.remove(uid)?;
        let member = self.groups.get_mut(&key)?.members.remove(uid);
        self.changed.insert(key);
        member
    }

    /// Files the pod's member, new or brought up to date, under the owner that it has now.
    fn admit(&mut self, pod: &Arc<Pod>, now: Now) -> &mut Member {
        let mut member =
            self.take_member(&pod.uid).unwrap_or_else(|| Member::new(pod.clone(), now));
        let was_detached = member.detached.is_some();
        self.notices.extend(member.update(pod.clone(), now));
        let key = WorkloadKey::of(&member.pod);
        self.homes.insert(pod.uid.clone(), key.clone());
        self.changed.insert(key.clone());
        let group = self.groups.entry(key).or_insert_with(|| WorkloadGroup::of(&member.pod));
        if was_detached != member.detached.is_some() {
            group.progress = now.moment;
        }
        // A detach that lands after a put-back hides the surplus, which may be being deleted all the same.
        let follows_put_back = group.members.values().any(|it| it.put_back.is_some());
        if was_detached != member.detached.is_some() && (was_detached || follows_put_back) {
            group.doubt();
        }
        group.members.entry(pod.uid.clone()).or_insert(member)
    }

    fn forget(&mut self, pod: &Pod, now: Moment) {
        if let Some(mut member) = self.take_member(&pod.uid) {
            self.notices.extend(member.notice(Progress::Gone));
            self.note_departure(&member.pod, now);
        }
    }

    fn note_departure(&mut self, pod: &Pod, now: Moment) {
        let Some(group) = self.groups.get_mut(&WorkloadKey::of(pod)) else {
            return;
        };
        if pod.detachment.is_some() {
            group.progress = now;
        }
        if let Observed::Replicas(replicas) = &mut group.observed {
            replicas.forget(&pod.uid);
        }
    }
}
