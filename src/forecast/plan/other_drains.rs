//! Whether the drain that `unblockDrain` helps along, such as that of `kubectl drain`, would end.

use std::collections::BTreeMap;

use super::{
    lookup::{Lookup, Position},
    replica_sets::ReplicaSets,
};
use crate::{
    engine::{Refusal, dry_run::DryRun},
    forecast::scheduler::NodeInfo,
    model::{Now, tolerations::tolerated},
};

/// The node's pods that another tool is to evict, if a rule takes one of its taints for that tool's drain.
pub fn pods_to_drain(lookup: &Lookup, node_info: &NodeInfo) -> Vec<Position> {
    let (controller, mut taints) = (lookup.controller, node_info.no_schedule_taints());
    taints.retain(|it| {
        controller.scope.is_none() && controller.policy.unblocks(it, &node_info.labels)
    });
    let is_evicted = |&position: &Position| {
        let pod = &lookup.snapshot.pods[position].pod;
        // `kubectl drain` takes no notice of tolerations. A tool with a taint of its own does.
        taints.iter().any(|it| it.is_cordon() || !tolerated(&pod.tolerations, it))
            && !(pod.is_left_alone() || pod.is_daemon())
    };
    lookup.pods_on(&node_info.name).iter().copied().filter(is_evicted).collect()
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
