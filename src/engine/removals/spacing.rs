//! Keeps the deletes at a time-out `deleteSpacing` apart, so that a quorum does not go at once.

use std::{collections::HashMap, sync::Arc};

use super::blocker::Blocker;
use crate::{
    engine::countdowns::DuePod,
    model::{Moment, Pod, Uid},
};

/// For each budget and each workload, the pod that last had its turn to be deleted.
#[derive(Default)]
pub struct Spacing {
    turns: HashMap<Peers, LastDelete>,
    /// Another leader may have deleted any pod up to then.
    unknown_until: Option<Moment>,
}

/// Pods whose deletes are kept apart.
#[derive(PartialEq, Eq, Hash)]
enum Peers {
    OfBudget(Blocker),
    /// With no workload, it is the namespace's bare pods.
    OfWorkload {
        namespace: Arc<str>,
        workload: Option<Arc<str>>,
    },
}

struct LastDelete {
    pod: Uid,
    /// When it got the turn, or the last moment at which its delete may have been carried out.
    at: Moment,
    /// The same for the pod before it.
    previous: Option<Moment>,
    kept_until: Moment,
}

impl Spacing {
    /// Another leader may have deleted a pod just now.
    pub fn restart(&mut self, now: Moment) {
        self.unknown_until = Some(now);
    }

    /// The pods whose turn it is, among the peers of `pod`. That may be `pod` itself.
    pub fn whose_turn(&self, blocker: &Blocker, pod: &Pod) -> Vec<Uid> {
        peers_of(blocker, pod).filter_map(|it| Some(self.turns.get(&it)?.pod.clone())).collect()
    }

    /// From when the pod may be deleted, for all that its peers have done.
    pub fn opens_at(&self, blocker: &Blocker, due: &DuePod) -> Moment {
        let spacing = due.pod_settings.delete_spacing;
        let other = self.last_of_another(blocker, &due.pod).filter(|_| !spacing.is_zero());
        other.map_or(Moment::LONG_AGO, |at| at + spacing)
    }

    /// The pod is being deleted at `now`.
    pub fn note(&mut self, blocker: &Blocker, due: &DuePod, now: Moment) {
        let spacing = due.pod_settings.delete_spacing;
        if spacing.is_zero() {
            return;
        }
        if self.turns.len() == self.turns.capacity() {
            self.turns.retain(|_, it| now < it.kept_until);
        }
        for peers in peers_of(blocker, &due.pod) {
            let previous = self.turns.get(&peers).and_then(|it| it.last_of_another(&due.pod));
            let pod = due.pod.uid.clone();
            self.turns
                .insert(peers, LastDelete { pod, at: now, previous, kept_until: now + spacing });
        }
    }

    /// Another engine deleted a peer of `pod` then.
    pub fn adopt(&mut self, blocker: &Blocker, pod: &Pod, at: Moment) {
        for peers in peers_of(blocker, pod) {
            let turn =
                LastDelete { pod: Uid::default(), at, previous: None, kept_until: Moment::NEVER };
            self.turns.insert(peers, turn);
        }
    }

    /// When a peer of `pod` was last deleted, or may have been.
    pub fn last_of_another(&self, blocker: &Blocker, pod: &Pod) -> Option<Moment> {
        let known = |peers| self.turns.get(&peers).and_then(|it| it.last_of_another(pod));
        peers_of(blocker, pod).filter_map(|peers| known(peers).max(self.unknown_until)).max()
    }
}

impl LastDelete {
    fn last_of_another(&self, pod: &Pod) -> Option<Moment> {
        if self.pod == pod.uid { self.previous } else { Some(self.at) }
    }
}

/// The workload counts beside the budget, since one replica's refusal may name it and another's not.
fn peers_of(blocker: &Blocker, pod: &Pod) -> impl Iterator<Item = Peers> {
    let budget = || Peers::OfBudget(blocker.clone());
    let workload =
        || Peers::OfWorkload { namespace: pod.namespace.clone(), workload: pod.workload.clone() };
    let peers = match blocker {
        Blocker::Budget { .. } => [Some(budget()), pod.workload.is_some().then(workload)],
        Blocker::Unnamed { .. } => [None, Some(workload())],
        // Its time-out ends in an eviction, not a delete.
        Blocker::OptOut(_) => [None, None],
    };
    peers.into_iter().flatten()
}
