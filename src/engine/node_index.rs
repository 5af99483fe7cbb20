//! What is kept about every node, tainted or not.

use std::collections::{BTreeMap, HashSet, VecDeque};

use super::{NodeNotice, NodeNoticeKind};
use crate::model::{HoldUntil, Node, NodeName, ResourceVersion};

/// The names of the nodes, which are cordoned, the node watch's position, and the holds that cannot be read.
#[derive(Default)]
pub struct NodeIndex {
    names: HashSet<NodeName>,
    cordoned: HashSet<NodeName>,
    position: ResourceVersion,
    unreadable: BTreeMap<NodeName, NodeNotice>,
    notices: VecDeque<NodeNotice>,
}

impl NodeIndex {
    pub fn listed(&mut self, nodes: &[Node]) {
        self.names.clear();
        self.cordoned.clear();
        self.position = ResourceVersion::default();
        for node in nodes {
            self.note(node);
        }
        self.unreadable.retain(|name, _| self.names.contains(name));
    }

    /// Takes a watch event, and returns false if it is an old one over again.
    pub fn changed(&mut self, node: &Node) -> bool {
        let is_news = node.version >= self.position;
        if is_news {
            self.note(node);
        }
        is_news
    }

    /// Takes a watch event, and returns false if it is an old one over again.
    pub fn deleted(&mut self, node: &Node) -> bool {
        let is_news = node.version >= self.position;
        if is_news {
            self.position = node.version;
            self.names.remove(&node.name);
            self.cordoned.remove(&node.name);
            self.unreadable.remove(&node.name);
        }
        is_news
    }

    pub fn nodes(&self) -> usize {
        self.names.len()
    }

    pub fn is_cordoned(&self, node: &NodeName) -> bool {
        self.cordoned.contains(node)
    }

    pub fn position(&self) -> ResourceVersion {
        self.position
    }

    pub fn poll_notice(&mut self) -> Option<NodeNotice> {
        self.notices.pop_front()
    }

    pub fn repeat_notices(&mut self) {
        self.notices = self.unreadable.values().cloned().collect();
    }

    fn note(&mut self, node: &Node) {
        self.position = self.position.max(node.version);
        self.names.insert(node.name.clone());
        if node.is_cordoned() {
            self.cordoned.insert(node.name.clone());
        } else {
            self.cordoned.remove(&node.name);
        }
        let Some(HoldUntil::Unreadable(value)) = &node.hold else {
            self.unreadable.remove(&node.name);
            return;
        };
        let kind = NodeNoticeKind::UnreadableHold(value.clone());
        let notice = NodeNotice { node: node.name.clone(), uid: node.uid.clone(), kind };
        if self.unreadable.insert(node.name.clone(), notice.clone()).as_ref() != Some(&notice) {
            self.notices.push_back(notice);
        }
    }
}
