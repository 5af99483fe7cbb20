//! A `ReplicaSet`'s pods as they were read, less what the watch has shown them to lose since.

use std::collections::BTreeMap;

use super::{Shortfall, WorkloadState};
use crate::{
    engine::{PodEvent, countdowns::Countdowns},
    model::{Labels, Moment, Now, Pod, Replica, Uid, Workload},
};

pub struct Replicas {
    pub workload: Workload,
    pub read_at: Moment,
    /// The watch has broken off since, or a write may have gone unseen.
    pub stale: bool,
    /// Each with the moment from which it is available.
    pods: BTreeMap<Uid, (Replica, Moment)>,
}

/// How far the `ReplicaSet` has got in making up for its detached pods.
pub struct Availability<'a> {
    pub detached: usize,
    /// The newest attached pods, one for each that is detached.
    pub replacements: Vec<&'a Pod>,
    /// `None` if it has its full number available, and no replacement has to leave.
    pub shortfall: Option<Shortfall>,
    pub surplus: bool,
}

impl Replicas {
    pub fn new(WorkloadState { workload, replicas }: WorkloadState, now: Now) -> Self {
        let min_ready = workload.replica_set.min_ready;
        let entry = |replica: Replica| {
            let available = match replica.ready_since {
                _ if !replica.pod.ready => Moment::NEVER,
                _ if min_ready.is_zero() => Moment::LONG_AGO,
                since => since.map_or(Moment::NEVER, |it| now.moment_of(it) + min_ready),
            };
            (replica.pod.uid.clone(), (replica, available))
        };
        let pods = replicas.into_iter().map(entry).collect();
        Self { workload, read_at: now.moment, stale: false, pods }
    }

    /// Applies what is lost by `event`. Returns whether something is gained, which takes a read.
    pub fn observe(&mut self, event: &PodEvent) -> bool {
        let pod = event.pod();
        let Some((Replica { pod: known, .. }, available)) = self.pods.get_mut(&pod.uid) else {
            return pod.ready && !event.is_departure();
        };
        if pod.version <= known.version {
            return false;
        }
        if event.is_departure() {
            self.pods.remove(&pod.uid);
            return false;
        }
        if !pod.ready {
            *available = Moment::NEVER;
        }
        self.stale |= known.detachment.is_some() && pod.detachment.is_none();
        let gained = pod.ready && *available == Moment::NEVER;
        known.clone_from(pod);
        gained
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.pods.remove(uid);
    }

    /// Whether it has more pods than it wants, and is about to delete one.
    pub fn has_surplus(&self) -> bool {
        let attached = self.pods.values().filter(|(it, _)| it.pod.detachment.is_none());
        attached.count() > self.workload.replica_set.replicas
    }

    /// `None` if the read did not find the pod.
    pub fn labels_of(&self, uid: &Uid) -> Option<&Labels> {
        self.pods.get(uid)?.0.pod.labels.as_deref()
    }

    /// When the next pod has been Ready for long enough.
    pub fn next_available(&self, now: Moment) -> Moment {
        self.pods.values().map(|it| it.1).filter(|&it| now < it).min().unwrap_or(Moment::NEVER)
    }

    pub fn availability(&self, countdowns: &Countdowns, now: Moment) -> Availability<'_> {
        let (detached, mut attached): (Vec<_>, Vec<_>) =
            self.pods.values().partition(|(it, _)| it.pod.detachment.is_some());
        // Stamps are cut to the second. Of two pods that tie, the one that may stay is the later.
        attached.sort_by_cached_key(|(it, _)| (it.created, countdowns.may_stay(&it.pod)));
        let replacements: Vec<&Pod> =
            attached.iter().rev().take(detached.len()).map(|(it, _)| &it.pod).collect();
        let wanted = self.workload.replica_set.replicas;
        let unavailable = attached.iter().rev().find(|(_, available)| now < *available);
        let shortfall = if attached.len() < wanted {
            Some(Shortfall::NotCreated(self.workload.replica_set.failure.clone()))
        } else if let Some((Replica { pod, unschedulable, .. }, _)) = unavailable {
            Some(if pod.node.is_empty() {
                Shortfall::NotScheduled(pod.name.clone(), unschedulable.clone())
            } else {
                Shortfall::NotAvailable(pod.name.clone(), pod.node.clone())
            })
        } else {
            let leaving = replacements.iter().find(|it| !countdowns.may_stay(it));
            leaving.map(|it| Shortfall::MustLeave(it.name.clone(), it.node.clone()))
        };
        Availability {
            detached: detached.len(),
            replacements,
            shortfall,
            surplus: self.has_surplus(),
        }
    }
}
