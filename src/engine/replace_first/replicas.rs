//! A Deployment's pods as they were read, with what the watch has shown since.
//!
//! A loss counts at once. A gain counts only once another read has shown it.

use std::collections::BTreeMap;

use chrono::SubsecRound;

use super::{notice::Shortfall, obstacle::Obstacle};
use crate::{
    engine::{PodEvent, WorkloadState, countdowns::Countdowns},
    model::{Labels, Moment, Now, Pod, Replica, Timestamp, Uid, Workload},
};

/// What is known of a workload.
pub enum Observed {
    Nothing,
    /// It is no Deployment, or may not be read.
    Obstacle(Obstacle),
    Replicas(Box<Replicas>),
}

pub struct Replicas {
    pub workload: Workload,
    pub read_at: Moment,
    /// The watch has broken off since, or a write may have gone unseen.
    pub stale: bool,
    /// The watch has shown a pod as Ready that the read did not.
    pub has_unread_gain: bool,
    pub is_budget_behind: bool,
    /// Each with the moment from which it is available.
    pods: BTreeMap<Uid, (Replica, Moment)>,
}

/// The pods that count as available, as the members are decided on.
pub struct Availability<'a> {
    /// Of any revision, and detached ones too. The newest is last.
    pub counted: Vec<&'a Pod>,
    /// The replacements that are on a node which they must leave, and so do not count.
    pub passing: Vec<&'a Pod>,
}

impl Observed {
    pub fn replicas(&self) -> Option<&Replicas> {
        if let Self::Replicas(it) = self { Some(it) } else { None }
    }
}

impl Replicas {
    pub fn new(read: WorkloadState, now: Now) -> Self {
        let WorkloadState { workload, replicas, is_budget_behind } = read;
        let min_ready = workload.deployment.as_ref().map(|it| it.min_ready).unwrap_or_default();
        let entry = |replica: Replica| {
            let available = match replica.ready_since {
                _ if !replica.pod.ready => Moment::NEVER,
                _ if min_ready.is_zero() => Moment::LONG_AGO,
                since => since.map_or(Moment::NEVER, |it| now.moment_of(it) + min_ready),
            };
            (replica.pod.uid.clone(), (replica, available))
        };
        let pods = replicas.into_iter().map(entry).collect();
        let mut replicas = Self {
            workload,
            read_at: now.moment,
            stale: false,
            has_unread_gain: false,
            is_budget_behind,
            pods,
        };
        // A budget can open before the surplus is deleted, so only a read after that shows if it is behind.
        replicas.is_budget_behind |= replicas.has_surplus();
        replicas
    }

    /// Takes a write to one of the pods. Returns whether it calls for another read: a pod has become
    /// Ready, or someone has taken one away, as a change of scale does.
    pub fn observe(&mut self, event: &PodEvent) -> bool {
        let pod = event.pod();
        let known = self.pods.get(&pod.uid).map(|(it, _)| &it.pod);
        if known.is_some_and(|it| pod.version <= it.version) {
            return false;
        }
        if event.is_departure() || pod.finished {
            return self.pods.remove(&pod.uid).is_some_and(|(it, _)| it.pod.detachment.is_none());
        }
        let (replica, available) = self.pods.entry(pod.uid.clone()).or_insert_with(|| {
            let (pod, created) = (pod.clone(), pod.tolerating_since);
            (Replica { pod, created, ready_since: None, unschedulable: None }, Moment::NEVER)
        });
        if !pod.ready {
            *available = Moment::NEVER;
        }
        replica.pod.clone_from(pod);
        let is_gain = pod.ready && *available == Moment::NEVER;
        self.has_unread_gain |= is_gain;
        is_gain
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.pods.remove(uid);
    }

    /// `None` if the pod is not among them.
    pub fn labels_of(&self, uid: &Uid) -> Option<&Labels> {
        self.pods.get(uid)?.0.pod.labels.as_deref()
    }

    pub fn detached(&self) -> impl Iterator<Item = &Pod> {
        self.all().map(|it| &it.pod).filter(|it| it.detachment.is_some())
    }

    /// Whether a `ReplicaSet` has more pods than it wants, and is about to delete one.
    pub fn has_surplus(&self) -> bool {
        let mut sets = self.workload.replica_sets.iter();
        sets.any(|(uid, set)| set.as_ref().is_some_and(|it| self.attached_to(uid) > it.replicas))
    }

    /// Whether the pod's `ReplicaSet` has fewer pods than it wants.
    pub fn lacks_pods(&self, pod: &Pod) -> bool {
        let owner = pod.replica_set.as_ref().zip(self.workload.replica_set_of(pod));
        owner.is_some_and(|(owner, set)| self.attached_to(&owner.uid) < set.replicas)
    }

    /// Whether a rollout has scaled the pod's `ReplicaSet` down, and cannot make a pod of the new revision.
    /// Under a full quota, that goes on for as long as the pod is there.
    pub fn is_in_rollouts_way(&self, pod: &Pod) -> bool {
        let Workload { deployment: Some(deployment), .. } = &self.workload else {
            return false;
        };
        let is_scaled_down =
            self.workload.replica_set_of(pod).is_some_and(|it| it.replicas < deployment.replicas);
        let is_short = self.attached().count() < deployment.replicas;
        deployment.is_failing && is_scaled_down && is_short && !self.lacks_pods(pod)
    }

    /// Whether every pod that is wanted has a node, so that the watch shows all that happens next.
    pub fn are_all_bound(&self) -> bool {
        let wanted = self.workload.deployment.as_ref().map_or(0, |it| it.replicas);
        self.attached().count() >= wanted
            && self.all().all(|it| !it.pod.node.is_empty())
            && !self.detached().any(|it| self.lacks_pods(it))
    }

    /// Whether a pod that was made before `time` is not Ready.
    pub fn has_broken_pod(&self, time: Timestamp) -> bool {
        self.all().any(|it| !it.pod.ready && it.created < Some(time.trunc_subsecs(0)))
    }

    /// When the next pod has been Ready for long enough.
    pub fn next_available(&self, now: Moment) -> Moment {
        self.pods.values().map(|it| it.1).filter(|&it| now < it).min().unwrap_or(Moment::NEVER)
    }

    /// Nothing says which pod replaces which. The replacements are taken to be the newest pods, as many
    /// as are over the Deployment's number, if they were made since the first pod was detached.
    pub fn availability(&self, countdowns: &Countdowns, now: Moment) -> Availability<'_> {
        let mut pods: Vec<&(Replica, Moment)> = self.pods.values().collect();
        // Timestamps are cut to the second. Of two pods that tie, the one that may stay is the later.
        pods.sort_by_cached_key(|(it, _)| (it.created, countdowns.may_stay(&it.pod)));

        let wanted = self.workload.deployment.as_ref().map_or(0, |it| it.replicas);
        let spare = pods.len().saturating_sub(wanted).min(self.detached().count());
        let first_detached = self.detached().filter_map(|it| it.detachment.as_ref()?.at).min();
        let attached = pods.iter().map(|(it, _)| it).filter(|it| it.pod.detachment.is_none());
        let passing: Vec<&Pod> = (attached.rev().take(spare))
            .filter(|it| it.created >= first_detached.map(|at| at.trunc_subsecs(0)))
            .map(|it| &it.pod)
            .filter(|it| !countdowns.may_stay(it))
            .collect();

        let available = pods.iter().filter(|(_, from)| *from <= now).map(|(it, _)| &it.pod);
        let counted = available.filter(|pod| passing.iter().all(|it| it.uid != pod.uid)).collect();
        Availability { counted, passing }
    }

    /// What keeps the Deployment from doing without `pod`.
    pub fn shortfall(&self, pod: &Pod, availability: &Availability, now: Moment) -> Shortfall {
        if self.lacks_pods(pod) {
            let set = self.workload.replica_set_of(pod);
            return Shortfall::NotCreated(set.and_then(|it| it.failure.clone()));
        }
        let unavailable = self.pods.values().filter(|(_, from)| now < *from).map(|(it, _)| it);
        let newest =
            unavailable.filter(|it| it.pod.detachment.is_none()).max_by_key(|it| it.created);
        match (availability.passing.first(), newest) {
            (_, Some(Replica { pod, unschedulable, .. })) if pod.node.is_empty() => {
                Shortfall::NotScheduled(pod.name.clone(), unschedulable.clone())
            }
            (Some(pod), _) => Shortfall::MustLeave(pod.name.clone(), pod.node.clone()),
            (_, Some(it)) => Shortfall::NotAvailable(it.pod.name.clone(), it.pod.node.clone()),
            _ if !self.are_all_bound() => Shortfall::NotCreated(None),
            _ => Shortfall::Unknown,
        }
    }

    fn all(&self) -> impl Iterator<Item = &Replica> {
        self.pods.values().map(|(replica, _)| replica)
    }

    fn attached(&self) -> impl Iterator<Item = &Pod> {
        self.all().map(|it| &it.pod).filter(|it| it.detachment.is_none())
    }

    fn attached_to(&self, replica_set: &Uid) -> usize {
        let owners = self.attached().filter_map(|it| it.replica_set.as_ref());
        owners.filter(|it| it.uid == *replica_set).count()
    }
}
