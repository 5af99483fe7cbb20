//! The sixth promise: no pod stays detached once its reason has gone, and none is evicted on the
//! strength of a replacement that is not available. Worked out with no code of the engine's.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    TICK,
    policies::REPLACE_TIMEOUT,
    server::{PLANNED, Server, StoredPod},
    workloads::Set,
};
use crate::{
    engine::{PodCall, Progress, ReplacementNotice, Step},
    model::{Effect, Pod},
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
    /// The pods that could not be put back, which then leave as they are.
    pub stuck: BTreeSet<String>,
    /// Until then, a patch that a tenant has hung or failed may keep a pod from being put back.
    pub patches_excused_until: Duration,
    /// Until then, a removal that a tenant has hung or failed may keep a pod detached past its time-out.
    pub removals_excused_until: Duration,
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
        }
        self.assert_none_stays_detached();
    }

    /// `pod` has just been detached.
    pub fn assert_within_surge(&self, pod: &Pod) {
        let name = self.etcd.pods[&pod.name].set.unwrap();
        let detached = self.replicas_of(name).filter(|it| it.pod.detachment.is_some()).count();
        let most = self.etcd.sets.get(name).map_or(usize::MAX, |it| it.workload.max_surge());
        assert!(detached <= most || !self.is_calm(), "{pod} is detached beyond maxSurge");
    }

    /// A leader is sending `call`. Its watches may be behind, unless it `is_current`.
    pub fn assert_may_leave(&self, call: &PodCall, is_current: bool) {
        let pod = &call.pod;
        if call.taint.effect != Effect::NoExecute {
            let deletes = matches!(call.step, Step::SetDisruptionTarget | Step::Delete);
            assert!(!deletes, "{pod} is deleted for a drain");
            let is_replaced = pod.detachment.is_some() || call.step != Step::Evict;
            assert!(is_replaced, "{pod} is evicted for a drain, as it is");
        }
        let (Some(marks), Some(StoredPod { set: Some(set), .. })) =
            (&pod.detachment, self.etcd.pods.get(&pod.name))
        else {
            return;
        };
        let must_go = self.etcd.nodes[&pod.node].1.arrivals.keys().any(|&it| it != PLANNED)
            || self.case(pod).is_at_deadline()
            || marks.at.is_some_and(|it| it + REPLACE_TIMEOUT <= self.wall() + TICK)
            || self.replacing.stuck.contains(&pod.name);
        let Some(size) = self.etcd.sets.get(set).map(Set::replicas) else {
            return;
        };
        if must_go || !is_current || call.step != Step::Evict {
            return;
        }
        let sizes = self.replacing.sizes.iter().rev();
        let recent = sizes.take_while(|(at, ..)| self.time <= *at + 2 * PROMPTLY);
        let wanted = recent.filter(|it| it.1 == *set).map(|it| it.2).fold(size, usize::min);
        let available =
            self.replicas_of(set).filter(|it| it.pod.ready && it.pod.detachment.is_none()).count();
        assert!(
            available >= wanted,
            "{pod} is evicted for a replacement that is not available, at {:?}",
            self.time
        );
    }

    fn is_calm(&self) -> bool {
        !self.stormy && self.disturbed_until.is_none_or(|it| it <= self.time)
    }

    fn assert_none_stays_detached(&mut self) {
        let is_needless = |it: &&StoredPod| {
            let set = it.set.and_then(|it| self.etcd.sets.get(it));
            let (Some(marks), Some(set)) = (&it.pod.detachment, set) else {
                return false;
            };
            let deployment = set.workload.deployment.as_ref();
            let has_reason = self.regime.replaces()
                && self.etcd.nodes[&it.pod.node].0.repelling_taints().next().is_some()
                && deployment.is_some_and(|it| it.replicas > 0 && !it.has_old_pods)
                && (marks.at.is_some_and(|it| self.wall() < it + REPLACE_TIMEOUT)
                    || self.time < self.replacing.removals_excused_until);
            // Such a pod is removed as it is.
            let is_urgent = self.is_dead(&it.pod.node) || self.case(&it.pod).is_at_deadline();
            !(has_reason || it.pod.terminating || is_urgent)
        };
        let since = |it: &StoredPod| {
            let since = self.replacing.needless.get(&it.pod.name).copied().unwrap_or(self.time);
            assert!(self.time <= since + PROMPTLY, "{} stays detached, since {since:?}", it.pod);
            (it.pod.name.clone(), since)
        };
        let is_free = self.is_calm() && self.replacing.patches_excused_until <= self.time;
        let pods = self.etcd.pods.values().filter(|_| is_free);
        self.replacing.needless = pods.filter(is_needless).map(since).collect();
    }
}
