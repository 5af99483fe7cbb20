//! The nodes, and the pods that are on them.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use super::{
    AssumedPod, NodeId, NodeInfo, NodeRules, PodInfo, PodTerm,
    index::{CountsByNode, Index},
    node_rules::NodeMatch,
    storage::{Assumption, Attachment, ClaimKey, Storage},
    usage::Usage,
};
use crate::model::{Labels, Taint};

/// So many pods' [`NodeMatch`]s are remembered. Most pods of a cluster have one of a few.
const REMEMBERED: usize = 128;

/// Names a pod that was added.
#[derive(Clone, Copy, Debug)]
pub struct AssumedPodId(usize);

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

/// What becomes of a pod that is deleted.
pub enum AfterDelete {
    Gone,
    StaysTerminating,
}

/// A change, as it is undone.
enum Undo {
    Added,
    Removed(AssumedPodId, AssumedPod, Vec<Attachment>),
    Relabelled(AssumedPodId, Arc<Labels>),
    Retainted(NodeId, Vec<Arc<Taint>>),
    Assumed(ClaimKey),
}

/// Pods come and go. The nodes change seldom, so what follows from them is remembered.
pub struct Cluster {
    node_infos: Vec<NodeInfo>,
    namespaces: HashMap<Arc<str>, Labels>,
    storage: Arc<Storage>,
    /// The extended resources that a `DeviceClass` serves.
    devices: HashSet<String>,
    assumptions: HashMap<ClaimKey, Assumption>,
    /// The volumes that those name.
    taken: HashSet<Arc<str>>,
    /// For each claim, the node of each pod that mounts it.
    users: HashMap<ClaimKey, Vec<NodeId>>,
    /// What has changed since [`Self::checkpoint`]; `None` before the first.
    journal: Option<Vec<Undo>>,
    assumed_pods: Vec<Option<(AssumedPod, Vec<Attachment>)>>,
    /// These three are for each node. This one counts the pods that need each volume.
    attached: Vec<HashMap<Attachment, usize>>,
    on_node: Vec<Vec<AssumedPodId>>,
    usage: Vec<Usage>,
    /// The pods that are stopping on each node, and count only for its score.
    stopping: HashMap<NodeId, Vec<PodInfo>>,
    index: Index,
    /// No pod has ever had a lower one.
    lowest_priority: i32,
    topologies: RefCell<HashMap<String, Rc<Topology>>>,
    node_matches: RefCell<HashMap<Arc<NodeRules>, Rc<[NodeMatch]>>>,
}

impl Cluster {
    /// A cluster with no pods. `namespaces` gives the labels of each.
    pub fn new(
        mut node_infos: Vec<NodeInfo>,
        namespaces: HashMap<Arc<str>, Labels>,
        storage: Arc<Storage>,
        devices: HashSet<String>,
    ) -> Self {
        node_infos.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            storage,
            devices,
            assumptions: HashMap::new(),
            taken: HashSet::new(),
            users: HashMap::new(),
            journal: None,
            attached: vec![HashMap::new(); node_infos.len()],
            on_node: vec![Vec::new(); node_infos.len()],
            usage: node_infos.iter().map(Usage::none_of).collect(),
            stopping: HashMap::new(),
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
        let attachments = self.attachments_of(&assumed.pod);
        self.assumed_pods.push(None);
        self.put(id, assumed, attachments);
        self.note(Undo::Added);
        id
    }

    /// A pod that is stopping keeps no other out for long, but the scheduler still prefers an emptier node.
    /// This is not rolled back.
    pub fn set_stopping(&mut self, id: AssumedPodId) {
        if let Some((AssumedPod { pod, node, .. }, _)) = self.take(id) {
            self.usage[node].add_non_zero(&pod.requirements);
            self.stopping.entry(node).or_default().push(pod);
        }
    }

    /// `None` if the pod was removed before.
    pub fn delete(&mut self, id: AssumedPodId) -> Option<AfterDelete> {
        let (left, attachments) = self.take(id)?;
        self.note(Undo::Removed(id, left.clone(), attachments));
        if !self.node_info(left.node).keeps_terminating_pods() {
            return Some(AfterDelete::Gone);
        }
        self.add(AssumedPod { terminating: true, ..left });
        Some(AfterDelete::StaysTerminating)
    }

    pub fn set_labels(&mut self, id: AssumedPodId, labels: Arc<Labels>) {
        if let Some(old) = self.swap_labels(id, labels) {
            self.note(Undo::Relabelled(id, old));
        }
    }

    pub fn set_taints(&mut self, node: NodeId, taints: Vec<Arc<Taint>>) {
        let old = self.swap_taints(node, taints);
        self.note(Undo::Retainted(node, old));
    }

    /// [`Self::roll_back`] comes back to here.
    pub fn checkpoint(&mut self) {
        self.journal = Some(Vec::new());
    }

    /// It costs as much as has changed, however large the cluster.
    pub fn roll_back(&mut self) {
        while let Some(undo) = self.journal.as_mut().and_then(Vec::pop) {
            match undo {
                Undo::Added => {
                    self.take(AssumedPodId(self.assumed_pods.len() - 1));
                    self.assumed_pods.pop();
                }
                Undo::Removed(id, assumed, attachments) => self.put(id, assumed, attachments),
                Undo::Relabelled(id, labels) => drop(self.swap_labels(id, labels)),
                Undo::Retainted(node, taints) => drop(self.swap_taints(node, taints)),
                Undo::Assumed(claim) => {
                    if let Some(Assumption::Volume(volume)) = self.assumptions.remove(&claim) {
                        self.taken.remove(&volume);
                    }
                }
            }
        }
    }

    fn note(&mut self, undo: Undo) {
        if let Some(journal) = &mut self.journal {
            journal.push(undo);
        }
    }

    fn swap_labels(&mut self, id: AssumedPodId, labels: Arc<Labels>) -> Option<Arc<Labels>> {
        let (mut assumed, attachments) = self.take(id)?;
        let old = std::mem::replace(&mut assumed.pod.labels, labels);
        self.put(id, assumed, attachments);
        Some(old)
    }

    fn swap_taints(&mut self, node: NodeId, taints: Vec<Arc<Taint>>) -> Vec<Arc<Taint>> {
        self.node_matches.get_mut().clear();
        std::mem::replace(&mut self.node_infos[node].taints, taints)
    }

    fn put(&mut self, id: AssumedPodId, assumed: AssumedPod, attachments: Vec<Attachment>) {
        let AssumedPod { pod, node, .. } = &assumed;
        self.index.count(&assumed, 1);
        self.lowest_priority = self.lowest_priority.min(assumed.priority());
        self.usage[*node].add(&pod.requirements);
        self.on_node[*node].push(id);
        for claim in pod.claims.iter() {
            self.users.entry((pod.namespace.clone(), claim.name.clone())).or_default().push(*node);
        }
        for attachment in &attachments {
            *self.attached[*node].entry(attachment.clone()).or_default() += 1;
        }
        self.assumed_pods[id.0] = Some((assumed, attachments));
    }

    fn take(&mut self, id: AssumedPodId) -> Option<(AssumedPod, Vec<Attachment>)> {
        let (assumed, attachments) = self.assumed_pods[id.0].take()?;
        let AssumedPod { pod, node, .. } = &assumed;
        self.index.count(&assumed, -1);
        self.on_node[*node].retain(|it| it.0 != id.0);
        self.usage[*node] = self.usage_by(*node, |_| true);
        for claim in pod.claims.iter() {
            let users = self.users.entry((pod.namespace.clone(), claim.name.clone())).or_default();
            users.iter().position(|it| it == node).map(|it| users.swap_remove(it));
        }
        for attachment in &attachments {
            self.attached[*node].entry(attachment.clone()).and_modify(|it| *it -= 1);
        }
        self.attached[*node].retain(|_, pods| *pods > 0);
        Some((assumed, attachments))
    }

    pub(super) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The first assumption about a claim stands.
    pub(super) fn assume(&mut self, claim: &ClaimKey, assumption: &Assumption) {
        if self.assumptions.contains_key(claim) {
            return;
        }
        if let Assumption::Volume(volume) = assumption {
            self.taken.insert(volume.clone());
        }
        self.assumptions.insert(claim.clone(), assumption.clone());
        self.note(Undo::Assumed(claim.clone()));
    }

    pub(super) fn assumption(&self, claim: &ClaimKey) -> Option<&Assumption> {
        self.assumptions.get(claim)
    }

    pub(super) fn is_taken(&self, volume: &str) -> bool {
        self.taken.contains(volume)
    }

    pub(super) fn users(&self, claim: &ClaimKey) -> impl Iterator<Item = NodeId> + use<'_> {
        self.users.get(claim).into_iter().flatten().copied()
    }

    pub(super) fn attached(&self, node: NodeId) -> &HashMap<Attachment, usize> {
        &self.attached[node]
    }

    /// Whether a pod can get this resource although no node lists it.
    pub(super) fn may_be_a_device(&self, resource: &str) -> bool {
        self.devices.contains(resource)
            || resource.starts_with("deviceclass.resource.kubernetes.io/")
    }

    pub(super) fn usage(&self, node: NodeId) -> &Usage {
        &self.usage[node]
    }

    /// What the node's pods would use, were only the `kept` ones there.
    pub(super) fn usage_by(&self, node: NodeId, kept: impl Fn(&AssumedPod) -> bool) -> Usage {
        let mut usage = Usage::none_of(self.node_info(node));
        self.pods_of(node).filter(|it| kept(it)).for_each(|it| usage.add(&it.pod.requirements));
        self.stopping
            .get(&node)
            .into_iter()
            .flatten()
            .for_each(|it| usage.add_non_zero(&it.requirements));
        usage
    }

    pub(super) fn pods_of(&self, node: NodeId) -> impl Iterator<Item = &AssumedPod> {
        self.on_node[node].iter().filter_map(|id| Some(&self.assumed_pods[id.0].as_ref()?.0))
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
    ) -> impl Iterator<Item = &'a CountsByNode> {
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
