//! Whether the drain that `unblockDrain` helps along, such as that of `kubectl drain`, would end.

use std::collections::BTreeMap;

use super::{
    lookup::{Lookup, Position},
    replica_sets::ReplicaSets,
};
use crate::{
    engine::{Refusal, dry_run::DryRun},
    forecast::scheduler::NodeInfo,
    model::Now,
};

/// Whether a rule takes one of the node's taints for another tool's drain.
pub fn is_drained_by_another_tool(lookup: &Lookup, node_info: &NodeInfo) -> bool {
    let (controller, taints) = (lookup.controller, node_info.no_schedule_taints());
    controller.scope.is_none()
        && taints.iter().any(|it| controller.policy.unblocks(it, &node_info.labels))
}

/// Evicts those of `pods` that such a tool would, again and again as their budgets are won back.
/// Returns those that are refused for good.
pub fn refused_for_good(
    lookup: &Lookup,
    mut pods: Vec<Position>,
    dry_run: &mut DryRun,
    replica_sets: &mut ReplicaSets,
    now: Now,
) -> BTreeMap<Position, Refusal> {
    let pod = |position: Position| &lookup.snapshot.pods[position].pod;
    pods.retain(|&it| !(pod(it).is_left_alone() || pod(it).is_daemon()));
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
