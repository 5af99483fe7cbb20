//! The timelines of `tests/cases/timing.yaml`, whose first lines explain the format.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// A pod that has not left by this second counts as staying.
pub const HORIZON: u32 = 14;

/// Pods by name, each with its tolerations.
pub type Pods = BTreeMap<String, Value>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    #[serde(default)]
    pub pods: Pods,
    pub steps: Vec<Step>,
    pub want: BTreeMap<String, Option<u32>>,
    pub builtin: Option<BTreeMap<String, Option<f64>>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Step {
    pub at: u32,
    pub taints: Option<Vec<String>>,
    pub tolerations: Pods,
    pub create: Pods,
    pub replace: Pods,
    pub delete_node: bool,
    pub restart: bool,
}

impl Case {
    pub fn all() -> Vec<Self> {
        serde_saphyr::from_str(include_str!("../cases/timing.yaml")).expect("timing.yaml is valid")
    }

    pub fn conformance() -> Vec<Self> {
        serde_saphyr::from_str(include_str!("../cases/conformance.yaml"))
            .expect("conformance.yaml is valid")
    }

    pub fn restarts(&self) -> bool {
        self.steps.iter().any(|step| step.restart)
    }
}
