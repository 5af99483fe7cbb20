//! Pods that were refused wait in groups, and take turns to ask again. A group also keeps the
//! evidence that its blocker is stuck, on which its pods' time-outs rest.
//!
//! About every 4 s the first in line asks again, whatever `Retry-After` said. If it is refused, one other
//! asks, in rotation, because a PDB can let an unready pod go while it holds a ready one. A success sends the
//! next pod at once. Probes share the turns of the retries, so with more than about 80 groups each asks less often.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
    time::Duration,
};

use super::{
    blocker::Blocker,
    retries::{RetryKind, RetryLine},
    state::{Refused, Unanswered},
};
use crate::{
    engine::{
        Backoff,
        countdowns::{DuePod, Rank},
        wheel::Wheel,
    },
    model::{Moment, Pod, Uid},
};

/// The gap between probes stays under [`PROBE_MISSED`] even with the node read that goes before each.
const PROBE_SOONEST: Duration = Duration::from_millis(3500);
const PROBE_LATEST: Duration = Duration::from_millis(4500);
const PROBE_MISSED: Duration = Duration::from_secs(5);

/// An eviction with no answer is waited for this long: longer than its call can take.
const ANSWER_LIMIT: Duration = Duration::from_secs(45);

/// The groups of refused pods, and when each probes next.
pub struct RefusalGroups {
    groups: BTreeMap<Blocker, RefusalGroup>,
    probes: Wheel<Blocker>,
    /// The last moment at which the API server was out of reach.
    last_outage: Moment,
    jitter: Backoff,
    probing: bool,
}

struct RefusalGroup {
    namespace: Arc<str>,
    /// Counts those that are out asking, too.
    members: usize,
    parked: BTreeSet<Rank>,
    /// Those of `parked` that are detached. What their replacements win back is theirs to use.
    replaced: BTreeSet<Rank>,
    /// Those of its members, past and present.
    workloads: BTreeSet<Arc<str>>,
    /// The members whose eviction may have gone through unheard, by when it was sent.
    unanswered: BTreeSet<(Moment, Uid)>,
    last_release: Moment,
    last_refusal: Moment,
    /// When a member last failed to ask.
    last_failure: Moment,
    /// All the time in which the blocker could not be asked, which counts towards no time-out.
    blind_time: Duration,
    /// The first in line, while its probe is out.
    prober: Option<Uid>,
    /// Who last gave a second opinion.
    rotation: Option<Rank>,
}

impl RefusalGroups {
    pub fn new(jitter: Backoff) -> Self {
        Self {
            groups: BTreeMap::new(),
            probes: Wheel::default(),
            last_outage: Moment::LONG_AGO,
            jitter,
            probing: true,
        }
    }

    pub fn stop_probing(&mut self) {
        self.probing = false;
    }

    pub fn join(&mut self, refused: &Refused, pod: &Pod, unanswered: Option<Unanswered>) {
        let Refused { blocker, at, .. } = refused;
        if matches!(blocker, Blocker::OptOut(_)) {
            return;
        }
        if self.probing && !self.groups.contains_key(blocker) {
            self.schedule_probe(blocker.clone(), *at);
        }
        let group =
            self.groups.entry(blocker.clone()).or_insert_with(|| RefusalGroup::new(pod, *at));
        group.members += 1;
        group.workloads.extend(pod.workload.clone());
        if let Some(Unanswered { first, latest }) = unanswered {
            group.unanswered.extend([first, latest].map(|sent| (sent, pod.uid.clone())));
        }
    }

    /// An empty group lasts until its next probe, so a member that is put back finds it as it was.
    pub fn leave(&mut self, refused: &Refused, pod: &Pod, unanswered: Option<Unanswered>) {
        if let Some(group) = self.groups.get_mut(&refused.blocker) {
            group.members -= 1;
            if let Some(Unanswered { first, latest }) = unanswered {
                group.unanswered.remove(&(first, pod.uid.clone()));
                group.unanswered.remove(&(latest, pod.uid.clone()));
            }
        }
    }

    /// The member waits for its turn.
    pub fn park(&mut self, blocker: &Blocker, due: &DuePod) {
        if let Some(group) = self.groups.get_mut(blocker) {
            group.parked.insert(due.rank());
            group.replaced.extend(due.pod.detachment.is_some().then(|| due.rank()));
        }
    }

    pub fn unpark(&mut self, blocker: &Blocker, rank: &Rank) {
        if let Some(group) = self.groups.get_mut(blocker) {
            group.parked.remove(rank);
            group.replaced.remove(rank);
        }
    }

    pub fn first_parked(&self, blocker: &Blocker) -> Option<Uid> {
        let group = self.groups.get(blocker)?;
        group.replaced.first().or(group.parked.first()).map(|(_, uid)| uid.clone())
    }

    /// Where a pod's time-out counts from: its first refusal by this blocker or the blocker's last
    /// release, moved on by the time since in which the blocker could not be asked.
    pub fn start_of(&self, refused: &Refused) -> Moment {
        self.groups.get(&refused.blocker).map_or(refused.since, |group| {
            let blind_time = group.blind_time.saturating_sub(refused.blind_time_before);
            (refused.since + blind_time).max(group.last_release)
        })
    }

    /// Has the pod's time-out count from `start`.
    pub fn set_start(&self, refused: &mut Refused, start: Moment) {
        let blind_time = self.groups.get(&refused.blocker).map(|it| it.blind_time);
        (refused.since, refused.blind_time_before) = (start, blind_time.unwrap_or_default());
    }

    pub fn note_outage(&mut self, now: Moment) {
        if self.probing {
            self.last_outage = now;
        }
    }

    /// Whether the API server has been out of reach since the refusal, which is then old news.
    pub fn is_outdated(&self, refused: &Refused) -> bool {
        refused.at < self.last_outage
    }

    /// A member's eviction, or the read of its node, failed. That costs the group a probe only if the
    /// member was making it, or no other is left to.
    pub fn note_failure(&mut self, blocker: &Blocker, member: &Uid, now: Moment) {
        if let Some(group) = self.groups.get_mut(blocker)
            && (group.prober.as_ref() == Some(member) || group.parked.is_empty())
        {
            group.last_failure = now;
        }
    }

    /// If a failure or an outage has cost a probe since the last refusal, nobody knows what the
    /// blocker would have said meanwhile.
    pub fn note_refusal(&mut self, blocker: &Blocker, now: Moment) {
        let Some(group) = self.groups.get_mut(blocker) else {
            return;
        };
        let previous = std::mem::replace(&mut group.last_refusal, now);
        let gap = now.since(previous);
        if gap > PROBE_MISSED && previous < group.last_failure.max(self.last_outage) {
            group.blind_time += gap;
            group.last_release = (group.last_release + gap).min(now);
        }
    }

    /// The blocker let a pod go. Only a budget has other pods for which that says anything.
    pub fn note_release(&mut self, blocker: &Blocker, now: Moment) {
        if let (Blocker::Budget { .. }, Some(group)) = (blocker, self.groups.get_mut(blocker)) {
            group.last_release = now;
        }
    }

    /// `pod` was evicted. No reply names the budget or the admission rule that allowed that, but if the
    /// pod was Ready, it was the one that holds others of its workload.
    pub fn note_eviction(&mut self, pod: &Pod, now: Moment) {
        let Some(workload) = pod.workload.as_ref().filter(|_| pod.ready) else {
            return;
        };
        let first = Blocker::Budget { namespace: pod.namespace.clone(), name: Arc::default() };
        let budgets = self.groups.range_mut(first..).take_while(
            |(it, _)| matches!(it, Blocker::Budget { namespace, .. } if *namespace == pod.namespace),
        );
        for (_, group) in budgets.filter(|(_, it)| it.workloads.contains(workload)) {
            group.last_release = now;
        }
        let (namespace, workload) = (pod.namespace.clone(), pod.workload.clone());
        let first = Blocker::Unnamed { namespace, workload, pod: Uid::default() };
        let replicas = self.groups.range_mut(first..).take_while(|(it, _)| {
            matches!(it, Blocker::Unnamed { namespace, workload, .. }
                if *namespace == pod.namespace && *workload == pod.workload)
        });
        replicas.for_each(|(_, group)| group.last_release = now);
    }

    /// Whether the blocker may have refused only because it had just let another member go.
    pub fn awaits_earlier_answer(&self, refused: &Refused, now: Moment) -> bool {
        let mut evictions =
            self.groups.get(&refused.blocker).into_iter().flat_map(|it| &it.unanswered);
        evictions.any(|&(sent, _)| sent <= refused.at && now < sent + ANSWER_LIMIT)
    }

    /// `refused` was refused again. If that was a probe, returns a member to ask as well.
    ///
    /// A budget can let one pod go and not another (an unready one, say), so the others take turns.
    /// They do not beside a pod that is detached, or one might use what its replacement has won back.
    pub fn second_opinion(&mut self, blocker: &Blocker, refused: &Pod) -> Option<Uid> {
        let group = self.groups.get_mut(blocker)?;
        group.prober.take_if(|prober| *prober == refused.uid)?;
        if refused.detachment.is_some() {
            return None;
        }
        let after = group.rotation.as_ref().map_or(Unbounded, Excluded);
        let next = group.parked.range((after, Unbounded)).next();
        group.rotation = next.or(group.parked.first()).cloned();
        group.rotation.clone().map(|(_, uid)| uid)
    }

    /// The groups whose probe has come due, each with the line that it is to wait in.
    pub fn due_probes(&mut self, now: Moment) -> Vec<(RetryLine, Blocker)> {
        let with_line = |blocker: Blocker| {
            let namespace = self.groups.get(&blocker)?.namespace.clone();
            Some((RetryLine { namespace, kind: RetryKind::Probes }, blocker))
        };
        self.probes.expire(now).into_iter().filter_map(with_line).collect()
    }

    /// The group's turn to probe has come. Returns the member that asks, if any is parked.
    pub fn begin_probe(&mut self, blocker: Blocker, now: Moment) -> Option<Uid> {
        let prober = self.first_parked(&blocker);
        if let Some(group) = self.groups.get_mut(&blocker).filter(|it| it.members > 0) {
            group.prober.clone_from(&prober);
            self.schedule_probe(blocker, now);
        } else {
            self.groups.remove(&blocker);
        }
        prober
    }

    pub fn next_wake(&self) -> Moment {
        self.probes.next_wake()
    }

    fn schedule_probe(&mut self, blocker: Blocker, now: Moment) {
        let wait = self.jitter.between(PROBE_SOONEST, PROBE_LATEST);
        self.probes.set(blocker, now + wait);
    }
}

impl RefusalGroup {
    fn new(first: &Pod, refused_at: Moment) -> Self {
        Self {
            namespace: first.namespace.clone(),
            members: 0,
            parked: BTreeSet::new(),
            replaced: BTreeSet::new(),
            workloads: BTreeSet::new(),
            unanswered: BTreeSet::new(),
            last_release: Moment::LONG_AGO,
            last_refusal: refused_at,
            last_failure: Moment::LONG_AGO,
            blind_time: Duration::ZERO,
            prober: None,
            rotation: None,
        }
    }
}
