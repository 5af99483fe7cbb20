//! What `/status` answers: what is still to leave each node, why, and when.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    engine::clock_readings::{PodClocks, TaintClock},
    model::{Node, NodeName, ResourceVersion},
};

/// The states of a pod besides those of [`Control::state`](crate::engine::Control::state).
pub const COUNTING_DOWN: &str = "counting_down";
pub const DUE: &str = "due";
pub const HELD: &str = "held";
pub const TERMINATING: &str = "terminating";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct StatusReport {
    pub pods: Vec<PodStatus>,
    #[serde(flatten)]
    pub overview: Overview,
    /// How many pods of other namespaces are not in `pods`.
    #[serde(skip)]
    pub left_out: usize,
}

/// All of a report but its pods, which are too many to have in memory at once.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub nodes: Vec<NodeStatus>,
    pub settings: RunSettings,
    /// A standby tries no eviction, so it takes held pods for due.
    pub leader: bool,
    pub in_sync: bool,
    /// The controller has seen every write to a node up to this `resourceVersion`.
    pub nodes_version: u64,
}

/// How the controller was started.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct RunSettings {
    /// Those that bear on decisions, by name, with their defaults filled in.
    pub flags: BTreeMap<String, String>,
    /// The text of the policy that is in force.
    pub policy: Option<Arc<str>>,
    /// It lacks the rights to replace pods first, which a rule needs.
    #[serde(rename = "cannotReplace")]
    pub cannot_replace: bool,
}

/// A pod that is to leave, or is terminating.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodStatus {
    pub namespace: Arc<str>,
    pub name: String,
    pub node: NodeName,
    pub workload: Option<Arc<str>>,
    pub taint: Option<String>,
    /// It is text, since a newer controller may have more states.
    pub state: String,
    /// To its deadline or, once it is due, to the end of what keeps it.
    pub seconds_left: Option<u64>,
    pub held_by: Option<String>,
    pub rule: Option<String>,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clocks: Option<PodClocks>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub name: NodeName,
    pub state: NodeState,
    /// Those that remove pods.
    pub taints: Vec<String>,
    /// No kubelet is there to end its terminating pods.
    pub dead: bool,
    /// How many of its pods stay for ever. Static pods are not counted.
    pub staying: usize,
    /// Those of them that tolerate the taint of a drain, and that a reboot will interrupt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerating: Vec<String>,
    /// Those that `status --wait` waits for to be detached. The controller does not know of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clocks: Option<Vec<TaintClock>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    /// The controller has yet to see its taints, or its pods.
    #[default]
    CatchingUp,
    InProgress,
    Done,
    Untainted,
}

impl PodStatus {
    pub fn is_terminating(&self) -> bool {
        self.state == TERMINATING
    }
}

impl StatusReport {
    /// Keeps only these nodes, and adds those of them that the controller does not follow.
    pub fn keep_nodes(&mut self, names: &BTreeSet<NodeName>) {
        let nodes = &mut self.overview.nodes;
        let mut known: BTreeMap<_, _> = nodes.drain(..).map(|it| (it.name.clone(), it)).collect();
        let state =
            if self.overview.in_sync { NodeState::Untainted } else { NodeState::CatchingUp };
        nodes.extend(names.iter().map(|name| {
            let unknown = || NodeStatus { name: name.clone(), state, ..NodeStatus::default() };
            known.remove(name).unwrap_or_else(unknown)
        }));
        self.pods.retain(|it| names.contains(&it.node));
    }

    /// A node is done once this namespace has left it.
    pub fn keep_namespace(&mut self, namespace: &str) {
        self.left_out += self.pods.extract_if(.., |it| *it.namespace != *namespace).count();
        let busy: BTreeSet<&NodeName> = self.pods.iter().map(|it| &it.node).collect();
        for node in &mut self.overview.nodes {
            if node.state == NodeState::InProgress && !busy.contains(&node.name) {
                node.state = NodeState::Done;
            }
        }
    }

    /// Takes nodes that were read before this report was made. What it says of one is void if the
    /// controller had not got that far.
    pub fn check_against(&mut self, earlier: &[Node]) {
        let version = ResourceVersion(self.overview.nodes_version);
        for node in earlier.iter().filter(|it| it.version > version) {
            if node.repelling_taints().next().is_some() || self.node(node).is_ok() {
                self.doubt(node);
            }
        }
    }

    /// Takes nodes that were read after it. A taint that it does not know of makes it void too.
    pub fn check_taints(&mut self, later: &[Node]) {
        for node in later.iter().filter(|it| !it.taints.is_empty()) {
            let known = self.node(node).ok().map(|it| &self.overview.nodes[it].taints);
            if !node.taints.iter().all(|it| known.is_some_and(|all| all.contains(&it.to_string())))
            {
                self.doubt(node);
            }
        }
    }

    pub fn await_volume(&mut self, node: &NodeName, volume: String) {
        if let Some(node) = self.overview.nodes.iter_mut().find(|it| it.name == *node) {
            node.state = NodeState::InProgress;
            node.volumes.push(volume);
        }
    }

    fn node(&self, node: &Node) -> Result<usize, usize> {
        self.overview.nodes.binary_search_by(|it| it.name.cmp(&node.name))
    }

    fn doubt(&mut self, node: &Node) {
        match self.node(node) {
            Ok(known) => self.overview.nodes[known].state = NodeState::CatchingUp,
            Err(place) => {
                let unknown = NodeStatus { name: node.name.clone(), ..NodeStatus::default() };
                self.overview.nodes.insert(place, unknown);
            }
        }
    }

    /// Whether nothing is left to leave, and that is known for sure.
    pub fn is_done(&self) -> bool {
        let is_done = |it: &NodeStatus| matches!(it.state, NodeState::Done | NodeState::Untainted);
        self.overview.in_sync && self.overview.nodes.iter().all(is_done)
    }

    /// Each node with its pods, which are in the order of leaving.
    pub fn by_node(&self) -> Vec<(&NodeStatus, Vec<&PodStatus>)> {
        let mut pods: BTreeMap<&NodeName, Vec<&PodStatus>> = BTreeMap::new();
        for pod in &self.pods {
            pods.entry(&pod.node).or_default().push(pod);
        }
        for pods in pods.values_mut() {
            pods.sort_by_key(|it| {
                let is_under_way = it.is_terminating() || it.state == DUE;
                (!is_under_way, it.seconds_left.unwrap_or(u64::MAX), &it.namespace, &it.name)
            });
        }
        self.overview
            .nodes
            .iter()
            .map(|it| (it, pods.remove(&it.name).unwrap_or_default()))
            .collect()
    }
}

#[cfg(test)]
mod tests;
