//! A `PodDisruptionBudget`, as the API server sends it.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::{Resource, core::ObjectMeta};
use serde::Deserialize;

use crate::model::{Budget, written_selector::ApiSelector};

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = PodDisruptionBudget)]
#[serde(default)]
pub struct ApiBudget {
    metadata: ObjectMeta,
    spec: BudgetSpec,
    status: BudgetStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetSpec {
    selector: Option<ApiSelector>,
    unhealthy_pod_eviction_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetStatus {
    observed_generation: Option<i64>,
    disruptions_allowed: i32,
    current_healthy: i32,
    desired_healthy: i32,
    expected_pods: i32,
}

impl ApiBudget {
    pub fn into_model(self) -> Budget {
        let Self { metadata, spec, status } = self;
        let observed = status.observed_generation >= metadata.generation;
        let (healthy, desired) = (status.current_healthy, status.desired_healthy);
        Budget {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default().into(),
            selector: spec.selector.map(|it| it.0),
            allowed: status.disruptions_allowed.try_into().ok().filter(|_| observed).unwrap_or(0),
            healthy: healthy.try_into().unwrap_or(0),
            lacking: desired.saturating_sub(healthy).try_into().unwrap_or(0),
            can_be_met: status.expected_pods > desired,
            lets_unready_go: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
                || (desired > 0 && healthy >= desired),
        }
    }
}
