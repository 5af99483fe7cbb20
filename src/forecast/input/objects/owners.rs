//! Gathers the objects that own pods.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use super::{
    admission::AdmissionRules,
    fields::{Metadata, field, is_built_in},
    jobs,
    pod_spec::PodSpec,
    template::PodTemplate,
};
use crate::{
    forecast::owner::{JobRules, Owner, OwnerKind, OwnerRecord, StatefulRules},
    model::{HASH_LABEL, Labels},
};

pub const REVISION_LABEL: &str = "controller-revision-hash";

/// A namespace, and an owner in it.
type OwnerKey = (Arc<str>, Owner);

#[derive(Default)]
pub struct Owners {
    read: HashMap<OwnerKey, ReadOwner>,
    samples: HashMap<OwnerKey, SamplePod>,
}

/// The first pod of an owner, which shows what admission makes of its template.
pub struct SamplePod {
    pub labels: Arc<Labels>,
    pub spec: PodSpec,
    /// A `VerticalPodAutoscaler` has set its resources.
    pub is_autoscaled: bool,
}

struct ReadOwner {
    record: OwnerRecord,
    template: Option<PodTemplate>,
    /// The revision of a `StatefulSet`'s template.
    revision: Option<String>,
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
struct OwnerSpec {
    replicas: Option<u32>,
    ordinals: Ordinals,
    pod_management_policy: String,
    update_strategy: UpdateStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: String,
    rolling_update: Option<RollingPartition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingPartition {
    partition: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerStatus {
    current_replicas: u32,
    current_revision: Option<String>,
    update_revision: Option<String>,
}

/// The owner that says it is the object's controller, or else the first.
pub fn controller_of(object: &Value) -> Result<Option<Owner>, String> {
    let references = field::<Ownership>(object, "metadata")?.owner_references.into_iter();
    Ok(references.min_by_key(|it| !it.controller).map(|it| {
        let kind = if is_built_in(&it.api_version) {
            OwnerKind::built_in(&it.kind)
        } else {
            OwnerKind::Other(it.kind)
        };
        Owner { kind, name: it.name }
    }))
}

impl Owners {
    pub const KINDS: [&str; 6] =
        ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Deployment"];

    /// Takes an object of one of [`Self::KINDS`].
    pub fn add(
        &mut self,
        kind: &str,
        namespace: &str,
        metadata: &Metadata,
        object: &Value,
    ) -> Result<(), String> {
        let (kind, spec, status): (_, OwnerSpec, OwnerStatus) =
            (OwnerKind::built_in(kind), field(object, "spec")?, field(object, "status")?);
        let makes_pods = kind != OwnerKind::Deployment && spec.replicas != Some(0);
        let template = makes_pods.then(|| PodTemplate::at(object, "spec.template.")).transpose()?;
        let record = OwnerRecord {
            parent: controller_of(object)?,
            is_terminating: metadata.is_terminating(),
            replicas: spec.replicas,
            template: None,
            stateful: spec.stateful_rules(&status),
            job: if kind == OwnerKind::Job { jobs::rules(object)? } else { JobRules::default() },
        };
        let template = template.filter(|it| !it.spec.containers.is_empty());
        let key = (namespace.into(), Owner { kind, name: metadata.name()?.to_owned() });
        self.read.insert(key, ReadOwner { record, template, revision: status.update_revision });
        Ok(())
    }

    pub fn add_pod(&mut self, namespace: &Arc<str>, owner: &Owner, sample: SamplePod) {
        self.samples.entry((namespace.clone(), owner.clone())).or_insert(sample);
    }

    pub fn has_pod_of(&self, kind: &str) -> bool {
        let kind = OwnerKind::built_in(kind);
        self.samples.keys().any(|(_, it)| it.kind == kind)
    }

    pub fn mount_claims(&self) -> bool {
        self.read.values().any(|it| it.template.as_ref().is_some_and(|it| !it.claims.is_empty()))
    }

    pub fn finish(
        mut self,
        rules: &AdmissionRules,
    ) -> HashMap<Arc<str>, HashMap<Owner, OwnerRecord>> {
        let mut owners: HashMap<_, HashMap<_, _>> = HashMap::new();
        for (key, ReadOwner { mut record, template, revision }) in self.read {
            let (sample, (namespace, owner)) = (self.samples.remove(&key), key);
            record.template = template.zip(sample).map(
                |(mut template, SamplePod { labels, spec, is_autoscaled })| {
                    let has = |key: &str, value: Option<&str>| {
                        value.is_some() && labels.get(key) == value
                    };
                    let is_current = owner.kind == OwnerKind::Job
                        || has(HASH_LABEL, template.labels.get(HASH_LABEL))
                        || has(REVISION_LABEL, revision.as_deref());
                    template.learn_from(spec, is_current);
                    if is_autoscaled {
                        template.take_seen_resources();
                    }
                    template.admit(&namespace, rules);
                    let written =
                        if template.labels.is_empty() { &labels } else { &template.labels };
                    let revision = revision
                        .as_deref()
                        .or(labels.get(REVISION_LABEL))
                        .map(|it| (REVISION_LABEL, it));
                    template.pod(&owner.kind, &namespace, written.iter().chain(revision).collect())
                },
            );
            owners.entry(namespace).or_default().insert(owner, record);
        }
        owners
    }
}

impl OwnerSpec {
    fn stateful_rules(&self, status: &OwnerStatus) -> StatefulRules {
        let is_updated =
            status.update_revision.is_some() && status.update_revision == status.current_revision;
        let held_back = match &self.update_strategy {
            _ if is_updated => 0,
            UpdateStrategy { rolling_update: Some(it), .. } => it.partition,
            // With no partition, it counts the pods that are left on the old revision.
            UpdateStrategy { r#type, .. } if r#type == "RollingUpdate" => {
                status.current_replicas.saturating_sub(1)
            }
            UpdateStrategy { .. } => 0,
        };
        let first_ordinal = self.ordinals.start;
        StatefulRules {
            first_ordinal,
            ordered: self.pod_management_policy != "Parallel",
            partition: first_ordinal.saturating_add(held_back),
        }
    }
}
