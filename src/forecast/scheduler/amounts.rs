//! Amounts of resources.

use std::collections::BTreeMap;

/// CPU in thousandths of a core, and everything else in whole units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub others: BTreeMap<String, i64>,
}

/// A pod's CPU and memory in the score for free room, where a container that requests none counts
/// with a nominal amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NonZeroRequests {
    /// Once it is on a node.
    pub placed: CpuAndMemory,
    /// While it is being placed, when kube-scheduler 1.34 leaves out pod-level requests.
    pub new: CpuAndMemory,
}

/// In the units of [`Resources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuAndMemory {
    pub cpu: i64,
    pub memory: i64,
}

impl CpuAndMemory {
    pub fn plus(self, more: Self) -> Self {
        Self {
            cpu: self.cpu.saturating_add(more.cpu),
            memory: self.memory.saturating_add(more.memory),
        }
    }
}

impl Resources {
    pub fn cpu_and_memory(&self) -> CpuAndMemory {
        CpuAndMemory { cpu: self.cpu, memory: self.memory }
    }

    pub fn get(&self, name: &str) -> i64 {
        match name {
            "cpu" => self.cpu,
            "memory" => self.memory,
            _ => self.others.get(name).copied().unwrap_or(0),
        }
    }

    pub fn add(&mut self, more: &Self) {
        self.cpu = self.cpu.saturating_add(more.cpu);
        self.memory = self.memory.saturating_add(more.memory);
        for (name, amount) in &more.others {
            let sum = self.others.entry(name.clone()).or_default();
            *sum = sum.saturating_add(*amount);
        }
    }
}
