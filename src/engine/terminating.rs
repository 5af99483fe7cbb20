//! The terminating pods of the nodes that are followed. Nothing is done to them, but a node is not
//! empty until they have gone, and on a dead node they never do.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::PodEvent;
use crate::model::{NodeName, Pod, Pool, Uid};

#[derive(Default)]
pub struct Terminating {
    nodes: HashMap<NodeName, OnNode>,
    names: Pool<str>,
    /// How many are on dead nodes.
    stuck: usize,
}

#[derive(Default)]
struct OnNode {
    dead: bool,
    pods: BTreeMap<Uid, TerminatingPod>,
}

/// As little as names it, since a lost zone keeps all its pods here.
#[derive(Clone)]
pub struct TerminatingPod {
    pub namespace: Arc<str>,
    pub name: Box<str>,
    pub workload: Option<Arc<str>>,
}

impl From<&Pod> for TerminatingPod {
    fn from(pod: &Pod) -> Self {
        let (namespace, workload) = (pod.namespace.clone(), pod.workload.clone());
        Self { namespace, name: pod.name.as_str().into(), workload }
    }
}

impl Terminating {
    /// Follows the node from now on, if that is news.
    pub fn set_dead(&mut self, node: &NodeName, dead: bool) {
        self.nodes.entry(node.clone()).or_default();
        self.change(node, |it| it.dead = dead);
    }

    pub fn node_dropped(&mut self, node: &NodeName) {
        self.stuck -= self.nodes.remove(node).map_or(0, |it| it.stuck());
    }

    /// Takes all the pods of a node.
    pub fn listed(&mut self, node: &NodeName, pods: &[Pod]) {
        let terminating = pods.iter().filter(|it| it.terminating);
        let pods = terminating.map(|it| (it.uid.clone(), self.record_of(it))).collect();
        self.change(node, |it| it.pods = pods);
    }

    pub fn observe(&mut self, event: &PodEvent) {
        match event {
            PodEvent::Changed(pod) if pod.terminating => {
                let record = self.record_of(pod);
                self.change(&pod.node, |it| drop(it.pods.insert(pod.uid.clone(), record)));
            }
            PodEvent::Changed(_) => {}
            PodEvent::Deleted(pod) => self.change(&pod.node, |it| drop(it.pods.remove(&pod.uid))),
        }
    }

    pub fn on(&self, node: &NodeName) -> impl Iterator<Item = &TerminatingPod> {
        self.nodes.get(node).into_iter().flat_map(|it| it.pods.values())
    }

    pub fn stuck(&self) -> usize {
        self.stuck
    }

    fn record_of(&mut self, pod: &Pod) -> TerminatingPod {
        let mut record = TerminatingPod::from(pod);
        self.names.share(&mut record.namespace);
        record.workload.iter_mut().for_each(|it| self.names.share(it));
        record
    }

    fn change(&mut self, node: &NodeName, change: impl FnOnce(&mut OnNode)) {
        if let Some(node) = self.nodes.get_mut(node) {
            self.stuck -= node.stuck();
            change(node);
            self.stuck += node.stuck();
        }
    }
}

impl OnNode {
    fn stuck(&self) -> usize {
        if self.dead { self.pods.len() } else { 0 }
    }
}
