//! A node and its taints.

use std::{fmt, sync::Arc};

use super::{Labels, NodeName, Requirement, ResourceVersion, Selector, Timestamp, Uid};

/// The taint of a node that reports `Ready=False`.
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
/// The taint of a node that has stopped reporting.
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// The taint that stands for a cordon.
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
/// The `NoSchedule` taints for the node conditions of these names.
pub const MEMORY_PRESSURE: &str = "node.kubernetes.io/memory-pressure";
pub const DISK_PRESSURE: &str = "node.kubernetes.io/disk-pressure";
pub const PID_PRESSURE: &str = "node.kubernetes.io/pid-pressure";
pub const NETWORK_UNAVAILABLE: &str = "node.kubernetes.io/network-unavailable";
/// The taint by which an operator states that a machine is off.
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// A node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: NodeName,
    pub uid: Uid,
    pub version: ResourceVersion,
    /// Its `NoExecute` taints. No other effect removes a pod.
    pub taints: Vec<Arc<Taint>>,
    /// Its `NoSchedule` taints, with the one that stands for a cordon.
    pub no_schedule: Vec<Arc<Taint>>,
    /// When `spec.taints` was last written, where `managedFields` can vouch for that.
    pub taints_written: Option<Timestamp>,
    pub hold: Option<HoldUntil>,
    /// Only while it has a taint. The engine keeps only those that its policy reads.
    pub labels: Labels,
}

impl Node {
    /// Takes `spec.taints` and `spec.unschedulable`.
    pub fn set_taints(&mut self, taints: &[Arc<Taint>], cordoned: bool) {
        self.taints = Effect::NoExecute.among(taints);
        self.no_schedule = Effect::NoSchedule.among(taints);
        // The node controller adds that taint only a moment later.
        if cordoned && !self.is_cordoned() {
            self.no_schedule.push(Taint::cordon());
        }
    }

    pub fn is_cordoned(&self) -> bool {
        self.no_schedule.iter().any(|it| it.is_cordon())
    }

    /// Whether one of the terms of a required node affinity holds, if it has any.
    pub fn meets_affinity(&self, terms: &[Selector]) -> bool {
        // That is the one key that a term's `matchFields` can have.
        let value = |key: &str| {
            if key == "metadata.name" { Some(&*self.name) } else { self.labels.get(key) }
        };
        let holds = |term: &Selector| term.0.iter().all(|it| it.test.passes(value(&it.key)));
        terms.is_empty() || terms.iter().any(holds)
    }

    /// Selects the nodes that have its values for these labels. `None` if it lacks one.
    pub fn domain(&self, topology_keys: &[String]) -> Option<Selector> {
        let same = |key: &String| Some(Requirement::equal(key, self.labels.get(key)?));
        topology_keys.iter().map(same).collect::<Option<_>>().map(Selector)
    }

    /// The taints that keep the scheduler from choosing it.
    pub fn repelling_taints(&self) -> impl Iterator<Item = &Arc<Taint>> {
        self.taints.iter().chain(&self.no_schedule)
    }

    pub fn urgency(&self) -> Urgency {
        self.taints.iter().map(|it| it.urgency()).min().unwrap_or(Urgency::Planned)
    }
}

/// What a taint says about its node. The most urgent sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    MachineOff,
    DeadNode,
    Planned,
}

/// The value of a node's `taint-evictor/hold-until` annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HoldUntil {
    Time(Timestamp),
    Unreadable(String),
}

/// A taint. Its key and its effect identify it on its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: Arc<str>,
    pub value: String,
    pub effect: Effect,
    pub time_added: Option<Timestamp>,
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: Effect) -> Arc<Self> {
        Arc::new(Self { key: key.into(), value: value.to_owned(), effect, time_added: None })
    }

    /// The one that stands for `spec.unschedulable`.
    pub fn cordon() -> Arc<Self> {
        Self::new(UNSCHEDULABLE, "", Effect::NoSchedule)
    }

    pub fn is_cordon(&self) -> bool {
        *self.key == *UNSCHEDULABLE
    }

    /// Whether this is `not-ready` or `unreachable`, which the node controller swaps in one outage.
    pub fn is_outage(&self) -> bool {
        matches!(&*self.key, NOT_READY | UNREACHABLE)
    }

    /// The one of `earlier` that this taint carries on: its own key's, or else its outage's.
    pub fn predecessor<'a, T>(&self, earlier: &'a [T], taint_of: fn(&T) -> &Self) -> Option<&'a T> {
        let own = earlier.iter().find(|it| taint_of(it).key == self.key);
        own.or_else(|| earlier.iter().find(|it| self.is_outage() && taint_of(it).is_outage()))
    }

    fn urgency(&self) -> Urgency {
        match (self.is_out_of_service(), self.is_outage()) {
            (true, _) => Urgency::MachineOff,
            (_, true) => Urgency::DeadNode,
            _ => Urgency::Planned,
        }
    }

    /// Whether this says that the node is dead, so that no budget may hold its pods.
    pub fn means_dead_node(&self) -> bool {
        self.is_outage() || self.is_out_of_service()
    }

    /// Whether an operator says by this that the machine is off, so that no control delays its
    /// pods.
    pub fn is_out_of_service(&self) -> bool {
        &*self.key == OUT_OF_SERVICE
    }
}

/// The form that `kubectl taint` takes.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_str() {
            "" => write!(f, "{}:{:?}", self.key, self.effect),
            value => write!(f, "{}={value}:{:?}", self.key, self.effect),
        }
    }
}

/// The effect of a taint, or the one that a toleration covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    NoExecute,
    NoSchedule,
    PreferNoSchedule,
    /// One from a newer Kubernetes.
    Other,
}

impl Effect {
    pub const NAMES: &str = "NoExecute, NoSchedule or PreferNoSchedule";

    /// Those of `taints` that have this effect.
    pub fn among(self, taints: &[Arc<Taint>]) -> Vec<Arc<Taint>> {
        taints.iter().filter(|it| it.effect == self).cloned().collect()
    }

    pub fn named(name: &str) -> Self {
        match name {
            "NoExecute" => Self::NoExecute,
            "NoSchedule" => Self::NoSchedule,
            "PreferNoSchedule" => Self::PreferNoSchedule,
            _ => Self::Other,
        }
    }
}
