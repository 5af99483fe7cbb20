//! What any failover needs: an API server, and a majority of etcd's members.
//!
//! A managed cluster shows neither, and is taken to lose neither.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    forecast::{
        owner::OwnerKind,
        scheduler::{Cluster, NodeId, NodeInfo},
        snapshot::{PodRecord, Snapshot},
    },
    model::Exemption,
};

const ROLE_PREFIX: &str = "node-role.kubernetes.io/";
const OLD_ROLE_LABEL: &str = "kubernetes.io/role";
const CONTROL_PLANE_ROLES: [&str; 3] = ["control-plane", "master", "controlplane"];
/// The second is that of kOps.
const ETCD_PODS: [&str; 2] = ["etcd", "etcd-manager-main"];

pub struct ControlPlane {
    api_servers: MemberNodes,
    etcd: MemberNodes,
}

/// The nodes that run one component.
type MemberNodes = BTreeMap<NodeId, MemberState>;

/// The likeliest to be working sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MemberState {
    Up,
    PodUnready,
    NodeDown,
}

impl ControlPlane {
    /// Static pods tell best. With none, it goes by the nodes' roles, and takes etcd to run beside the API server.
    pub fn of(snapshot: &Snapshot, cluster: &Cluster) -> Self {
        let state = |node: NodeId, is_ready: bool| {
            let record = &snapshot.nodes[node];
            let state = if is_ready { MemberState::Up } else { MemberState::PodUnready };
            let is_down = !record.is_ready || record.node_info.is_dead();
            (node, if is_down { MemberState::NodeDown } else { state })
        };
        let by_pods = |components: &[&str]| -> MemberNodes {
            let pods = snapshot.pods.iter().filter(|it| is_static_pod_of(it, components));
            pods.filter_map(|it| Some(state(cluster.find(&it.pod.node)?, it.pod.ready))).collect()
        };
        let by_roles = |roles: &[&str]| -> MemberNodes {
            let nodes = cluster.node_infos().iter().enumerate();
            nodes.filter(|(_, it)| has_role(it, roles)).map(|(node, _)| state(node, true)).collect()
        };
        let first_known = |ways: Vec<MemberNodes>| ways.into_iter().find(|it| !it.is_empty());
        let (api_pods, labelled) = (by_pods(&["kube-apiserver"]), by_roles(&CONTROL_PLANE_ROLES));
        // Where the API server is a static pod and etcd is not, etcd is elsewhere.
        let beside = if api_pods.is_empty() { labelled.clone() } else { MemberNodes::new() };
        Self {
            etcd: first_known(vec![by_pods(&ETCD_PODS), by_roles(&["etcd"]), beside])
                .unwrap_or_default(),
            api_servers: first_known(vec![api_pods, labelled]).unwrap_or_default(),
        }
    }

    /// Why nothing fails over once the `dying` nodes are off, if that is so.
    pub fn why_lost(&self, dying: &BTreeSet<NodeId>) -> Option<&'static str> {
        if is_lost(&self.api_servers, 1, dying) {
            Some("No API server is left, so nothing fails over.")
        } else if is_lost(&self.etcd, self.etcd.len() / 2 + 1, dying) {
            Some("etcd loses its majority, so the API server stops and nothing fails over.")
        } else {
            None
        }
    }
}

fn is_lost(members: &MemberNodes, needed: usize, dying: &BTreeSet<NodeId>) -> bool {
    // The snapshot came from a working API server, so the `needed` likeliest work, and any that look as well.
    let mut states: Vec<_> = members.values().collect();
    states.sort_unstable();
    states.get(needed - 1).is_some_and(|&worst| {
        let survivors =
            members.iter().filter(|&(node, state)| state <= worst && !dying.contains(node));
        survivors.count() < needed
    })
}

fn has_role(node_info: &NodeInfo, roles: &[&str]) -> bool {
    node_info.labels.iter().any(|(key, value)| {
        let role = if key == OLD_ROLE_LABEL { Some(value) } else { key.strip_prefix(ROLE_PREFIX) };
        value != "false" && role.is_some_and(|it| roles.contains(&it))
    })
}

/// The kubelet names it for its file's pod and its node. A mere prefix would take in `kube-apiserver-proxy`.
fn is_static_pod_of(record: &PodRecord, components: &[&str]) -> bool {
    let is_static = record.pod.exemption == Some(Exemption::Mirror)
        || record.owner.as_ref().is_some_and(|it| it.kind == OwnerKind::Node);
    let stem = || record.pod.name.strip_suffix(&*record.pod.node)?.strip_suffix('-');
    let mut names = [stem(), record.present.labels.get("component")].into_iter().flatten();
    is_static && names.any(|it| components.contains(&it))
}
