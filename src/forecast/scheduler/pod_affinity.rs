//! Pod affinity and anti-affinity: the new pod's, and that of the pods already there.

use std::rc::Rc;

use super::{
    Cluster, FilterFailure, FilterResults, NodeId, PodInfo, PodTerm, PodTermKind, Scores,
    cluster::Topology,
    index::CountsByNode,
    scores::{FULL, float, truncated},
};
use crate::model::{Labels, Selector};

const WEIGHT: i64 = 2;
/// How much a pod that is there and requires the new one draws it.
const HARD_AFFINITY_WEIGHT: i64 = 1;

/// A sum for each domain of each topology key that was added to.
#[derive(Default)]
struct DomainSums(Vec<(Rc<Topology>, Vec<i64>)>);

impl DomainSums {
    /// Adds `weight` to the domain of each of `pods`. A node without the label is in none.
    fn add(&mut self, topology: &Rc<Topology>, pods: &CountsByNode, weight: i64) {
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
pub struct InterPodAffinity {
    /// For each required term, the pods that match all of those terms.
    required: Vec<(Rc<Topology>, DomainSums)>,
    /// No such pod is there, and the new one is such a pod: it may found the group.
    is_first: bool,
    forbidden: DomainSums,
    forbidding: DomainSums,
    preference: DomainSums,
}

impl InterPodAffinity {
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
        let required: Vec<_> =
            terms.iter().filter(|it| it.kind == PodTermKind::RequiredAffinity).collect();
        for term in terms {
            let (topology, alone) = (cluster.topology(&term.topology_key), [term]);
            let add = |sums: &mut DomainSums, terms: &[&PodTerm], weight: i64| {
                cluster.selected_by(terms).for_each(|pods| sums.add(&topology, pods, weight));
            };
            match term.kind {
                PodTermKind::RequiredAffinity => {
                    let mut sums = DomainSums::default();
                    add(&mut sums, &required, 1);
                    this.required.push((topology, sums));
                }
                PodTermKind::RequiredAntiAffinity => add(&mut this.forbidden, &alone, 1),
                PodTermKind::Preferred(weight) => add(&mut this.preference, &alone, weight),
            }
        }
        this.is_first = this.required.iter().all(|(_, sums)| sums.is_zero())
            && required.iter().all(|term| selects_it(term));
        for (term, holders) in cluster.index().terms(&pod.labels).filter(|it| selects_it(&it.0)) {
            let (sums, weight) = match term.kind {
                PodTermKind::RequiredAffinity => (&mut this.preference, HARD_AFFINITY_WEIGHT),
                PodTermKind::RequiredAntiAffinity => (&mut this.forbidding, 1),
                PodTermKind::Preferred(weight) => (&mut this.preference, weight),
            };
            sums.add(&cluster.topology(&term.topology_key), holders, weight);
        }
        this
    }

    pub(super) fn filter(&self, filtered: &mut FilterResults) {
        if self.required.is_empty() && self.forbidden.0.is_empty() && self.forbidding.0.is_empty() {
            return;
        }
        filtered.apply(|node| {
            let is_met = |(topology, sums): &(Rc<Topology>, DomainSums)| {
                topology.domain(node).is_some() && (self.is_first || sums.at(node) > 0)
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
        if self.preference.0.is_empty() {
            return;
        }
        let preferences: Vec<i64> =
            scores.nodes().iter().map(|&node| self.preference.at(node)).collect();
        if let (Some(&least), Some(&most)) = (preferences.iter().min(), preferences.iter().max())
            && least < most
        {
            let share = |preference: &i64| float(preference - least) / float(most - least);
            scores.add(WEIGHT, preferences.iter().map(|it| truncated(float(FULL) * share(it))));
        }
    }
}
