//! A node as the scheduler sees it, and the terms that select one.

use std::{collections::BTreeSet, sync::Arc};

use super::Resources;
use crate::model::{Effect, Labels, NodeName, Selector, Taint, Test, UNREACHABLE};

/// A node's place in the order of names.
pub type NodeId = usize;

/// A node, as the scheduler sees it.
#[derive(Clone, Debug)]
pub struct NodeInfo {
    pub name: NodeName,
    pub labels: Labels,
    pub taints: Vec<Arc<Taint>>,
    pub cordoned: bool,
    pub allocatable: Resources,
    pub max_pods: i64,
}

impl NodeInfo {
    /// With no kubelet to confirm it, a pod stays Terminating, unless the machine is declared off.
    pub fn keeps_terminating_pods(&self) -> bool {
        let mut taints = self.taints.iter();
        taints.clone().any(|it| *it.key == *UNREACHABLE) && !taints.any(|it| it.is_out_of_service())
    }

    /// Whether any of its taints says so.
    pub fn is_dead(&self) -> bool {
        self.taints.iter().any(|it| it.means_dead_node())
    }

    /// Its `NoSchedule` taints, with the one that stands for a cordon.
    pub fn no_schedule_taints(&self) -> Vec<Arc<Taint>> {
        let mut taints = Effect::NoSchedule.among(&self.taints);
        taints.extend(self.cordoned.then(Taint::cordon));
        taints
    }

    /// The node controller has closed it to new pods, or it is declared off.
    pub fn is_down(&self) -> bool {
        self.taints
            .iter()
            .any(|it| it.is_out_of_service() || it.effect == Effect::NoSchedule && it.is_outage())
    }
}

/// A term of node affinity. One with no requirement matches no node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Selector,
    /// Its `matchFields`, all of which are about the node's name.
    pub name: Vec<Test>,
}

impl NodeTerm {
    pub(super) fn matches(&self, node_info: &NodeInfo) -> bool {
        self.matches_labels(&node_info.labels)
            && self.name.iter().all(|test| test.passes(Some(&node_info.name)))
    }

    pub(super) fn matches_labels(&self, labels: &Labels) -> bool {
        !(self.labels.0.is_empty() && self.name.is_empty()) && self.labels.matches(labels)
    }

    pub(super) fn may_name(&self, name: &str) -> bool {
        self.names_wanted().all(|names| names.contains(name))
    }

    pub(super) fn names_wanted(&self) -> impl Iterator<Item = &BTreeSet<String>> {
        self.name.iter().filter_map(|it| if let Test::In(names) = it { Some(names) } else { None })
    }
}
