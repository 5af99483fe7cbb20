//! What the watches tell the engine.

use std::sync::Arc;

use crate::{
    model::{Labels, Node, Pod, ResourceVersion},
    policy::Policy,
};

/// One of the two watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchKind {
    Nodes,
    Pods,
}

/// News from a watch.
#[derive(Clone, Debug)]
pub enum Input {
    /// The server accepted a watch request.
    Connected(WatchKind),
    /// The watch failed. The view is stale until it is connected again.
    Lost(WatchKind),
    /// Every node, at start-up or after the watch missed events.
    NodesListed {
        nodes: Vec<Node>,
        /// The API server was out of reach for longer than `OUTAGE`.
        after_outage: bool,
    },
    NodeChanged(Node),
    NodeDeleted(Node),
    /// The pod watch starts afresh from this version. Earlier events are lost.
    PodsFrom(ResourceVersion),
    /// The pod watch has reached this version, with nothing to tell.
    PodsReached(ResourceVersion),
    Pod(PodEvent),
    /// The rules from now on. If they read more labels of nodes, or other drains, the nodes must be listed again.
    Policy(Arc<Policy>),
    /// Only while the policy reads their labels.
    Namespaces(NamespaceEvent),
}

#[derive(Clone, Debug)]
pub enum NamespaceEvent {
    Listed(Vec<(Arc<str>, Labels)>),
    Changed(Arc<str>, Labels),
    Deleted(Arc<str>),
}

impl Input {
    /// The watch that this shows to be up. A list does not: watching may still be forbidden.
    pub(super) fn sign_of_life(&self) -> Option<WatchKind> {
        match self {
            Self::Connected(kind) => Some(*kind),
            Self::NodeChanged(_) | Self::NodeDeleted(_) => Some(WatchKind::Nodes),
            Self::PodsReached(_) | Self::Pod(_) => Some(WatchKind::Pods),
            _ => None,
        }
    }
}

/// A write to a pod.
#[derive(Clone, Debug)]
pub enum PodEvent {
    Changed(Pod),
    Deleted(Pod),
}

impl PodEvent {
    /// Whether the pod is gone, or on its way.
    pub fn is_departure(&self) -> bool {
        matches!(self, Self::Deleted(_)) || self.pod().terminating
    }

    /// Whether this is the write by which the Eviction API says yes, just before it deletes the pod.
    pub fn is_eviction(&self) -> bool {
        self.pod().evicted && !self.is_departure()
    }

    /// The pod as it was written, or last was.
    pub fn pod(&self) -> &Pod {
        match self {
            Self::Changed(pod) | Self::Deleted(pod) => pod,
        }
    }
}
