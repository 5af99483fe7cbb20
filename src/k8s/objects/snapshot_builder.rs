//! Gathers the objects of a cluster into a [`Snapshot`].

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    fields::{Metadata, built_in_kind, decoding, field, is_built_in},
    pod_spec::PodSpec,
    requests::{Amounts, ResourceRequirements},
    workloads::Workloads,
};
use crate::{
    domain::{
        forecast::snapshot::{JobPolicy, NodeRecord, Owner, OwnerKind, PodRecord, Snapshot},
        model::{Budget, HASH_LABEL, Labels, Pod, Pool},
        scheduler::{NodeInfo, NodeRules, PodInfo, PodRequirements},
    },
    k8s::decode::{self, ApiBudget, ApiPodStatus, ApiTaint},
};

/// What pods have in common is kept once, so a snapshot takes far less memory than its text.
#[derive(Default)]
pub struct SnapshotBuilder {
    snapshot: Snapshot,
    /// The kind, the namespace and the name of each object so far.
    seen: HashSet<Arc<str>>,
    names: Pool<str>,
    labels: Pool<Labels>,
    node_rules: Pool<NodeRules>,
    requirements: Pool<PodRequirements>,
    owners: Pool<Owner>,
    /// `None` if they are passed over.
    workloads: Option<Workloads>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    taints: Vec<ApiTaint>,
    unschedulable: bool,
}

#[derive(Deserialize)]
struct NodeStatus {
    allocatable: Option<Amounts>,
    capacity: Option<Amounts>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ownership {
    owner_references: Vec<OwnerReference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference {
    api_version: String,
    kind: String,
    name: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatuses {
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    resources: ResourceRequirements,
    allocated_resources: Amounts,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobSpec {
    pod_replacement_policy: Option<String>,
    pod_failure_policy: Option<IgnoredAny>,
}

impl SnapshotBuilder {
    /// One that also takes what replacing pods first depends on.
    pub fn with_workloads() -> Self {
        Self { workloads: Some(Workloads::default()), ..Self::default() }
    }

    /// Takes one object. Kinds that no forecast needs are passed over.
    pub fn add(&mut self, kind: &str, object: Value) -> Result<(), String> {
        let add = match built_in_kind(kind, &object)? {
            Some("Namespace") => Self::add_namespace,
            Some("Node") => Self::add_node,
            Some("Pod") => Self::add_pod,
            Some("PodDisruptionBudget") => Self::add_budget,
            Some("Job") => Self::add_job,
            Some("PriorityClass") => Self::add_priority_class,
            Some(kind)
                if Workloads::KINDS.contains(&kind)
                    && let Some(workloads) = &mut self.workloads =>
            {
                return decoding(kind, object, |it| {
                    workloads.add(kind, &field(it, "metadata")?, it)
                });
            }
            _ => return Ok(()),
        };
        decoding(kind, object, |object| {
            let metadata: Metadata = field(object, "metadata")?;
            let (namespace, name) = (metadata.namespace_or("default"), metadata.name()?);
            let identity: Arc<str> = format!("{kind}/{namespace}/{name}").into();
            if !self.seen.insert(identity.clone()) {
                return Err("it is there twice".to_owned());
            }
            // The labels have been decoded, and a forecast has no use for the other two.
            if let Some(fields) = object["metadata"].as_object_mut() {
                fields.retain(|key, _| !matches!(&**key, "labels" | "uid" | "resourceVersion"));
            }
            add(self, &metadata, object)
        })
    }

    pub fn finish(self) -> Snapshot {
        let mut snapshot = self.snapshot;
        snapshot.workloads = self.workloads.unwrap_or_default().finish(&snapshot.budgets);
        snapshot.nodes.sort_unstable_by(|a, b| a.node_info.name.cmp(&b.node_info.name));
        snapshot.pods.sort_unstable_by(|PodRecord { pod: a, .. }, PodRecord { pod: b, .. }| {
            (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name))
        });
        snapshot
    }

    fn add_namespace(&mut self, metadata: &Metadata, _: &Value) -> Result<(), String> {
        let name = metadata.name()?;
        let labels = Labels::of_namespace(name, metadata.labels().iter());
        self.snapshot.namespaces.insert(name.into(), labels);
        Ok(())
    }

    fn add_node(&mut self, metadata: &Metadata, object: &Value) -> Result<(), String> {
        let (spec, status): (NodeSpec, NodeStatus) =
            (field(object, "spec")?, field(object, "status")?);
        let taints: Vec<_> = spec.taints.iter().map(ApiTaint::model).collect();
        let node = field::<decode::Metadata>(object, "metadata")?.node(
            metadata.name()?,
            &taints,
            spec.unschedulable,
        );
        let mut allocatable =
            status.allocatable.or(status.capacity).unwrap_or_default().into_resources();
        let node_info = NodeInfo {
            name: node.name.clone(),
            labels: metadata.labels(),
            taints,
            cordoned: spec.unschedulable,
            max_pods: allocatable.others.remove("pods").unwrap_or(0),
            allocatable,
        };
        self.snapshot.nodes.push(NodeRecord { node, node_info });
        Ok(())
    }

    fn add_pod(&mut self, metadata: &Metadata, object: &Value) -> Result<(), String> {
        let (spec, status): (PodSpec, ApiPodStatus) =
            (field(object, "spec")?, field(object, "status")?);
        if let Some((class, value)) = spec.priority_class() {
            self.snapshot.priorities.entry(class.to_owned()).or_insert(value);
        }
        if spec.node_name.is_empty() {
            return Ok(());
        }
        let (namespace, name) = (metadata.namespace_or("default"), metadata.name()?);
        let mut pod = Pod::new(namespace.into(), name.to_owned(), spec.node_name.as_str().into());
        let records: decode::Metadata = field(object, "metadata")?;
        records.describe(&mut pod, &status);
        let owner =
            field::<Ownership>(object, "metadata")?.controller().map(|it| self.owners.keep(it));
        let labels = self.labels.keep(metadata.labels());
        if self.workloads.is_some() {
            records.describe_ownership(&mut pod, labels.get(HASH_LABEL));
        }
        let replicated = owner.as_ref().is_some_and(|it| it.kind.is_spread_by_default());
        let mut requirements = spec.requirements(&pod.namespace, &labels, replicated);
        self.node_rules.share(&mut requirements.node_rules);
        self.names.share(&mut pod.namespace);
        self.names.share(&mut pod.node);
        pod.tolerations = requirements.node_rules.tolerations.clone();
        pod.pdb_inputs = Some(status.pdb_inputs(labels.clone()).into());
        (pod.labels, pod.has_volume_claim) = (Some(labels.clone()), spec.has_volume_claim());
        pod.set_grace(spec.termination_grace_period_seconds);
        let containers: ContainerStatuses = field(object, "status")?;
        let (requests, weight) = spec.requests(|name, amounts| containers.raise(name, amounts));
        let present =
            self.requirements.keep(PodRequirements { requests, weight, ..requirements.clone() });
        self.snapshot.pods.push(PodRecord {
            present: PodInfo { namespace: pod.namespace.clone(), labels, requirements: present },
            requirements: self.requirements.keep(requirements),
            finished: status.is_finished(),
            owner,
            pod,
        });
        Ok(())
    }

    fn add_budget(&mut self, metadata: &Metadata, object: &Value) -> Result<(), String> {
        let (namespace, name) = (metadata.namespace_or("default").into(), metadata.name()?.into());
        let budget = field::<ApiBudget>(object, "")?.into_model();
        self.snapshot.budgets.push(Budget { namespace, name, ..budget });
        Ok(())
    }

    fn add_job(&mut self, metadata: &Metadata, object: &Value) -> Result<(), String> {
        let spec: JobSpec = field(object, "spec")?;
        let policy = match (spec.pod_replacement_policy.as_deref(), spec.pod_failure_policy) {
            (Some("Failed"), _) | (None, Some(_)) => JobPolicy::Failed,
            _ => JobPolicy::TerminatingOrFailed,
        };
        let key = (metadata.namespace_or("default").into(), metadata.name()?.to_owned());
        self.snapshot.jobs.insert(key, policy);
        Ok(())
    }

    fn add_priority_class(&mut self, metadata: &Metadata, object: &Value) -> Result<(), String> {
        self.snapshot.priorities.insert(metadata.name()?.to_owned(), field(object, "value")?);
        Ok(())
    }
}

impl Ownership {
    /// The owner that says it is the controller, or else the first.
    fn controller(self) -> Option<Owner> {
        let owner = self.owner_references.into_iter().min_by_key(|it| !it.controller)?;
        let kind = match &*owner.kind {
            _ if !is_built_in(&owner.api_version) => OwnerKind::Other(owner.kind),
            "ReplicaSet" | "ReplicationController" => OwnerKind::ReplicaSet,
            "StatefulSet" => OwnerKind::StatefulSet,
            "DaemonSet" => OwnerKind::DaemonSet,
            "Job" => OwnerKind::Job,
            "Node" => OwnerKind::Node,
            _ => OwnerKind::Other(owner.kind),
        };
        Some(Owner { kind, name: owner.name })
    }
}

impl ContainerStatuses {
    /// While a container is being resized, it holds the larger of what it has and what it asks.
    fn raise(&self, container: &str, amounts: &mut Amounts) {
        let mut statuses = self.container_statuses.iter().chain(&self.init_container_statuses);
        if let Some(status) = statuses.find(|it| it.name == container) {
            amounts.raise_to(&status.resources.requests);
            amounts.raise_to(&status.allocated_resources);
        }
    }
}
