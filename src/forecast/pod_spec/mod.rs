//! A pod's spec, and the needs that follow from it.

pub mod affinity;
pub mod amounts;
pub mod claim_template;
pub mod quantity;
mod requests;
pub mod resize;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};

use self::{
    affinity::{Affinity, WireSpread},
    amounts::{Amounts, ResourceRequirements},
    claim_template::ClaimTemplate,
};
use super::scheduler::{
    Admission, ClaimUse, ContainerResources, HostPort, NodeRules, Origin, PodRequirements,
    Priority, Unmodelled,
};
use crate::{
    k8s::{
        ApiToleration,
        decode::{ApiVolume, ClaimSource},
    },
    model::{Labels, Selector, Toleration},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<ApiToleration>,
    pub affinity: Affinity,
    pub topology_spread_constraints: Vec<WireSpread>,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    pub resources: ResourceRequirements,
    pub overhead: Amounts,
    pub host_network: bool,
    pub priority: Option<i32>,
    pub priority_class_name: Option<String>,
    pub preemption_policy: String,
    volumes: Vec<ApiVolume<ClaimSource, Ephemeral>>,
    pub termination_grace_period_seconds: Option<i64>,
    pub resource_claims: Vec<Named>,
    scheduling_gates: Vec<Named>,
    pub scheduler_name: String,
    pub runtime_class_name: String,
    active_deadline_seconds: Option<i64>,
    host_users: Option<bool>,
    /// The earlier name of `schedulingGroup`.
    workload_ref: Option<IgnoredAny>,
    scheduling_group: Option<IgnoredAny>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub resources: ResourceRequirements,
    ports: Vec<Port>,
    restart_policy: String,
    restart_policy_rules: Vec<RestartRule>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct RestartRule {
    action: String,
}

#[derive(Clone, Default, Deserialize)]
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
struct Ephemeral {
    volume_claim_template: ClaimTemplate,
}

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

/// How long a container runs.
#[derive(PartialEq)]
enum Lifetime {
    /// It ends before the next one starts.
    Init,
    WholePod,
}

impl PodSpec {
    /// The needs of a pod with this spec that has yet to get a node.
    pub fn requirements(
        &self,
        namespace: &str,
        labels: &Labels,
        is_spread_by_default: bool,
    ) -> PodRequirements {
        let (requests, non_zero) = self.requests(|it| it.resources.defaulted());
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
            non_zero,
            ports: self.host_ports(),
            pod_terms: self.affinity.pod_terms(namespace, labels),
            spread: self.topology_spread_constraints.iter().map(|it| it.model(labels)).collect(),
            is_spread_by_default,
            priority: Priority {
                value: self.priority.or(class.is_none().then_some(0)),
                class,
                preempts: self.preemption_policy != "Never",
            },
            unmodelled: self.unmodelled(),
            admission: self.admission(),
        }
    }

    pub fn admission(&self) -> Admission {
        let amounts = |Container { resources, .. }: &Container| ContainerResources {
            requests: resources.requests.clone().into_resources(),
            limits: resources.limits.clone().into_resources(),
        };
        Admission {
            limits: self.limits().into_resources(),
            containers: self.all_containers().map(amounts).collect(),
            unspecified: self.unspecified(),
            has_deadline: self.active_deadline_seconds.is_some(),
            refusal: None,
        }
    }

    /// A copy of the parts that admission looks at.
    pub fn for_admission(&self) -> Self {
        Self {
            init_containers: self.init_containers.clone(),
            containers: self.containers.clone(),
            resources: self.resources.clone(),
            overhead: self.overhead.clone(),
            priority_class_name: self.priority_class_name.clone(),
            active_deadline_seconds: self.active_deadline_seconds,
            ..Self::default()
        }
    }

    pub fn tolerations(&self) -> Vec<Toleration> {
        self.tolerations.iter().cloned().map(Toleration::from).collect()
    }

    /// The claims that it mounts. Each of a `StatefulSet`'s `templates` takes the place of a volume of its name.
    pub fn claims(&self, templates: &[ClaimTemplate]) -> Arc<[ClaimUse]> {
        let made = templates
            .iter()
            .map(|it| ClaimUse { name: it.name().into(), origin: Origin::Template(it.spec()) });
        let own = self
            .volumes
            .iter()
            .filter(|volume| templates.iter().all(|it| it.name() != volume.name));
        made.chain(own.filter_map(claim_of)).collect()
    }

    /// Its priority class and that class's value, if admission has written the value.
    pub fn priority_class(&self) -> Option<(&str, i32)> {
        self.priority_class_name.as_deref().zip(self.priority)
    }

    /// In the order of starting.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// The same, each with how long it runs.
    fn lifetimes(&self) -> impl Iterator<Item = (&Container, Lifetime)> {
        let init = self.init_containers.iter().map(|container| {
            let is_sidecar = container.restart_policy == "Always";
            (container, if is_sidecar { Lifetime::WholePod } else { Lifetime::Init })
        });
        init.chain(self.containers.iter().map(|container| (container, Lifetime::WholePod)))
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let lasting = self
            .lifetimes()
            .filter(|(_, lifetime)| *lifetime == Lifetime::WholePod)
            .flat_map(|(container, _)| &container.ports);
        let ports = lasting.map(|it| HostPort {
            address: Some(it.address.clone()).filter(|it| !matches!(&**it, "" | "0.0.0.0")),
            protocol: if it.protocol.is_empty() { "TCP".to_owned() } else { it.protocol.clone() },
            port: if self.host_network && it.outer == 0 { it.inner } else { it.outer },
        });
        ports.filter(|it| it.port != 0).collect()
    }

    fn unmodelled(&self) -> Vec<Unmodelled> {
        let disks = self.volumes.iter().filter(|it| it.attaches_disk());
        let mut found: Vec<_> = disks.map(|it| Unmodelled::Disk(it.name.clone())).collect();
        found.extend(
            self.resource_claims.iter().map(|it| Unmodelled::ResourceClaim(it.name.clone())),
        );
        found.extend(
            self.scheduling_gates.iter().map(|it| Unmodelled::SchedulingGate(it.name.clone())),
        );
        if !matches!(&*self.scheduler_name, "" | "default-scheduler") {
            found.push(Unmodelled::Scheduler(self.scheduler_name.clone()));
        }
        found.extend(
            self.scheduling_group.or(self.workload_ref).map(|_| Unmodelled::SchedulingGroup),
        );
        let mut rules = self.all_containers().flat_map(|it| &it.restart_policy_rules);
        if rules.any(|it| it.action == "RestartAllContainers") {
            found.push(Unmodelled::NodeFeature("RestartAllContainersOnContainerExits"));
        }
        if self.host_network && self.host_users == Some(false) {
            found.push(Unmodelled::NodeFeature("UserNamespacesHostNetworkSupport"));
        }
        found
    }
}

fn claim_of(volume: &ApiVolume<ClaimSource, Ephemeral>) -> Option<ClaimUse> {
    match (&volume.persistent_volume_claim, &volume.ephemeral) {
        (Some(claim), _) => {
            Some(ClaimUse { name: claim.claim_name.as_str().into(), origin: Origin::Named })
        }
        (_, Some(ephemeral)) => Some(ClaimUse {
            name: volume.name.as_str().into(),
            origin: Origin::Ephemeral(ephemeral.volume_claim_template.spec()),
        }),
        _ => None,
    }
}
