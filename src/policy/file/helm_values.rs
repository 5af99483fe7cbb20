//! The values of the Helm chart, as far as they say what the controller decides.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{
    fields::{NamespaceName, filled, if_written},
    format::{RuleOnLine, WrittenRules},
};
use crate::policy::{Match, Rule, Value};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HelmValues {
    #[serde(default, deserialize_with = "if_written")]
    policy: Option<PolicyValues>,
    flags: Option<BTreeMap<String, serde_json::Value>>,
    stand_down: Option<StandDown>,
    /// Where another chart has this one as a dependency.
    #[serde(rename = "taint-evictor")]
    dependency: Option<Box<HelmValues>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyValues {
    #[serde(default, deserialize_with = "filled")]
    rules: WrittenRules,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StandDown {
    enabled: Option<bool>,
    except_namespaces: Option<Vec<Spanned<NamespaceName>>>,
}

impl HelmValues {
    /// Those for this chart, and not for one that depends on it.
    pub fn own(self) -> Self {
        match self.dependency {
            Some(dependency) => *dependency,
            None => self,
        }
    }

    /// As the chart passes them to the controller.
    pub fn flags(&self) -> BTreeMap<String, String> {
        let set = self.flags.iter().flatten().filter(|(_, value)| !value.is_null());
        let text = |it: &serde_json::Value| it.as_str().map_or(it.to_string(), str::to_owned);
        set.map(|(name, value)| (name.clone(), text(value))).collect()
    }

    /// Those of the policy file that the chart writes.
    pub fn into_rules(self) -> Vec<RuleOnLine> {
        let written = self.policy.map(|it| it.rules).unwrap_or_default();
        let first = self.stand_down.and_then(StandDown::into_rule);
        first.into_iter().chain(written.into_model()).collect()
    }
}

impl StandDown {
    /// The one that `manifests/chart/templates/policy.yaml` puts first.
    fn into_rule(self) -> Option<RuleOnLine> {
        let names = self.except_namespaces.filter(|_| self.enabled == Some(true))?;
        let line = names.first()?.referenced.line();
        let namespaces = Some(names.into_iter().map(|it| it.value.0).collect());
        let rule = Rule {
            name: "standDown.exceptNamespaces".into(),
            r#match: Match { namespaces, ..Match::default() },
            values: vec![Value::Ignore(true)],
        };
        Some((rule, line))
    }
}
