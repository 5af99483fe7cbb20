//! Where the pods of some manifests could run.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use serde::Serialize;

use super::{
    admission::quota::Quotas,
    owner::{
        Owner, OwnerKind,
        daemon_set::{pinned, runs_daemon},
    },
    scheduler::{AssumedPodId, Cluster, PodInfo, Problem, Schedulability},
    snapshot::{self, Snapshot},
};
use crate::model::NodeName;

/// One manifest.
pub struct FitWorkload {
    pub namespace: Arc<str>,
    /// The manifest's own kind and name.
    pub owner: Owner,
    pub pods: WorkloadPods,
}

/// The pods that a workload makes.
pub enum WorkloadPods {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    #[serde(skip)]
    pub passing: usize,
    /// Each node that does not pass, with the reason.
    #[serde(skip)]
    pub refused: Vec<(NodeName, String)>,
}

impl PlacedPod {
    /// Whether `--check` fails on it.
    pub fn is_worrying(&self) -> bool {
        self.verdict.is_worrying() || self.problem.is_some_and(Problem::prevents_start)
    }
}

/// Places the workloads in their order. One that is there already is replaced, as applying it does.
///
/// Each pod goes to `take`, since all their nodes can be too many to hold. Returns what is worth
/// knowing about whole workloads.
pub fn fit(
    snapshot: &Snapshot,
    workloads: &[FitWorkload],
    options: FitOptions,
    mut take: impl FnMut(PlacedPod),
) -> Vec<String> {
    let (mut cluster, assumed_pods) = snapshot.cluster();
    let pending: Vec<_> = snapshot
        .queue()
        .into_iter()
        .map(|it| (it, snapshot::schedule_pending(&mut cluster, it)))
        .collect();
    let mut running: HashMap<_, Vec<(PodInfo, Option<AssumedPodId>)>> = HashMap::new();
    for (record, assumed) in
        snapshot.pods.iter().zip(assumed_pods).chain(pending).filter(|it| !it.0.finished)
    {
        let key = (&record.pod.namespace, snapshot.top_owner(record));
        running.entry(key).or_default().push((record.present.clone(), assumed));
    }
    // A Job's pods are not replaced by applying it.
    running.retain(|(_, owner), _| !matches!(owner.kind, OwnerKind::Job | OwnerKind::CronJob));
    let (mut quotas, mut notes) = (Quotas::new(&snapshot.limits), Vec::new());
    for workload @ FitWorkload { namespace, owner, .. } in workloads {
        let pods = pods_of(workload, &cluster);
        let own = running.entry((namespace, owner.clone())).or_default();
        let mut note =
            |text| notes.push(format!("{} {namespace}/{} {text}.", owner.kind, owner.name));
        if !own.is_empty() {
            note("is there already, and its present pods are taken to be gone");
        }
        if pods.is_empty() {
            note(if owner.kind == OwnerKind::DaemonSet {
                "may run on no node"
            } else {
                "asks for no pod"
            });
        }
        if options.each {
            cluster.checkpoint();
        }
        for (pod, assumed) in &*own {
            quotas.release(pod, &[]);
            assumed.map(|it| cluster.delete(it));
        }
        let is_new = own.is_empty() && snapshot.owner(namespace, owner).is_none();
        let full = is_new.then(|| quotas.create_owner(namespace, &owner.kind).err()).flatten();
        let mut made = Vec::new();
        for (name, pod) in pods.iter() {
            let mut placement = quotas.judge(&cluster, pod);
            for cause in full.iter().chain(&stuck_pod_of_same_name(snapshot, workload, name)) {
                placement.doubt(&cluster, cause);
            }
            // Such a pod is for that node, and nothing else misses it.
            placement.problem.take_if(|it| {
                *it == Problem::NodeDown && matches!(workload.pods, WorkloadPods::OnEachNode(_))
            });
            let passing = placement.passing().iter().filter(|_| options.nodes);
            take(PlacedPod {
                namespace: namespace.clone(),
                name: name.clone(),
                verdict: placement.verdict,
                nodes: passing.map(|&node| cluster.node_info(node).name.clone()).collect(),
                node: placement.node(&cluster),
                passing: placement.passing().len(),
                refused: if options.refused { placement.refusals(&cluster, pod) } else { vec![] },
                message: placement.message.clone(),
                hint: placement.hint.clone(),
                problem: placement.problem,
            });
            made.push((pod.clone(), quotas.create(&mut cluster, pod, &placement)));
        }
        if options.each {
            cluster.roll_back();
            quotas = Quotas::new(&snapshot.limits);
        } else {
            *own = made;
        }
    }
    notes
}

/// A pod whose name is fixed can be made only once the one that has that name has gone.
fn stuck_pod_of_same_name(
    snapshot: &Snapshot,
    workload: &FitWorkload,
    name: &str,
) -> Option<String> {
    let old = &snapshot.pods[snapshot.position_of(&workload.namespace, name)?];
    let is_fixed = matches!(workload.owner.kind, OwnerKind::StatefulSet | OwnerKind::Pod);
    (is_fixed && snapshot.is_unreachable(old)).then(|| {
        format!("The pod of this name on the unreachable node {} has to go first.", old.pod.node)
    })
}

fn pods_of<'a>(workload: &'a FitWorkload, cluster: &Cluster) -> Cow<'a, [(String, PodInfo)]> {
    let pod = match &workload.pods {
        WorkloadPods::Named(pods) => return pods.into(),
        WorkloadPods::OnEachNode(pod) => pod,
    };
    let node_infos = cluster.node_infos().iter().filter(|it| runs_daemon(pod, it));
    let pods = node_infos.map(|node_info| {
        let name = format!("{}-{}", workload.owner.name, node_info.name);
        let pod = pinned(&pod.named(&name), &node_info.name);
        (name, pod)
    });
    pods.collect()
}
