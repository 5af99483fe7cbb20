//! Turns manifests into the pods that applying them would make.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{
    daemon,
    fields::{Metadata, built_in_kind, decoding, field},
    pod_spec::PodSpec,
    snapshot_builder::SnapshotBuilder,
};
use crate::domain::{
    forecast::{
        fit::{Count, Kind, Workload},
        snapshot::Snapshot,
    },
    model::{Effect, Labels, Operator, PER_POD_LABELS},
    rules::Defaults,
    scheduler::{PodInfo, PodRequirements, Unmodelled},
};

/// Kubernetes' stated maximum for a cluster.
const MAX_PODS: u64 = 150_000;

/// What some files would create.
pub struct Manifests {
    /// For objects that name none.
    namespace: String,
    workloads: Vec<Workload>,
    pods: u64,
    /// Namespaces and priority classes, which the workloads may refer to.
    context: SnapshotBuilder,
}

/// The counts of every kind of workload.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<u32>,
    parallelism: Option<u32>,
    completions: Option<u32>,
    ordinals: Ordinals,
    volume_claim_templates: Vec<ClaimTemplate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Deserialize)]
struct ClaimTemplate {
    metadata: Metadata,
}

impl Manifests {
    pub fn new(namespace: String) -> Self {
        Self { namespace, workloads: Vec::new(), pods: 0, context: SnapshotBuilder::default() }
    }

    /// Takes one object. Kinds that make no pod are passed over.
    pub fn add(&mut self, kind: &str, object: Value) -> Result<(), String> {
        let workload = match built_in_kind(kind, &object)? {
            Some("Pod") => Kind::Pod,
            Some("Deployment") => Kind::Deployment,
            Some("ReplicaSet" | "ReplicationController") => Kind::ReplicaSet,
            Some("StatefulSet") => Kind::StatefulSet,
            Some("DaemonSet") => Kind::DaemonSet,
            Some("Job") => Kind::Job,
            Some("CronJob") => Kind::CronJob,
            Some("Namespace" | "PriorityClass") => {
                // They only refine a guess, so one that is odd or repeated is passed over too.
                self.context.add(kind, object).ok();
                return Ok(());
            }
            _ => return Ok(()),
        };
        decoding(kind, object, |object| self.add_workload(workload, object))
    }

    /// The workloads in their order. What else they brought is added to `snapshot`.
    pub fn finish(self, snapshot: &mut Snapshot) -> Vec<Workload> {
        let context = self.context.finish();
        snapshot.namespaces.extend(context.namespaces);
        snapshot.priorities.extend(context.priorities);
        self.workloads
    }

    pub fn is_empty(&self) -> bool {
        self.workloads.is_empty()
    }

    fn add_workload(&mut self, kind: Kind, object: &Value) -> Result<(), String> {
        let (counts, template) = match kind {
            Kind::Pod => ("spec", ""),
            Kind::CronJob => ("spec.jobTemplate.spec", "spec.jobTemplate.spec.template."),
            _ => ("spec", "spec.template."),
        };
        let (metadata, counts): (Metadata, Spec) =
            (field(object, "metadata")?, field(object, counts)?);
        let spec: PodSpec = field(object, &format!("{template}spec"))?;
        let written = field::<Metadata>(object, &format!("{template}metadata"))?.labels();
        let (namespace, name) = (metadata.namespace_or(&self.namespace), metadata.name()?);
        check(&spec).map_err(|cause| format!("{template}spec.{cause}"))?;

        let numbers = counts.numbers(kind);
        self.pods += numbers.end - numbers.start;
        if self.pods > MAX_PODS {
            return Err(format!("with it, the manifests exceed the limit of {MAX_PODS} pods"));
        }
        // A value that no label can have stands for the hash or the UID that is yet to be made.
        let revision = format!("<{}>", self.workloads.len());
        let pod = |number: u64| {
            let (pod_name, ordinal) = (format!("{name}-{number}"), number.to_string());
            let added = added_labels(kind, name, &revision, [&pod_name, &ordinal]);
            let labels = Arc::new(written.iter().chain(added).collect());
            let requirements = Arc::new(requirements_of(kind, &spec, &counts, namespace, &labels));
            PodInfo { namespace: namespace.into(), labels, requirements }
        };
        let count = match kind {
            Kind::Pod => Count::Named(vec![(name.to_owned(), pod(0))]),
            Kind::DaemonSet => Count::OnEachNode(pod(0)),
            _ => Count::Named(numbers.map(|it| (format!("{name}-{it}"), pod(it))).collect()),
        };
        self.workloads.push(Workload {
            kind,
            namespace: namespace.into(),
            name: name.into(),
            count,
        });
        Ok(())
    }
}

impl Spec {
    /// The numbers of the pods that run at one time.
    fn numbers(&self, kind: Kind) -> std::ops::Range<u64> {
        let pods = match kind {
            Kind::Job | Kind::CronJob => {
                self.parallelism.unwrap_or(1).min(self.completions.unwrap_or(u32::MAX))
            }
            _ => self.replicas.unwrap_or(1),
        };
        let first = u64::from(self.ordinals.start);
        first..first + u64::from(pods)
    }
}

/// Refuses what the API server would, where going on would give a verdict on a mistake.
fn check(spec: &PodSpec) -> Result<(), String> {
    if spec.containers.is_empty() {
        return Err("containers: there must be at least one".to_owned());
    }
    for (index, toleration) in spec.tolerations().iter().enumerate() {
        if toleration.operator == Operator::Unknown {
            return Err(format!("tolerations[{index}].operator: expected Equal, Exists, Gt or Lt"));
        } else if toleration.effect == Some(Effect::Other) {
            return Err(format!("tolerations[{index}].effect: expected {}", Effect::NAMES));
        } else if toleration.key.is_empty() && toleration.operator != Operator::Exists {
            return Err(format!("tolerations[{index}].operator: with no key, it must be Exists"));
        }
    }
    Ok(())
}

/// The labels that its controller gives a pod.
fn added_labels<'a>(
    kind: Kind,
    name: &'a str,
    revision: &'a str,
    pod_name_and_ordinal: [&'a str; 2],
) -> Vec<(&'a str, &'a str)> {
    match kind {
        Kind::Pod | Kind::ReplicaSet => Vec::new(),
        Kind::Deployment => vec![("pod-template-hash", revision)],
        Kind::DaemonSet => vec![("controller-revision-hash", revision)],
        Kind::StatefulSet => {
            let own = PER_POD_LABELS.into_iter().zip(pod_name_and_ordinal);
            own.chain([("controller-revision-hash", revision)]).collect()
        }
        Kind::Job | Kind::CronJob => {
            let job = if kind == Kind::Job { name } else { revision };
            vec![
                ("job-name", job),
                ("batch.kubernetes.io/job-name", job),
                ("controller-uid", revision),
                ("batch.kubernetes.io/controller-uid", revision),
            ]
        }
    }
}

/// The needs of a pod once its controller and admission have had their say.
fn requirements_of(
    kind: Kind,
    spec: &PodSpec,
    counts: &Spec,
    namespace: &str,
    labels: &Labels,
) -> PodRequirements {
    let replicated = kind.owner().is_some_and(|it| it.is_spread_by_default());
    let mut requirements = spec.requirements(namespace, labels, replicated);
    let mut tolerations = spec.tolerations();
    if kind == Kind::DaemonSet {
        daemon::add_tolerations(&mut tolerations, spec.host_network);
    }
    Arc::make_mut(&mut requirements.node_rules).tolerations =
        Defaults::STOCK.apply(&tolerations).into();
    requirements.node_name = Some(spec.node_name.clone()).filter(|it| !it.is_empty());
    let claims = counts.volume_claim_templates.iter().map(|it| it.metadata.name.clone());
    requirements
        .unmodelled
        .extend(claims.map(|it| Unmodelled::VolumeClaim(it.unwrap_or_default())));
    // A pod that has the class's overhead has been through admission, and has the rest of it too.
    if !spec.runtime_class_name.is_empty() && spec.overhead.0.is_empty() {
        requirements.unmodelled.push(Unmodelled::RuntimeClass(spec.runtime_class_name.clone()));
    }
    requirements
}
