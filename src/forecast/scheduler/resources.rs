//! Host ports, resources and the number of pods.

use super::{
    Cluster, CpuAndMemory, FilterFailure, FilterResults, HostPort, NodeInfo, PodRequirements,
    Scores,
    scores::{FULL, float, truncated},
    usage::Usage,
};

impl Usage {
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

    /// The share of CPU and memory that would stay free.
    fn least_allocated(&self, requirements: &PodRequirements) -> i64 {
        let taken = self.non_zero.plus(requirements.non_zero.new);
        let share = |taken: i64, all: i64| {
            (all > 0).then(|| (all - taken).max(0).saturating_mul(FULL) / all)
        };
        match (share(taken.cpu, self.allocatable.cpu), share(taken.memory, self.allocatable.memory))
        {
            (Some(cpu), Some(memory)) => cpu.midpoint(memory),
            (cpu, memory) => cpu.or(memory).unwrap_or(0),
        }
    }

    /// How evenly CPU and memory would be used.
    fn balance(&self, wanted: CpuAndMemory) -> i64 {
        let all = self.allocatable;
        if all.cpu == 0 || all.memory == 0 {
            return FULL;
        }
        let taken = self.requested.cpu_and_memory().plus(wanted);
        let share = |taken: i64, all: i64| (float(taken) / float(all)).min(1.0);
        let difference = share(taken.cpu, all.cpu) - share(taken.memory, all.memory);
        truncated((1.0 - difference.abs() / 2.0) * float(FULL))
    }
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
    let wanted = requirements.requests.cpu_and_memory();
    let score = |usage: &Usage| {
        usage.least_allocated(requirements)
            + if wanted == CpuAndMemory::default() { 0 } else { usage.balance(wanted) }
    };
    scores.add(1, scores.nodes().iter().map(|&node| score(cluster.usage(node))));
}
