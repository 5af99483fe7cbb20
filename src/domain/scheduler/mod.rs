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
    cluster::{Cluster, Host, NodeId, Resident, ResidentId},
    placement::{Placement, Verdict},
    pod_info::{
        Candidate, Force, HostPort, Needs, NodeRules, NodeTerm, PodTerm, Priority, Resources,
        Spread, Unmodelled, Weight,
    },
};
use self::{filter_failure::Refusal, pod_affinity::Neighbours, scores::Scores};

/// The nodes that have passed so far, and why each of the others has not.
struct Sieve {
    /// In the order of their names.
    passing: Vec<NodeId>,
    refusals: Vec<Option<Refusal>>,
}

impl Sieve {
    fn apply(&mut self, mut filter: impl FnMut(NodeId) -> Option<Refusal>) {
        self.passing.retain(|&node| {
            self.refusals[node] = filter(node);
            self.refusals[node].is_none()
        });
    }
}

impl Cluster {
    /// Where `pod` could run, and where it is likely to. The cluster stays as it is.
    pub fn judge(&self, pod: &Candidate) -> Placement {
        let nodes = self.hosts().len();
        let mut sieve = Sieve { passing: (0..nodes).collect(), refusals: vec![None; nodes] };
        let needs = &*pod.needs;
        if let Some(name) = &needs.node_name {
            // It never meets the scheduler. These are the kubelet's own checks.
            sieve.apply(|node| {
                node_rules::kubelet_refusal(&needs.node_rules, name, self.host(node))
            });
            resources::filter(self, needs, &mut sieve);
            let likely = sieve.passing.first().copied();
            return Placement::new(self, pod, sieve, likely);
        }
        let standings = self.standings(&needs.node_rules);
        let neighbours = Neighbours::of(self, pod);
        sieve.apply(|node| standings[node].refusal);
        resources::filter(self, needs, &mut sieve);
        spread::filter(self, pod, &standings, &mut sieve);
        neighbours.filter(&mut sieve);

        let mut scores = Scores::new(&sieve.passing);
        node_rules::score(&standings, &mut scores);
        resources::score(self, needs, &mut scores);
        spread::score(self, pod, &standings, &mut scores);
        neighbours.score(&mut scores);
        let likely = scores.best();
        Placement::new(self, pod, sieve, likely)
    }
}
