//! Whether each pod that leaves is made again, and where the new one lands.

use std::collections::HashMap;

use serde::Serialize;

use super::{departures::Departure, stand_ins::StandIn};
use crate::domain::{
    forecast::snapshot::{JobPolicy, OwnerKind, PodRecord, Snapshot},
    model::{NodeName, UNREACHABLE},
    scheduler::{AssumedPod, Cluster, NodeInfo, Placement, Schedulability},
};

const UNTIL_RELEASED: &str = "until the node is deleted or marked out-of-service";

#[derive(Clone, Debug, Serialize)]
pub struct Replacement {
    pub verdict: Schedulability,
    pub node: Option<NodeName>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Replacement {
    pub(super) fn of(placement: Placement, cluster: &Cluster) -> Self {
        let node = placement.node(cluster);
        Self { verdict: placement.verdict, node, message: placement.message, hint: placement.hint }
    }
}

/// What a pod's owner does when the pod is removed.
enum Succession {
    Replaces,
    /// It may, and this says what that depends on.
    Doubtful(String),
    None(String),
}

/// One for each of `departures`, in their order. The stand-ins that found room have it from the start.
pub fn place(
    snapshot: &Snapshot,
    departures: &[Departure],
    stand_ins: &HashMap<usize, StandIn>,
) -> Vec<Replacement> {
    let (mut cluster, assumed_pods) = snapshot.cluster();
    let placed =
        |departure: &Departure| stand_ins.get(&departure.pod).filter(|it| it.place.is_some());
    for place in departures.iter().filter_map(|it| placed(it)?.place.clone()) {
        cluster.add(place);
    }
    let mut replacements = Vec::new();
    let mut before_last_wave = 0;
    // Pods that leave together are all gone, or terminating, before the first is replaced.
    for wave in departures.chunk_by(|a, b| a.left_at == b.left_at) {
        for id in wave.iter().filter_map(|it| assumed_pods[it.pod]) {
            if let Some(left) =
                cluster.remove(id).filter(|it| pods_linger_on(cluster.node_info(it.node)))
            {
                cluster.add(AssumedPod { terminating: true, ..left });
            }
        }
        before_last_wave = replacements.len();
        replacements.extend(wave.iter().map(|departure| {
            placed(departure).map_or_else(
                || replace(snapshot, departure, &mut cluster),
                |it| it.replacement.clone(),
            )
        }));
    }
    // A pending pod is tried again, and what kept it out may have left since.
    for (replacement, departure) in replacements.iter_mut().zip(departures).take(before_last_wave) {
        if replacement.verdict == Schedulability::Unschedulable {
            *replacement = replace(snapshot, departure, &mut cluster);
        }
    }
    replacements
}

/// With no kubelet to confirm it, a pod stays Terminating, unless the machine is declared off.
fn pods_linger_on(node_info: &NodeInfo) -> bool {
    let mut taints = node_info.taints.iter();
    taints.clone().any(|it| *it.key == *UNREACHABLE) && !taints.any(|it| it.is_out_of_service())
}

fn replace(snapshot: &Snapshot, departure: &Departure, cluster: &mut Cluster) -> Replacement {
    let record = &snapshot.pods[departure.pod];
    let lingers =
        cluster.find(&record.pod.node).is_some_and(|it| pods_linger_on(cluster.node_info(it)));
    let doubt = match succession(snapshot, record, lingers) {
        Succession::Replaces => None,
        Succession::Doubtful(cause) => Some(cause),
        Succession::None(message) => {
            return Replacement {
                verdict: Schedulability::NotRecreated,
                node: None,
                message,
                hint: None,
            };
        }
    };
    let pod = record.successor();
    let mut placement = cluster.judge(&pod);
    if let Some(cause) = doubt {
        placement.doubt(cluster, &cause);
    }
    placement.occupy(cluster, &pod);
    Replacement::of(placement, cluster)
}

fn succession(snapshot: &Snapshot, record: &PodRecord, lingers: bool) -> Succession {
    let none = |message: &str| Succession::None(message.to_owned());
    let Some(owner) = &record.owner else {
        return none("It has no owner to recreate it.");
    };
    let name = &owner.name;
    let job = || snapshot.jobs.get(&(record.pod.namespace.clone(), name.clone())).copied();
    match &owner.kind {
        OwnerKind::DaemonSet => none("It is a DaemonSet's pod, and belongs to its node."),
        OwnerKind::Node => none("It is a static pod, and belongs to its node."),
        _ if record.finished => none("It has finished."),
        OwnerKind::StatefulSet if lingers => Succession::None(format!(
            "The node is unreachable, so StatefulSet {name} does not recreate it {UNTIL_RELEASED}."
        )),
        OwnerKind::Job if lingers && job() == Some(JobPolicy::Failed) => Succession::None(format!(
            "The node is unreachable, so Job {name}, with podReplacementPolicy: Failed, does not \
             recreate it {UNTIL_RELEASED}."
        )),
        OwnerKind::Job if lingers && job().is_none() => Succession::Doubtful(format!(
            "Job {name} was not read (a snapshot can include jobs). With podReplacementPolicy: \
             Failed, it does not recreate the pod {UNTIL_RELEASED}."
        )),
        OwnerKind::ReplicaSet | OwnerKind::StatefulSet | OwnerKind::Job => Succession::Replaces,
        OwnerKind::Other(kind) => {
            Succession::Doubtful(format!("Not modelled: whether {kind} {name} recreates it."))
        }
    }
}
