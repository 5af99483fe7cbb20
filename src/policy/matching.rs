//! Which pods and taints a rule is about.

use std::{collections::BTreeSet, fmt};

use crate::model::{Labels, Pod, Selector, Taint};

/// Among `ownerKinds`, it stands for a pod with no controller.
pub const NO_OWNER: &str = "None";

/// All that is given must hold. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Match {
    pub taints: Option<Vec<Pattern>>,
    pub namespaces: Option<Vec<Pattern>>,
    pub namespace_selector: Selector,
    pub node_selector: Selector,
    pub pod_selector: Selector,
    pub volume_claims: Option<bool>,
    pub owner_kinds: Option<BTreeSet<String>>,
}

/// For the key of a taint, or the name of a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    Exact(String),
    Prefix(String),
}

/// A pod under one taint, and what is known of the labels that bear on it.
pub struct Subject<'a> {
    pub pod: &'a Pod,
    pub taint: &'a Taint,
    pub pod_labels: KnownLabels<'a>,
    pub node_labels: KnownLabels<'a>,
    pub namespace_labels: KnownLabels<'a>,
}

#[derive(Clone, Copy)]
pub enum KnownLabels<'a> {
    None,
    /// Those with these keys. The object may have others.
    Some(Option<&'a Labels>, &'a BTreeSet<String>),
    All(&'a Labels),
}

impl Match {
    pub fn selectors(&self) -> [&Selector; 3] {
        [&self.namespace_selector, &self.node_selector, &self.pod_selector]
    }

    /// `None` if it depends on a label that is not known.
    pub fn matches(&self, subject: &Subject) -> Option<bool> {
        let Subject { pod, taint, .. } = subject;
        let kind = pod.workload_kind().unwrap_or(NO_OWNER);
        if !(admits(self.taints.as_deref(), &taint.key)
            && admits(self.namespaces.as_deref(), &pod.namespace)
            && self.volume_claims.is_none_or(|it| it == pod.has_volume_claim)
            && self.owner_kinds.as_ref().is_none_or(|it| it.contains(kind)))
        {
            return Some(false);
        }
        let mut all_known = true;
        for (selector, labels) in [
            (&self.pod_selector, subject.pod_labels),
            (&self.node_selector, subject.node_labels),
            (&self.namespace_selector, subject.namespace_labels),
        ] {
            for requirement in &selector.0 {
                let value = match labels {
                    KnownLabels::All(labels) => labels.get(&requirement.key),
                    KnownLabels::Some(labels, keys) if keys.contains(&requirement.key) => {
                        labels.and_then(|it| it.get(&requirement.key))
                    }
                    _ => {
                        all_known = false;
                        continue;
                    }
                };
                if !requirement.test.passes(value) {
                    return Some(false);
                }
            }
        }
        all_known.then_some(true)
    }
}

impl Pattern {
    /// Without any `*`.
    pub fn text(&self) -> &str {
        let (Self::Exact(text) | Self::Prefix(text)) = self;
        text
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(exact) => text == exact,
            Self::Prefix(prefix) => text.starts_with(prefix),
        }
    }
}

/// As it is written in the file.
impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(exact) => f.write_str(exact),
            Self::Prefix(prefix) => write!(f, "{prefix}*"),
        }
    }
}

/// With no patterns, anything is.
pub(super) fn admits(patterns: Option<&[Pattern]>, text: &str) -> bool {
    patterns.is_none_or(|list| list.iter().any(|it| it.matches(text)))
}
