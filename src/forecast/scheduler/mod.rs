//! Where kube-scheduler, with its default profile, would put a pod.
//!
//! Each rule has a file with its filter and its score. [`Cluster::judge`] runs them in the
//! scheduler's order, because the first filter that refuses a node gives the reason.

mod amounts;
mod claims;
mod cluster;
mod filter_failure;
mod index;
mod messages;
mod node_info;
mod node_rules;
mod placement;
mod pod_affinity;
mod pod_info;
mod preemption;
mod resources;
mod scores;
mod spread;
mod storage;
mod usage;
mod volumes;

pub use self::{
    amounts::{CpuAndMemory, NonZeroRequests, Resources},
    cluster::{AfterDelete, AssumedPodId, Cluster},
    filter_failure::Lack,
    node_info::{NodeId, NodeInfo, NodeTerm},
    placement::{Placement, Problem, Schedulability},
    pod_info::{
        Admission, AssumedPod, ContainerResources, HostPort, NodeRules, PodInfo, PodRequirements,
        PodTerm, PodTermKind, Priority, Spread, Unmodelled, WhenUnsatisfiable,
    },
    storage::{
        AccessMode, Claim, ClaimPhase, ClaimSpec, ClaimUse, Driver, Origin, Storage, StorageClass,
        Volume, VolumePhase,
    },
};
use self::{
    claims::{ClaimBinding, PodClaims},
    filter_failure::FilterFailure,
    pod_affinity::InterPodAffinity,
    scores::Scores,
    volumes::VolumeRules,
};

/// The nodes that have passed so far, and why each of the others has not.
#[derive(Clone)]
struct FilterResults {
    /// In the order of their names.
    passing: Vec<NodeId>,
    failures: Vec<Option<FilterFailure>>,
}

impl FilterResults {
    /// `None` if no node has failed.
    fn lack(&self) -> Option<Lack> {
        self.failures.iter().flatten().map(|it| it.lack()).max()
    }

    fn apply(&mut self, mut filter: impl FnMut(NodeId) -> Option<FilterFailure>) {
        self.passing.retain(|&node| {
            self.failures[node] = filter(node);
            self.failures[node].is_none()
        });
    }
}

impl Cluster {
    /// Where `pod` could run, and where it is likely to. The cluster stays as it is.
    pub fn judge(&self, pod: &PodInfo) -> Placement {
        let (requirements, claims) = (&*pod.requirements, PodClaims::of(self, pod));
        let conflicts =
            requirements.node_name.is_none() && requirements.node_rules.terms_conflict();
        if conflicts {
            return Placement::before_any_node(
                self,
                pod,
                "pod affinity terms conflict",
                Lack::Node,
            );
        } else if let Some(words) = &claims.refusal {
            return Placement::before_any_node(self, pod, words, Lack::Volume);
        }
        let (nodes, volumes) = (self.node_infos().len(), VolumeRules::of(self, &claims.claims));
        let mut filtered =
            FilterResults { passing: (0..nodes).collect(), failures: vec![None; nodes] };
        let mut doubts = claims.doubts.clone();
        let likely = if let Some(name) = &requirements.node_name {
            // It never meets the scheduler. These are the kubelet's own checks.
            filtered.apply(|node| {
                node_rules::kubelet_failure(&requirements.node_rules, name, self.node_info(node))
            });
            resources::filter(self, requirements, &mut filtered);
            volumes.filter(&mut filtered);
            let waits =
                claims.claims.iter().find(|it| matches!(it.binding, ClaimBinding::Waiting { .. }));
            doubts.extend(waits.map(|it| format!("The volume claim {} waits for a scheduler, which a pod with nodeName never meets.", it.key.1)));
            filtered.passing.first().copied()
        } else {
            self.choose(pod, &volumes, &mut filtered, &mut doubts)
        };
        let mut placement = Placement::new(self, pod, filtered, likely, doubts);
        placement.note_volumes(self, &claims, &volumes);
        placement
    }

    fn choose(
        &self,
        pod: &PodInfo,
        volumes: &VolumeRules,
        filtered: &mut FilterResults,
        doubts: &mut Vec<String>,
    ) -> Option<NodeId> {
        let requirements = &*pod.requirements;
        let node_matches = self.node_matches(&requirements.node_rules);
        let affinity = InterPodAffinity::of(self, pod);
        filtered.apply(|node| node_matches[node].failure);
        resources::filter(self, requirements, filtered);
        volumes.filter(filtered);
        spread::filter(self, pod, &node_matches, filtered);
        let passing_in_later_versions = InterPodAffinity::as_written(self, pod).map(|affinity| {
            let mut filtered = filtered.clone();
            affinity.filter(&mut filtered);
            filtered.passing
        });
        affinity.filter(filtered);

        let mut scores = Scores::new(&filtered.passing);
        node_rules::score(&node_matches, &mut scores);
        resources::score(self, requirements, &mut scores);
        spread::score(self, pod, &node_matches, &mut scores);
        affinity.score(&mut scores);
        let likely = scores.best();
        if passing_in_later_versions
            .is_some_and(|passing| likely.map_or(!passing.is_empty(), |it| !passing.contains(&it)))
        {
            doubts.push("The answer depends on the scheduler's version, as some take its namespaceSelector for every namespace.".to_owned());
        }
        likely
    }
}
