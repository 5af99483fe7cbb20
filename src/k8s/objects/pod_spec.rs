//! A pod's spec, and the needs that follow from it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};

use super::{
    affinity::{Affinity, WireSpread},
    requests::{Amounts, ResourceRequirements},
};
use crate::{
    domain::{
        model::{Labels, Selector, Toleration},
        scheduler::{HostPort, NodeRules, PodRequirements, Priority, Unmodelled},
    },
    k8s::{ApiToleration, decode::DISKS},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<ApiToleration>,
    affinity: Affinity,
    topology_spread_constraints: Vec<WireSpread>,
    init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    pub resources: ResourceRequirements,
    pub overhead: Amounts,
    pub host_network: bool,
    priority: Option<i32>,
    priority_class_name: Option<String>,
    preemption_policy: String,
    volumes: Vec<Volume>,
    pub termination_grace_period_seconds: Option<i64>,
    resource_claims: Vec<Named>,
    scheduling_gates: Vec<Named>,
    scheduler_name: String,
    pub runtime_class_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub resources: ResourceRequirements,
    ports: Vec<Port>,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    #[serde(rename = "containerPort")]
    inner: u16,
    #[serde(rename = "hostPort")]
    outer: u16,
    #[serde(rename = "hostIP")]
    address: String,
    protocol: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<Claim>,
    #[serde(flatten)]
    sources: BTreeMap<String, Option<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Claim {
    claim_name: String,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl PodSpec {
    /// The needs of a pod with this spec that has yet to get a node.
    pub fn requirements(
        &self,
        namespace: &str,
        labels: &Labels,
        replicated: bool,
    ) -> PodRequirements {
        let (requests, weight) = self.requests(|_, _| {});
        let selector = self.node_selector.iter().map(|(key, value)| (&**key, &**value));
        let class = self.priority_class_name.clone().filter(|it| !it.is_empty());
        PodRequirements {
            node_name: None,
            node_rules: Arc::new(NodeRules {
                tolerations: self.tolerations().into(),
                selector: Selector::of(selector),
                required: self.affinity.required_of_nodes(),
                preferred: self.affinity.preferred_of_nodes(),
            }),
            requests,
            weight,
            ports: self.host_ports(),
            pod_terms: self.affinity.pod_terms(namespace, labels),
            spread: self.topology_spread_constraints.iter().map(|it| it.model(labels)).collect(),
            replicated,
            priority: Priority {
                value: self.priority.or(class.is_none().then_some(0)),
                class,
                preempts: self.preemption_policy != "Never",
            },
            unmodelled: self.unmodelled(),
        }
    }

    pub fn tolerations(&self) -> Vec<Toleration> {
        self.tolerations.iter().cloned().map(Toleration::from).collect()
    }

    pub fn has_volume_claim(&self) -> bool {
        self.volumes.iter().any(|it| matches!(it.unmodelled(), Some(Unmodelled::VolumeClaim(_))))
    }

    /// Its priority class and that class's value, if admission has written the value.
    pub fn priority_class(&self) -> Option<(&str, i32)> {
        self.priority_class_name.as_deref().zip(self.priority)
    }

    /// Each container in the order of starting, and whether it runs for as long as the pod.
    pub fn containers_in_order(&self) -> impl Iterator<Item = (&Container, bool)> {
        let init = self.init_containers.iter().map(|it| (it, it.restart_policy == "Always"));
        init.chain(self.containers.iter().map(|it| (it, true)))
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let lasting = self.containers_in_order().filter(|it| it.1).flat_map(|it| &it.0.ports);
        let ports = lasting.map(|it| HostPort {
            address: Some(it.address.clone()).filter(|it| !matches!(&**it, "" | "0.0.0.0")),
            protocol: if it.protocol.is_empty() { "TCP".to_owned() } else { it.protocol.clone() },
            port: if self.host_network && it.outer == 0 { it.inner } else { it.outer },
        });
        ports.filter(|it| it.port != 0).collect()
    }

    fn unmodelled(&self) -> Vec<Unmodelled> {
        let mut found: Vec<_> = self.volumes.iter().filter_map(Volume::unmodelled).collect();
        found.extend(
            self.resource_claims.iter().map(|it| Unmodelled::ResourceClaim(it.name.clone())),
        );
        found.extend(
            self.scheduling_gates.iter().map(|it| Unmodelled::SchedulingGate(it.name.clone())),
        );
        if !matches!(&*self.scheduler_name, "" | "default-scheduler") {
            found.push(Unmodelled::Scheduler(self.scheduler_name.clone()));
        }
        found
    }
}

impl Volume {
    fn unmodelled(&self) -> Option<Unmodelled> {
        let is = |source: &&str| self.sources.contains_key(*source);
        match &self.persistent_volume_claim {
            Some(claim) => Some(Unmodelled::VolumeClaim(claim.claim_name.clone())),
            None if is(&"ephemeral") => Some(Unmodelled::VolumeClaim(self.name.clone())),
            None => DISKS.iter().any(is).then(|| Unmodelled::Disk(self.name.clone())),
        }
    }
}
