//! Pods in Kubernetes' protobuf encoding, which costs the API server a fraction of what JSON does.
//!
//! Only the fields in use are declared, by their numbers in `k8s.io/api`, which never change. They
//! become the same types that JSON is decoded into. Text is taken as bytes: it need not be UTF-8.

use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta;
use kube::core::{
    Status,
    response::{StatusCause, StatusDetails},
};
use prost::Message;
use serde::de::IgnoredAny;

use super::{
    Annotations, ApiMetadata, ApiPod, ApiPodList, ApiToleration, ApiVolume, Lenient, ManagedFields,
    OwnerReference, pod,
};
use crate::model::{Detachment, OptOut, Timestamp};

/// Begins every object.
const MAGIC: &[u8] = b"k8s\0";

/// Why some bytes are not the object that was expected.
#[derive(Debug, thiserror::Error)]
pub enum Undecodable {
    #[error("it lacks the prefix of Kubernetes' protobuf")]
    Prefix,
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
}

/// Declares messages, each field with its `prost` type and its number.
macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = [$($how:ident),+] $tag:literal,)+ })+) => {$(
        #[derive(Clone, PartialEq, Message)]
        struct $name { $(#[prost($($how),+, tag = $tag)] $field: $type,)+ }
    )+};
}

/// A message of which it only matters that it is there.
#[derive(Clone, PartialEq, Message)]
struct LeanPresent {}

messages! {
    LeanEnvelope { raw: Bytes = [bytes] 2, }
    LeanRaw { raw: Bytes = [bytes] 1, }
    LeanEvent { kind: String = [string] 1, object: Option<LeanRaw> = [message] 2, }
    LeanTime { seconds: Option<i64> = [int64, optional] 1, }
    LeanPair { key: Bytes = [bytes] 1, value: Bytes = [bytes] 2, }
    LeanPodList { metadata: Option<LeanListMeta> = [message] 1, items: Vec<LeanPod> = [message, repeated] 2, }
    LeanListMeta { resource_version: Bytes = [bytes] 2, next: String = [string] 3, }
    LeanPod {
        metadata: Option<LeanObjectMeta> = [message] 1,
        spec: Option<LeanPodSpec> = [message] 2,
        status: Option<LeanPodStatus> = [message] 3,
    }
    LeanObjectMeta {
        name: Bytes = [bytes] 1,
        namespace: Bytes = [bytes] 3,
        uid: Bytes = [bytes] 5,
        resource_version: Bytes = [bytes] 6,
        creation_timestamp: Option<LeanTime> = [message] 8,
        deletion_timestamp: Option<LeanTime> = [message] 9,
        labels: Vec<LeanPair> = [message, repeated] 11,
        annotations: Vec<LeanPair> = [message, repeated] 12,
        owner_references: Vec<LeanOwner> = [message, repeated] 13,
        managed_fields: Vec<LeanManager> = [message, repeated] 17,
    }
    LeanOwner {
        kind: Bytes = [bytes] 1,
        name: Bytes = [bytes] 3,
        uid: Bytes = [bytes] 4,
        api_version: Bytes = [bytes] 5,
        controller: Option<bool> = [bool, optional] 6,
    }
    LeanManager {
        operation: Bytes = [bytes] 2,
        time: Option<LeanTime> = [message] 4,
        fields_json: Option<LeanRaw> = [message] 7,
    }
    LeanVolume { source: Option<LeanVolumeSource> = [message] 2, }
    LeanVolumeSource {
        persistent_volume_claim: Option<LeanPresent> = [message, optional] 10,
        ephemeral: Option<LeanPresent> = [message, optional] 29,
    }
    LeanPodSpec {
        volumes: Vec<LeanVolume> = [message, repeated] 1,
        termination_grace_period_seconds: Option<i64> = [int64, optional] 4,
        node_name: Bytes = [bytes] 10,
        tolerations: Vec<LeanToleration> = [message, repeated] 22,
    }
    LeanToleration {
        key: Bytes = [bytes] 1,
        operator: Bytes = [bytes] 2,
        value: Bytes = [bytes] 3,
        effect: Bytes = [bytes] 4,
        seconds: Option<i64> = [int64, optional] 5,
    }
    LeanPodStatus { phase: Bytes = [bytes] 1, conditions: Vec<LeanCondition> = [message, repeated] 2, }
    LeanCondition {
        kind: Bytes = [bytes] 1,
        status: Bytes = [bytes] 2,
        last_transition_time: Option<LeanTime> = [message] 4,
        reason: Bytes = [bytes] 5,
        message: Bytes = [bytes] 6,
    }
    LeanFailure {
        metadata: Option<LeanListMeta> = [message] 1,
        message: String = [string] 3,
        reason: String = [string] 4,
        details: Option<LeanDetails> = [message] 5,
        code: u32 = [uint32] 6,
    }
    LeanDetails {
        name: String = [string] 1,
        kind: String = [string] 3,
        causes: Vec<LeanCause> = [message, repeated] 4,
        retry_after_seconds: u32 = [uint32] 5,
    }
    LeanCause { reason: String = [string] 1, message: String = [string] 2, field: String = [string] 3, }
}

/// A list of any kind, whose items are still encoded.
#[derive(Message)]
struct EncodedList {
    #[prost(message, tag = 1)]
    metadata: Option<LeanListMeta>,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    items: Vec<Bytes>,
}

/// Whether `body` is in this encoding.
pub fn is_object(body: &[u8]) -> bool {
    body.starts_with(MAGIC)
}

/// The type of a watch event, and its object, which is still encoded.
pub fn event(frame: Bytes) -> Result<(String, Bytes), Undecodable> {
    let LeanEvent { kind, object } = LeanEvent::decode(frame)?;
    Ok((kind, object.unwrap_or_default().raw))
}

pub fn pod(body: &Bytes) -> Result<ApiPod, Undecodable> {
    Ok(open::<LeanPod>(body)?.into_api())
}

/// A pod as it stands in a list, with no envelope.
pub fn item(bytes: &Bytes) -> Result<ApiPod, Undecodable> {
    Ok(LeanPod::decode(bytes.clone())?.into_api())
}

pub fn pod_list(body: &Bytes) -> Result<ApiPodList, Undecodable> {
    let LeanPodList { metadata, items } = open(body)?;
    let resource_version = metadata.and_then(|it| text(&it.resource_version));
    Ok(ApiPodList {
        metadata: ApiMetadata { resource_version, ..ApiMetadata::default() },
        items: Some(items.into_iter().map(LeanPod::into_api).collect()),
    })
}

/// The items of one page of a list, and the token for the next, which is empty after the last.
pub fn page(body: &Bytes) -> Result<(Vec<Bytes>, String), Undecodable> {
    let EncodedList { metadata, items } = open(body)?;
    Ok((items, metadata.unwrap_or_default().next))
}

pub fn status(body: &Bytes) -> Result<Status, Undecodable> {
    let LeanFailure { metadata, message, reason, details, code } = open(body)?;
    let cause = |LeanCause { reason, message, field }| StatusCause { reason, message, field };
    let details = details.map(|it| StatusDetails {
        name: it.name,
        group: String::new(),
        kind: it.kind,
        uid: String::new(),
        causes: it.causes.into_iter().map(cause).collect(),
        retry_after_seconds: it.retry_after_seconds,
    });
    let metadata =
        metadata.map(|it| meta::v1::ListMeta { continue_: Some(it.next), ..Default::default() });
    let code = code.try_into().unwrap_or(0);
    Ok(Status { code, message, reason, metadata, details, ..Status::default() })
}

fn open<T: Message + Default>(body: &Bytes) -> Result<T, Undecodable> {
    let envelope = body.strip_prefix(MAGIC).ok_or(Undecodable::Prefix)?;
    Ok(T::decode(LeanEnvelope::decode(body.slice_ref(envelope))?.raw)?)
}

/// The encoding writes an absent string as an empty one.
fn text(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
}

fn timestamp(time: Option<LeanTime>) -> Lenient<Timestamp> {
    match time.and_then(|it| it.seconds).map(Timestamp::from_timestamp_secs) {
        None => Lenient::Missing,
        Some(Some(timestamp)) => Lenient::Good(timestamp),
        Some(None) => Lenient::Odd(IgnoredAny),
    }
}

impl LeanPod {
    fn into_api(self) -> ApiPod {
        let toleration = |it: LeanToleration| ApiToleration {
            key: text(&it.key),
            operator: text(&it.operator),
            value: text(&it.value),
            effect: text(&it.effect),
            toleration_seconds: it.seconds,
        };
        let condition = |it: LeanCondition| pod::ApiCondition {
            r#type: text(&it.kind),
            status: text(&it.status),
            reason: text(&it.reason),
            message: text(&it.message),
            last_transition_time: timestamp(it.last_transition_time),
        };
        let volume = |it: LeanVolumeSource| ApiVolume {
            persistent_volume_claim: it.persistent_volume_claim.map(|_| IgnoredAny),
            ephemeral: it.ephemeral.map(|_| IgnoredAny),
            ..ApiVolume::default()
        };
        ApiPod {
            metadata: self.metadata.map(LeanObjectMeta::into_api),
            spec: self.spec.map(|it| pod::ApiPodSpec {
                node_name: text(&it.node_name),
                tolerations: Lenient::Good(it.tolerations.into_iter().map(toleration).collect()),
                termination_grace_period_seconds: it
                    .termination_grace_period_seconds
                    .map_or(Lenient::Missing, Lenient::Good),
                volumes: Some(
                    it.volumes.into_iter().filter_map(|it| it.source).map(volume).collect(),
                ),
            }),
            status: self.status.map(|it| pod::ApiPodStatus {
                phase: text(&it.phase),
                conditions: Some(it.conditions.into_iter().map(condition).collect()),
            }),
        }
    }
}

impl LeanObjectMeta {
    fn into_api(self) -> ApiMetadata {
        let label = |it: &LeanPair| Some((text(&it.key)?, text(&it.value).unwrap_or_default()));
        let annotation = |key: &str| self.annotations.iter().find(|it| it.key == key);
        let value = |key: &str| {
            annotation(key).and_then(|it| text(&it.value)).map_or(Lenient::Missing, Lenient::Good)
        };
        let owner = |it: &LeanOwner| OwnerReference {
            // Only a Deployment's is read, and only a detached pod has one.
            api_version: (it.kind == "Deployment").then(|| text(&it.api_version)).flatten(),
            kind: text(&it.kind),
            name: text(&it.name),
            uid: text(&it.uid),
            controller: it.controller,
        };
        let manager = |it: LeanManager| ManagedFields {
            operation: text(&it.operation),
            time: timestamp(it.time),
            fields_v1: it.fields_json.and_then(|json| serde_json::from_slice(&json.raw).ok()),
        };
        ApiMetadata {
            name: text(&self.name),
            namespace: text(&self.namespace),
            uid: text(&self.uid),
            resource_version: text(&self.resource_version),
            creation_timestamp: timestamp(self.creation_timestamp),
            deletion_timestamp: self.deletion_timestamp.map(|_| IgnoredAny),
            labels: Some(self.labels.iter().filter_map(label).collect()),
            annotations: Some(Annotations {
                mirror: annotation("kubernetes.io/config.mirror").map(|_| IgnoredAny),
                hold_until: None,
                do_not_disrupt: value(OptOut::DoNotDisrupt.key()),
                safe_to_evict: value(OptOut::NotSafeToEvict.key()),
                former_hash: value(Detachment::HASH_ANNOTATION),
                detached_at: value(Detachment::TIME_ANNOTATION),
                detached_until: value(Detachment::UNTIL_ANNOTATION),
                available_before: value(Detachment::AVAILABLE_ANNOTATION),
                replace_timed_out_at: value(Detachment::TIMED_OUT_ANNOTATION),
            }),
            owner_references: Some(self.owner_references.iter().map(owner).collect()),
            managed_fields: Some(self.managed_fields.into_iter().map(manager).collect()),
        }
    }
}
