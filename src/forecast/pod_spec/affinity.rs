//! Node affinity, pod affinity and topology spread constraints, as they are written.

use std::num::NonZeroU32;

use serde::Deserialize;

use crate::{
    forecast::scheduler::{NodeTerm, PodTerm, PodTermKind, Spread, WhenUnsatisfiable},
    model::{
        Labels, Requirement, Selector, Test,
        written_selector::{ApiRequirement, ApiSelector},
    },
};

// A misspelt field here would silently drop a rule, so unknown ones are refused, as kubectl does.

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Affinity {
    #[serde(rename = "nodeAffinity")]
    node: NodeAffinity,
    #[serde(rename = "podAffinity")]
    near: PodAffinity,
    #[serde(rename = "podAntiAffinity")]
    apart: PodAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeTerms>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<NodePreference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeTerms {
    node_selector_terms: Vec<WireNodeTerm>,
}

#[derive(Deserialize)]
struct NodePreference {
    weight: u8,
    preference: WireNodeTerm,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct WireNodeTerm {
    match_expressions: Vec<ApiRequirement>,
    match_fields: Vec<NameTest>,
}

#[derive(Deserialize)]
#[serde(try_from = "ApiRequirement")]
struct NameTest(Test);

impl TryFrom<ApiRequirement> for NameTest {
    type Error = &'static str;

    fn try_from(
        ApiRequirement(Requirement { key, test }): ApiRequirement,
    ) -> Result<Self, Self::Error> {
        let valid = key == "metadata.name" && matches!(test, Test::In(_) | Test::NotIn(_));
        valid.then_some(Self(test)).ok_or("the key must be metadata.name, with In or NotIn")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<WirePodTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<PodPreference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodPreference {
    weight: u8,
    pod_affinity_term: WirePodTerm,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WirePodTerm {
    topology_key: String,
    label_selector: Option<ApiSelector>,
    namespace_selector: Option<ApiSelector>,
    #[serde(default)]
    namespaces: Vec<String>,
    #[serde(default)]
    match_label_keys: Vec<String>,
    #[serde(default)]
    mismatch_label_keys: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WireSpread {
    topology_key: String,
    max_skew: NonZeroU32,
    min_domains: Option<NonZeroU32>,
    when_unsatisfiable: WhenUnsatisfiable,
    label_selector: Option<ApiSelector>,
    #[serde(default)]
    match_label_keys: Vec<String>,
    node_affinity_policy: Option<InclusionPolicy>,
    node_taints_policy: Option<InclusionPolicy>,
}

#[derive(PartialEq, Deserialize)]
enum InclusionPolicy {
    Honor,
    Ignore,
}

impl Affinity {
    pub fn required_of_nodes(&self) -> Option<Vec<NodeTerm>> {
        self.node.required.as_ref().map(NodeTerms::model)
    }

    pub fn is_empty(&self) -> bool {
        let mut sides = [&self.near, &self.apart].into_iter();
        self.node.required.is_none()
            && self.node.preferred.is_empty()
            && sides.all(|it| it.required.is_empty() && it.preferred.is_empty())
    }

    pub fn preferred_of_nodes(&self) -> Vec<(i64, NodeTerm)> {
        self.node.preferred.iter().map(|it| (it.weight.into(), it.preference.model())).collect()
    }

    /// The terms of a pod with this namespace and these labels.
    pub fn pod_terms(&self, namespace: &str, labels: &Labels) -> Vec<PodTerm> {
        let sides = [
            (&self.near, PodTermKind::RequiredAffinity, 1),
            (&self.apart, PodTermKind::RequiredAntiAffinity, -1),
        ];
        let terms = sides.into_iter().flat_map(|(side, kind, sign)| {
            let prefers =
                move |it: &PodPreference| PodTermKind::Preferred(sign * i64::from(it.weight));
            let preferred =
                side.preferred.iter().map(move |it| (&it.pod_affinity_term, prefers(it)));
            side.required.iter().map(move |term| (term, kind)).chain(preferred)
        });
        terms.map(|(term, kind)| term.model(kind, namespace, labels)).collect()
    }
}

impl NodeTerms {
    pub fn model(&self) -> Vec<NodeTerm> {
        self.node_selector_terms.iter().map(WireNodeTerm::model).collect()
    }
}

impl WireNodeTerm {
    fn model(&self) -> NodeTerm {
        NodeTerm {
            labels: Selector(self.match_expressions.iter().map(|it| it.0.clone()).collect()),
            name: self.match_fields.iter().map(|it| it.0.clone()).collect(),
        }
    }
}

impl WirePodTerm {
    fn model(&self, kind: PodTermKind, namespace: &str, labels: &Labels) -> PodTerm {
        let mut selector = self.label_selector.clone().map(|it| it.0);
        narrow(&mut selector, &self.match_label_keys, labels, Requirement::equal);
        narrow(&mut selector, &self.mismatch_label_keys, labels, Requirement::unequal);
        let only_its_own = self.namespaces.is_empty() && self.namespace_selector.is_none();
        PodTerm {
            kind,
            topology_key: self.topology_key.clone(),
            selector,
            namespaces: if only_its_own { vec![namespace.into()] } else { self.namespaces.clone() },
            namespace_selector: self.namespace_selector.clone().map(|it| it.0),
        }
    }
}

impl WireSpread {
    pub fn model(&self, labels: &Labels) -> Spread {
        let mut selector = self.label_selector.clone().map(|it| it.0);
        narrow(&mut selector, &self.match_label_keys, labels, Requirement::equal);
        Spread {
            topology_key: self.topology_key.clone(),
            max_skew: self.max_skew.get(),
            min_domains: self.min_domains.map_or(1, NonZeroU32::get),
            when_unsatisfiable: self.when_unsatisfiable,
            selector,
            honors_node_affinity: self.node_affinity_policy != Some(InclusionPolicy::Ignore),
            honors_taints: self.node_taints_policy == Some(InclusionPolicy::Honor),
        }
    }
}

/// Adds the pod's own value of each of `keys` to the selector. In a stored pod the API server has
/// done so already, which doing it again does not change.
fn narrow(
    selector: &mut Option<Selector>,
    keys: &[String],
    labels: &Labels,
    requirement: fn(&str, &str) -> Requirement,
) {
    if let Some(Selector(requirements)) = selector {
        requirements.extend(keys.iter().filter_map(|key| Some(requirement(key, labels.get(key)?))));
    }
}
