//! Host ports, resources and the number of pods.

use super::{
    Cluster, FilterFailure, FilterResults, HostPort, NodeInfo, PodRequirements, Resources, Scores,
    scores::{FULL, float, truncated},
};

/// What a node has, and what its pods have taken.
pub struct Usage {
    /// CPU and memory. It is a copy of the node's, to keep the hot loops within one array.
    allocatable: [i64; 2],
    free_pods: i64,
    requested: Resources,
    non_zero: [i64; 2],
    ports: Vec<HostPort>,
}

impl Usage {
    pub fn none_of(node_info: &NodeInfo) -> Self {
        Self {
            allocatable: [node_info.allocatable.cpu, node_info.allocatable.memory],
            free_pods: node_info.max_pods,
            requested: Resources::default(),
            non_zero: [0; 2],
            ports: Vec::new(),
        }
    }

    pub fn add(&mut self, requirements: &PodRequirements) {
        self.free_pods -= 1;
        self.requested.add(&requirements.requests);
        self.add_non_zero(requirements);
        self.ports.extend_from_slice(&requirements.ports);
    }

    /// Counts a pod for the node's score alone.
    pub fn add_non_zero(&mut self, requirements: &PodRequirements) {
        self.non_zero = sum(self.non_zero, requirements.non_zero.placed);
    }

    pub fn failure(
        &self,
        node_info: &NodeInfo,
        requirements: &PodRequirements,
    ) -> Option<FilterFailure> {
        if requirements
            .ports
            .iter()
            .any(|port| self.ports.iter().any(|taken| taken.clashes_with(port)))
        {
            return Some(FilterFailure::Ports);
        }
        let mut short = false;
        self.shortages(node_info, &requirements.requests, |_| short = true);
        short.then_some(FilterFailure::Resources)
    }

    /// Calls `lacks` with each resource of which too little is left, which may be `pods`.
    pub fn shortages<'a>(
        &self,
        node_info: &NodeInfo,
        wanted: &'a Resources,
        mut lacks: impl FnMut(&'a str),
    ) {
        let mut check = |name, wanted: i64, allocatable: i64, requested: i64| {
            if wanted > 0 && wanted > allocatable - requested {
                lacks(name);
            }
        };
        check("pods", 1, self.free_pods, 0);
        check("cpu", wanted.cpu, self.allocatable[0], self.requested.cpu);
        check("memory", wanted.memory, self.allocatable[1], self.requested.memory);
        for (name, &wanted) in &wanted.others {
            let of = |all: &Resources| all.others.get(name).copied().unwrap_or(0);
            check(name, wanted, of(&node_info.allocatable), of(&self.requested));
        }
    }

    /// The share of CPU and memory that would stay free.
    fn least_allocated(&self, requirements: &PodRequirements) -> i64 {
        let taken = sum(self.non_zero, requirements.non_zero.new);
        let share = |it: usize| {
            let all = self.allocatable[it];
            (all > 0).then(|| (all - taken[it]).max(0).saturating_mul(FULL) / all)
        };
        match (share(0), share(1)) {
            (Some(cpu), Some(memory)) => cpu.midpoint(memory),
            (cpu, memory) => cpu.or(memory).unwrap_or(0),
        }
    }

    /// How evenly CPU and memory would be used.
    fn balance(&self, wanted: [i64; 2]) -> i64 {
        if self.allocatable.contains(&0) {
            return FULL;
        }
        let taken = sum([self.requested.cpu, self.requested.memory], wanted);
        let share = |it: usize| (float(taken[it]) / float(self.allocatable[it])).min(1.0);
        truncated((1.0 - (share(0) - share(1)).abs() / 2.0) * float(FULL))
    }
}

fn sum(a: [i64; 2], b: [i64; 2]) -> [i64; 2] {
    [a[0].saturating_add(b[0]), a[1].saturating_add(b[1])]
}

impl HostPort {
    fn clashes_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

pub(super) fn filter(
    cluster: &Cluster,
    requirements: &PodRequirements,
    filtered: &mut FilterResults,
) {
    filtered.apply(|node| cluster.usage(node).failure(cluster.node_info(node), requirements));
}

/// Both scores have the weight 1. A pod that requests nothing upsets no balance.
pub fn score(cluster: &Cluster, requirements: &PodRequirements, scores: &mut Scores) {
    let wanted = [requirements.requests.cpu, requirements.requests.memory];
    let score = |usage: &Usage| {
        usage.least_allocated(requirements)
            + if wanted == [0; 2] { 0 } else { usage.balance(wanted) }
    };
    scores.add(1, scores.nodes().iter().map(|&node| score(cluster.usage(node))));
}
