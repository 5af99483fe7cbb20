//! What a `StatefulSet`'s spec and status say about the order and the template of its new pods.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default)]
pub struct StatefulRules {
    pub first_ordinal: u32,
    /// It makes no pod while an earlier one is not Ready.
    pub ordered: bool,
    /// Pods below this ordinal are made from the template that they had.
    pub partition: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerSpec {
    pub replicas: Option<u32>,
    ordinals: Ordinals,
    pod_management_policy: String,
    update_strategy: UpdateStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: String,
    rolling_update: Option<RollingPartition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingPartition {
    partition: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerStatus {
    current_replicas: u32,
    current_revision: Option<String>,
    pub update_revision: Option<String>,
}

impl OwnerSpec {
    pub fn stateful_rules(&self, status: &OwnerStatus) -> StatefulRules {
        let is_updated =
            status.update_revision.is_some() && status.update_revision == status.current_revision;
        let held_back = match &self.update_strategy {
            _ if is_updated => 0,
            UpdateStrategy { rolling_update: Some(it), .. } => it.partition,
            // With no partition, it counts the pods that are left on the old revision.
            UpdateStrategy { r#type, .. } if r#type == "RollingUpdate" => {
                status.current_replicas.saturating_sub(1)
            }
            UpdateStrategy { .. } => 0,
        };
        let first_ordinal = self.ordinals.start;
        StatefulRules {
            first_ordinal,
            ordered: self.pod_management_policy != "Parallel",
            partition: first_ordinal.saturating_add(held_back),
        }
    }
}
