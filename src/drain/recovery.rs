//! Finds out whether the workloads that a drain has interrupted are back.

use std::collections::BTreeMap;

use tokio::sync::OnceCell;

use super::record::{Interruption, Recovery};
use crate::{
    k8s::{
        Api, ApiError,
        scale::{read_labelled_nodes, read_replicas, read_scale, read_volume_affinity},
    },
    model::{Moment, Node, NodeName, Replica, Scale, Separation, WorkloadKey},
};

/// The taints with this prefix are Kubernetes' own, and pass: a cordon, an outage, or pressure.
const PASSING_TAINTS: &str = "node.kubernetes.io/";

pub struct RecoveryCheck {
    pub api: Api,
    pub node: NodeName,
    /// How many Ready pods each of its Deployments and `StatefulSet`s had.
    ready: BTreeMap<WorkloadKey, usize>,
    /// The other nodes, with only the taints that last. They are read once a pod has no node.
    others: OnceCell<Vec<Node>>,
}

impl RecoveryCheck {
    pub fn new(api: Api, node: NodeName, ready: BTreeMap<WorkloadKey, usize>) -> Self {
        Self { api, node, ready, others: OnceCell::new() }
    }

    /// A workload is back once it has as many Ready pods as it had, or as it now asks for.
    pub async fn look_at(
        &self,
        workload: &WorkloadKey,
        interruption: &Interruption,
        now: Moment,
    ) -> Result<Recovery, ApiError> {
        let Some(mut scale) = read_scale(&self.api, workload).await? else {
            return Ok(Recovery::NotAwaited);
        };
        let mut replicas = read_replicas(&self.api, workload, &scale, interruption.version).await?;
        // The list may be from just before their eviction.
        replicas.retain(|it| !interruption.pods.contains_key(&it.pod.uid));
        let ready_pods = || replicas.iter().map(|it| &it.pod).filter(|it| it.ready);
        // It may have gained pods since the baseline, as while its budget held this one.
        let at_last_loss = 1 + ready_pods().filter(|it| it.version < interruption.version).count();
        let before = self.ready.get(workload).map_or(scale.replicas, |&it| it.max(at_last_loss));
        let (ready, wanted) = (ready_pods().count(), before.min(scale.replicas));
        if ready >= wanted {
            return Ok(Recovery::Back(now));
        }
        if let Some(pending) = replicas.iter().find(|it| it.unschedulable.is_some()) {
            // Admission may have given it more tolerations than its template has.
            scale.template.tolerations = pending.pod.tolerations.clone();
            let mut pinned = Vec::new();
            for name in interruption.pods.values() {
                if self.fits_no_other_node(&workload.namespace, &scale, name, &replicas).await? {
                    pinned.push(name.clone());
                }
            }
            let placed = replicas.iter().filter(|it| !it.pod.node.is_empty()).count();
            if ready + pinned.len().min(scale.replicas.saturating_sub(placed)) >= wanted {
                return Ok(Recovery::BackBut(pinned));
            }
        }
        Ok(Recovery::Awaited(format!(
            "{ready} of {wanted} pods are Ready{}",
            why_not_more(&replicas)
        )))
    }

    /// Whether its template, its volumes and its siblings rule out every other node, however much room that has.
    async fn fits_no_other_node(
        &self,
        namespace: &str,
        scale: &Scale,
        pod: &str,
        siblings: &[Replica],
    ) -> Result<bool, ApiError> {
        let own_claims = scale.claim_templates.iter().map(|it| format!("{it}-{pod}"));
        let mut affinities = Vec::new();
        for claim in own_claims.chain(scale.template.claims.iter().cloned()) {
            affinities.push(read_volume_affinity(&self.api, namespace, &claim).await?);
        }
        let others = self.others.get_or_try_init(|| self.read_other_nodes()).await?;
        let fits = |node: &Node| {
            scale.template.admits(node)
                && !scale
                    .template
                    .anti_affinities
                    .iter()
                    .any(|rule| is_taken(node, rule, siblings, others))
                && affinities.iter().all(|it| node.meets_affinity(it))
        };
        Ok(!others.iter().any(fits))
    }

    async fn read_other_nodes(&self) -> Result<Vec<Node>, ApiError> {
        let mut nodes = read_labelled_nodes(&self.api).await?;
        nodes.retain(|it| it.name != self.node);
        for node in &mut nodes {
            node.taints.retain(|it| !it.key.starts_with(PASSING_TAINTS));
            node.no_schedule.retain(|it| !it.key.starts_with(PASSING_TAINTS));
        }
        Ok(nodes)
    }
}

/// Whether one of `siblings` that the rule selects is in the node's topology domain.
fn is_taken(node: &Node, rule: &Separation, siblings: &[Replica], nodes: &[Node]) -> bool {
    let Some(domain) = node.labels.get(&rule.topology_key) else {
        return false;
    };
    let is_selected =
        |it: &&Replica| it.pod.labels.as_ref().is_some_and(|labels| rule.selector.matches(labels));
    let mut homes = siblings
        .iter()
        .filter(is_selected)
        .filter_map(|sibling| nodes.iter().find(|it| it.name == sibling.pod.node));
    homes.any(|it| it.labels.get(&rule.topology_key) == Some(domain))
}

fn why_not_more(replicas: &[Replica]) -> String {
    match replicas.iter().filter(|it| !it.pod.ready).max_by_key(|it| it.created) {
        None => String::new(),
        Some(Replica { pod, unschedulable: Some(words), .. }) => {
            format!("; {} has no node: {words}", pod.name)
        }
        Some(Replica { pod, .. }) => format!("; {} is starting", pod.name),
    }
}
