//! The fields of a pod that a forecast reads, from protobuf into the shape that they have in JSON.
//!
//! A field of a pod that the forecast decodes has to be declared here too, by its number in
//! `k8s.io/api`. The test below names any that is not.
#![expect(clippy::struct_field_names, reason = "they are the names in JSON")]

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::{DecodeError, Message};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::{k8s::decode::owns_tolerations, model::Timestamp};

/// Declares messages whose fields serialize under their names in JSON, unless they are empty.
macro_rules! messages {
    ($($name:ident { $($(#[$serde:meta])? $field:ident: $type:ty = [$($how:meta),+] $tag:literal,)+ })+) => {$(
        #[derive(Clone, PartialEq, Message, Serialize)]
        #[cfg_attr(test, derive(serde::Deserialize))]
        #[serde(rename_all = "camelCase")]
        struct $name { $(
            $(#[$serde])? #[serde(skip_serializing_if = "is_empty")] #[prost($($how),+, tag = $tag)] $field: $type,
        )+ }
    )+};
}

#[derive(Clone, PartialEq, Message, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
struct ProtoPresent {}

#[derive(Clone, PartialEq, Message, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
#[serde(transparent)]
struct ProtoQuantity {
    #[prost(string, tag = 1)]
    text: String,
}

#[derive(Clone, PartialEq, Message)]
#[cfg_attr(test, derive(serde::Deserialize))]
struct ProtoTime {
    #[prost(int64, optional, tag = 1)]
    seconds: Option<i64>,
}

/// It holds JSON.
#[derive(Clone, PartialEq, Message)]
#[cfg_attr(test, derive(serde::Deserialize))]
struct ProtoFieldsV1 {
    #[prost(bytes = "bytes", tag = 1)]
    #[cfg_attr(test, serde(skip))]
    raw: Bytes,
}

messages! {
    ProtoIdentified { metadata: Option<ProtoKey> = [message] 1, }
    ProtoKey { name: String = [string] 1, namespace: String = [string] 3, }
    ProtoPod {
        metadata: Option<ProtoObjectMeta> = [message] 1,
        spec: Option<ProtoPodSpec> = [message] 2,
        status: Option<ProtoPodStatus> = [message] 3,
    }
    ProtoObjectMeta {
        name: String = [string] 1,
        namespace: String = [string] 3,
        creation_timestamp: Option<ProtoTime> = [message] 8,
        deletion_timestamp: Option<ProtoTime> = [message] 9,
        labels: BTreeMap<String, String> = [btree_map = "string, string"] 11,
        annotations: BTreeMap<String, String> = [btree_map = "string, string"] 12,
        owner_references: Vec<ProtoOwner> = [message, repeated] 13,
        managed_fields: Vec<ProtoManager> = [message, repeated] 17,
    }
    ProtoOwner {
        kind: String = [string] 1,
        name: String = [string] 3,
        uid: String = [string] 4,
        api_version: String = [string] 5,
        controller: bool = [bool] 6,
    }
    ProtoManager {
        time: Option<ProtoTime> = [message] 4,
        fields_v1: Option<ProtoFieldsV1> = [message] 7,
    }
    ProtoPodSpec {
        volumes: Vec<ProtoVolume> = [message, repeated] 1,
        containers: Vec<ProtoContainer> = [message, repeated] 2,
        termination_grace_period_seconds: Option<i64> = [int64, optional] 4,
        active_deadline_seconds: Option<i64> = [int64, optional] 5,
        node_selector: BTreeMap<String, String> = [btree_map = "string, string"] 7,
        node_name: String = [string] 10,
        host_network: bool = [bool] 11,
        affinity: Option<ProtoAffinity> = [message] 18,
        scheduler_name: String = [string] 19,
        init_containers: Vec<ProtoContainer> = [message, repeated] 20,
        tolerations: Vec<ProtoToleration> = [message, repeated] 22,
        priority_class_name: String = [string] 24,
        priority: Option<i32> = [int32, optional] 25,
        runtime_class_name: String = [string] 29,
        preemption_policy: String = [string] 31,
        overhead: BTreeMap<String, ProtoQuantity> = [btree_map = "string, message"] 32,
        topology_spread_constraints: Vec<ProtoSpread> = [message, repeated] 33,
        host_users: Option<bool> = [bool, optional] 37,
        scheduling_gates: Vec<ProtoNamed> = [message, repeated] 38,
        resource_claims: Vec<ProtoNamed> = [message, repeated] 39,
        resources: Option<ProtoResources> = [message] 40,
        workload_ref: Option<ProtoPresent> = [message] 42,
        scheduling_group: Option<ProtoPresent> = [message] 43,
    }
    ProtoNamed { name: String = [string] 1, }
    ProtoToleration {
        key: String = [string] 1,
        operator: String = [string] 2,
        value: String = [string] 3,
        effect: String = [string] 4,
        toleration_seconds: Option<i64> = [int64, optional] 5,
    }
    ProtoContainer {
        name: String = [string] 1,
        ports: Vec<ProtoPort> = [message, repeated] 6,
        resources: Option<ProtoResources> = [message] 8,
        restart_policy: String = [string] 24,
        restart_policy_rules: Vec<ProtoRestartRule> = [message, repeated] 25,
    }
    ProtoRestartRule { action: String = [string] 1, }
    ProtoPort {
        host_port: i32 = [int32] 2,
        container_port: i32 = [int32] 3,
        protocol: String = [string] 4,
        #[serde(rename = "hostIP")]
        host_ip: String = [string] 5,
    }
    ProtoResources {
        limits: BTreeMap<String, ProtoQuantity> = [btree_map = "string, message"] 1,
        requests: BTreeMap<String, ProtoQuantity> = [btree_map = "string, message"] 2,
    }
    ProtoVolume {
        name: String = [string] 1,
        #[serde(flatten)]
        source: Option<ProtoVolumeSource> = [message] 2,
    }
    ProtoVolumeSource {
        gce_persistent_disk: Option<ProtoPresent> = [message] 3,
        aws_elastic_block_store: Option<ProtoPresent> = [message] 4,
        iscsi: Option<ProtoPresent> = [message] 8,
        persistent_volume_claim: Option<ProtoClaimSource> = [message] 10,
        rbd: Option<ProtoPresent> = [message] 11,
        cinder: Option<ProtoPresent> = [message] 13,
        vsphere_volume: Option<ProtoPresent> = [message] 20,
        azure_disk: Option<ProtoPresent> = [message] 22,
        portworx_volume: Option<ProtoPresent> = [message] 24,
        ephemeral: Option<ProtoEphemeral> = [message] 29,
    }
    ProtoClaimSource { claim_name: String = [string] 1, }
    ProtoEphemeral { volume_claim_template: Option<ProtoClaimTemplate> = [message] 1, }
    ProtoClaimTemplate { metadata: Option<ProtoObjectMeta> = [message] 1, spec: Option<ProtoClaimSpec> = [message] 2, }
    ProtoClaimSpec {
        access_modes: Vec<String> = [string, repeated] 1,
        resources: Option<ProtoResources> = [message] 2,
        volume_name: String = [string] 3,
        selector: Option<ProtoSelector> = [message] 4,
        storage_class_name: Option<String> = [string, optional] 5,
        volume_mode: String = [string] 6,
        volume_attributes_class_name: String = [string] 9,
    }
    ProtoSelector {
        match_labels: BTreeMap<String, String> = [btree_map = "string, string"] 1,
        match_expressions: Vec<ProtoRequirement> = [message, repeated] 2,
    }
    ProtoRequirement {
        key: String = [string] 1,
        operator: String = [string] 2,
        values: Vec<String> = [string, repeated] 3,
    }
    ProtoAffinity {
        node_affinity: Option<ProtoNodeAffinity> = [message] 1,
        pod_affinity: Option<ProtoPodAffinity> = [message] 2,
        pod_anti_affinity: Option<ProtoPodAffinity> = [message] 3,
    }
    ProtoNodeAffinity {
        required_during_scheduling_ignored_during_execution: Option<ProtoNodeTerms> = [message] 1,
        preferred_during_scheduling_ignored_during_execution: Vec<ProtoNodePreference> = [message, repeated] 2,
    }
    ProtoNodeTerms { node_selector_terms: Vec<ProtoNodeTerm> = [message, repeated] 1, }
    ProtoNodePreference { weight: i32 = [int32] 1, preference: Option<ProtoNodeTerm> = [message] 2, }
    ProtoNodeTerm {
        match_expressions: Vec<ProtoRequirement> = [message, repeated] 1,
        match_fields: Vec<ProtoRequirement> = [message, repeated] 2,
    }
    ProtoPodAffinity {
        required_during_scheduling_ignored_during_execution: Vec<ProtoPodTerm> = [message, repeated] 1,
        preferred_during_scheduling_ignored_during_execution: Vec<ProtoPodPreference> = [message, repeated] 2,
    }
    ProtoPodPreference { weight: i32 = [int32] 1, pod_affinity_term: Option<ProtoPodTerm> = [message] 2, }
    ProtoPodTerm {
        label_selector: Option<ProtoSelector> = [message] 1,
        namespaces: Vec<String> = [string, repeated] 2,
        topology_key: String = [string] 3,
        namespace_selector: Option<ProtoSelector> = [message] 4,
        match_label_keys: Vec<String> = [string, repeated] 5,
        mismatch_label_keys: Vec<String> = [string, repeated] 6,
    }
    ProtoSpread {
        max_skew: i32 = [int32] 1,
        topology_key: String = [string] 2,
        when_unsatisfiable: String = [string] 3,
        label_selector: Option<ProtoSelector> = [message] 4,
        min_domains: i32 = [int32] 5,
        node_affinity_policy: String = [string] 6,
        node_taints_policy: String = [string] 7,
        match_label_keys: Vec<String> = [string, repeated] 8,
    }
    ProtoPodStatus {
        phase: String = [string] 1,
        conditions: Vec<ProtoCondition> = [message, repeated] 2,
        container_statuses: Vec<ProtoContainerStatus> = [message, repeated] 8,
        init_container_statuses: Vec<ProtoContainerStatus> = [message, repeated] 10,
        nominated_node_name: String = [string] 11,
        resize: String = [string] 14,
    }
    ProtoCondition {
        #[serde(rename = "type")]
        kind: String = [string] 1,
        status: String = [string] 2,
        last_transition_time: Option<ProtoTime> = [message] 4,
        reason: String = [string] 5,
    }
    ProtoContainerStatus {
        name: String = [string] 1,
        allocated_resources: BTreeMap<String, ProtoQuantity> = [btree_map = "string, message"] 10,
        resources: Option<ProtoResources> = [message] 11,
    }
}

pub fn pod(item: &Bytes) -> Result<Value, DecodeError> {
    Ok(json!(ProtoPod::decode(item.clone())?.pruned()))
}

/// An item's namespace and name.
pub fn key(item: &[u8]) -> Result<(String, String), DecodeError> {
    let ProtoKey { name, namespace } = ProtoIdentified::decode(item)?.metadata.unwrap_or_default();
    Ok((namespace, name))
}

fn is_empty<T: Default + PartialEq>(field: &T) -> bool {
    *field == T::default()
}

impl ProtoPod {
    /// Without the entries of lists that no forecast looks at. That also makes replicas equal, whose
    /// service account volumes have random names.
    fn pruned(mut self) -> Self {
        if let Some(metadata) = &mut self.metadata {
            metadata.managed_fields.retain(ProtoManager::owns_tolerations);
        }
        if let Some(spec) = &mut self.spec {
            spec.volumes.retain(|it| !it.source.as_ref().is_none_or(is_empty));
            for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
                container.ports.retain(|it| it.host_port != 0 || spec.host_network);
            }
        }
        if let Some(status) = &mut self.status {
            status.conditions.retain(|it| {
                !matches!(
                    &*it.kind,
                    "ContainersReady" | "Initialized" | "PodReadyToStartContainers"
                )
            });
        }
        self
    }
}

impl ProtoManager {
    fn owns_tolerations(&self) -> bool {
        let text = self.fields_v1.as_ref().and_then(|it| str::from_utf8(&it.raw).ok());
        text.is_some_and(owns_tolerations)
    }
}

/// Only the managers that own the tolerations are kept, and nothing else of their fields is read.
impl Serialize for ProtoFieldsV1 {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        json!({"f:spec": {"f:tolerations": {}}}).serialize(out)
    }
}

impl Serialize for ProtoTime {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.seconds
            .map(|it| Timestamp::from_timestamp_secs(it).unwrap_or(Timestamp::MAX_UTC))
            .serialize(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forecast::input::fields_read;

    /// These reach the decoding with all that it reads inside them.
    const PASSED_WHOLE: [&str; 2] = ["metadata.annotations.", "metadata.managedFields.fieldsV1."];

    /// The types that decode a pod have these for other uses.
    const NOT_NEEDED: [&str; 5] = [
        // Only a manifest can lack a name.
        "metadata.generateName",
        // It helps to date a node's taints.
        "metadata.managedFields.operation",
        // A plan gives its pods their versions and UIDs.
        "metadata.resourceVersion",
        "metadata.uid",
        // By this `compare` tells which controller removed a pod.
        "status.conditions.message",
    ];

    #[test]
    fn every_field_of_a_pod_that_is_read_from_a_file_is_read_live() {
        let mut declared = fields_read::of_type::<ProtoPod>("");
        // `ProtoVolume` flattens its source, which hides the fields of both.
        declared.insert("spec.volumes.name".to_owned());
        declared.extend(fields_read::of_type::<ProtoVolumeSource>("spec.volumes"));

        let decoded = fields_read::of_kind("Pod");
        assert!(decoded.contains(
            "spec.volumes.ephemeral.volumeClaimTemplate.spec.selector.matchExpressions.key"
        ));
        let undeclared: Vec<&String> = decoded
            .difference(&declared)
            .filter(|path| !PASSED_WHOLE.iter().any(|whole| path.starts_with(whole)))
            .collect();
        assert_eq!(undeclared, NOT_NEEDED, "declare the new field in `messages!`");
    }
}
