//! Joins one cluster-wide pod watch with a list for each tainted node.
//!
//! A list is asked to be no older than the watch's position. It therefore covers every event seen
//! before it was sent, and the watch supplies every event after the list's own version.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    time::Duration,
};

use super::{Backoff, Failure, ListPods, PodEvent, PodList, wheel::Wheel};
use crate::model::{Moment, NodeName, Pod, ResourceVersion, Urgency};

/// Few, because an API server with no watch cache scans every pod for each list.
const MAX_IN_FLIGHT: usize = 4;

/// A list that is lost then costs a failover less than its 15 s. The next try has the usual time.
const FIRST_LIMIT_ON_DEAD_NODE: Duration = Duration::from_secs(10);

/// Which nodes' pods are wanted, and how far each list has got.
pub struct PodLists {
    nodes: BTreeMap<NodeName, FollowedNode>,
    /// Lists to send. Dead nodes sort first, and then a fresh taint, which is not `behind`.
    queue: BTreeSet<(Urgency, bool, NodeName)>,
    /// Nodes whose missing list means that the view is not in sync.
    behind: BTreeSet<NodeName>,
    /// Those of `nodes` that are not [`ListState::Listed`], and the dead ones among them.
    unlisted: HashSet<NodeName>,
    unlisted_dead: HashSet<NodeName>,
    retries: Wheel<NodeName>,
    position: ResourceVersion,
    in_flight: usize,
    lists_sent: u64,
    backoff: Backoff,
}

/// How a node came to be known as one to follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FoundBy {
    Watch,
    /// Its taint may be old, so the view is not in sync until its pods are listed.
    List,
}

/// How many nodes' pods are wanted, and not known yet.
#[derive(Clone, Copy)]
pub struct UnlistedNodes {
    pub all: usize,
    pub dead: usize,
}

struct FollowedNode {
    state: ListState,
    urgency: Urgency,
    failures: u32,
}

enum ListState {
    Wanted,
    /// Events that arrive meanwhile are kept, as the list may be older than they are.
    InFlight {
        serial: u64,
        events: Vec<PodEvent>,
    },
    Listed(ResourceVersion),
}

impl PodLists {
    pub fn new(backoff: Backoff) -> Self {
        Self {
            nodes: BTreeMap::new(),
            queue: BTreeSet::new(),
            behind: BTreeSet::new(),
            unlisted: HashSet::new(),
            unlisted_dead: HashSet::new(),
            retries: Wheel::default(),
            position: ResourceVersion::default(),
            in_flight: 0,
            lists_sent: 0,
            backoff,
        }
    }

    /// Lists the pods of `node` and follows them.
    pub fn follow(&mut self, node: NodeName, urgency: Urgency, source: FoundBy) {
        self.forget(&node);
        let catching_up = source == FoundBy::List;
        if catching_up {
            self.behind.insert(node.clone());
        }
        self.queue.insert((urgency, catching_up, node.clone()));
        self.note_unlisted(&node, Some(urgency));
        let entry = FollowedNode { state: ListState::Wanted, urgency, failures: 0 };
        self.nodes.insert(node, entry);
    }

    /// Stops following the pods of `node`.
    pub fn forget(&mut self, node: &NodeName) {
        if let Some(followed) = self.nodes.remove(node) {
            self.queue.remove(&(followed.urgency, self.behind.remove(node), node.clone()));
        }
        self.note_unlisted(node, None);
        self.retries.cancel(node);
    }

    /// The node's taints have changed, which may move its list up the line.
    pub fn set_urgency(&mut self, node: &NodeName, urgency: Urgency) {
        let Some(followed) = self.nodes.get_mut(node) else {
            return;
        };
        let (old, behind) =
            (std::mem::replace(&mut followed.urgency, urgency), self.behind.contains(node));
        if self.queue.remove(&(old, behind, node.clone())) {
            self.queue.insert((urgency, behind, node.clone()));
        }
        self.note_unlisted(node, self.is_listing(node).then_some(urgency));
    }

    /// The watch starts afresh, so every list is due again.
    pub fn restart_from(&mut self, position: ResourceVersion) {
        self.position = position;
        self.list_again();
    }

    pub fn list_again(&mut self) {
        self.queue.clear();
        for (node, followed) in std::mem::take(&mut self.nodes) {
            self.follow(node, followed.urgency, FoundBy::List);
        }
    }

    /// The watch has delivered everything up to `position`.
    pub fn reached(&mut self, position: ResourceVersion) {
        self.position = self.position.max(position);
    }

    pub fn position(&self) -> ResourceVersion {
        self.position
    }

    /// Passes `event` on if it is news about a node whose pods are listed.
    pub fn admit(&mut self, event: PodEvent) -> Option<PodEvent> {
        let pod = event.pod();
        if pod.version < self.position {
            return None;
        }
        self.position = pod.version;
        match &mut self.nodes.get_mut(&pod.node)?.state {
            ListState::Wanted => None,
            ListState::InFlight { events, .. } => {
                events.push(event);
                None
            }
            ListState::Listed(version) => (pod.version > *version).then_some(event),
        }
    }

    /// The next list to send, if there is room for one.
    pub fn poll(&mut self) -> Option<ListPods> {
        if self.in_flight >= MAX_IN_FLIGHT {
            return None;
        }
        let (_, _, node) = self.queue.pop_first()?;
        self.lists_sent += 1;
        let followed = self.nodes.get_mut(&node)?;
        followed.state = ListState::InFlight { serial: self.lists_sent, events: Vec::new() };
        self.in_flight += 1;
        let is_hurried = followed.urgency != Urgency::Planned && followed.failures == 0;
        let time_limit = is_hurried.then_some(FIRST_LIMIT_ON_DEAD_NODE);
        Some(ListPods { node, not_older_than: self.position, time_limit, serial: self.lists_sent })
    }

    /// Takes the answer to `call`, and gives the node's pods unless it failed or was overtaken.
    pub fn finish(
        &mut self,
        call: &ListPods,
        result: Result<PodList, Failure>,
        now: Moment,
    ) -> Option<Vec<Pod>> {
        self.in_flight -= 1;
        let entry = self.nodes.get_mut(&call.node)?;
        let events = match &mut entry.state {
            ListState::InFlight { serial, events } if *serial == call.serial => {
                std::mem::take(events)
            }
            _ => return None,
        };
        match result {
            Ok(list) => {
                entry.state = ListState::Listed(list.version);
                self.note_unlisted(&call.node, None);
                self.behind.remove(&call.node);
                Some(merge(list, events))
            }
            Err(failure) => {
                entry.state = ListState::Wanted;
                entry.failures = entry.failures.saturating_add(1);
                let wait = self.backoff.after(entry.failures, failure.retry_after);
                self.retries.set(call.node.clone(), now + wait);
                self.behind.insert(call.node.clone());
                None
            }
        }
    }

    /// Queues the failed lists whose back-off is over.
    pub fn advance(&mut self, now: Moment) {
        let again = self.retries.expire(now).into_iter();
        self.queue
            .extend(again.filter_map(|node| Some((self.nodes.get(&node)?.urgency, true, node))));
    }

    pub fn next_wake(&self) -> Moment {
        self.retries.next_wake()
    }

    /// Whether the pods of `node` are known, and kept up to date by the watch.
    pub fn is_listed(&self, node: &NodeName) -> bool {
        let state = self.nodes.get(node).map(|entry| &entry.state);
        matches!(state, Some(ListState::Listed(_)))
    }

    /// Whether the pods of `node` are wanted, and not known yet.
    pub fn is_listing(&self, node: &NodeName) -> bool {
        self.nodes.contains_key(node) && !self.is_listed(node)
    }

    pub fn unlisted(&self) -> UnlistedNodes {
        UnlistedNodes { all: self.unlisted.len(), dead: self.unlisted_dead.len() }
    }

    pub fn is_caught_up(&self) -> bool {
        self.behind.is_empty()
    }

    /// `None` if the node is listed, or not followed.
    fn note_unlisted(&mut self, node: &NodeName, urgency: Option<Urgency>) {
        self.unlisted.remove(node);
        self.unlisted_dead.remove(node);
        if let Some(urgency) = urgency {
            self.unlisted.insert(node.clone());
            self.unlisted_dead.extend((urgency != Urgency::Planned).then(|| node.clone()));
        }
    }
}

fn merge(list: PodList, events: Vec<PodEvent>) -> Vec<Pod> {
    let by_uid = list.pods.into_iter().map(|pod| (pod.uid.clone(), pod));
    let mut pods: BTreeMap<_, _> = by_uid.collect();
    for event in events {
        match event {
            _ if event.pod().version <= list.version => None,
            PodEvent::Changed(pod) => pods.insert(pod.uid.clone(), pod),
            PodEvent::Deleted(pod) => pods.remove(&pod.uid),
        };
    }
    pods.into_values().collect()
}
