//! What a pod's status says about the room that it takes.

use serde::Deserialize;

use super::{
    Container, PodSpec,
    amounts::{Amounts, ResourceRequirements},
};

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResizeStatus {
    pub nominated_node_name: String,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    conditions: Vec<ConditionReason>,
    /// Before Kubernetes 1.33, this stood for the condition `PodResizePending`.
    resize: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    resources: Option<ResourceRequirements>,
    allocated_resources: Amounts,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct ConditionReason {
    r#type: String,
    reason: String,
}

impl ResizeStatus {
    /// A resize that the node has refused is no part of the pod, nor of one that is made like it.
    pub fn undo_refused_resize(&self, spec: &mut PodSpec) {
        if self.is_resize_refused() {
            for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
                if let Some(resources) = self.of(container).and_then(|it| it.resources.clone()) {
                    container.resources = resources;
                }
            }
        }
    }

    /// While a container is being resized, it holds the larger of what it has and what it asks.
    pub fn held_by(&self, container: &Container) -> Amounts {
        let mut amounts = container.resources.defaulted();
        if let Some(status) = self.of(container) {
            if let Some(resources) = &status.resources {
                amounts.raise_to(&resources.requests);
            }
            amounts.raise_to(&status.allocated_resources);
        }
        amounts
    }

    fn of(&self, container: &Container) -> Option<&ContainerStatus> {
        let mut statuses = self.container_statuses.iter().chain(&self.init_container_statuses);
        statuses.find(|it| it.name == container.name)
    }

    fn is_resize_refused(&self) -> bool {
        let pending = self.conditions.iter().find(|it| it.r#type == "PodResizePending");
        pending.map_or(&self.resize, |it| &it.reason) == "Infeasible"
    }
}
