//! Loses each node, or each value of a label, in turn, and says what becomes of the workloads.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use serde::Serialize;

use super::{
    HoldKind, Plan, PlanError, PlannedPod, Planner, ReplaceOutcome, TaintChange, trouble::trouble,
};
use crate::{
    forecast::{
        owner::{Owner, OwnerKind},
        scheduler::{NodeId, Problem, Schedulability},
        snapshot::{PodRecord, Snapshot},
    },
    model::{Moment, NodeName},
};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// What is lost at a time.
#[derive(Clone, Debug)]
pub enum SweepBy {
    Node,
    Label(String),
}

#[derive(Debug, Serialize)]
pub struct Sweep {
    /// In the order of their names.
    pub domains: Vec<Domain>,
}

#[derive(Debug, Serialize)]
pub struct Domain {
    pub name: String,
    pub nodes: Vec<NodeName>,
    /// Those that lose a pod, worst first.
    pub workloads: Vec<Affected>,
    /// What else is wrong: with the control plane, or with a pod that belongs to its node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub troubles: Vec<String>,
    /// Its plan fails `--check`, or a workload does not recover.
    #[serde(rename = "failsCheck")]
    pub fails_check: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Affected {
    pub namespace: Arc<str>,
    pub kind: String,
    pub name: String,
    pub impact: Impact,
    /// When its last replacement is placed. `None` if one never is, or that is unknown.
    pub recovers_after_seconds: Option<u64>,
    pub cause: String,
    /// `None` if it needs none.
    pub cure: Option<String>,
    /// It may recover, for all that is known.
    #[serde(skip)]
    pub is_uncertain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Impact {
    /// It loses every ready replica.
    Down,
    Degraded,
}

/// How many replicas of a workload are ready, and how many of those it loses.
#[derive(Clone, Copy)]
struct ReadyReplicas {
    ready: usize,
    lost: usize,
}

impl SweepBy {
    /// The nodes of each domain. One that lacks the label is in none.
    pub fn domains(
        &self,
        snapshot: &Snapshot,
        among: &BTreeSet<NodeId>,
    ) -> Result<BTreeMap<String, BTreeSet<NodeId>>, PlanError> {
        let mut domains: BTreeMap<String, BTreeSet<NodeId>> = BTreeMap::new();
        for &node in among {
            let node_info = &snapshot.nodes[node].node_info;
            let name = match self {
                Self::Node => Some(&*node_info.name),
                Self::Label(key) => node_info.labels.get(key),
            };
            name.map(|it| domains.entry(it.to_owned()).or_default().insert(node));
        }
        match self {
            Self::Label(key) if domains.is_empty() => Err(PlanError::NoSuchLabel(key.clone())),
            _ => Ok(domains),
        }
    }
}

/// `progress` is told before each domain how many are done.
pub fn sweep(
    snapshot: &Snapshot,
    mut planner: Planner,
    by: &SweepBy,
    domains: BTreeMap<String, BTreeSet<NodeId>>,
    changes: &[TaintChange],
    mut progress: impl FnMut(usize),
) -> Result<Sweep, PlanError> {
    let owners: Vec<_> =
        snapshot.pods.iter().map(|it| (&it.pod.namespace, snapshot.top_owner(it))).collect();
    let mut ready: HashMap<_, Vec<&PodRecord>> = HashMap::new();
    for (record, owner) in snapshot.pods.iter().zip(&owners) {
        ready
            .entry(owner)
            .or_default()
            .extend((record.is_active() && record.pod.ready).then_some(record));
    }
    planner.leave_out_the_idle();
    let mut swept = Vec::new();
    for (name, nodes) in domains {
        progress(swept.len());
        let plan = planner.plan(&nodes, changes)?;
        let mut lost: BTreeMap<_, Vec<&PlannedPod>> = BTreeMap::new();
        let mut troubles = Vec::from_iter(plan.control_plane_lost.map(str::to_owned));
        let is_hit =
            |it: &&PlannedPod| it.on_dead_node || it.after_seconds.is_some() || it.is_worrying();
        for pod in plan.pods.iter().filter(is_hit) {
            let (record, owner) = (&snapshot.pods[pod.position], &owners[pod.position]);
            let kind = record.owner.as_ref().map(|it| &it.kind);
            let belongs_to_node = matches!(kind, Some(OwnerKind::DaemonSet | OwnerKind::Node))
                || record.pod.exemption.is_some();
            if record.is_active() && !belongs_to_node {
                lost.entry(owner).or_default().push(pod);
            } else if pod.is_worrying() {
                let (cause, cure) = trouble(pod, &owner.1, &plan).unwrap_or_default();
                troubles.push(format!("{}: {cause} {cure}", record.pod).trim_end().to_owned());
            }
        }
        lost.retain(|_, pods| {
            pods.iter().any(|it| {
                it.replace_outcome() != Some(ReplaceOutcome::Replaced) || it.is_worrying()
            })
        });
        let judge = |(key, pods): (&(&Arc<str>, Owner), Vec<&PlannedPod>)| {
            let lost = ready_replicas_lost(snapshot, &pods, &ready[key]);
            Affected::of(
                key.0,
                &key.1,
                &pods,
                ReadyReplicas { lost, ready: ready[key].len() },
                by,
                &plan,
            )
        };
        let mut workloads: Vec<_> = lost.into_iter().map(judge).collect();
        workloads.sort_by_cached_key(|it| (it.severity(), it.namespace.clone(), it.name.clone()));
        let nodes = nodes.iter().map(|&it| snapshot.nodes[it].node.name.clone()).collect();
        let fails_check =
            plan.is_worrying() || workloads.iter().any(|it| it.recovers_after_seconds.is_none());
        swept.push(Domain { name, nodes, workloads, troubles, fails_check });
    }
    Ok(Sweep { domains: swept })
}

impl Sweep {
    /// Whether `--check` fails.
    pub fn is_worrying(&self) -> bool {
        self.domains.iter().any(|it| it.fails_check)
    }
}

impl Affected {
    /// The worst sorts first.
    pub fn severity(&self) -> impl Ord + use<> {
        (self.impact, Reverse(self.recovers_after_seconds.unwrap_or(u64::MAX)))
    }

    /// `pods` leave, and it loses `lost` of its `ready` replicas.
    fn of(
        namespace: &Arc<str>,
        owner: &Owner,
        pods: &[&PlannedPod],
        ReadyReplicas { lost, ready }: ReadyReplicas,
        by: &SweepBy,
        plan: &Plan,
    ) -> Self {
        let placed: Vec<Option<Moment>> = pods.iter().map(|it| placed_at(it)).collect();
        let back = || {
            pods.iter()
                .zip(&placed)
                .filter(|(pod, _)| !is_unwanted(pod))
                .filter_map(|(pod, at)| Some((pod.position, (*at)?)))
        };
        let outlasts_a_replacement = |pod: &&PlannedPod| {
            // Within one moment, a pod that its budget held comes after the replacement that freed it.
            let is_before = |(other, at), left| {
                at < left
                    || at == left && other != pod.position && pod.hold == Some(HoldKind::Brief)
            };
            !pod.on_dead_node
                && (pod.replace_outcome() == Some(ReplaceOutcome::Replaced)
                    || pod.left_at.is_none_or(|left| back().any(|it| is_before(it, left))))
        };
        let is_down = lost == ready && !pods.iter().any(outlasts_a_replacement);
        let key = if let SweepBy::Label(key) = by { key } else { HOSTNAME };
        let exposure = match ready {
            2.. if !is_down && lost == ready => {
                (format!("Its {ready} ready replicas do not all leave at once."), None)
            }
            _ if !is_down && lost == 0 => ("It keeps its ready replicas.".to_owned(), None),
            _ if !is_down => (format!("It loses {lost} of {ready} ready replicas."), None),
            0 => ("It has no ready replica.".to_owned(), None),
            1 => (
                "It loses its only ready replica.".to_owned(),
                Some("Give it a second replica.".to_owned()),
            ),
            _ if lost > pods.len() => ("It loses its other pods too.".to_owned(), None),
            _ => (
                "All its ready replicas are there.".to_owned(),
                Some(format!("Give it a spread constraint on {key}.")),
            ),
        };
        let worst = pods
            .iter()
            .zip(&placed)
            .filter_map(|(pod, placed)| Some((placed.is_some(), trouble(pod, owner, plan)?)))
            .min_by_key(|it| it.0);
        let (cause, cure) = worst.map(|it| it.1).unzip();
        let cures: Vec<_> =
            cure.into_iter().chain(exposure.1.filter(|_| owner.kind != OwnerKind::Pod)).collect();
        let mut unplaced = pods.iter().zip(&placed).filter(|it| it.1.is_none());
        let is_uncertain = unplaced.all(|it| it.0.verdict() == Some(Schedulability::Unknown));
        let recovered =
            placed.into_iter().collect::<Option<Vec<_>>>().and_then(|it| it.into_iter().max());
        Self {
            namespace: namespace.clone(),
            kind: owner.kind.to_string(),
            name: owner.name.clone(),
            impact: if is_down { Impact::Down } else { Impact::Degraded },
            recovers_after_seconds: recovered.and_then(|it| it.seconds_after(Moment::START)),
            cause: [exposure.0].into_iter().chain(cause).collect::<Vec<_>>().join(" "),
            is_uncertain,
            cure: (!cures.is_empty()).then(|| cures.join(" ")),
        }
    }
}

/// How many of a workload's `ready` replicas go when `pods` leave.
fn ready_replicas_lost(snapshot: &Snapshot, pods: &[&PlannedPod], ready: &[&PodRecord]) -> usize {
    let record = |it: &&PlannedPod| &snapshot.pods[it.position];
    let failed: HashSet<_> =
        pods.iter().filter(|it| ends_its_job(snapshot, it)).map(|it| &record(it).owner).collect();
    let gone = pods.iter().filter(|it| it.on_dead_node || it.left_at.is_some());
    let others = gone.map(record).filter(|it| it.pod.ready && !failed.contains(&it.owner));
    others.count() + ready.iter().filter(|it| failed.contains(&it.owner)).count()
}

/// A Job that fails deletes its other pods. One that counts failures by index loses only that.
fn ends_its_job(snapshot: &Snapshot, pod: &PlannedPod) -> bool {
    let owner = snapshot.pods[pod.position].owner.as_ref();
    let read = owner.and_then(|it| snapshot.owner(&pod.namespace, it));
    pod.replacement.as_ref().is_some_and(|it| it.problem == Some(Problem::JobFails))
        && read.is_some_and(|it| it.job.retries_per_index.is_none())
}

fn is_unwanted(pod: &PlannedPod) -> bool {
    pod.replacement.as_ref().is_some_and(|it| it.is_unwanted)
}

/// When its replacement has a place to stay, if it surely gets one. If none is wanted, when it leaves.
fn placed_at(pod: &PlannedPod) -> Option<Moment> {
    if is_unwanted(pod) {
        return pod.left_at;
    }
    let replacement = pod
        .replacement
        .as_ref()
        .filter(|it| it.verdict == Schedulability::Fits && it.problem.is_none())?;
    replacement.placed.map(|(_, at)| at).filter(|&it| it < Moment::NEVER)
}
