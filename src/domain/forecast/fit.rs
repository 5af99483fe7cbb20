//! Where the pods of some manifests could run.

use std::{collections::HashMap, sync::Arc};

use serde::Serialize;

use crate::domain::{
    forecast::snapshot::{OwnerKind, PodRecord, Snapshot},
    model::{NodeName, Selector, Test},
    scheduler::{AssumedPodId, Cluster, NodeTerm, PodInfo, Schedulability},
};

/// The kinds that make pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Pod,
    Deployment,
    /// Or a `ReplicationController`.
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
}

/// One manifest.
pub struct Workload {
    pub kind: Kind,
    pub namespace: Arc<str>,
    pub name: String,
    pub count: Count,
}

/// The pods that a workload makes.
pub enum Count {
    Named(Vec<(String, PodInfo)>),
    /// One like this on each node where it may run.
    OnEachNode(PodInfo),
}

#[derive(Clone, Copy)]
pub struct FitOptions {
    /// Each workload is judged without the others.
    pub each: bool,
    /// These two fill in the fields of those names, which are long in a large cluster.
    pub nodes: bool,
    pub refused: bool,
}

#[derive(Default, Serialize)]
pub struct Fit {
    pub pods: Vec<PlacedPod>,
    /// What is worth knowing about whole workloads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct PlacedPod {
    pub namespace: Arc<str>,
    pub name: String,
    pub verdict: Schedulability,
    pub nodes: Vec<NodeName>,
    pub node: Option<NodeName>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip)]
    pub passing: usize,
    /// Each node that does not pass, with the reason.
    #[serde(skip)]
    pub refused: Vec<(NodeName, String)>,
}

impl Kind {
    /// The kind that its pods name as their controller.
    pub fn owner(self) -> Option<OwnerKind> {
        match self {
            Self::Pod => None,
            Self::Deployment | Self::ReplicaSet => Some(OwnerKind::ReplicaSet),
            Self::StatefulSet => Some(OwnerKind::StatefulSet),
            Self::DaemonSet => Some(OwnerKind::DaemonSet),
            Self::Job | Self::CronJob => Some(OwnerKind::Job),
        }
    }
}

/// Places the workloads in their order. One that is there already is replaced, as applying it does.
pub fn fit(snapshot: &Snapshot, workloads: &[Workload], options: FitOptions) -> Fit {
    let (mut cluster, assumed_pods) = snapshot.cluster();
    let mut running: HashMap<_, Vec<AssumedPodId>> = HashMap::new();
    for (record, assumed) in snapshot.pods.iter().zip(assumed_pods) {
        if let Some(((kind, name), assumed)) = workload_of(record).zip(assumed) {
            running.entry((kind, &*record.pod.namespace, name)).or_default().push(assumed);
        }
    }
    let mut report = Fit::default();
    for workload in workloads {
        let Workload { kind, namespace, name, .. } = workload;
        let own = running.entry((*kind, namespace, name)).or_default();
        let replaced: Vec<_> = own.drain(..).filter_map(|it| cluster.remove(it)).collect();
        let pods = pods_of(workload, &cluster, snapshot);
        let mut note = |text| report.notes.push(format!("{kind:?} {namespace}/{name} {text}."));
        if !replaced.is_empty() {
            note("is there already, and its present pods are taken to be gone");
        }
        if pods.is_empty() {
            note(if *kind == Kind::DaemonSet { "may run on no node" } else { "asks for no pod" });
        }
        for (name, pod) in pods {
            let placement = cluster.judge(&pod);
            let passing = placement.passing().iter().filter(|_| options.nodes);
            let mut entry = PlacedPod {
                namespace: namespace.clone(),
                name,
                verdict: placement.verdict,
                nodes: passing.map(|&node| cluster.node_info(node).name.clone()).collect(),
                node: placement.node(&cluster),
                passing: placement.passing().len(),
                refused: if options.refused { placement.refused(&cluster, &pod) } else { vec![] },
                message: String::new(),
                hint: None,
            };
            own.extend(placement.occupy(&mut cluster, &pod));
            (entry.message, entry.hint) = (placement.message, placement.hint);
            report.pods.push(entry);
        }
        if options.each {
            own.drain(..).for_each(|it| drop(cluster.remove(it)));
            own.extend(replaced.into_iter().map(|it| cluster.add(it)));
        }
    }
    report
}

/// The manifest that stands for a pod of the cluster. A Job's pods are not replaced by applying it.
fn workload_of(record: &PodRecord) -> Option<(Kind, &str)> {
    let Some(owner) = &record.owner else {
        return Some((Kind::Pod, &record.pod.name));
    };
    let hash = record.present.labels.get("pod-template-hash");
    let deployment = hash.and_then(|it| owner.name.strip_suffix(it)?.strip_suffix('-'));
    match (&owner.kind, deployment) {
        (OwnerKind::ReplicaSet, Some(name)) => Some((Kind::Deployment, name)),
        (OwnerKind::ReplicaSet, None) => Some((Kind::ReplicaSet, &owner.name)),
        (OwnerKind::StatefulSet, _) => Some((Kind::StatefulSet, &owner.name)),
        (OwnerKind::DaemonSet, _) => Some((Kind::DaemonSet, &owner.name)),
        _ => None,
    }
}

fn pods_of(workload: &Workload, cluster: &Cluster, snapshot: &Snapshot) -> Vec<(String, PodInfo)> {
    let mut pods = match &workload.count {
        Count::Named(pods) => pods.clone(),
        Count::OnEachNode(pod) => {
            let (rules, named) =
                (&pod.requirements.node_rules, pod.requirements.node_name.as_deref());
            let node_infos = cluster.node_infos().iter().filter(|node_info| {
                rules.select(node_info)
                    && rules.tolerate(node_info)
                    && named.is_none_or(|it| *it == *node_info.name)
            });
            node_infos
                .map(|it| (format!("{}-{}", workload.name, it.name), pinned(pod, &it.name)))
                .collect()
        }
    };
    for (_, pod) in pods.iter_mut().filter(|(_, pod)| pod.requirements.priority.value.is_none()) {
        let priority = &mut Arc::make_mut(&mut pod.requirements).priority;
        priority.value =
            priority.class.as_ref().and_then(|it| snapshot.priorities.get(it)).copied();
    }
    pods
}

/// The `DaemonSet` controller ties a pod to its node by putting this in place of the node affinity.
fn pinned(pod: &PodInfo, node: &str) -> PodInfo {
    let mut pod = pod.clone();
    let name = vec![Test::In([node.to_owned()].into())];
    Arc::make_mut(&mut Arc::make_mut(&mut pod.requirements).node_rules).required =
        Some(vec![NodeTerm { labels: Selector::default(), name }]);
    pod
}
