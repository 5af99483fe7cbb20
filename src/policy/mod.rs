//! The operator's rules, and the [`PodSettings`] that they give a pod under a taint.

mod explanation;
mod file;
mod matching;
mod pod_settings;
mod warnings;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

pub use self::{
    explanation::Explained,
    file::{MAX_FILE_BYTES, PolicyFile},
    matching::{KnownLabels, Match, NO_OWNER, Pattern, Subject},
    pod_settings::{PodSettings, RuleNames, Setting, Value},
};
use crate::model::{Labels, Selector, Taint};

/// The spot taints whose notice is documented: the rule's name, the key, and the seconds.
const BUILT_IN: [(&str, &str, u64); 2] = [
    ("built-in/aws-spot", "aws-node-termination-handler/spot-itn", 120),
    ("built-in/gke-spot", "cloud.google.com/impending-node-termination", 30),
];

pub type LabelKeys = Arc<BTreeSet<String>>;

/// The rules in force. The default, which has not even the built-in ones, is for no policy file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// The file's, and then the built-in ones.
    rules: Vec<Rule>,
    /// The keys that its selectors read.
    pub pod_keys: LabelKeys,
    pub node_keys: LabelKeys,
    /// The taints of the rules that set `drain` or `unblockDrain`.
    pub drain_taints: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub name: Arc<str>,
    pub r#match: Match,
    pub values: Vec<Value>,
}

impl Rule {
    pub fn sets(&self, setting: Setting) -> bool {
        self.values.iter().any(|it| it.setting() == setting)
    }

    pub fn turns_on(&self, setting: fn(bool) -> Value) -> bool {
        self.values.contains(&setting(true))
    }
}

impl Policy {
    pub fn new(mut rules: Vec<Rule>) -> Self {
        rules.extend(BUILT_IN.map(|(name, key, seconds)| Rule {
            name: name.into(),
            r#match: Match { taints: Some(vec![Pattern::Exact(key.into())]), ..Match::default() },
            values: vec![Value::NodeDeadline(Some(Duration::from_secs(seconds)))],
        }));
        let keys = |selector: fn(&Match) -> &Selector| {
            let requirements = rules.iter().flat_map(|it| &selector(&it.r#match).0);
            Arc::new(requirements.map(|it| it.key.clone()).collect())
        };
        let draining =
            rules.iter().filter(|it| it.turns_on(Value::Drain) || it.turns_on(Value::UnblockDrain));
        Self {
            drain_taints: draining.filter_map(|it| it.r#match.taints.clone()).flatten().collect(),
            pod_keys: keys(|it| &it.pod_selector),
            node_keys: keys(|it| &it.node_selector),
            rules,
        }
    }

    /// The same, but no `NoSchedule` taint has any effect.
    #[must_use]
    pub fn without_drains(&self) -> Self {
        Self { drain_taints: Vec::new(), ..self.clone() }
    }

    /// The rules that the operator wrote.
    pub fn written(&self) -> &[Rule] {
        &self.rules[..self.rules.len().saturating_sub(BUILT_IN.len())]
    }

    /// The first rule that reads the labels of namespaces.
    pub fn reader_of_namespaces(&self) -> Option<&Rule> {
        self.rules.iter().find(|it| !it.r#match.namespace_selector.0.is_empty())
    }

    /// The first rule that has pods detached.
    pub fn replacer(&self) -> Option<&Rule> {
        self.rules
            .iter()
            .find(|it| it.turns_on(Value::ReplaceFirst) || it.turns_on(Value::UnblockDrain))
    }

    /// Whether some rule takes this `NoSchedule` taint for a drain. A dead node is not drained.
    pub fn takes_for_drain(&self, taint: &Taint) -> bool {
        !taint.means_dead_node() && self.drain_taints.iter().any(|it| it.matches(&taint.key))
    }

    /// Whether a rule with `drain` is about this `NoSchedule` taint, on a node with these labels.
    pub fn drains(&self, taint: &Taint, node_labels: &Labels) -> bool {
        self.turns_on_for(Value::Drain, taint, node_labels)
    }

    /// The same for `unblockDrain`.
    pub fn unblocks(&self, taint: &Taint, node_labels: &Labels) -> bool {
        self.turns_on_for(Value::UnblockDrain, taint, node_labels)
    }

    fn turns_on_for(
        &self,
        setting: fn(bool) -> Value,
        taint: &Taint,
        node_labels: &Labels,
    ) -> bool {
        let is_about_it = |it: &Rule| {
            matching::admits(it.r#match.taints.as_deref(), &taint.key)
                && it.r#match.node_selector.matches(node_labels)
        };
        self.takes_for_drain(taint)
            && self.rules.iter().any(|it| it.turns_on(setting) && is_about_it(it))
    }

    /// For each setting, the first matching rule that sets it wins. `None` if no rule has a say.
    ///
    /// A rule that cannot be worked out yet is passed over, and noted in [`PodSettings::undecided_by`].
    pub fn resolve(&self, subject: &Subject, flags: &PodSettings) -> Option<PodSettings> {
        let mut resolved: Option<PodSettings> = None;
        for rule in &self.rules {
            let matches = rule.r#match.matches(subject);
            if matches == Some(false) {
                continue;
            }
            let pod_settings = resolved.get_or_insert_with(|| flags.clone());
            for &value in &rule.values {
                if pod_settings.source(value.setting()).is_some() {
                    continue;
                }
                if matches.is_some() {
                    pod_settings.set(value, &rule.name);
                    pod_settings.node_deadline_names_taint |=
                        value.setting() == Setting::NodeDeadline && rule.r#match.taints.is_some();
                } else {
                    pod_settings.undecided_by.get_or_insert_with(|| rule.name.clone());
                }
            }
        }
        resolved
    }
}

#[cfg(test)]
mod tests;
