//! Whether removing pods of lower priority could make a place. Preemption itself is not modelled.

use super::{Cluster, Needs, NodeId, Refusal};

/// What to say about preemption for a pod that every node refuses, if anything.
pub fn hint(cluster: &Cluster, needs: &Needs, refusals: &[Option<Refusal>]) -> Option<String> {
    let priority = needs.priority.value.unwrap_or(i32::MAX);
    if !needs.priority.preempts
        || needs.node_name.is_some()
        || priority <= cluster.lowest_priority()
    {
        return None;
    }
    let might_yield = |node: NodeId| {
        let is_about_pods = matches!(
            refusals[node],
            Some(
                Refusal::Ports
                    | Refusal::Resources
                    | Refusal::Spread
                    | Refusal::AntiAffinity
                    | Refusal::OthersAntiAffinity
            )
        );
        let rest = || cluster.usage_by(node, |it| it.priority() >= priority);
        is_about_pods
            && cluster.residents_of(node).any(|it| it.priority() < priority)
            && rest().refusal(cluster.host(node), needs).is_none()
    };
    let node = &cluster.host((0..refusals.len()).find(|&node| might_yield(node))?).name;
    Some(match (&needs.priority.class, needs.priority.value) {
        (Some(class), None) => {
            format!("Preemption might help, if PriorityClass {class} outranks the pods on {node}.")
        }
        _ => format!("Preemption might help: {node} has pods of lower priority."),
    })
}
