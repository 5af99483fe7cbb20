//! `ReplicaSet`s, Deployments, Services and claims, for replacing a pod first.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::ObjectMeta;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    ApiToleration, ApiVolume, ClaimSource, IfNoController, OwnerReference, owner_among,
    pod::ApiCondition,
};
use crate::model::{
    Deployment, Detachment, HASH_LABEL, ReplicaSet, Selector, Test, text::one_line,
    written_selector::ApiSelector,
};

const DEFAULT_SURGE_PERCENT: usize = 25;

/// The two kinds have these fields in common.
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
    uid: Option<String>,
    generation: Option<i64>,
    deletion_timestamp: Option<IgnoredAny>,
    annotations: Option<BTreeMap<String, String>>,
    owner_references: Option<Vec<OwnerReference>>,
}

#[derive(Deserialize)]
pub struct ApiReplicaSet(Scaled);

#[derive(Deserialize)]
pub struct ApiDeployment(Scaled);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaledSpec {
    replicas: Option<usize>,
    min_ready_seconds: u64,
    selector: Option<ApiSelector>,
    strategy: Strategy,
    template: ScaledTemplate,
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
#[serde(default)]
struct ScaledTemplate {
    spec: TemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TemplateSpec {
    node_name: String,
    tolerations: Vec<ApiToleration>,
    volumes: Vec<ApiVolume<ClaimSource>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaledStatus {
    observed_generation: Option<i64>,
    replicas: usize,
    updated_replicas: usize,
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
}

impl Scaled {
    fn is_alive(&self, uid: &str) -> bool {
        self.metadata.deletion_timestamp.is_none() && self.metadata.uid.as_deref() == Some(uid)
    }

    fn replicas(&self) -> usize {
        self.spec.replicas.unwrap_or(1)
    }

    fn revision(&self) -> Option<String> {
        self.metadata.annotations.as_ref()?.get("deployment.kubernetes.io/revision").cloned()
    }
}

impl ApiReplicaSet {
    /// Whether it is the one with this UID, and is not being deleted.
    pub fn is_alive(&self, uid: &str) -> bool {
        self.0.is_alive(uid)
    }

    /// The name and the UID of its controller, if that is a Deployment.
    pub fn deployment(&self) -> Option<(&str, &str)> {
        let references = self.0.metadata.owner_references.as_deref()?;
        let OwnerReference { api_version, kind, name, uid, .. } =
            owner_among(references, IfNoController::Nobody)?;
        let is_deployment =
            kind.as_deref()? == "Deployment" && api_version.as_deref()?.starts_with("apps/");
        is_deployment
            .then(|| (name.as_deref().unwrap_or_default(), uid.as_deref().unwrap_or_default()))
    }

    /// Its selector, widened to its detached pods. `None` if the hash is not what it selects by.
    pub fn selector(&self) -> Option<Selector> {
        let mut selector = self.0.spec.selector.clone()?.0;
        match &mut selector.0.iter_mut().find(|it| it.key == HASH_LABEL)?.test {
            Test::In(values) => values.insert(Detachment::MARKER.to_owned()),
            _ => return None,
        };
        Some(selector)
    }

    pub fn model(&self) -> ReplicaSet {
        let Scaled { spec, status, .. } = &self.0;
        let TemplateSpec { node_name, tolerations, volumes } = &spec.template.spec;
        let mut conditions = status.conditions.iter();
        let failure = conditions.find(|it| it.r#type.as_deref() == Some("ReplicaFailure"));
        let claims = volumes.iter().filter_map(|it| it.persistent_volume_claim.as_ref());
        let disk = volumes.iter().find(|it| it.attaches_disk());
        ReplicaSet {
            replicas: self.0.replicas(),
            revision: self.0.revision(),
            min_ready: Duration::from_secs(spec.min_ready_seconds),
            failure: failure.and_then(|it| it.message.as_deref()).map(one_line),
            tolerations: tolerations.iter().cloned().map(Into::into).collect(),
            node_name: node_name.clone(),
            claims: claims.map(|it| it.claim_name.clone()).collect(),
            disk: disk.map(|it| it.name.clone()),
        }
    }
}

impl ApiDeployment {
    pub fn is_alive(&self, uid: &str) -> bool {
        self.0.is_alive(uid)
    }

    pub fn model(&self) -> Deployment {
        let Scaled { metadata, spec, status } = &self.0;
        let share = |percent: usize| self.0.replicas().saturating_mul(percent).div_ceil(100);
        let max_surge = match &spec.strategy.rolling_update.max_surge {
            None => share(DEFAULT_SURGE_PERCENT),
            Some(IntOrString::Int(pods)) => usize::try_from(*pods).unwrap_or(0),
            Some(IntOrString::String(text)) => text.trim_end_matches('%').parse().map_or(0, share),
        };
        Deployment {
            replicas: self.0.replicas(),
            revision: self.0.revision(),
            max_surge: (spec.strategy.r#type != "Recreate").then_some(max_surge),
            observed: status.observed_generation >= metadata.generation,
            has_old_pods: status.replicas > status.updated_replicas,
        }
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
    /// Whether pods on two nodes can mount it at once.
    pub fn is_shareable(&self) -> bool {
        let modes = &self.spec.access_modes;
        modes.iter().any(|it| it == "ReadWriteMany") || *modes == ["ReadOnlyMany"]
    }
}
