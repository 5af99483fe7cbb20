//! Pod affinity and anti-affinity: the new pod's, and that of the pods already there.

use std::rc::Rc;

use super::{
    Cluster, FilterFailure, FilterResults, Force, NodeId, PodInfo, PodTerm, Scores,
    cluster::Topology,
    index::Counts,
    scores::{FULL, float, truncated},
};
use crate::model::{Labels, Selector};

const WEIGHT: i64 = 2;
/// How much a pod that is there and requires the new one draws it.
const REQUIRED_PULL: i64 = 1;

/// A sum for each domain of each topology key that was added to.
#[derive(Default)]
struct Field(Vec<(Rc<Topology>, Vec<i64>)>);

impl Field {
    /// Adds `weight` to the domain of each of `pods`. A node without the label is in none.
    fn add(&mut self, topology: &Rc<Topology>, pods: &Counts, weight: i64) {
        let known = self.0.iter().position(|(it, _)| Rc::ptr_eq(it, topology));
        let position = known.unwrap_or_else(|| {
            self.0.push((topology.clone(), vec![0; topology.size]));
            self.0.len() - 1
        });
        for (node, count) in pods.iter() {
            if let Some(domain) = topology.domain(node) {
                self.0[position].1[domain] += weight * count;
            }
        }
    }

    fn at(&self, node: NodeId) -> i64 {
        self.0.iter().map(|(topology, sums)| sums[topology.domains[node]]).sum()
    }

    fn is_zero(&self) -> bool {
        self.0.iter().all(|(_, sums)| sums.iter().all(|&it| it == 0))
    }
}

/// For the pod that it is placing, kube-scheduler 1.34 also tries the `namespaceSelector` on no
/// labels at all. So one with only `NotIn` and `DoesNotExist` selects every namespace. That is a fault,
/// which later versions mend.
fn as_scheduled(term: &PodTerm) -> PodTerm {
    let mut term = term.clone();
    if let Some(selector) =
        term.namespace_selector.as_mut().filter(|it| it.matches(&Labels::default()))
    {
        *selector = Selector::default();
    }
    term
}

/// Where the pods are that matter to one new pod.
#[derive(Default)]
pub struct Neighbours {
    /// For each required term, the pods that match all of those terms.
    required: Vec<(Rc<Topology>, Field)>,
    /// No such pod is there, and the new one is such a pod: it may found the group.
    is_first: bool,
    forbidden: Field,
    forbidding: Field,
    pull: Field,
}

impl Neighbours {
    pub fn of(cluster: &Cluster, pod: &PodInfo) -> Self {
        let terms: Vec<PodTerm> = pod.requirements.pod_terms.iter().map(as_scheduled).collect();
        Self::by(cluster, pod, &terms)
    }

    /// The same for a scheduler without that fault, if the fault bears on the pod.
    pub fn as_written(cluster: &Cluster, pod: &PodInfo) -> Option<Self> {
        let terms = &pod.requirements.pod_terms;
        terms
            .iter()
            .any(|it| it.namespace_selector.is_some() && as_scheduled(it) != *it)
            .then(|| Self::by(cluster, pod, terms))
    }

    fn by(cluster: &Cluster, pod: &PodInfo, terms: &[PodTerm]) -> Self {
        let mut this = Self::default();
        let selects_it = |term: &PodTerm| cluster.selects(term, &pod.namespace, &pod.labels);
        let required: Vec<_> = terms.iter().filter(|it| it.force == Force::Requires).collect();
        for term in terms {
            let (topology, alone) = (cluster.topology(&term.topology_key), [term]);
            let add = |field: &mut Field, terms: &[&PodTerm], weight: i64| {
                cluster.selected_by(terms).for_each(|pods| field.add(&topology, pods, weight));
            };
            match term.force {
                Force::Requires => {
                    let mut field = Field::default();
                    add(&mut field, &required, 1);
                    this.required.push((topology, field));
                }
                Force::Forbids => add(&mut this.forbidden, &alone, 1),
                Force::Prefers(weight) => add(&mut this.pull, &alone, weight),
            }
        }
        this.is_first = this.required.iter().all(|(_, field)| field.is_zero())
            && required.iter().all(|term| selects_it(term));
        for (term, holders) in cluster.index().terms(&pod.labels).filter(|it| selects_it(&it.0)) {
            let (field, weight) = match term.force {
                Force::Requires => (&mut this.pull, REQUIRED_PULL),
                Force::Forbids => (&mut this.forbidding, 1),
                Force::Prefers(weight) => (&mut this.pull, weight),
            };
            field.add(&cluster.topology(&term.topology_key), holders, weight);
        }
        this
    }

    pub(super) fn filter(&self, filtered: &mut FilterResults) {
        if self.required.is_empty() && self.forbidden.0.is_empty() && self.forbidding.0.is_empty() {
            return;
        }
        filtered.apply(|node| {
            let is_met = |(topology, field): &(Rc<Topology>, Field)| {
                topology.domain(node).is_some() && (self.is_first || field.at(node) > 0)
            };
            if !self.required.iter().all(is_met) {
                Some(FilterFailure::PodAffinity)
            } else if self.forbidden.at(node) > 0 {
                Some(FilterFailure::AntiAffinity)
            } else {
                (self.forbidding.at(node) > 0).then_some(FilterFailure::OthersAntiAffinity)
            }
        });
    }

    pub fn score(&self, scores: &mut Scores) {
        if self.pull.0.is_empty() {
            return;
        }
        let pulls: Vec<i64> = scores.nodes().iter().map(|&node| self.pull.at(node)).collect();
        if let (Some(&least), Some(&most)) = (pulls.iter().min(), pulls.iter().max())
            && least < most
        {
            let share = |pull: &i64| float(pull - least) / float(most - least);
            scores.add(WEIGHT, pulls.iter().map(|it| truncated(float(FULL) * share(it))));
        }
    }
}
