//! Where the `DaemonSet` controller wants a pod, and what it adds to one.

use std::sync::Arc;

use crate::{
    forecast::scheduler::{NodeInfo, NodeTerm, PodInfo},
    model::{
        DISK_PRESSURE, Effect, MEMORY_PRESSURE, NETWORK_UNAVAILABLE, NOT_READY, PID_PRESSURE,
        Selector, Test, Toleration, UNREACHABLE, UNSCHEDULABLE,
    },
};

pub fn add_tolerations(tolerations: &mut Vec<Toleration>, host_network: bool) {
    let outages = [NOT_READY, UNREACHABLE].map(|key| (key, Effect::NoExecute));
    let others = [DISK_PRESSURE, MEMORY_PRESSURE, PID_PRESSURE, UNSCHEDULABLE]
        .into_iter()
        .chain(host_network.then_some(NETWORK_UNAVAILABLE));
    for (key, effect) in outages.into_iter().chain(others.map(|key| (key, Effect::NoSchedule))) {
        let own = Toleration::of_key(key, effect, None);
        // It takes the place of one that differs only in its seconds.
        tolerations.retain(|it| Toleration { seconds: None, ..it.clone() } != own);
        tolerations.push(own);
    }
}

/// Whether the `DaemonSet` controller wants a pod like this on the node.
pub fn runs_daemon(pod: &PodInfo, node_info: &NodeInfo) -> bool {
    let (rules, named) = (&pod.requirements.node_rules, pod.requirements.node_name.as_deref());
    rules.select(node_info)
        && rules.tolerate(node_info)
        && named.is_none_or(|it| *it == *node_info.name)
}

/// The `DaemonSet` controller ties a pod to its node by putting this in place of the node affinity.
pub fn pinned(pod: &PodInfo, node: &str) -> PodInfo {
    let mut pod = pod.clone();
    let name = vec![Test::In([node.to_owned()].into())];
    Arc::make_mut(&mut Arc::make_mut(&mut pod.requirements).node_rules).required =
        Some(vec![NodeTerm { labels: Selector::default(), name }]);
    pod
}
