//! What the `DaemonSet` controller adds to its pods.

use crate::model::{
    DISK_PRESSURE, Effect, MEMORY_PRESSURE, NETWORK_UNAVAILABLE, NOT_READY, PID_PRESSURE,
    Toleration, UNREACHABLE, UNSCHEDULABLE,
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
