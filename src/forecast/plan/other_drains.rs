//! Whether the drain that `unblockDrain` helps along, such as that of `kubectl drain`, would end.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Controller,
    lookup::{Lookup, Position},
    replica_sets::ReplicaSets,
};
use crate::{
    engine::{Refusal, dry_run::DryRun},
    forecast::scheduler::NodeInfo,
    model::{Now, Pod, Taint, tolerations::tolerated},
};

/// Whether a rule takes one of the node's taints for the drain of another tool, which evicts this pod.
pub fn is_left_to_another_tool(pod: &Pod, node_info: &NodeInfo, controller: &Controller) -> bool {
    // `kubectl drain` takes no notice of tolerations. A tool with a taint of its own does.
    let evicts_it = |taint: &Arc<Taint>| {
        controller.policy.unblocks(taint, &node_info.labels)
            && (taint.is_cordon() || !tolerated(&pod.tolerations, taint))
    };
    controller.scope.is_none()
        && !(pod.is_left_alone() || pod.is_daemon())
        && node_info.no_schedule_taints().iter().any(evicts_it)
}

pub fn pods_to_drain(lookup: &Lookup, node_info: &NodeInfo) -> Vec<Position> {
    let mut pods = lookup.pods_on(&node_info.name).to_vec();
    pods.retain(|&it| {
        is_left_to_another_tool(&lookup.snapshot.pods[it].pod, node_info, lookup.controller)
    });
    pods
}

/// Evicts `pods` as such a tool would, again and again as their budgets are won back.
/// Returns those that are refused for good.
pub fn refused_for_good(
    lookup: &Lookup,
    mut pods: Vec<Position>,
    dry_run: &mut DryRun,
    replica_sets: &mut ReplicaSets,
    now: Now,
) -> BTreeMap<Position, Refusal> {
    let pod = |position: Position| &lookup.snapshot.pods[position].pod;
    loop {
        let mut refused = BTreeMap::new();
        for &position in &pods {
            match dry_run.eviction_api.evict(pod(position), now.moment) {
                Ok(()) => replica_sets.left(&lookup.pod_at(position)),
                Err(refusal) => drop(refused.insert(position, refusal)),
            }
        }
        if refused.len() == pods.len() {
            return refused;
        }
        replica_sets.fill(dry_run, now);
        pods = refused.into_keys().collect();
    }
}
