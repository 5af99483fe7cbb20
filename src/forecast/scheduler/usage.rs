//! What the pods of a node have taken of it.

use super::{CpuAndMemory, HostPort, NodeInfo, PodRequirements, Resources};

/// What a node has, and what its pods have taken.
pub struct Usage {
    /// It is a copy of the node's, to keep the hot loops within one array.
    pub allocatable: CpuAndMemory,
    free_pods: i64,
    pub requested: Resources,
    pub non_zero: CpuAndMemory,
    pub ports: Vec<HostPort>,
}

impl Usage {
    pub fn none_of(node_info: &NodeInfo) -> Self {
        Self {
            allocatable: node_info.allocatable.cpu_and_memory(),
            free_pods: node_info.max_pods,
            requested: Resources::default(),
            non_zero: CpuAndMemory::default(),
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
        self.non_zero = self.non_zero.plus(requirements.non_zero.placed);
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
        check("cpu", wanted.cpu, self.allocatable.cpu, self.requested.cpu);
        check("memory", wanted.memory, self.allocatable.memory, self.requested.memory);
        for (name, &wanted) in &wanted.others {
            let of = |all: &Resources| all.others.get(name).copied().unwrap_or(0);
            check(name, wanted, of(&node_info.allocatable), of(&self.requested));
        }
    }
}
