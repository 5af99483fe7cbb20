//! The fields of a pod that a forecast reads, from protobuf into the shape that they have in JSON.
//!
//! A field that `objects` reads has to be declared here too. The tests hold a live forecast against
//! one from a file.
#![expect(clippy::struct_field_names, reason = "they are the names in JSON")]

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{ListMeta, Raw, Time, Undecodable, open};
use crate::{k8s::decode::OwnedFields, model::Timestamp};

/// Declares messages whose fields serialize under their names in JSON, unless they are empty.
macro_rules! messages {
    ($($name:ident { $($(#[$serde:meta])? $field:ident: $type:ty = [$($how:meta),+] $tag:literal,)+ })+) => {$(
        #[derive(Clone, PartialEq, Message, Serialize)]
        #[serde(rename_all = "camelCase")]
        struct $name { $(
            $(#[$serde])? #[serde(skip_serializing_if = "is_empty")] #[prost($($how),+, tag = $tag)] $field: $type,
        )+ }
    )+};
}

#[derive(Clone, PartialEq, Message, Serialize)]
struct Present {}

#[derive(Clone, PartialEq, Message, Serialize)]
#[serde(transparent)]
struct Quantity {
    #[prost(string, tag = 1)]
    text: String,
}

#[derive(Message)]
struct List {
    #[prost(message, tag = 1)]
    metadata: Option<ListMeta>,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    items: Vec<Bytes>,
}

messages! {
    Identified { metadata: Option<Key> = [message] 1, }
    Key { name: String = [string] 1, namespace: String = [string] 3, }
    Pod {
        metadata: Option<ObjectMeta> = [message] 1,
        spec: Option<PodSpec> = [message] 2,
        status: Option<PodStatus> = [message] 3,
    }
    ObjectMeta {
        name: String = [string] 1,
        namespace: String = [string] 3,
        creation_timestamp: Option<Time> = [message] 8,
        deletion_timestamp: Option<Time> = [message] 9,
        labels: BTreeMap<String, String> = [btree_map = "string, string"] 11,
        annotations: BTreeMap<String, String> = [btree_map = "string, string"] 12,
        owner_references: Vec<Owner> = [message, repeated] 13,
        managed_fields: Vec<Manager> = [message, repeated] 17,
    }
    Owner {
        kind: String = [string] 1,
        name: String = [string] 3,
        uid: String = [string] 4,
        api_version: String = [string] 5,
        controller: bool = [bool] 6,
    }
    Manager {
        time: Option<Time> = [message] 4,
        #[serde(serialize_with = "as_owner_of_tolerations")]
        fields_v1: Option<Raw> = [message] 7,
    }
    PodSpec {
        volumes: Vec<Volume> = [message, repeated] 1,
        containers: Vec<Container> = [message, repeated] 2,
        termination_grace_period_seconds: Option<i64> = [int64, optional] 4,
        active_deadline_seconds: Option<i64> = [int64, optional] 5,
        node_selector: BTreeMap<String, String> = [btree_map = "string, string"] 7,
        node_name: String = [string] 10,
        host_network: bool = [bool] 11,
        affinity: Option<Affinity> = [message] 18,
        scheduler_name: String = [string] 19,
        init_containers: Vec<Container> = [message, repeated] 20,
        tolerations: Vec<Toleration> = [message, repeated] 22,
        priority_class_name: String = [string] 24,
        priority: Option<i32> = [int32, optional] 25,
        runtime_class_name: String = [string] 29,
        preemption_policy: String = [string] 31,
        overhead: BTreeMap<String, Quantity> = [btree_map = "string, message"] 32,
        topology_spread_constraints: Vec<Spread> = [message, repeated] 33,
        host_users: Option<bool> = [bool, optional] 37,
        scheduling_gates: Vec<Named> = [message, repeated] 38,
        resource_claims: Vec<Named> = [message, repeated] 39,
        resources: Option<Resources> = [message] 40,
        workload_ref: Option<Present> = [message] 42,
        scheduling_group: Option<Present> = [message] 43,
    }
    Named { name: String = [string] 1, }
    Toleration {
        key: String = [string] 1,
        operator: String = [string] 2,
        value: String = [string] 3,
        effect: String = [string] 4,
        toleration_seconds: Option<i64> = [int64, optional] 5,
    }
    Container {
        name: String = [string] 1,
        ports: Vec<Port> = [message, repeated] 6,
        resources: Option<Resources> = [message] 8,
        restart_policy: String = [string] 24,
        restart_policy_rules: Vec<RestartRule> = [message, repeated] 25,
    }
    RestartRule { action: String = [string] 1, }
    Port {
        host_port: i32 = [int32] 2,
        container_port: i32 = [int32] 3,
        protocol: String = [string] 4,
        #[serde(rename = "hostIP")]
        host_ip: String = [string] 5,
    }
    Resources {
        limits: BTreeMap<String, Quantity> = [btree_map = "string, message"] 1,
        requests: BTreeMap<String, Quantity> = [btree_map = "string, message"] 2,
    }
    Volume {
        name: String = [string] 1,
        #[serde(flatten)]
        source: Option<VolumeSource> = [message] 2,
    }
    VolumeSource {
        gce_persistent_disk: Option<Present> = [message] 3,
        aws_elastic_block_store: Option<Present> = [message] 4,
        iscsi: Option<Present> = [message] 8,
        persistent_volume_claim: Option<ClaimSource> = [message] 10,
        rbd: Option<Present> = [message] 11,
        cinder: Option<Present> = [message] 13,
        vsphere_volume: Option<Present> = [message] 20,
        azure_disk: Option<Present> = [message] 22,
        portworx_volume: Option<Present> = [message] 24,
        ephemeral: Option<Ephemeral> = [message] 29,
    }
    ClaimSource { claim_name: String = [string] 1, }
    Ephemeral { volume_claim_template: Option<ClaimTemplate> = [message] 1, }
    ClaimTemplate { metadata: Option<ObjectMeta> = [message] 1, spec: Option<ClaimSpec> = [message] 2, }
    ClaimSpec {
        access_modes: Vec<String> = [string, repeated] 1,
        resources: Option<Resources> = [message] 2,
        volume_name: String = [string] 3,
        selector: Option<Selector> = [message] 4,
        storage_class_name: Option<String> = [string, optional] 5,
        volume_mode: String = [string] 6,
        volume_attributes_class_name: String = [string] 9,
    }
    Selector {
        match_labels: BTreeMap<String, String> = [btree_map = "string, string"] 1,
        match_expressions: Vec<Requirement> = [message, repeated] 2,
    }
    Requirement {
        key: String = [string] 1,
        operator: String = [string] 2,
        values: Vec<String> = [string, repeated] 3,
    }
    Affinity {
        node_affinity: Option<NodeAffinity> = [message] 1,
        pod_affinity: Option<PodAffinity> = [message] 2,
        pod_anti_affinity: Option<PodAffinity> = [message] 3,
    }
    NodeAffinity {
        required_during_scheduling_ignored_during_execution: Option<NodeTerms> = [message] 1,
        preferred_during_scheduling_ignored_during_execution: Vec<NodePreference> = [message, repeated] 2,
    }
    NodeTerms { node_selector_terms: Vec<NodeTerm> = [message, repeated] 1, }
    NodePreference { weight: i32 = [int32] 1, preference: Option<NodeTerm> = [message] 2, }
    NodeTerm {
        match_expressions: Vec<Requirement> = [message, repeated] 1,
        match_fields: Vec<Requirement> = [message, repeated] 2,
    }
    PodAffinity {
        required_during_scheduling_ignored_during_execution: Vec<PodTerm> = [message, repeated] 1,
        preferred_during_scheduling_ignored_during_execution: Vec<PodPreference> = [message, repeated] 2,
    }
    PodPreference { weight: i32 = [int32] 1, pod_affinity_term: Option<PodTerm> = [message] 2, }
    PodTerm {
        label_selector: Option<Selector> = [message] 1,
        namespaces: Vec<String> = [string, repeated] 2,
        topology_key: String = [string] 3,
        namespace_selector: Option<Selector> = [message] 4,
        match_label_keys: Vec<String> = [string, repeated] 5,
        mismatch_label_keys: Vec<String> = [string, repeated] 6,
    }
    Spread {
        max_skew: i32 = [int32] 1,
        topology_key: String = [string] 2,
        when_unsatisfiable: String = [string] 3,
        label_selector: Option<Selector> = [message] 4,
        min_domains: i32 = [int32] 5,
        node_affinity_policy: String = [string] 6,
        node_taints_policy: String = [string] 7,
        match_label_keys: Vec<String> = [string, repeated] 8,
    }
    PodStatus {
        phase: String = [string] 1,
        conditions: Vec<Condition> = [message, repeated] 2,
        container_statuses: Vec<ContainerStatus> = [message, repeated] 8,
        init_container_statuses: Vec<ContainerStatus> = [message, repeated] 10,
        nominated_node_name: String = [string] 11,
        resize: String = [string] 14,
    }
    Condition {
        #[serde(rename = "type")]
        kind: String = [string] 1,
        status: String = [string] 2,
        last_transition_time: Option<Time> = [message] 4,
        reason: String = [string] 5,
    }
    ContainerStatus {
        name: String = [string] 1,
        allocated_resources: BTreeMap<String, Quantity> = [btree_map = "string, message"] 10,
        resources: Option<Resources> = [message] 11,
    }
}

/// The items of one page of a list, and the token for the next, which is empty after the last.
pub fn page(body: &Bytes) -> Result<(Vec<Bytes>, String), Undecodable> {
    let List { metadata, items } = open(body)?;
    Ok((items, metadata.unwrap_or_default().next))
}

pub fn forecast_pod(item: &Bytes) -> Result<Value, Undecodable> {
    Ok(json!(Pod::decode(item.clone())?.pruned()))
}

/// An item's namespace and name.
pub fn key(item: &[u8]) -> Result<(String, String), Undecodable> {
    let Key { name, namespace } = Identified::decode(item)?.metadata.unwrap_or_default();
    Ok((namespace, name))
}

fn is_empty<T: Default + PartialEq>(field: &T) -> bool {
    *field == T::default()
}

impl Pod {
    /// Without the entries of lists that no forecast looks at. That also makes replicas equal, whose
    /// service account volumes have random names.
    fn pruned(mut self) -> Self {
        if let Some(metadata) = &mut self.metadata {
            metadata.managed_fields.retain(Manager::owns_tolerations);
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

impl Manager {
    fn owns_tolerations(&self) -> bool {
        // The fields are most of a pod's bytes, and a search is quicker than a parse.
        let text = self.fields_v1.as_ref().and_then(|it| str::from_utf8(&it.raw).ok());
        let owned = text
            .filter(|it| it.contains("f:tolerations"))
            .and_then(|it| serde_json::from_str::<OwnedFields>(it).ok());
        owned.and_then(|it| it.spec?.tolerations).is_some()
    }
}

/// No other manager is kept.
fn as_owner_of_tolerations<T, S: Serializer>(_: &T, out: S) -> Result<S::Ok, S::Error> {
    json!({"f:spec": {"f:tolerations": {}}}).serialize(out)
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.seconds
            .map(|it| Timestamp::from_timestamp_secs(it).unwrap_or(Timestamp::MAX_UTC))
            .serialize(out)
    }
}
