//! What is kept about every node, tainted or not.

use std::collections::{BTreeMap, HashSet, VecDeque};

use crate::model::{HoldUntil, Node, NodeName, ResourceVersion, Uid};

/// A node whose `taint-evictor/hold-until` annotation is not a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnreadableHold {
    pub node: NodeName,
    pub uid: Uid,
    pub value: String,
}

/// The names of the nodes, the node watch's position, and the holds that cannot be read.
#[derive(Default)]
pub struct NodeIndex {
    names: HashSet<NodeName>,
    position: ResourceVersion,
    unreadable: BTreeMap<NodeName, UnreadableHold>,
    warnings: VecDeque<UnreadableHold>,
}

impl NodeIndex {
    pub fn listed(&mut self, nodes: &[Node]) {
        self.names.clear();
        self.position = ResourceVersion::default();
        for node in nodes {
            self.note(node);
        }
        self.unreadable.retain(|name, _| self.names.contains(name));
    }

    /// Takes a watch event, and returns false if it is an old one over again.
    pub fn admit(&mut self, node: &Node, deleted: bool) -> bool {
        if node.version < self.position {
            return false;
        }
        if deleted {
            self.position = node.version;
            self.names.remove(&node.name);
            self.unreadable.remove(&node.name);
        } else {
            self.note(node);
        }
        true
    }

    pub fn nodes(&self) -> usize {
        self.names.len()
    }

    pub fn position(&self) -> ResourceVersion {
        self.position
    }

    pub fn poll_warning(&mut self) -> Option<UnreadableHold> {
        self.warnings.pop_front()
    }

    pub fn repeat_warnings(&mut self) {
        self.warnings = self.unreadable.values().cloned().collect();
    }

    fn note(&mut self, node: &Node) {
        self.position = self.position.max(node.version);
        self.names.insert(node.name.clone());
        let Some(HoldUntil::Unreadable(value)) = &node.hold else {
            self.unreadable.remove(&node.name);
            return;
        };
        let warning =
            UnreadableHold { node: node.name.clone(), uid: node.uid.clone(), value: value.clone() };
        if self.unreadable.insert(node.name.clone(), warning.clone()).as_ref() != Some(&warning) {
            self.warnings.push_back(warning);
        }
    }
}
