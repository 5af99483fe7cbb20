//! Finds the pods that a selector matches, and the terms that match a pod, without a scan.
//!
//! Pods with the same labels are counted together, and so are equal terms. Each lookup may give too
//! much, so its caller still applies the selector.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use super::{NodeId, PodTerm, Resident};
use crate::model::{Labels, Selector, Test};

/// How many there are on each node that has any.
#[derive(Default)]
pub struct Counts(BTreeMap<NodeId, i64>);

impl Counts {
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
    pub all: Counts,
    pub terminating: Counts,
}

#[derive(Default)]
pub struct Index {
    groups: Vec<Group>,
    group_numbers: HashMap<(Arc<str>, Arc<Labels>), usize>,
    groups_by_label: Shelves,
    /// Each term of a pod that is there, and where its holders are.
    terms: Vec<(Arc<PodTerm>, Counts)>,
    term_numbers: HashMap<Arc<PodTerm>, usize>,
    /// A term is filed under the values of one `In` requirement, or else in `other_terms`.
    terms_by_label: Shelves,
    other_terms: Vec<usize>,
}

impl Index {
    /// Counts `resident` in with 1, and out with -1.
    pub fn count(&mut self, resident: &Resident, by: i64) {
        let group = self.group_of(&resident.pod.namespace, &resident.pod.labels);
        group.all.change(resident.node, by);
        if resident.terminating {
            group.terminating.change(resident.node, by);
        }
        for term in &resident.pod.needs.pod_terms {
            self.holders_of(term).change(resident.node, by);
        }
    }

    /// Every group that `selector` may match.
    pub fn groups(&self, selector: &Selector) -> impl Iterator<Item = &Group> + use<'_> {
        let shelves = &self.groups_by_label;
        let narrowest = shelves.least_used(selector);
        let all = if narrowest.is_some() { &[] } else { &self.groups[..] };
        let filed = narrowest.into_iter().flatten().flat_map(|label| shelves.get(label));
        filed.map(|&number| &self.groups[number]).chain(all)
    }

    /// Every term that may select a pod with these labels.
    pub fn terms(&self, labels: &Labels) -> impl Iterator<Item = &(Arc<PodTerm>, Counts)> {
        let shelves = &self.terms_by_label;
        let filed = labels.iter().flat_map(|label| shelves.get(shelves.hash(label)));
        filed.chain(&self.other_terms).map(|&number| &self.terms[number])
    }

    fn group_of(&mut self, namespace: &Arc<str>, labels: &Arc<Labels>) -> &mut Group {
        let next = self.groups.len();
        let number = *self.group_numbers.entry((namespace.clone(), labels.clone())).or_insert(next);
        if number == next {
            for label in labels.iter() {
                self.groups_by_label.file(self.groups_by_label.hash(label), number);
            }
            let (namespace, labels) = (namespace.clone(), labels.clone());
            let (all, terminating) = Default::default();
            self.groups.push(Group { namespace, labels, all, terminating });
        }
        &mut self.groups[number]
    }

    fn holders_of(&mut self, term: &PodTerm) -> &mut Counts {
        let number = self.term_numbers.get(term).copied().unwrap_or_else(|| {
            let (number, term) = (self.terms.len(), Arc::new(term.clone()));
            match term.selector.as_ref().and_then(|it| self.terms_by_label.least_used(it)) {
                Some(labels) => {
                    for label in labels {
                        self.terms_by_label.file(label, number);
                    }
                }
                None => self.other_terms.push(number),
            }
            self.term_numbers.insert(term.clone(), number);
            self.terms.push((term, Counts::default()));
            number
        });
        &mut self.terms[number].1
    }
}

/// Numbers, filed under the hashes of labels. That takes less memory than their text would.
#[derive(Default)]
struct Shelves {
    hasher: RandomState,
    filed: HashMap<u64, Vec<usize>>,
}

impl Shelves {
    fn hash(&self, label: (&str, &str)) -> u64 {
        self.hasher.hash_one(label)
    }

    fn file(&mut self, label: u64, number: usize) {
        self.filed.entry(label).or_default().push(number);
    }

    fn get(&self, label: u64) -> &[usize] {
        self.filed.get(&label).map_or(&[], Vec::as_slice)
    }

    /// The labels of that `In` requirement under which the least is filed.
    fn least_used(&self, selector: &Selector) -> Option<Vec<u64>> {
        let choices = selector.0.iter().filter_map(|it| match &it.test {
            Test::In(values) => Some(values.iter().map(|value| self.hash((&it.key, value)))),
            _ => None,
        });
        let filed = |labels: &Vec<u64>| labels.iter().map(|&it| self.get(it).len()).sum::<usize>();
        choices.map(Iterator::collect).min_by_key(filed)
    }
}
