//! The promises of replacing first, worked out with no code of the engine's: no pod stays detached once
//! its reason has gone, none is evicted for a replacement that is not available, and none is evicted
//! while its `ReplicaSet` is dropping the surplus from putting it back. Under a drain with no `deadline`,
//! none that is to be replaced first is evicted without its replacement, however long that takes.

use std::{collections::BTreeMap, time::Duration};

use super::{
    TICK,
    policies::REPLACE_TIMEOUT,
    server::{PLANNED, Server, StoredPod},
    tenants::Writes,
    workloads::Set,
};
use crate::{
    engine::{PodCall, Progress, ReplacementNotice, ReplacementStep, Step},
    model::{Pod, Timestamp},
};

/// How soon a pod is put back, with no fault in the way: a poll of its `ReplicaSet`, and a little.
const PROMPTLY: Duration = Duration::from_secs(7);

/// What has become of the `ReplicaSet`s and their pods.
#[derive(Default)]
pub struct Replacing {
    /// What the leaders told of each pod.
    pub told: Vec<(String, Progress)>,
    pub outcomes: usize,
    /// The second at which each pod was removed, and how.
    pub removed: BTreeMap<String, (f64, Step)>,
    /// The fewest Ready pods that each set has had.
    pub fewest: BTreeMap<&'static str, usize>,
    /// For how long each set has had no Ready pod.
    pub downtime: BTreeMap<&'static str, Duration>,
    /// The time that each pod's latest detach recorded.
    pub detached_at: BTreeMap<String, Timestamp>,
    /// When each pod was put back, until its `ReplicaSet` has no surplus.
    pub put_back: BTreeMap<String, Duration>,
    /// Until when a call that its tenant has hung or failed may keep each pod from being put back.
    pub patches_excused_until: BTreeMap<String, Duration>,
    /// The same for a call of its removal, which may keep it detached past its time-out.
    pub removals_excused_until: BTreeMap<String, Duration>,
    /// Until then, a call that hangs may have the only slot for removals.
    pub slots_taken_until: Duration,
    /// Since when each detached pod has had no reason to be.
    needless: BTreeMap<String, Duration>,
    /// The size of each set at each tick.
    sizes: Vec<(Duration, &'static str, usize)>,
}

impl Server {
    /// Takes a leader's notice.
    pub fn note_replacement(&mut self, notice: ReplacementNotice) {
        self.counts.replaced_first += u64::from(matches!(notice.progress, Progress::Ready { .. }));
        self.counts.put_back += u64::from(matches!(notice.progress, Progress::Cancelled(_)));
        self.replacing.outcomes += usize::from(notice.is_outcome);
        self.replacing.told.push((notice.pod.name.clone(), notice.progress));
    }

    /// Ends a tick.
    pub fn look_at_replica_sets(&mut self) {
        for (&name, set) in &self.etcd.sets {
            let ready = self.replicas_of(name).filter(|it| it.pod.ready).count();
            let fewest = self.replacing.fewest.entry(name).or_insert(ready);
            *fewest = ready.min(*fewest);
            self.replacing.sizes.push((self.time, name, set.replicas()));
            if ready == 0 && set.replicas() > 0 {
                *self.replacing.downtime.entry(name).or_default() += TICK;
            }
        }
        let mut put_back = std::mem::take(&mut self.replacing.put_back);
        put_back.retain(|name, _| self.has_surplus_beside(name));
        self.replacing.put_back = put_back;
        self.assert_none_stays_detached();
    }

    /// `pod` has just been detached.
    pub fn assert_rightly_detached(&self, pod: &Pod) {
        let name = self.etcd.pods[&pod.name].set.unwrap();
        let Some(set) = self.etcd.sets.get(name).filter(|_| self.is_calm()) else {
            return;
        };
        let running = self.replicas_of(name).filter(|it| !it.pod.finished);
        let detached = running.filter(|it| it.pod.detachment.is_some()).count();
        assert!(Some(detached) <= set.deployment.max_surge, "{pod} is detached beyond maxSurge");
        // A pod that became Ready a moment ago may have yet to be read.
        let is_known = |it: &&StoredPod| it.pod.ready && it.since + 2 * TICK < self.time;
        let available = self.replicas_of(name).filter(is_known).count().min(set.replicas());
        let recorded = pod.detachment.as_ref().and_then(|it| it.available_before);
        assert!(
            detached > 1 || recorded >= Some(available),
            "{pod} records too few available pods"
        );
    }

    pub fn assert_orphan_may_go(&self, pod: &Pod, step: &ReplacementStep) {
        assert!(pod.is_orphaned(), "{pod} is removed as an orphan, and is none");
        let set = self.etcd.pods[&pod.name].set.unwrap();
        if *step == ReplacementStep::DeleteOrphan {
            assert!(
                self.least_recent_size(set) == 0,
                "{pod} is deleted, and its Deployment is not at 0"
            );
        } else if self.is_calm() && self.watches_are_prompt {
            self.assert_replaced(pod);
        }
    }

    /// A leader is sending `call`. Its watches may be behind, unless it `is_current`.
    pub fn assert_may_leave(&self, call: &PodCall, is_current: bool) {
        let pod = &call.pod;
        if call.taint.is_cordon() {
            let deletes = matches!(call.step, Step::SetDisruptionTarget | Step::Delete);
            assert!(!deletes, "{pod} is deleted for a drain");
            let is_replaced = pod.detachment.is_some() || call.step != Step::Evict;
            assert!(is_replaced, "{pod} is evicted for a drain, as it is");
        }
        let Some(stored) = self.etcd.pods.get(&pod.name).filter(|it| it.set.is_some()) else {
            return;
        };
        let facts = &self.etcd.nodes[&pod.node].1;
        if !is_current
            || call.step != Step::Evict
            || facts.is_dead()
            || self.case(pod).is_at_deadline()
        {
            return;
        }
        // A process that has started since cannot know that the pod was put back.
        let is_known = |at: &Duration| self.disturbed_until < Some(*at) && !self.stormy;
        let is_sibling = |name: &String| {
            self.etcd.pods.get(name).is_some_and(|it| it.set == stored.set && !it.pod.terminating)
        };
        let mut put_back = self.replacing.put_back.iter();
        let races = pod.detachment.is_none()
            && put_back.any(|(name, at)| {
                is_sibling(name) && is_known(at) && self.has_surplus_beside(name)
            });
        assert!(!races, "{pod} is evicted while its ReplicaSet has a surplus, at {:?}", self.time);

        let set = stored.set.and_then(|it| self.etcd.sets.get(it));
        if self.case(pod).is_only_drained() && self.is_calm() && self.is_to_be_replaced(stored) {
            assert!(pod.detachment.is_some(), "{pod} is drained without being replaced first");
            self.assert_replaced(pod);
        }

        let Some(marks) = stored.pod.detachment.as_ref().filter(|_| !pod.finished) else {
            return;
        };
        let since =
            marks.at.into_iter().chain(self.replacing.detached_at.get(&pod.name).copied()).min();
        let is_over = since.is_some_and(|it| it + REPLACE_TIMEOUT <= self.wall() + TICK);
        let holds_quota = set.is_some_and(|it| it.deployment.is_failing);
        if facts.arrivals.keys().all(|&it| it == PLANNED)
            && !holds_quota
            && (!is_over || pod.is_orphaned())
        {
            self.assert_replaced(pod);
        }
    }

    fn is_to_be_replaced(&self, StoredPod { pod, set, .. }: &StoredPod) -> bool {
        let wanted = || self.etcd.sets.get((*set)?)?.wanted_by(&pod.replica_set.as_ref()?.name);
        let has_owner = wanted().is_some() && set.is_some_and(|it| self.least_recent_size(it) > 0);
        self.regime.replaces() && pod.ready && has_owner
    }

    fn assert_replaced(&self, pod: &Pod) {
        let size = self.least_recent_size(self.etcd.pods[&pod.name].set.unwrap());
        let before = pod.detachment.as_ref().and_then(|it| it.available_before).unwrap_or(size);
        assert!(
            self.available_beside(pod) >= before.min(size),
            "{pod} is evicted for a replacement that is not available, at {:?}",
            self.time
        );
    }

    fn available_beside(&self, pod: &Pod) -> usize {
        let set = self.etcd.pods[&pod.name].set.unwrap();
        self.replicas_of(set).filter(|it| it.pod.ready && it.pod.uid != pod.uid).count()
    }

    /// A scale-up goes unseen until the next read.
    fn least_recent_size(&self, set: &str) -> usize {
        let sizes = self.replacing.sizes.iter().rev();
        let recent = sizes.take_while(|(at, ..)| self.time <= *at + REPLACE_TIMEOUT);
        let now = self.etcd.sets.get(set).map_or(0, Set::replicas);
        recent.filter(|it| it.1 == set).map(|it| it.2).fold(now, usize::min)
    }

    fn has_surplus_beside(&self, name: &str) -> bool {
        let surplus = |stored: &StoredPod| {
            let owner = &stored.pod.replica_set.as_ref()?.name;
            let wanted = self.etcd.sets.get(stored.set?)?.wanted_by(owner)?;
            Some(self.attached_to(owner).len() > wanted)
        };
        self.etcd.pods.get(name).and_then(surplus) == Some(true)
    }

    fn is_calm(&self) -> bool {
        !self.stormy && self.disturbed_until.is_none_or(|it| it <= self.time)
    }

    fn assert_none_stays_detached(&mut self) {
        let is_excused =
            |until: &BTreeMap<String, Duration>, pod: &Pod| until.get(&pod.name) > Some(&self.time);
        let is_removal_slow = |pod: &Pod| {
            self.time < self.replacing.slots_taken_until
                || is_excused(&self.replacing.removals_excused_until, pod)
        };
        let is_needless = |it: &&StoredPod| {
            let set = it.set.and_then(|it| self.etcd.sets.get(it));
            let (Some(marks), Some(set)) = (&it.pod.detachment, set) else {
                return false;
            };
            let before = marks.available_before.unwrap();
            // A pod on a tainted node may be a replacement that does not count.
            let is_safe = |other: &&StoredPod| {
                other.pod.ready && self.etcd.nodes[&other.pod.node].1.arrivals.is_empty()
            };
            let others =
                self.replicas_of(it.set.unwrap()).filter(|other| other.pod.uid != it.pod.uid);
            let is_needed = others.filter(is_safe).count() < before.min(set.replicas());
            // With no ReplicaSet to go back to it serves until it is not needed, and then it may be refused.
            // One that has been replaced is never put back, and may be held.
            // A stream of writes to its labels refuses it too.
            let is_refused = self.budget_refuses(&it.pod.name)
                || self.tenants[&*it.pod.namespace].writes == Writes::Labels
                || (it.pod.is_orphaned() && it.pod.opt_out.is_some());
            let may_be_replaced = self.available_beside(&it.pod) >= before.min(set.replicas());
            let is_held = set.replicas() > 0
                && ((it.pod.is_orphaned() && is_needed)
                    || (may_be_replaced && (is_refused || is_removal_slow(&it.pod))));
            let has_reason = self.regime.replaces()
                && self.etcd.nodes[&it.pod.node].0.repelling_taints().next().is_some()
                && set.replicas() > 0
                && (marks.at.is_some_and(|it| self.wall() < it + REPLACE_TIMEOUT)
                    || is_removal_slow(&it.pod));
            // Such a pod is removed as it is.
            let is_urgent = self.is_dead(&it.pod.node) || self.case(&it.pod).is_at_deadline();
            let case = self.case(&it.pod);
            let is_delayed = it.pod.is_orphaned() && (case.is_braked() || case.is_node_held());
            !(has_reason || is_held || is_delayed || it.pod.terminating || is_urgent)
        };
        let since = |it: &StoredPod| {
            let since = self.replacing.needless.get(&it.pod.name).copied().unwrap_or(self.time);
            assert!(self.time <= since + PROMPTLY, "{} stays detached, since {since:?}", it.pod);
            (it.pod.name.clone(), since)
        };
        let is_free = |it: &&StoredPod| {
            self.is_calm() && !is_excused(&self.replacing.patches_excused_until, &it.pod)
        };
        let pods = self.etcd.pods.values().filter(is_free);
        self.replacing.needless = pods.filter(is_needless).map(since).collect();
    }
}
