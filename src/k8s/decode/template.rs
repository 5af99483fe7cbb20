//! A `ReplicaSet`'s pod template, as far as it says where a replacement can run.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{ApiToleration, ApiVolume, ClaimSource};
use crate::model::{
    HASH_LABEL, ReplicaTemplate, Selector, Separation,
    written_selector::{ApiRequirement, ApiSelector},
};

const HOST_NAME: &str = "kubernetes.io/hostname";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiTemplate {
    spec: TemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TemplateSpec {
    node_name: String,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<ApiToleration>,
    volumes: Vec<ApiVolume<ClaimSource>>,
    affinity: TemplateAffinity,
    topology_spread_constraints: Vec<SeparationTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TemplateAffinity {
    node_affinity: RequiredPart<NodeSelectorTerms>,
    pod_anti_affinity: RequiredPart<Vec<SeparationTerm>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RequiredPart<T: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelectorTerms {
    node_selector_terms: Vec<NodeLabelTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeLabelTerm {
    match_expressions: Vec<ApiRequirement>,
    match_fields: Vec<ApiRequirement>,
}

/// A spread constraint, or a term of an anti-affinity.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SeparationTerm {
    topology_key: String,
    label_selector: Option<ApiSelector>,
    match_label_keys: Vec<String>,
    when_unsatisfiable: String,
}

impl ApiTemplate {
    pub fn model(&self) -> ReplicaTemplate {
        let spec = &self.spec;
        let TemplateAffinity { node_affinity, pod_anti_affinity } = &spec.affinity;
        let terms = spec.topology_spread_constraints.iter().chain(&pod_anti_affinity.required);
        let claims = spec.volumes.iter().filter_map(|it| it.persistent_volume_claim.as_ref());
        ReplicaTemplate {
            tolerations: spec.tolerations.iter().cloned().map(Into::into).collect(),
            node_name: spec.node_name.clone(),
            node_selector: Selector::of(spec.node_selector.iter().map(|(k, v)| (&**k, &**v))),
            node_affinity: node_affinity.required.selectors(),
            separations: terms.filter_map(SeparationTerm::separation).collect(),
            anti_affinities: pod_anti_affinity
                .required
                .iter()
                .filter_map(SeparationTerm::model)
                .collect(),
            claims: claims.map(|it| it.claim_name.clone()).collect(),
            disk: spec.volumes.iter().find(|it| it.attaches_disk()).map(|it| it.name.clone()),
        }
    }
}

impl NodeSelectorTerms {
    /// One of them must match, if there is any.
    pub fn selectors(&self) -> Vec<Selector> {
        let selector_of = |term: &NodeLabelTerm| {
            Selector(
                term.match_expressions
                    .iter()
                    .chain(&term.match_fields)
                    .map(|it| it.0.clone())
                    .collect(),
            )
        };
        self.node_selector_terms.iter().map(selector_of).collect()
    }
}

impl SeparationTerm {
    fn separation(&self) -> Option<Separation> {
        let is_hard = self.when_unsatisfiable != "ScheduleAnyway";
        let is_per_revision = self.match_label_keys.iter().any(|it| it == HASH_LABEL);
        let counts = is_hard && !is_per_revision && self.topology_key != HOST_NAME;
        self.model().filter(|_| counts)
    }

    fn model(&self) -> Option<Separation> {
        let selector = self.label_selector.as_ref()?.0.clone();
        Some(Separation { topology_key: self.topology_key.clone(), selector })
    }
}
