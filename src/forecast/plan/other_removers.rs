//! Who else removes pods from the chosen nodes. No rule, control or budget holds them back.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;

use super::{
    lookup::{Lookup, Position},
    node_controller::Arrivals,
};
use crate::{forecast::scheduler::Cluster, model::Taint};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Remover {
    DaemonSetController,
    PodGarbageCollector,
}

/// The pods that go at once, each with who removes it and for which taint.
pub type OtherRemovals = BTreeMap<Position, (Remover, Arc<Taint>)>;

impl Remover {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::DaemonSetController => {
                "Its DaemonSet does not tolerate the taint, so the DaemonSet controller deletes it at once, whatever the policy says."
            }
            Self::PodGarbageCollector => {
                "It is terminating on a node that is out-of-service, so the pod garbage collector removes it."
            }
        }
    }
}

/// `cluster` has the changed taints.
pub fn find(lookup: &Lookup, cluster: &Cluster, arrivals: &Arrivals) -> OtherRemovals {
    let mut removals = OtherRemovals::new();
    for &node in arrivals.0.keys() {
        let node_info = cluster.node_info(node);
        let is_ready = lookup.snapshot.nodes[node].is_ready
            && !node_info.taints.iter().any(|it| it.is_outage());
        for &position in lookup.pods_on(&node_info.name) {
            let record = &lookup.snapshot.pods[position];
            let (remover, taint) = if record.pod.terminating {
                let taint = node_info.taints.iter().find(|it| it.is_out_of_service());
                (Remover::PodGarbageCollector, taint.filter(|_| !is_ready))
            } else {
                let ends_it =
                    |it: &&Arc<Taint>| lookup.snapshot.is_deleted_by_daemon_set(record, it);
                (Remover::DaemonSetController, node_info.taints.iter().find(ends_it))
            };
            removals.extend(taint.map(|it| (position, (remover, it.clone()))));
        }
    }
    removals
}
