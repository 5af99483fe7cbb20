//! The nodes, and the pods that are on them.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc};

use super::{
    NodeRules, PodInfo, PodTerm, Resources,
    index::{Counts, Index},
    node_rules::NodeMatch,
    resources::Usage,
};
use crate::domain::model::{Labels, NodeName, Taint};

/// So many pods' [`NodeMatch`]s are remembered. Most pods of a cluster have one of a few.
const REMEMBERED: usize = 128;

/// A node's place in the order of names.
pub type NodeId = usize;

/// Names a pod that was added.
#[derive(Clone, Copy, Debug)]
pub struct AssumedPodId(usize);

/// A node, as the scheduler sees it.
#[derive(Clone, Debug)]
pub struct NodeInfo {
    pub name: NodeName,
    pub labels: Labels,
    pub taints: Vec<Arc<Taint>>,
    pub cordoned: bool,
    pub allocatable: Resources,
    pub max_pods: i64,
}

/// A pod on a node.
#[derive(Clone, Debug)]
pub struct AssumedPod {
    pub pod: PodInfo,
    pub node: NodeId,
    /// It keeps its room and its affinities, and no longer counts for spreading.
    pub terminating: bool,
}

impl AssumedPod {
    pub(super) fn priority(&self) -> i32 {
        self.pod.requirements.priority.value.unwrap_or(0)
    }
}

/// The nodes' values of one label, numbered.
pub(super) struct Topology {
    /// For each node. A node without the label has [`Self::UNLABELLED`].
    pub domains: Vec<usize>,
    /// One more than the highest of them.
    pub size: usize,
}

impl Topology {
    pub const UNLABELLED: usize = 0;

    /// `None` if the node lacks the label.
    pub fn domain(&self, node: NodeId) -> Option<usize> {
        Some(self.domains[node]).filter(|&it| it != Self::UNLABELLED)
    }
}

/// Pods come and go. The nodes stay as they were given, so what follows from them is remembered.
pub struct Cluster {
    node_infos: Vec<NodeInfo>,
    namespaces: HashMap<Arc<str>, Labels>,
    assumed_pods: Vec<Option<AssumedPod>>,
    /// These two are for each node.
    on_node: Vec<Vec<AssumedPodId>>,
    usage: Vec<Usage>,
    index: Index,
    /// No pod has ever had a lower one.
    lowest_priority: i32,
    topologies: RefCell<HashMap<String, Rc<Topology>>>,
    node_matches: RefCell<HashMap<Arc<NodeRules>, Rc<[NodeMatch]>>>,
}

impl Cluster {
    /// A cluster with no pods. `namespaces` gives the labels of each.
    pub fn new(mut node_infos: Vec<NodeInfo>, namespaces: HashMap<Arc<str>, Labels>) -> Self {
        node_infos.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            on_node: vec![Vec::new(); node_infos.len()],
            usage: node_infos.iter().map(Usage::none_of).collect(),
            node_infos,
            namespaces,
            assumed_pods: Vec::new(),
            index: Index::default(),
            lowest_priority: i32::MAX,
            topologies: RefCell::default(),
            node_matches: RefCell::default(),
        }
    }

    pub fn node_infos(&self) -> &[NodeInfo] {
        &self.node_infos
    }

    pub fn node_info(&self, node: NodeId) -> &NodeInfo {
        &self.node_infos[node]
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.node_infos.binary_search_by(|it| (*it.name).cmp(name)).ok()
    }

    pub fn add(&mut self, assumed: AssumedPod) -> AssumedPodId {
        let id = AssumedPodId(self.assumed_pods.len());
        self.index.count(&assumed, 1);
        self.lowest_priority = self.lowest_priority.min(assumed.priority());
        self.usage[assumed.node].add(&assumed.pod.requirements);
        self.on_node[assumed.node].push(id);
        self.assumed_pods.push(Some(assumed));
        id
    }

    /// `None` if it was removed before.
    pub fn remove(&mut self, id: AssumedPodId) -> Option<AssumedPod> {
        let assumed = self.assumed_pods[id.0].take()?;
        self.index.count(&assumed, -1);
        self.on_node[assumed.node].retain(|it| it.0 != id.0);
        self.usage[assumed.node] = self.usage_by(assumed.node, |_| true);
        Some(assumed)
    }

    pub(super) fn usage(&self, node: NodeId) -> &Usage {
        &self.usage[node]
    }

    /// What the node's pods would use, were only the `kept` ones there.
    pub(super) fn usage_by(&self, node: NodeId, kept: impl Fn(&AssumedPod) -> bool) -> Usage {
        let mut usage = Usage::none_of(self.node_info(node));
        self.pods_of(node).filter(|it| kept(it)).for_each(|it| usage.add(&it.pod.requirements));
        usage
    }

    pub(super) fn pods_of(&self, node: NodeId) -> impl Iterator<Item = &AssumedPod> {
        self.on_node[node].iter().filter_map(|id| self.assumed_pods[id.0].as_ref())
    }

    pub(super) fn lowest_priority(&self) -> i32 {
        self.lowest_priority
    }

    pub(super) fn index(&self) -> &Index {
        &self.index
    }

    /// Whether `term` is about a pod with this namespace and these labels.
    pub(super) fn selects(&self, term: &PodTerm, namespace: &str, labels: &Labels) -> bool {
        let by_labels = || {
            let selector = term.namespace_selector.as_ref()?;
            Some(match self.namespaces.get(namespace) {
                Some(labels) => selector.matches(labels),
                None => selector.matches(&Labels::of_namespace(namespace, [])),
            })
        };
        term.selector.as_ref().is_some_and(|it| it.matches(labels))
            && (term.namespaces.iter().any(|it| it == namespace) || by_labels() == Some(true))
    }

    /// Where the pods are that every one of `terms` selects.
    pub(super) fn selected_by<'a>(
        &'a self,
        terms: &'a [&'a PodTerm],
    ) -> impl Iterator<Item = &'a Counts> {
        let groups = terms.first().and_then(|it| it.selector.as_ref()).into_iter();
        groups
            .flat_map(|selector| self.index.groups(selector))
            .filter(|it| terms.iter().all(|term| self.selects(term, &it.namespace, &it.labels)))
            .map(|group| &group.all)
    }

    pub(super) fn topology(&self, key: &str) -> Rc<Topology> {
        let build = || {
            let mut numbers = HashMap::new();
            let mut number = |value| {
                let next = numbers.len() + 1;
                *numbers.entry(value).or_insert(next)
            };
            let values = self.node_infos.iter().map(|node_info| node_info.labels.get(key));
            let domains = values.map(|it| it.map_or(Topology::UNLABELLED, &mut number)).collect();
            Rc::new(Topology { domains, size: numbers.len() + 1 })
        };
        self.topologies.borrow_mut().entry(key.to_owned()).or_insert_with(build).clone()
    }

    /// How each node stands by these rules.
    pub(super) fn node_matches(&self, rules: &Arc<NodeRules>) -> Rc<[NodeMatch]> {
        let mut remembered = self.node_matches.borrow_mut();
        if remembered.len() > REMEMBERED {
            remembered.clear();
        }
        let build =
            || self.node_infos.iter().map(|node_info| NodeMatch::of(node_info, rules)).collect();
        remembered.entry(rules.clone()).or_insert_with(build).clone()
    }
}
