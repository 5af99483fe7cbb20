//! Finds the pods that a selector matches, and the terms that match a pod, without a scan.
//!
//! Pods with the same labels are counted together, and so are equal terms. Each lookup may give too
//! much, so its caller still applies the selector.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{AssumedPod, NodeId, PodTerm};
use crate::model::{LabelIndex, Labels, Selector, SelectorIndex};

/// How many there are on each node that has any.
#[derive(Default)]
pub struct CountsByNode(BTreeMap<NodeId, i64>);

impl CountsByNode {
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, i64)> {
        self.0.iter().map(|(&node, &count)| (node, count))
    }

    fn change(&mut self, node: NodeId, by: i64) {
        let count = self.0.entry(node).or_default();
        *count += by;
        if *count == 0 {
            self.0.remove(&node);
        }
    }
}

/// The pods of one namespace that have the same labels.
pub struct Group {
    pub namespace: Arc<str>,
    pub labels: Arc<Labels>,
    pub all: CountsByNode,
    pub terminating: CountsByNode,
}

#[derive(Default)]
pub struct Index {
    groups: Vec<Group>,
    group_numbers: HashMap<(Arc<str>, Arc<Labels>), usize>,
    groups_by_label: LabelIndex,
    /// Each term of a pod that is there, and where its holders are.
    terms: Vec<(Arc<PodTerm>, CountsByNode)>,
    term_numbers: HashMap<Arc<PodTerm>, usize>,
    terms_by_label: SelectorIndex,
}

impl Index {
    /// Counts `assumed` in with 1, and out with -1.
    pub fn count(&mut self, assumed: &AssumedPod, by: i64) {
        let group = self.group_of(&assumed.pod.namespace, &assumed.pod.labels);
        group.all.change(assumed.node, by);
        if assumed.terminating {
            group.terminating.change(assumed.node, by);
        }
        for term in &assumed.pod.requirements.pod_terms {
            self.holders_of(term).change(assumed.node, by);
        }
    }

    /// Every group that `selector` may match.
    pub fn groups(&self, selector: &Selector) -> impl Iterator<Item = &Group> + use<'_> {
        self.groups_by_label.find(selector).map(|number| &self.groups[number])
    }

    /// Every term that may select a pod with these labels.
    pub fn terms(&self, labels: &Labels) -> impl Iterator<Item = &(Arc<PodTerm>, CountsByNode)> {
        self.terms_by_label.find(labels).map(|number| &self.terms[number])
    }

    fn group_of(&mut self, namespace: &Arc<str>, labels: &Arc<Labels>) -> &mut Group {
        let next = self.groups.len();
        let number = *self.group_numbers.entry((namespace.clone(), labels.clone())).or_insert(next);
        if number == next {
            self.groups_by_label.insert(number, labels);
            let (namespace, labels) = (namespace.clone(), labels.clone());
            let (all, terminating) = Default::default();
            self.groups.push(Group { namespace, labels, all, terminating });
        }
        &mut self.groups[number]
    }

    fn holders_of(&mut self, term: &PodTerm) -> &mut CountsByNode {
        let number = self.term_numbers.get(term).copied().unwrap_or_else(|| {
            let (number, term) = (self.terms.len(), Arc::new(term.clone()));
            self.terms_by_label.insert(number, term.selector.as_ref());
            self.term_numbers.insert(term.clone(), number);
            self.terms.push((term, CountsByNode::default()));
            number
        });
        &mut self.terms[number].1
    }
}
