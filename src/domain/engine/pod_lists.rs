//! Joins one cluster-wide pod watch with a list for each tainted node.
//!
//! A list is asked to be no older than the watch's position. It therefore covers every event seen
//! before it was sent, and the watch supplies every event after the list's own version.

use std::collections::{BTreeMap, BTreeSet};

use super::{Backoff, Failure, ListPods, PodEvent, PodList, wheel::Wheel};
use crate::domain::model::{Moment, NodeName, Pod, ResourceVersion};

/// Few, because an API server with no watch cache scans every pod for each list.
const MAX_IN_FLIGHT: usize = 4;

/// Which nodes' pods are wanted, and how far each list has got.
pub struct PodLists {
    nodes: BTreeMap<NodeName, FollowedNode>,
    /// Lists to send. `false` sorts first: a fresh taint does not wait for catching up to end.
    queue: BTreeSet<(bool, NodeName)>,
    /// Nodes whose missing list means that the view is not in sync.
    behind: BTreeSet<NodeName>,
    /// How many of `nodes` are [`State::Listed`].
    listed: usize,
    retries: Wheel<NodeName>,
    position: ResourceVersion,
    in_flight: usize,
    tickets: u64,
    backoff: Backoff,
}

struct FollowedNode {
    state: State,
    failures: u32,
}

enum State {
    Wanted,
    /// Events that arrive meanwhile are kept, as the list may be older than they are.
    InFlight {
        ticket: u64,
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
            listed: 0,
            retries: Wheel::default(),
            position: ResourceVersion::default(),
            in_flight: 0,
            tickets: 0,
            backoff,
        }
    }

    /// Lists the pods of `node` and follows them. With `catching_up`, sync waits for that list.
    pub fn follow(&mut self, node: NodeName, catching_up: bool) {
        self.forget(&node);
        if catching_up {
            self.behind.insert(node.clone());
        }
        self.queue.insert((catching_up, node.clone()));
        let entry = FollowedNode { state: State::Wanted, failures: 0 };
        self.nodes.insert(node, entry);
    }

    /// Stops following the pods of `node`.
    pub fn forget(&mut self, node: &NodeName) {
        self.listed -= usize::from(self.is_listed(node));
        self.nodes.remove(node);
        self.queue.remove(&(self.behind.remove(node), node.clone()));
        self.retries.cancel(node);
    }

    /// The watch starts afresh, so every list is due again.
    pub fn restart_from(&mut self, position: ResourceVersion) {
        self.position = position;
        for node in self.nodes.keys().cloned().collect::<Vec<_>>() {
            self.follow(node, true);
        }
    }

    /// The watch has delivered everything up to `position`.
    pub fn reached(&mut self, position: ResourceVersion) {
        self.position = self.position.max(position);
    }

    /// Passes `event` on if it is news about a node whose pods are listed.
    pub fn admit(&mut self, event: PodEvent) -> Option<PodEvent> {
        let pod = event.pod();
        if pod.version < self.position {
            return None;
        }
        self.position = pod.version;
        match &mut self.nodes.get_mut(&pod.node)?.state {
            State::Wanted => None,
            State::InFlight { events, .. } => {
                events.push(event);
                None
            }
            State::Listed(version) => (pod.version > *version).then_some(event),
        }
    }

    /// The next list to send, if there is room for one.
    pub fn poll(&mut self) -> Option<ListPods> {
        if self.in_flight >= MAX_IN_FLIGHT {
            return None;
        }
        let (_, node) = self.queue.pop_first()?;
        self.tickets += 1;
        self.nodes.get_mut(&node)?.state =
            State::InFlight { ticket: self.tickets, events: Vec::new() };
        self.in_flight += 1;
        Some(ListPods { node, not_older_than: self.position, ticket: self.tickets })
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
            State::InFlight { ticket, events } if *ticket == call.ticket => std::mem::take(events),
            _ => return None,
        };
        match result {
            Ok(list) => {
                entry.state = State::Listed(list.version);
                self.listed += 1;
                self.behind.remove(&call.node);
                Some(merge(list, events))
            }
            Err(failure) => {
                entry.state = State::Wanted;
                entry.failures = entry.failures.saturating_add(1);
                let wait = self.backoff.after(entry.failures, failure.retry_after());
                self.retries.set(call.node.clone(), now + wait);
                self.behind.insert(call.node.clone());
                None
            }
        }
    }

    /// Queues the failed lists whose back-off is over.
    pub fn advance(&mut self, now: Moment) {
        let again = self.retries.expire(now);
        self.queue.extend(again.into_iter().map(|node| (true, node)));
    }

    pub fn next_wake(&self) -> Moment {
        self.retries.next_wake()
    }

    /// Whether the pods of `node` are known, and kept up to date by the watch.
    pub fn is_listed(&self, node: &NodeName) -> bool {
        let state = self.nodes.get(node).map(|entry| &entry.state);
        matches!(state, Some(State::Listed(_)))
    }

    /// Whether the pods of `node` are wanted, and not known yet.
    pub fn is_listing(&self, node: &NodeName) -> bool {
        self.nodes.contains_key(node) && !self.is_listed(node)
    }

    /// How many nodes' pods are wanted, and not known yet.
    pub fn unlisted(&self) -> usize {
        self.nodes.len() - self.listed
    }

    pub fn is_caught_up(&self) -> bool {
        self.behind.is_empty()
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
