//! The filters for volumes: one pod only, attach limits, binding, and zones.

use std::sync::Arc;

use super::{
    Cluster, FilterFailure, FilterResults, NodeId, NodeInfo,
    claims::{ClaimBinding, PodClaim},
    storage::{Assumption, Attachment, ClaimKey, Volume},
};
use crate::model::{REGION_LABELS, ZONE_LABELS};

/// The volumes that could serve one waiting claim, best first.
type Candidates<'a> = Vec<(&'a Arc<str>, &'a Volume)>;

pub struct VolumeRules<'a> {
    cluster: &'a Cluster,
    /// The smallest first, as the scheduler matches them.
    claims: Vec<(&'a PodClaim<'a>, Candidates<'a>)>,
    attachments: Vec<Attachment>,
}

impl<'a> VolumeRules<'a> {
    pub fn of(cluster: &'a Cluster, claims: &'a [PodClaim<'a>]) -> Self {
        let mut attachments: Vec<_> = claims.iter().filter_map(PodClaim::attachment).collect();
        attachments.sort();
        attachments.dedup();
        let with_candidates = |claim: &'a PodClaim| match claim.binding {
            ClaimBinding::Waiting { name, selected: None, .. } => {
                (claim, cluster.volumes_for(&claim.key, &claim.spec, name).collect())
            }
            _ => (claim, Vec::new()),
        };
        let mut claims: Vec<_> = claims.iter().map(with_candidates).collect();
        claims.sort_by_key(|(it, _)| it.spec.bytes);
        Self { cluster, claims, attachments }
    }

    pub(super) fn filter(&self, filtered: &mut FilterResults) {
        if self.claims.is_empty() {
            return;
        }
        let claims = || self.claims.iter().map(|it| it.0);
        let in_use =
            claims().any(|it| it.is_for_one_pod() && self.cluster.users(&it.key).next().is_some());
        let bound = || {
            claims().filter_map(|it| {
                if let ClaimBinding::Bound(_, volume) = it.binding { Some(volume) } else { None }
            })
        };
        filtered.apply(|node| {
            let node_info = self.cluster.node_info(node);
            if in_use {
                return Some(FilterFailure::VolumeInUse);
            } else if self.exceeds_limit(node) {
                return Some(FilterFailure::VolumeCount);
            }
            match (bound().all(|it| it.reaches(node_info)), self.bindings(node_info).is_some()) {
                (false, false) => Some(FilterFailure::VolumeAffinityAndBinding),
                (false, true) => Some(FilterFailure::VolumeAffinity),
                (true, false) => Some(FilterFailure::VolumeBinding),
                (true, true) => (!bound().all(|it| it.is_in_zone_of(node_info)))
                    .then_some(FilterFailure::VolumeZone),
            }
        });
    }

    /// The volumes that its claims get if the pod gets this node. `None` if a claim can get no volume there.
    pub fn bindings(&self, node_info: &NodeInfo) -> Option<Vec<(ClaimKey, Assumption)>> {
        let mut bindings: Vec<(ClaimKey, Assumption)> = Vec::new();
        for (claim, candidates) in &self.claims {
            let is_chosen = |name| {
                bindings.iter().any(|it| matches!(&it.1, Assumption::Volume(it) if it == name))
            };
            let free =
                candidates.iter().find(|(name, it)| it.reaches(node_info) && !is_chosen(*name));
            let assumption = match (&claim.binding, free) {
                (ClaimBinding::Bound(..), _) if !claim.is_new => continue,
                (&ClaimBinding::Bound(name, _), _) | (_, Some(&(name, _))) => {
                    Assumption::Volume(name.clone())
                }
                (ClaimBinding::Waiting { class, selected, .. }, None) => {
                    let topologies = &class.topologies;
                    let allowed = topologies.is_empty()
                        || topologies.iter().any(|it| it.matches(&node_info.labels));
                    if !(allowed
                        && class.provisioner.is_some()
                        && selected.is_none_or(|it| *it == node_info.name))
                    {
                        return None;
                    }
                    Assumption::Provisioned(node_info.name.clone())
                }
            };
            bindings.push((claim.key.clone(), assumption));
        }
        Some(bindings)
    }

    /// A claim whose volume cannot be attached to `node`, and the node that has it.
    pub fn attached_elsewhere(&self, node: NodeId) -> Option<(&'a ClaimKey, NodeId)> {
        self.claims.iter().find_map(|(claim, _)| {
            let ClaimBinding::Bound(_, volume) = claim.binding else {
                return None;
            };
            let users = || self.cluster.users(&claim.key);
            let is_blocked =
                volume.is_exclusive(self.cluster.storage()) && users().all(|it| it != node);
            Some((&claim.key, users().next().filter(|_| is_blocked)?))
        })
    }

    /// A driver that the pod needs and other nodes have. The scheduler does not ask for it.
    pub fn missing_driver(&self, node: NodeId) -> Option<&Arc<str>> {
        let all = &self.cluster.storage().attach_limits;
        self.attachments.iter().map(|it| &it.0).find(|&driver| {
            let own = all.get(&self.cluster.node_info(node).name);
            own.is_some_and(|it| !it.contains_key(driver))
                && all.values().any(|other| other.contains_key(driver))
        })
    }

    fn exceeds_limit(&self, node: NodeId) -> bool {
        let limits = self.cluster.storage().attach_limits.get(&self.cluster.node_info(node).name);
        let attached = self.cluster.attached(node);
        let new = || self.attachments.iter().filter(|it| !attached.contains_key(it));
        new().any(|(driver, _)| {
            let wanted = || attached.keys().chain(new()).filter(|it| it.0 == *driver).count();
            limits.and_then(|it| it.get(driver)).is_some_and(|&limit| wanted() > limit)
        })
    }
}

impl Volume {
    /// The scheduler shows a volume's terms the node's labels, and not its name.
    fn reaches(&self, node_info: &NodeInfo) -> bool {
        self.node_affinity
            .as_ref()
            .is_none_or(|terms| terms.iter().any(|it| it.matches_labels(&node_info.labels)))
    }

    /// By the labels that volumes had before there was node affinity. A node with none is in every zone.
    fn is_in_zone_of(&self, node_info: &NodeInfo) -> bool {
        let (keys, labels) = ([ZONE_LABELS, REGION_LABELS], &node_info.labels);
        let agrees = |key: &str, stable: &str| {
            let value = labels.get(key).or_else(|| labels.get(stable));
            self.labels
                .get(key)
                .is_none_or(|all| all.split("__").any(|it| Some(it.trim()) == value))
        };
        keys.iter().all(|key| agrees(key.beta, key.stable) && agrees(key.stable, key.stable))
            || keys.iter().all(|key| labels.get(key.beta).or(labels.get(key.stable)).is_none())
    }
}
