//! Where kube-scheduler, with its default profile, would put a pod.
//!
//! Each rule has a file with its filter and its score. [`Cluster::judge`] runs them in the
//! scheduler's order, because the first filter that refuses a node gives the reason.

mod cluster;
mod filter_failure;
mod index;
mod node_rules;
mod placement;
mod pod_affinity;
mod pod_info;
mod preemption;
mod resources;
mod scores;
mod spread;

pub use self::{
    cluster::{AssumedPod, AssumedPodId, Cluster, NodeId, NodeInfo},
    placement::{Placement, Schedulability},
    pod_info::{
        Force, HostPort, NodeRules, NodeTerm, PodInfo, PodRequirements, PodTerm, Priority,
        Resources, Spread, Unmodelled, Weight,
    },
};
use self::{filter_failure::FilterFailure, pod_affinity::Neighbours, scores::Scores};

/// The nodes that have passed so far, and why each of the others has not.
struct FilterResults {
    /// In the order of their names.
    passing: Vec<NodeId>,
    failures: Vec<Option<FilterFailure>>,
}

impl FilterResults {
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
        let nodes = self.node_infos().len();
        let mut filtered =
            FilterResults { passing: (0..nodes).collect(), failures: vec![None; nodes] };
        let requirements = &*pod.requirements;
        if let Some(name) = &requirements.node_name {
            // It never meets the scheduler. These are the kubelet's own checks.
            filtered.apply(|node| {
                node_rules::kubelet_failure(&requirements.node_rules, name, self.node_info(node))
            });
            resources::filter(self, requirements, &mut filtered);
            let likely = filtered.passing.first().copied();
            return Placement::new(self, pod, filtered, likely);
        }
        let node_matches = self.node_matches(&requirements.node_rules);
        let neighbours = Neighbours::of(self, pod);
        filtered.apply(|node| node_matches[node].failure);
        resources::filter(self, requirements, &mut filtered);
        spread::filter(self, pod, &node_matches, &mut filtered);
        neighbours.filter(&mut filtered);

        let mut scores = Scores::new(&filtered.passing);
        node_rules::score(&node_matches, &mut scores);
        resources::score(self, requirements, &mut scores);
        spread::score(self, pod, &node_matches, &mut scores);
        neighbours.score(&mut scores);
        let likely = scores.best();
        Placement::new(self, pod, filtered, likely)
    }
}
