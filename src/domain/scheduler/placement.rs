//! What the rules' results come to, for one pod.

use serde::Serialize;

use super::{
    Candidate, Cluster, NodeId, Resident, ResidentId, Sieve, Unmodelled, filter_failure, preemption,
};
use crate::domain::{
    model::{NodeName, NodeTaint},
    rules,
};

/// Whether a pod will have a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Verdict {
    Fits,
    Unschedulable,
    /// It depends on something that is not modelled.
    Unknown,
    /// Nothing will make the pod that would need a place.
    NotRecreated,
}

impl Verdict {
    /// Whether `--check` fails on it.
    pub fn is_worrying(self) -> bool {
        matches!(self, Self::Unschedulable | Self::Unknown)
    }
}

/// The judgement of one pod.
pub struct Placement {
    pub verdict: Verdict,
    /// Why the verdict is not `Fits`; empty if it is.
    pub message: String,
    /// What else is worth knowing.
    pub hint: Option<String>,
    /// The choice by the rules that are modelled, whatever the verdict.
    likely: Option<NodeId>,
    sieve: Sieve,
}

impl Placement {
    pub(super) fn new(
        cluster: &Cluster,
        pod: &Candidate,
        sieve: Sieve,
        likely: Option<NodeId>,
    ) -> Self {
        let needs = &*pod.needs;
        let (verdict, message, hint) = match likely {
            Some(node) => (Verdict::Fits, String::new(), short_stay(cluster, pod, node)),
            None => (
                Verdict::Unschedulable,
                filter_failure::summary(cluster, needs, &sieve.refusals),
                preemption::hint(cluster, needs, &sieve.refusals),
            ),
        };
        let mut placement = Self { verdict, message, hint, likely, sieve };
        if !needs.unmodelled.is_empty() {
            let causes: Vec<_> = needs.unmodelled.iter().map(ToString::to_string).collect();
            placement.doubt(cluster, &format!("Not modelled: {}.", causes.join(", ")));
        }
        placement
    }

    /// Makes the verdict unknown, for the cause that this sentence gives.
    pub fn doubt(&mut self, cluster: &Cluster, cause: &str) {
        self.message = match (self.node(cluster), self.verdict) {
            (Some(node), _) => format!("{cause} Apart from that, it would go to {node}."),
            (None, Verdict::Unknown) => format!("{cause} {}", self.message),
            (None, _) => format!("{cause} Apart from that, {}", self.message),
        };
        self.verdict = Verdict::Unknown;
    }

    /// The node that it is likely to get, if it surely fits.
    pub fn node(&self, cluster: &Cluster) -> Option<NodeName> {
        let node = self.likely.filter(|_| self.verdict == Verdict::Fits)?;
        Some(cluster.host(node).name.clone())
    }

    /// The nodes that pass the rules that are modelled.
    pub fn passing(&self) -> &[NodeId] {
        &self.sieve.passing
    }

    /// Each of the other nodes with its reasons. The cluster must be as it was for the judgement.
    pub fn refused(&self, cluster: &Cluster, pod: &Candidate) -> Vec<(NodeName, String)> {
        let refusals = self.sieve.refusals.iter().enumerate();
        let worded = refusals.filter_map(|(node, refusal)| {
            let reasons = refusal.as_ref()?.reasons(cluster, node, &pod.needs);
            Some((cluster.host(node).name.clone(), reasons.join(", ")))
        });
        worded.collect()
    }

    /// Lets the pod take up its room. One whose verdict is unknown does so too, unless it is gated,
    /// so that no later pod counts on room that may well be taken.
    pub fn occupy(&self, cluster: &mut Cluster, pod: &Candidate) -> Option<ResidentId> {
        let is_gate = |it: &Unmodelled| matches!(it, Unmodelled::SchedulingGate(_));
        let node = self.likely.filter(|_| !pod.needs.unmodelled.iter().any(is_gate))?;
        Some(cluster.add(Resident { pod: pod.clone(), node, terminating: false }))
    }
}

/// The scheduler ignores `tolerationSeconds`, so it can choose a node that the pod must leave again.
fn short_stay(cluster: &Cluster, pod: &Candidate, node: NodeId) -> Option<String> {
    let (host, tolerations) = (cluster.host(node), &pod.needs.node_rules.tolerations);
    let taints = NodeTaint::no_execute(&host.taints).into_iter();
    let limits = taints.filter_map(|it| Some((rules::limit(tolerations, &it)?, it)));
    let (limit, taint) = limits.min_by_key(|it| it.0)?;
    Some(format!(
        "It must leave {} again after {}s, because of {taint}.",
        host.name,
        limit.as_secs()
    ))
}
