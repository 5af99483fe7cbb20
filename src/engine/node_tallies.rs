//! Counts the removals of each node, to tell when they begin and when they are done.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{NodeNotice, NodeNoticeKind, Outcome, countdowns::Countdowns};
use crate::model::{NodeName, Pod, Uid};

#[derive(Default)]
pub struct NodeTallies {
    nodes: HashMap<NodeName, NodeTally>,
    notices: VecDeque<NodeNotice>,
}

#[derive(Default)]
struct NodeTally {
    uid: Uid,
    evicted: usize,
    deleted: usize,
    /// The watch can show a pod's departure before the reply does.
    in_flight: HashSet<Uid>,
}

impl NodeTallies {
    /// A call for `pod` is going out. A drain is another tool's work, and begins nothing.
    pub fn begin(&mut self, pod: &Pod, countdowns: &Countdowns) {
        if !self.nodes.contains_key(&pod.node)
            && let Some(node) = countdowns.node(&pod.node)
            && countdowns.is_due(&pod.uid)
        {
            let kind = NodeNoticeKind::Began {
                taints: node.taints.clone(),
                leaving: countdowns.leaving(&node.name),
                staying: countdowns.staying(&node.name),
            };
            let (node, uid) = (node.name.clone(), node.uid.clone());
            self.nodes.insert(node.clone(), NodeTally { uid: uid.clone(), ..NodeTally::default() });
            self.notices.push_back(NodeNotice { node, uid, kind });
        }
    }

    /// The same, for a call that gets an [`Outcome`].
    pub fn sent(&mut self, pod: &Pod, countdowns: &Countdowns) {
        self.begin(pod, countdowns);
        if let Some(tally) = self.nodes.get_mut(&pod.node) {
            tally.in_flight.insert(pod.uid.clone());
        }
    }

    pub fn answered(&mut self, pod: &Pod, outcome: &Outcome, countdowns: &Countdowns) {
        if let Some(tally) = self.nodes.get_mut(&pod.node) {
            tally.in_flight.remove(&pod.uid);
            tally.evicted += usize::from(matches!(outcome, Outcome::Evicted));
            tally.deleted += usize::from(matches!(outcome, Outcome::Deleted));
        }
        self.finish_if_done(&pod.node, countdowns);
    }

    pub fn finish_if_done(&mut self, node: &NodeName, countdowns: &Countdowns) {
        if self.nodes.get(node).is_some_and(|it| it.in_flight.is_empty())
            && countdowns.leaving(node) == 0
            && let Some(NodeTally { uid, evicted, deleted, .. }) = self.nodes.remove(node)
        {
            let still_tainted = countdowns.node(node).is_some_and(|it| !it.taints.is_empty());
            let kind = NodeNoticeKind::Finished { evicted, deleted, still_tainted };
            self.notices.push_back(NodeNotice { node: node.clone(), uid, kind });
        }
    }

    pub fn poll_notice(&mut self) -> Option<NodeNotice> {
        self.notices.pop_front()
    }
}
