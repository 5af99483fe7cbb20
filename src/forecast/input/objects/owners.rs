//! Gathers the objects that own pods.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use super::template::template_at;
use crate::{
    forecast::{
        admission::{AdmissionRules, template::PodTemplate},
        input::fields::{Metadata, field, is_built_in},
        owner::{
            Owner, OwnerKind, OwnerRecord, REVISION_LABEL,
            job::JobRules,
            stateful_set::{OwnerSpec, OwnerStatus},
        },
        pod_spec::PodSpec,
    },
    k8s::decode::{IfNoController, OwnerReference, owner_among},
    model::{HASH_LABEL, Labels},
};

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

/// Whose the object with these references is.
pub fn owner_of(references: &[OwnerReference]) -> Option<Owner> {
    let OwnerReference { api_version, kind, name, .. } =
        owner_among(references, IfNoController::FirstOwner)?;
    let kind = kind.as_deref().unwrap_or_default();
    let kind = if is_built_in(api_version.as_deref().unwrap_or_default()) {
        OwnerKind::built_in(kind)
    } else {
        OwnerKind::Other(kind.to_owned())
    };
    Some(Owner { kind, name: name.clone().unwrap_or_default() })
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
        let template = makes_pods.then(|| template_at(object, "spec.template.")).transpose()?;
        let record = OwnerRecord {
            parent: owner_of(&field::<Ownership>(object, "metadata")?.owner_references),
            is_terminating: metadata.is_terminating(),
            replicas: spec.replicas,
            template: None,
            stateful: spec.stateful_rules(&status),
            job: if kind == OwnerKind::Job {
                JobRules::of(field(object, "spec")?, &field(object, "status")?)
            } else {
                JobRules::default()
            },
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
