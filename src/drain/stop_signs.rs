//! Tells when waiting for a node is of no more use.

use std::{collections::BTreeSet, time::Duration};

use super::stop::Stop;
use crate::{
    engine::{Input, NodeOutlook, PodOutlook, Wait},
    model::{Moment, Node, NodeName, Pod},
};

/// An API server that is restarted is back sooner.
const CONNECTION_PATIENCE: Duration = Duration::from_mins(2);

/// A node that is not Ready may still end its pods.
const DEAD_NODE_PATIENCE: Duration = Duration::from_secs(10);

pub struct StopSigns {
    node: NodeName,
    /// All the nodes of the run, which must stay cordoned.
    cordoned: BTreeSet<NodeName>,
    pub is_node_dead: bool,
    /// When the engine's view was last up to date.
    pub last_in_sync: Moment,
    /// When the node was last alive, or had a pod that could still be evicted.
    last_hopeful: Moment,
}

impl StopSigns {
    pub fn new(node: NodeName, cordoned: BTreeSet<NodeName>, now: Moment) -> Self {
        Self { node, cordoned, is_node_dead: false, last_in_sync: now, last_hopeful: now }
    }

    pub fn in_input(&mut self, input: &Input) -> Option<Stop> {
        match input {
            Input::NodesListed { nodes, .. } => {
                let is_missing = |name: &&NodeName| nodes.iter().all(|it| it.name != **name);
                let deleted = self.cordoned.iter().find(is_missing).cloned().map(Stop::NodeDeleted);
                deleted.or_else(|| nodes.iter().find_map(|it| self.in_node(it)))
            }
            Input::NodeChanged(node) => self.in_node(node),
            Input::NodeDeleted(node) => {
                self.cordoned.get(&node.name).cloned().map(Stop::NodeDeleted)
            }
            Input::Pod(event) if !event.is_departure() => self.in_pod(event.pod()),
            _ => None,
        }
    }

    /// The outlook is `None` while the view is not up to date.
    pub fn in_outlook(&mut self, outlook: Option<&NodeOutlook>, now: Moment) -> Option<Stop> {
        let Some(NodeOutlook { leaving, terminating, .. }) = outlook else {
            return (now.since(self.last_in_sync) > CONNECTION_PATIENCE)
                .then_some(Stop::ConnectionLost);
        };
        self.last_in_sync = now;
        let is_blocked = |it: &PodOutlook| it.blockage.is_some();
        let is_kept = |it: &PodOutlook| is_blocked(it) || matches!(it.waits_for, Wait::Held { .. });
        let is_empty = leaving.is_empty() && terminating.is_empty();
        if is_empty || !self.is_node_dead || !leaving.iter().all(is_kept) {
            self.last_hopeful = now;
        }
        if !is_empty && terminating.is_empty() && leaving.iter().all(is_blocked) {
            return Some(Stop::Blocked);
        }
        (now.since(self.last_hopeful) > DEAD_NODE_PATIENCE).then_some(Stop::DeadNode)
    }

    fn in_node(&mut self, node: &Node) -> Option<Stop> {
        if node.name == self.node {
            self.is_node_dead = node.repelling_taints().any(|it| it.means_dead_node());
        }
        self.cordoned.get(&node.name).filter(|_| !node.is_cordoned()).cloned().map(Stop::Uncordoned)
    }

    /// A controller that knows nothing of the command would undo each detach in the same way.
    fn in_pod(&self, pod: &Pod) -> Option<Stop> {
        let marks = pod.detachment.as_ref().filter(|_| pod.node == self.node)?;
        (marks.is_half_undone && marks.until.is_some()).then(|| Stop::DetachUndone(pod.to_string()))
    }
}
