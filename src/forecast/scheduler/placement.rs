//! What the rules' results come to, for one pod.

use std::sync::Arc;

use serde::Serialize;

use super::{
    AssumedPod, AssumedPodId, Cluster, FilterResults, Lack, NodeId, NodeInfo, PodInfo, Unmodelled,
    claims::PodClaims,
    messages, preemption,
    storage::{Assumption, ClaimKey, ClaimSpec},
    volumes::VolumeRules,
};
use crate::model::{Effect, NodeName, tolerations};

/// Whether a pod will have a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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

/// What is wrong although the verdict looks harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Problem {
    /// It gets a node with a taint that it tolerates only for a time.
    LeavesAgain,
    /// It gets a node, and cannot start while another node has its volume.
    VolumeAttachedElsewhere,
    /// It can get a node that lacks the CSI driver of its volume.
    DriverMissing,
    /// It gets a node that is down, whose taints it tolerates.
    NodeDown,
    JobFails,
    /// Its `StatefulSet` waits for an earlier pod that does not come back.
    WaitsForEarlierPod,
}

impl Problem {
    /// The pod has a node, and never runs there.
    pub fn prevents_start(self) -> bool {
        matches!(self, Self::VolumeAttachedElsewhere | Self::DriverMissing | Self::NodeDown)
    }
}

/// The judgement of one pod.
pub struct Placement {
    pub verdict: Schedulability,
    /// Why the verdict is not `Fits`; empty if it is.
    pub message: String,
    /// What else is worth knowing.
    pub hint: Option<String>,
    pub problem: Option<Problem>,
    pub lack: Option<Lack>,
    /// The claims that would be created for it.
    pub new_claims: Vec<Arc<ClaimSpec>>,
    /// The choice by the rules that are modelled, whatever the verdict.
    likely: Option<NodeId>,
    bindings: Vec<(ClaimKey, Assumption)>,
    filtered: FilterResults,
}

impl Placement {
    /// A pod that never gets as far as the filters.
    pub fn refused(message: String, lack: Lack) -> Self {
        Self {
            verdict: Schedulability::Unschedulable,
            message,
            hint: None,
            problem: None,
            lack: Some(lack),
            new_claims: Vec::new(),
            likely: None,
            bindings: Vec::new(),
            filtered: FilterResults { passing: Vec::new(), failures: Vec::new() },
        }
    }

    pub(super) fn before_any_node(
        cluster: &Cluster,
        pod: &PodInfo,
        words: &str,
        lack: Lack,
    ) -> Self {
        let message = format!("0/{} nodes are available: {words}.", cluster.node_infos().len());
        let mut placement = Self::refused(message, lack);
        placement.doubt_all(cluster, pod, Vec::new());
        placement
    }

    /// Each of `doubts` is a sentence.
    pub(super) fn new(
        cluster: &Cluster,
        pod: &PodInfo,
        filtered: FilterResults,
        likely: Option<NodeId>,
        mut doubts: Vec<String>,
    ) -> Self {
        let requirements = &*pod.requirements;
        let placement = if let Some(node) = likely {
            let (problem, hint) = no_kubelet(cluster.node_info(node))
                .map(|hint| (Problem::NodeDown, hint))
                .or_else(|| Some((Problem::LeavesAgain, short_stay(cluster, pod, node)?)))
                .unzip();
            Self {
                verdict: Schedulability::Fits,
                hint,
                problem,
                lack: None,
                ..Self::refused(String::new(), Lack::Node)
            }
        } else {
            let hint = preemption::hint(cluster, requirements, &filtered.failures);
            doubts.extend(hint.is_some().then(|| "Not modelled: preemption.".to_owned()));
            let by_devices =
                requirements.requests.others.keys().find(|it| cluster.may_be_a_device(it));
            doubts.extend(
                by_devices.map(|it| format!("Not modelled: the DeviceClass that serves {it}.")),
            );
            let lack = filtered.lack().unwrap_or(Lack::Node);
            Self {
                hint,
                ..Self::refused(messages::summary(cluster, requirements, &filtered.failures), lack)
            }
        };
        let mut placement = Self { likely, filtered, ..placement };
        placement.doubt_all(cluster, pod, doubts);
        placement
    }

    pub(super) fn note_volumes(
        &mut self,
        cluster: &Cluster,
        claims: &PodClaims,
        volumes: &VolumeRules,
    ) {
        self.new_claims = claims
            .claims
            .iter()
            .filter(|it| it.is_new)
            .map(|it| cluster.storage().defaulted(&it.spec))
            .collect();
        let Some(node) = self.likely else {
            return self.look_past_full_nodes(volumes);
        };
        self.bindings = volumes.bindings(cluster.node_info(node)).unwrap_or_default();
        if let Some(((_, claim), holder)) = volumes.attached_elsewhere(node) {
            let holder = cluster.node_info(holder);
            let until = if holder.keeps_terminating_pods() {
                ", until that is deleted or marked out-of-service"
            } else {
                ""
            };
            self.problem = Some(Problem::VolumeAttachedElsewhere);
            self.hint = Some(format!(
                "It cannot start: the ReadWriteOnce volume of the claim {claim} is still attached to the node {}{until}.",
                holder.name
            ));
        } else if let Some((node, driver)) =
            self.passing().iter().find_map(|&it| Some((it, volumes.missing_driver(it)?)))
        {
            let node = &cluster.node_info(node).name;
            self.problem = Some(Problem::DriverMissing);
            self.hint = Some(format!(
                "It may not start: the scheduler can choose the node {node}, which lacks the CSI driver {driver}."
            ));
        }
    }

    /// The scheduler looks at a node's room before its volumes. More room is no cure where they are out of reach.
    fn look_past_full_nodes(&mut self, volumes: &VolumeRules) {
        let failures = self.filtered.failures.clone();
        let is_full = |&node: &NodeId| failures[node].is_some_and(|it| it.lack() == Lack::Room);
        let mut full =
            FilterResults { passing: (0..failures.len()).filter(is_full).collect(), failures };
        if !full.passing.is_empty() {
            volumes.filter(&mut full);
            self.lack = if full.passing.is_empty() { full.lack() } else { self.lack };
        }
    }

    fn doubt_all(&mut self, cluster: &Cluster, pod: &PodInfo, mut doubts: Vec<String>) {
        let causes: Vec<_> = pod.requirements.unmodelled.iter().map(ToString::to_string).collect();
        doubts
            .extend((!causes.is_empty()).then(|| format!("Not modelled: {}.", causes.join(", "))));
        if !doubts.is_empty() {
            self.doubt(cluster, &doubts.join(" "));
        }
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
    pub fn refusals(&self, cluster: &Cluster, pod: &PodInfo) -> Vec<(NodeName, String)> {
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
        for (claim, assumption) in &self.bindings {
            cluster.assume(claim, assumption);
        }
        Some(cluster.add(AssumedPod { pod: pod.clone(), node, terminating: false }))
    }
}

/// The scheduler ignores `tolerationSeconds`, so it can choose a node that the pod must leave again.
fn short_stay(cluster: &Cluster, pod: &PodInfo, node: NodeId) -> Option<String> {
    let (node_info, tolerations) =
        (cluster.node_info(node), &pod.requirements.node_rules.tolerations);
    let taints = Effect::NoExecute.among(&node_info.taints).into_iter();
    let limits = taints.filter_map(|it| Some((tolerations::limit(tolerations, &it)?, it)));
    let (limit, taint) = limits.min_by_key(|it| it.0)?;
    Some(format!(
        "It must leave {} again after {}s, because of {taint}.",
        node_info.name,
        limit.as_secs()
    ))
}

fn no_kubelet(node_info: &NodeInfo) -> Option<String> {
    let name = &node_info.name;
    node_info.is_down().then(|| format!("It cannot start: the node {name} is down."))
}
