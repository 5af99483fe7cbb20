//! Workloads, Services and claims, for replacing a pod first and for the `drain` command.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::ObjectMeta;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    IfNoController, OwnerReference, owner_among, pod::ApiCondition, template::ApiTemplate,
};
use crate::model::{
    Deployment, DeploymentRef, ReplicaSet, Scale, Selector, text::one_line,
    written_selector::ApiSelector,
};

const DEFAULT_SURGE_PERCENT: usize = 25;

/// The three kinds have these fields in common.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Scaled {
    metadata: ScaledMetadata,
    spec: ScaledSpec,
    status: ScaledStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaledMetadata {
    name: Option<String>,
    uid: Option<String>,
    generation: Option<i64>,
    deletion_timestamp: Option<IgnoredAny>,
    owner_references: Option<Vec<OwnerReference>>,
}

#[derive(Deserialize)]
pub struct ApiReplicaSet(Scaled);

#[derive(Deserialize)]
pub struct ApiDeployment(Scaled);

/// A Deployment or a `StatefulSet`.
#[derive(Deserialize)]
pub struct ApiScalable(Scaled);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaledSpec {
    replicas: Option<usize>,
    min_ready_seconds: u64,
    selector: Option<ApiSelector>,
    strategy: Strategy,
    template: ApiTemplate,
    volume_claim_templates: Vec<NamedObject>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedObject {
    metadata: ScaledMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<IntOrString>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaledStatus {
    observed_generation: Option<i64>,
    ready_replicas: usize,
    conditions: Vec<ApiCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiService {
    metadata: ObjectMeta,
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    selector: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiClaim {
    spec: ApiClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiClaimSpec {
    access_modes: Vec<String>,
    volume_name: Option<String>,
}

impl Scaled {
    fn is_alive(&self, uid: &str) -> bool {
        self.metadata.deletion_timestamp.is_none() && self.metadata.uid.as_deref() == Some(uid)
    }

    fn failure(&self) -> Option<&ApiCondition> {
        self.status.conditions.iter().find(|it| it.r#type.as_deref() == Some("ReplicaFailure"))
    }

    fn replicas(&self) -> usize {
        self.spec.replicas.unwrap_or(1)
    }
}

impl ApiReplicaSet {
    /// Whether it is the one with this UID, and is not being deleted.
    pub fn is_alive(&self, uid: &str) -> bool {
        self.0.is_alive(uid)
    }

    /// Its controller, if that is a Deployment.
    pub fn deployment(&self) -> Option<DeploymentRef> {
        let references = self.0.metadata.owner_references.as_deref()?;
        owner_among(references, IfNoController::Nobody)?.deployment()
    }

    /// Its claims have yet to be looked at.
    pub fn model(&self) -> ReplicaSet {
        ReplicaSet {
            replicas: self.0.replicas(),
            failure: self.0.failure().and_then(|it| it.message.as_deref()).map(one_line),
            template: self.0.spec.template.model(),
            exclusive_claim: None,
        }
    }
}

impl ApiDeployment {
    pub fn is_being_deleted(&self) -> bool {
        self.0.metadata.deletion_timestamp.is_some()
    }

    pub fn selector(&self) -> Selector {
        self.0.spec.selector.clone().map(|it| it.0).unwrap_or_default()
    }

    pub fn model(&self) -> Deployment {
        let Scaled { metadata, spec, status } = &self.0;
        let share = |percent: usize| self.0.replicas().saturating_mul(percent).div_ceil(100);
        let max_surge = match &spec.strategy.rolling_update.max_surge {
            None => share(DEFAULT_SURGE_PERCENT),
            Some(IntOrString::Int(pods)) => usize::try_from(*pods).unwrap_or(0),
            Some(IntOrString::String(text)) => text.trim_end_matches('%').parse().map_or(0, share),
        };
        let text = |field: &Option<String>| field.as_deref().unwrap_or_default().into();
        Deployment {
            reference: DeploymentRef { name: text(&metadata.name), uid: text(&metadata.uid) },
            replicas: self.0.replicas(),
            min_ready: Duration::from_secs(spec.min_ready_seconds),
            max_surge: (spec.strategy.r#type != "Recreate").then_some(max_surge),
            is_failing: self.0.failure().is_some(),
            observed: status.observed_generation >= metadata.generation,
        }
    }
}

impl ApiScalable {
    /// `None` if it is being deleted.
    pub fn into_model(self) -> Option<Scale> {
        let (replicas, Scaled { metadata, spec, status }) = (self.0.replicas(), self.0);
        metadata.deletion_timestamp.is_none().then(|| Scale {
            replicas,
            ready_replicas: status.ready_replicas,
            selector: spec.selector.map(|it| it.0).unwrap_or_default(),
            template: spec.template.model(),
            claim_templates: spec
                .volume_claim_templates
                .into_iter()
                .filter_map(|it| it.metadata.name)
                .collect(),
        })
    }
}

impl ApiService {
    /// Its name and its selector.
    pub fn into_selector(self) -> (String, Selector) {
        let selector =
            Selector::of(self.spec.selector.iter().map(|(key, value)| (&**key, &**value)));
        (self.metadata.name.unwrap_or_default(), selector)
    }
}

impl ApiClaim {
    /// The `PersistentVolume` that it is bound to.
    pub fn into_volume(self) -> Option<String> {
        self.spec.volume_name
    }

    /// Whether pods on two nodes can mount it at once.
    pub fn is_shareable(&self) -> bool {
        let modes = &self.spec.access_modes;
        modes.iter().any(|it| it == "ReadWriteMany") || *modes == ["ReadOnlyMany"]
    }
}
