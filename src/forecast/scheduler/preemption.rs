//! Whether removing pods of lower priority could make a place. Preemption itself is not modelled.

use super::{Cluster, FilterFailure, NodeId, PodRequirements};

/// What to say about preemption for a pod that every node refuses, if anything.
pub fn hint(
    cluster: &Cluster,
    requirements: &PodRequirements,
    failures: &[Option<FilterFailure>],
) -> Option<String> {
    let priority = requirements.priority.value.unwrap_or(i32::MAX);
    if !requirements.priority.preempts
        || requirements.node_name.is_some()
        || priority <= cluster.lowest_priority()
    {
        return None;
    }
    let might_yield = |node: NodeId| {
        let is_about_pods = matches!(
            failures[node],
            Some(
                FilterFailure::Ports
                    | FilterFailure::Resources
                    | FilterFailure::Spread
                    | FilterFailure::AntiAffinity
                    | FilterFailure::OthersAntiAffinity
            )
        );
        let rest = || cluster.usage_by(node, |it| it.priority() >= priority);
        is_about_pods
            && cluster.pods_of(node).any(|it| it.priority() < priority)
            && rest().failure(cluster.node_info(node), requirements).is_none()
    };
    let node = &cluster.node_info((0..failures.len()).find(|&node| might_yield(node))?).name;
    Some(match (&requirements.priority.class, requirements.priority.value) {
        (Some(class), None) => {
            format!("Preemption might help, if PriorityClass {class} outranks the pods on {node}.")
        }
        _ => format!("Preemption might help: {node} has pods of lower priority."),
    })
}
