//! What the `drain` command confines its engine to. A controller's engine has no scope.

use std::{collections::BTreeSet, sync::Arc};

use super::{Engine, PodEvent, stays_through_drain};
use crate::model::{HASH_LABEL, Labels, Node, NodeName, Now, Pod, Selector, Taint};

/// The engine sees no taint but the cordons of `nodes`, and touches no pod but those that it selects there.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub nodes: BTreeSet<NodeName>,
    pub pods: Selector,
    /// A running pod with no controller is evicted, and not blocked.
    pub evicts_bare_pods: bool,
}

impl Scope {
    /// Whether the drain has yet to move it.
    pub fn is_to_move(&self, pod: &Pod) -> bool {
        !pod.terminating && self.has(pod) && !stays_through_drain(pod, &Taint::cordon())
    }

    pub fn has(&self, pod: &Pod) -> bool {
        // A detach must not take a pod out of the selection.
        let own_hash = pod.detachment.iter().map(|it| (HASH_LABEL, &*it.hash));
        let labels =
            || pod.labels.iter().flat_map(|it| it.iter()).chain(own_hash).collect::<Labels>();
        self.nodes.contains(&pod.node) && self.pods.matches(&labels())
    }
}

impl Engine {
    /// It must come before any news.
    pub fn confine_to(&mut self, scope: Scope) {
        self.countdowns.confine_to(&scope);
        self.scope = Some(scope);
    }

    /// From now on it is as if the nodes were not cordoned, so each pod that it has detached is put back.
    pub fn call_off_drain(&mut self, now: Now) {
        self.is_called_off = true;
        for name in self.countdowns.node_names() {
            if let Some(node) = self.countdowns.node(&name).cloned() {
                self.countdowns.node_changed(self.in_scope(node), now);
            }
        }
        self.propagate(now.moment);
    }

    /// The pods that it has detached or is detaching, and so has to see evicted or put back.
    pub fn own_detached_pods(&self) -> Vec<Arc<Pod>> {
        self.replacements.own_detached_pods().cloned().collect()
    }

    /// The node with only the taints that are this engine's to act on.
    pub(super) fn in_scope(&self, mut node: Node) -> Node {
        if let Some(scope) = &self.scope {
            let is_drained = scope.nodes.contains(&node.name) && !self.is_called_off;
            node.taints.clear();
            node.no_schedule.retain(|it| is_drained && it.is_cordon());
        }
        node
    }

    pub(super) fn has_in_scope(&self, pod: &Pod) -> bool {
        self.scope.as_ref().is_none_or(|it| it.has(pod))
    }

    /// A pod that leaves the scope is as good as gone.
    pub(super) fn event_in_scope(&self, event: PodEvent) -> PodEvent {
        match event {
            PodEvent::Changed(pod) if !self.has_in_scope(&pod) => PodEvent::Deleted(pod),
            event => event,
        }
    }
}
