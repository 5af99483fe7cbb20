//! Topology spread constraints.

use std::rc::Rc;

use super::{
    Cluster, FilterFailure, FilterResults, NodeId, PodInfo, Scores, Spread, WhenUnsatisfiable,
    cluster::Topology,
    node_rules::NodeMatch,
    scores::{FULL, float, truncated},
};
use crate::model::{PER_POD_LABELS, Selector, ZONE_LABELS};

const WEIGHT: i64 = 2;
const HOSTNAME: &str = "kubernetes.io/hostname";

/// The keys and skews by which the scheduler spreads replicas that have no constraints.
const BY_DEFAULT: [(&str, u32); 2] = [(HOSTNAME, 3), (ZONE_LABELS.stable, 5)];

/// A constraint, with its domains.
struct Constraint<'a> {
    spread: &'a Spread,
    topology: Rc<Topology>,
}

impl<'a> Constraint<'a> {
    fn all(cluster: &Cluster, spreads: &'a [Spread], when: WhenUnsatisfiable) -> Vec<Self> {
        let constraint =
            |spread: &'a Spread| Self { spread, topology: cluster.topology(&spread.topology_key) };
        spreads.iter().filter(|it| it.when_unsatisfiable == when).map(constraint).collect()
    }

    /// Whether the node's pods count, by `nodeAffinityPolicy` and `nodeTaintsPolicy`.
    fn includes(&self, node_match: &NodeMatch) -> bool {
        (node_match.matches_affinity || !self.spread.honors_node_affinity)
            && (node_match.taints_tolerated || !self.spread.honors_taints)
    }

    /// Calls `found` with the node and the number of each lot of pods that it selects.
    fn count(&self, cluster: &Cluster, namespace: &str, mut found: impl FnMut(NodeId, i64)) {
        // Here alone, the scheduler takes an empty selector to match no pod.
        let Some(selector) = self.spread.selector.as_ref().filter(|it| !it.0.is_empty()) else {
            return;
        };
        for group in cluster.index().groups(selector) {
            if *group.namespace == *namespace && selector.matches(&group.labels) {
                group.all.iter().for_each(|(node, pods)| found(node, pods));
                group.terminating.iter().for_each(|(node, pods)| found(node, -pods));
            }
        }
    }
}

fn has_every_label(constraints: &[Constraint], node: NodeId) -> bool {
    constraints.iter().all(|constraint| constraint.topology.domain(node).is_some())
}

pub(super) fn filter(
    cluster: &Cluster,
    pod: &PodInfo,
    node_matches: &[NodeMatch],
    filtered: &mut FilterResults,
) {
    let constraints =
        Constraint::all(cluster, &pod.requirements.spread, WhenUnsatisfiable::DoNotSchedule);
    for constraint in &constraints {
        let (spread, domains) = (constraint.spread, &constraint.topology.domains);
        // `None` for a domain with no node that counts.
        let mut pods: Vec<Option<i64>> = vec![None; constraint.topology.size];
        let counts = |node: NodeId| {
            has_every_label(&constraints, node) && constraint.includes(&node_matches[node])
        };
        for node in (0..domains.len()).filter(|&node| counts(node)) {
            pods[domains[node]] = Some(0);
        }
        constraint.count(cluster, &pod.namespace, |node, found| {
            if let Some(pods) = pods[domains[node]].as_mut().filter(|_| counts(node)) {
                *pods += found;
            }
        });
        let enough_domains = pods.iter().flatten().count() >= spread.min_domains as usize;
        let fewest = pods.iter().flatten().copied().min().filter(|_| enough_domains).unwrap_or(0);
        let itself = i64::from(spread.selector.as_ref().is_some_and(|it| it.matches(&pod.labels)));
        filtered.apply(|node| match constraint.topology.domain(node) {
            None => Some(FilterFailure::SpreadLabel),
            Some(domain) => {
                let skew = pods[domain].unwrap_or(0) + itself - fewest;
                (skew > spread.max_skew.into()).then_some(FilterFailure::Spread)
            }
        });
    }
}

pub fn score(cluster: &Cluster, pod: &PodInfo, node_matches: &[NodeMatch], scores: &mut Scores) {
    if scores.nodes().len() < 2 {
        return;
    }
    let defaults = default_constraints(pod);
    let constraints = Constraint::all(
        cluster,
        defaults.as_ref().map_or(&pod.requirements.spread, |it| it),
        WhenUnsatisfiable::ScheduleAnyway,
    );
    if constraints.is_empty() {
        return;
    }
    // The default constraints also apply on a node that lacks one of their labels.
    let is_scored = |node: NodeId| defaults.is_some() || has_every_label(&constraints, node);
    let rated: Vec<NodeId> = scores.nodes().iter().copied().filter(|&it| is_scored(it)).collect();
    let mut crowding = vec![0.0; node_matches.len()];
    for constraint in &constraints {
        let per_node = constraint.spread.topology_key == HOSTNAME;
        let place = |node: NodeId| if per_node { node } else { constraint.topology.domains[node] };
        let mut pods =
            vec![0; if per_node { node_matches.len() } else { constraint.topology.size }];
        constraint.count(cluster, &pod.namespace, |node, found| {
            if per_node || (is_scored(node) && constraint.includes(&node_matches[node])) {
                pods[place(node)] += found;
            }
        });
        let mut seen = vec![false; pods.len()];
        let is_new = |&node: &NodeId| i64::from(!std::mem::replace(&mut seen[place(node)], true));
        // A pod weighs more where there are more places to go.
        let weight = float(rated.iter().map(is_new).sum::<i64>() + 2).ln();
        let slack = f64::from(constraint.spread.max_skew) - 1.0;
        for &node in rated.iter().filter(|&&node| constraint.topology.domain(node).is_some()) {
            crowding[node] += float(pods[place(node)]) * weight + slack;
        }
    }
    let crowding = |node: NodeId| truncated(crowding[node] + 0.5);
    let (least, most) = rated
        .iter()
        .map(|&node| crowding(node))
        .fold((i64::MAX, 0), |(least, most), it| (least.min(it), most.max(it)));
    let score = |&node: &NodeId| match most {
        _ if !is_scored(node) => 0,
        0 => FULL,
        _ => FULL * (most + least - crowding(node)) / most,
    };
    scores.add(WEIGHT, scores.nodes().iter().map(score));
}

/// The scheduler selects by the pod's owner and its Services. Their selectors are not at hand, so
/// the labels that the replicas have in common are used instead.
fn default_constraints(pod: &PodInfo) -> Option<[Spread; 2]> {
    if !(pod.requirements.is_spread_by_default && pod.requirements.spread.is_empty()) {
        return None;
    }
    let selector = Selector::of(pod.labels.iter().filter(|(key, _)| !PER_POD_LABELS.contains(key)));
    Some(BY_DEFAULT.map(|(key, max_skew)| Spread {
        topology_key: key.to_owned(),
        max_skew,
        min_domains: 1,
        when_unsatisfiable: WhenUnsatisfiable::ScheduleAnyway,
        selector: Some(selector.clone()),
        honors_node_affinity: true,
        honors_taints: false,
    }))
}
