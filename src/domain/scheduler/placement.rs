//! What the rules' results come to, for one pod.

use serde::Serialize;

use super::{
    AssumedPod, AssumedPodId, Cluster, FilterResults, NodeId, PodInfo, Unmodelled, filter_failure,
    preemption,
};
use crate::domain::{
    model::{Effect, NodeName},
    rules,
};

/// Whether a pod will have a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Schedulability {
    Fits,
    Unschedulable,
    /// It depends on something that is not modelled.
    Unknown,
    /// Nothing will make the pod that would need a place.
    NotRecreated,
}

impl Schedulability {
    /// Whether `--check` fails on it.
    pub fn is_worrying(self) -> bool {
        matches!(self, Self::Unschedulable | Self::Unknown)
    }
}

/// The judgement of one pod.
pub struct Placement {
    pub verdict: Schedulability,
    /// Why the verdict is not `Fits`; empty if it is.
    pub message: String,
    /// What else is worth knowing.
    pub hint: Option<String>,
    /// The choice by the rules that are modelled, whatever the verdict.
    likely: Option<NodeId>,
    filtered: FilterResults,
}

impl Placement {
    pub(super) fn new(
        cluster: &Cluster,
        pod: &PodInfo,
        filtered: FilterResults,
        likely: Option<NodeId>,
    ) -> Self {
        let requirements = &*pod.requirements;
        let (verdict, message, hint) = match likely {
            Some(node) => (Schedulability::Fits, String::new(), short_stay(cluster, pod, node)),
            None => (
                Schedulability::Unschedulable,
                filter_failure::summary(cluster, requirements, &filtered.failures),
                preemption::hint(cluster, requirements, &filtered.failures),
            ),
        };
        let mut placement = Self { verdict, message, hint, likely, filtered };
        if !requirements.unmodelled.is_empty() {
            let causes: Vec<_> = requirements.unmodelled.iter().map(ToString::to_string).collect();
            placement.doubt(cluster, &format!("Not modelled: {}.", causes.join(", ")));
        }
        placement
    }

    /// Makes the verdict unknown, for the cause that this sentence gives.
    pub fn doubt(&mut self, cluster: &Cluster, cause: &str) {
        self.message = match (self.node(cluster), self.verdict) {
            (Some(node), _) => format!("{cause} Apart from that, it would go to {node}."),
            (None, Schedulability::Unknown) => format!("{cause} {}", self.message),
            (None, _) => format!("{cause} Apart from that, {}", self.message),
        };
        self.verdict = Schedulability::Unknown;
    }

    /// The node that it is likely to get, if it surely fits.
    pub fn node(&self, cluster: &Cluster) -> Option<NodeName> {
        let node = self.likely.filter(|_| self.verdict == Schedulability::Fits)?;
        Some(cluster.node_info(node).name.clone())
    }

    /// The same by the rules that are modelled, whatever the verdict.
    pub fn likely(&self) -> Option<NodeId> {
        self.likely
    }

    /// The nodes that pass the rules that are modelled.
    pub fn passing(&self) -> &[NodeId] {
        &self.filtered.passing
    }

    /// Each of the other nodes with its reasons. The cluster must be as it was for the judgement.
    pub fn refused(&self, cluster: &Cluster, pod: &PodInfo) -> Vec<(NodeName, String)> {
        let failures = self.filtered.failures.iter().enumerate();
        let worded = failures.filter_map(|(node, failure)| {
            let reasons = failure.as_ref()?.reasons(cluster, node, &pod.requirements);
            Some((cluster.node_info(node).name.clone(), reasons.join(", ")))
        });
        worded.collect()
    }

    /// Lets the pod take up its room. One whose verdict is unknown does so too, unless it is gated,
    /// so that no later pod counts on room that may well be taken.
    pub fn occupy(&self, cluster: &mut Cluster, pod: &PodInfo) -> Option<AssumedPodId> {
        let is_gate = |it: &Unmodelled| matches!(it, Unmodelled::SchedulingGate(_));
        let node = self.likely.filter(|_| !pod.requirements.unmodelled.iter().any(is_gate))?;
        Some(cluster.add(AssumedPod { pod: pod.clone(), node, terminating: false }))
    }
}

/// The scheduler ignores `tolerationSeconds`, so it can choose a node that the pod must leave again.
fn short_stay(cluster: &Cluster, pod: &PodInfo, node: NodeId) -> Option<String> {
    let (node_info, tolerations) =
        (cluster.node_info(node), &pod.requirements.node_rules.tolerations);
    let taints = Effect::NoExecute.among(&node_info.taints).into_iter();
    let limits = taints.filter_map(|it| Some((rules::limit(tolerations, &it)?, it)));
    let (limit, taint) = limits.min_by_key(|it| it.0)?;
    Some(format!(
        "It must leave {} again after {}s, because of {taint}.",
        node_info.name,
        limit.as_secs()
    ))
}
