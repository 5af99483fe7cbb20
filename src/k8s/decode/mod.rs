//! Decodes the few fields in use, and skips the rest of each object.
//!
//! One odd object must not spoil the list or the watch that it came in, so any field may be
//! missing, and the fields that are read may hold anything.

mod budget;
mod namespace;
mod node;
mod ownership;
mod pod;
pub mod protobuf;
mod template;
mod volume;
mod workload;

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

pub use self::{
    budget::ApiBudget,
    namespace::ApiNamespace,
    node::{ApiNode, ApiTaint, LabelledNode},
    ownership::{IfNoController, OwnerReference, owner_among},
    pod::{ApiPod, ApiPodList, ApiPodStatus, ApiToleration, DELETION_REASON, Detail, SIGNATURE},
    template::NodeSelectorTerms,
    volume::{ApiVolume, ClaimSource},
    workload::{ApiClaim, ApiDeployment, ApiReplicaSet, ApiScalable, ApiService},
};
use crate::model::{ResourceVersion, Timestamp};

/// A field that is not trusted to have the right shape.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(untagged)]
enum Lenient<T> {
    /// Absent, or null.
    #[default]
    Missing,
    Good(T),
    Odd(IgnoredAny),
}

impl<T> Lenient<T> {
    fn good(&self) -> Option<&T> {
        match self {
            Self::Good(value) => Some(value),
            Self::Missing | Self::Odd(_) => None,
        }
    }
}

impl Lenient<Timestamp> {
    /// A timestamp that cannot be read could be any time, so it counts as the latest of all.
    fn timestamp(&self) -> Option<Timestamp> {
        match self {
            Self::Missing => None,
            Self::Good(timestamp) => Some(*timestamp),
            Self::Odd(_) => Some(Timestamp::MAX_UTC),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiMetadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    creation_timestamp: Lenient<Timestamp>,
    deletion_timestamp: Option<IgnoredAny>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<Annotations>,
    owner_references: Option<Vec<OwnerReference>>,
    managed_fields: Option<Vec<ManagedFields>>,
}

impl ApiMetadata {
    fn version(&self) -> Option<ResourceVersion> {
        ResourceVersion::parse(self.resource_version.as_deref()?)
    }

    /// The `managedFields` entries that own the part of the spec that `owns` picks out.
    fn owners(&self, owns: fn(&OwnedSpec) -> bool) -> impl Iterator<Item = &ManagedFields> {
        self.managed_fields.iter().flatten().filter(move |entry| {
            let spec = entry.fields_v1.as_ref().and_then(|fields| fields.spec.as_ref());
            spec.is_some_and(owns)
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
struct Annotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<IgnoredAny>,
    #[serde(rename = "taint-evictor/hold-until")]
    hold_until: Option<String>,
    #[serde(default, rename = "karpenter.sh/do-not-disrupt")]
    do_not_disrupt: Lenient<String>,
    #[serde(default, rename = "cluster-autoscaler.kubernetes.io/safe-to-evict")]
    safe_to_evict: Lenient<String>,
    #[serde(default, rename = "taint-evictor/pod-template-hash")]
    former_hash: Lenient<String>,
    #[serde(default, rename = "taint-evictor/detached-at")]
    detached_at: Lenient<String>,
    #[serde(default, rename = "taint-evictor/detached-until")]
    detached_until: Lenient<String>,
    #[serde(default, rename = "taint-evictor/available-before")]
    available_before: Lenient<String>,
    #[serde(default, rename = "taint-evictor/replace-timed-out-at")]
    replace_timed_out_at: Lenient<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    operation: Option<String>,
    time: Lenient<Timestamp>,
    fields_v1: Option<OwnedFields>,
}

#[derive(Clone, Debug, Deserialize)]
struct OwnedFields {
    #[serde(rename = "f:spec")]
    spec: Option<OwnedSpec>,
}

#[derive(Clone, Debug, Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:taints")]
    taints: Option<IgnoredAny>,
    #[serde(rename = "f:tolerations")]
    tolerations: Option<IgnoredAny>,
}

/// Whether the `fieldsV1` of an entry of `managedFields` has `spec.tolerations`.
pub fn owns_tolerations(fields_v1: &str) -> bool {
    // The fields are most of a pod's bytes, and a search is quicker than a parse.
    fields_v1.contains("f:tolerations")
        && serde_json::from_str::<OwnedFields>(fields_v1)
            .is_ok_and(|owned| owned.spec.is_some_and(|spec| spec.tolerations.is_some()))
}

#[cfg(test)]
mod tests;
