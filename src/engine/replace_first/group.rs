//! The members of one workload, what is known of it, and when it is to be read again.
//!
//! Deployments are polled, since a watch would cost in every namespace, incident or not. The pod watch shows
//! each loss at once, and a gain is confirmed by a fresh read.

use std::{collections::BTreeMap, time::Duration};

use super::{
    action::Action,
    call_history::CallHistory,
    member::Member,
    notice::{CutShort, Progress, Reason, ReplacementNotice},
    obstacle::Obstacle,
    reconcile::{CORDON_LAG, PUT_BACK_LIMIT, Reconciler, View},
    replicas::Observed,
};
use crate::{
    engine::{PodEvent, countdowns::DuePod},
    model::{Moment, Pod, Uid},
};

/// The pod watch shows neither a Deployment nor a pod with no node, so the workload is polled: while its
/// controllers are at work, while a replacement has no node or a pod no `ReplicaSet`, and otherwise.
const BUSY_POLL: Duration = Duration::from_secs(1);
const UNBOUND_POLL: Duration = Duration::from_secs(5);
const QUIET_POLL: Duration = Duration::from_mins(1);

/// Replacements that become Ready together share a read, and no two reads are closer than this.
const GATHERING: Duration = Duration::from_millis(100);

pub struct WorkloadGroup {
    pub members: BTreeMap<Uid, Member>,
    pub observed: Observed,
    pub reads: CallHistory,
    /// Its pods have no `ReplicaSet`, so there is nothing to read.
    is_unreadable: bool,
    /// Those that came while the read was in flight, which may be older than they are.
    pub events: Vec<PodEvent>,
    /// The read in flight was sent before [`Self::doubt`].
    pub doubted_in_flight: bool,
    /// When the last read was answered.
    pub read_at: Moment,
    /// When the watch showed something that takes a read to confirm.
    pub news_at: Option<Moment>,
    /// When a member was last detached, put back or removed.
    pub progress: Moment,
}

/// What the removals are to make of a member from now on.
pub struct Handover {
    pub uid: Uid,
    /// `None` if they are not to remove it.
    pub due: Option<DuePod>,
    /// An earlier refusal of its eviction is out of date.
    pub ask_again: bool,
}

/// The least time between two polls of one group, which grows with the number of its kind.
#[derive(Clone, Copy)]
pub struct PollSpacing {
    pub with_detached_pods: Duration,
    pub any: Duration,
}

impl WorkloadGroup {
    pub fn of(pod: &Pod) -> Self {
        let is_unreadable = pod.replica_set.is_none() && pod.detachment.is_none();
        Self {
            members: BTreeMap::new(),
            observed: if is_unreadable {
                Observed::Obstacle(Obstacle::NoDeployment)
            } else {
                Observed::Nothing
            },
            reads: CallHistory::default(),
            is_unreadable,
            events: Vec::new(),
            doubted_in_flight: false,
            read_at: Moment::LONG_AGO,
            news_at: None,
            progress: Moment::LONG_AGO,
        }
    }

    /// Takes a write to any pod of the workload.
    pub fn observe(&mut self, event: &PodEvent, now: Moment) {
        self.events.extend(self.reads.in_flight.then(|| event.clone()));
        if let Observed::Replicas(replicas) = &mut self.observed
            && replicas.observe(event)
        {
            self.news_at.get_or_insert(now);
        }
    }

    /// Whether a pod is detached, or was put back, so that the eviction of another needs care.
    pub fn is_in_flux(&self) -> bool {
        self.members.values().any(|it| !it.left && (it.detached.is_some() || it.put_back.is_some()))
    }

    /// Nothing is to be detached or evicted on the strength of the reads so far.
    pub fn doubt(&mut self) {
        self.doubted_in_flight = self.reads.in_flight;
        if let Observed::Replicas(replicas) = &mut self.observed {
            replicas.stale = true;
        }
    }

    /// Sets each member's action, and gives the handovers and the notices that follow.
    pub fn review(
        &mut self,
        view: &View,
        now: Moment,
        handovers: &mut impl Extend<Handover>,
        notices: &mut impl Extend<ReplacementNotice>,
    ) {
        let mut members: Vec<&mut Member> = self.members.values_mut().collect();
        // One that has been let go keeps its place, since its eviction may be on its way.
        members.sort_by_key(|it| {
            (it.detached.is_none(), !it.action.lets_go(), it.due.as_ref().map(|it| it.due_time.at))
        });
        let is_surge =
            |it: &Member| (it.detached.is_some() || it.is_detaching()) && !it.pod.finished;
        let surge = members.iter().filter(|it| !it.left && is_surge(it)).count();
        let known = (&self.observed, &self.reads);
        let mut reconciler = Reconciler::new(view, known, surge, self.progress, now);
        for member in &members {
            reconciler.take_note_of(member);
        }
        for member in members {
            if !member.action.is_in_line() {
                member.waiting_since = now;
            }
            let action = reconciler.reconcile(member);
            let is_news = !action.is_like(&member.action);
            member.action = action;
            note_action(member, &reconciler, now);

            let failure = member.calls.cause.as_ref().or(self.reads.cause.as_ref());
            member.failure_told &= failure.is_some();
            let is_kept = !member.action.lets_go() && member.action != Action::Pause;
            let delayed = failure.filter(|_| is_kept).cloned().map(Progress::Delayed);
            for progress in [progress_of(member, &reconciler), delayed].into_iter().flatten() {
                notices.extend(member.notice(progress));
            }
            if std::mem::take(&mut member.has_changed) || is_news {
                handovers.extend([Handover {
                    uid: member.pod.uid.clone(),
                    due: member.for_removals(),
                    ask_again: is_news && matches!(member.action, Action::Leave(_)),
                }]);
            }
        }
    }

    /// When the next read is wanted. With no `spacing` there are no polls.
    pub fn next_read(&self, spacing: Option<PollSpacing>) -> Moment {
        let any = |which: fn(&Action) -> bool| self.members.values().any(|it| which(&it.action));
        let is_waiting = any(|action| match action {
            Action::Leave(progress) => !matches!(progress, Progress::CutShort(CutShort::Urgent(_))),
            Action::Await | Action::AwaitAdoption | Action::ReadWorkload => true,
            _ => matches!(action, Action::Covered | Action::EvictOrphan),
        });
        // One that cannot be put back still leaves if its replacement comes after all.
        let is_waiting = is_waiting
            || self
                .members
                .values()
                .any(|it| it.detached.is_some() && matches!(it.action, Action::Block(_)));
        let is_skipped = any(|action| action.obstacle().is_some_and(Obstacle::may_end_unseen));
        let poll = |period: Duration| {
            let has_detached = self.members.values().any(|it| it.detached.is_some());
            spacing.map_or(Moment::NEVER, |it| {
                self.read_at + period.max(if has_detached { it.with_detached_pods } else { it.any })
            })
        };
        let gathering = spacing.map_or(Duration::ZERO, |_| GATHERING);
        let wanted = match &self.observed {
            _ if self.reads.in_flight || self.is_unreadable => Moment::NEVER,
            _ if !is_waiting && is_skipped => poll(QUIET_POLL),
            _ if !is_waiting => Moment::NEVER,
            Observed::Obstacle(Obstacle::NoDeployment) => poll(UNBOUND_POLL),
            Observed::Obstacle(_) if spacing.is_none() => Moment::NEVER,
            Observed::Replicas(it) if !it.stale && !any(|it| *it == Action::ReadWorkload) => {
                let is_busy = it.has_surplus()
                    || it.is_budget_behind
                    || it.workload.deployment.as_ref().is_some_and(|it| !it.observed);
                let has_orphan = it.detached().any(Pod::is_orphaned);
                let period = match (is_busy, it.are_all_bound() && !has_orphan) {
                    (true, _) => BUSY_POLL,
                    (false, false) => UNBOUND_POLL,
                    (false, true) => QUIET_POLL,
                };
                self.news_at.map_or(Moment::NEVER, |it| it + gathering).min(poll(period))
            }
            _ => self.read_at + gathering,
        };
        wanted.max(self.reads.retry_at.unwrap_or(Moment::LONG_AGO))
    }

    /// When time alone next changes an action.
    pub fn next_change(&self, polls: bool, now: Moment) -> Moment {
        let of_member = |it: &Member| {
            let is_in_line = it.detached.is_none() && it.action.is_in_line();
            [
                it.detached.as_ref().map(|attempt| it.time_out_from(attempt.since)),
                it.detached.as_ref().and_then(|it| Some(it.put_back_since? + PUT_BACK_LIMIT)),
                it.detached.as_ref().and_then(|it| it.until),
                it.detached.as_ref().and_then(|it| it.until.and(Some(it.seen + CORDON_LAG))),
                is_in_line.then(|| it.time_out_from(it.waiting_since.max(self.progress))),
                is_in_line.then(|| Reconciler::turn_given_up(it, self.progress)),
                it.put_back.map(|at| it.time_out_from(at)),
                it.due.is_none().then(|| it.forgotten_at()),
                it.calls.retry_at,
                (it.is_only_unblocked() && polls).then(|| it.next_dry_run()),
            ]
        };
        let available = self.observed.replicas().map(|it| it.next_available(now));
        let moments = self.members.values().flat_map(of_member).flatten().chain(available);
        moments.filter(|&it| now < it).min().unwrap_or(Moment::NEVER)
    }
}

/// Records what later decisions, and `status`, need to know of the member's new action.
fn note_action(member: &mut Member, reconciler: &Reconciler, now: Moment) {
    let is_waiting = matches!(member.action, Action::Await | Action::ReadWorkload);
    let shortfall = (is_waiting && member.detached.is_some()).then(|| reconciler.shortfall(member));
    if let Some(attempt) = &mut member.detached {
        attempt.shortfall = shortfall;
        if member.action.puts_back() {
            attempt.put_back_since.get_or_insert(now);
        } else if is_waiting {
            attempt.put_back_since = None;
        }
    }
    if member.due.is_some() && !reconciler.awaits_adoption(member) {
        member.put_back = None;
    }
}

/// What there is to tell of the member's action.
fn progress_of(member: &Member, reconciler: &Reconciler) -> Option<Progress> {
    let attempt = member.detached.as_ref();
    let has_timed_out = attempt.is_some_and(|it| {
        it.told.is_none() && it.put_back_since >= Some(member.time_out_from(it.since))
    });
    match &member.action {
        Action::Skip(Obstacle::TimedOut) => None,
        Action::Skip(obstacle) => Some(Progress::Skipped(obstacle.clone())),
        Action::Leave(progress) => Some(progress.clone()),
        Action::EvictOrphan | Action::DeleteOrphan => Some(Progress::Orphaned),
        Action::Reattach(Reason::Obstacle(Obstacle::TimedOut) | Reason::NoReplacement)
            if has_timed_out =>
        {
            Some(Progress::TimedOut(reconciler.shortfall(member)))
        }
        _ => None,
    }
}
