//! Cordons, taints, `nodeSelector` and node affinity.

use super::{FilterFailure, NodeInfo, NodeRules, NodeTerm, Scores};
use crate::model::{Effect, Taint, tolerations::tolerated};

const TAINT_WEIGHT: i64 = 3;
const AFFINITY_WEIGHT: i64 = 2;

/// How one node stands by one pod's [`NodeRules`].
#[derive(Clone, Copy)]
pub struct NodeMatch {
    pub failure: Option<FilterFailure>,
    pub matches_affinity: bool,
    pub taints_tolerated: bool,
    /// Its `PreferNoSchedule` taints that the pod does not tolerate.
    intolerable_taints: i64,
    preference: i64,
}

impl NodeMatch {
    pub fn of(node_info: &NodeInfo, rules: &NodeRules) -> Self {
        let (matches_affinity, taints_tolerated) =
            (rules.select(node_info), rules.tolerate(node_info));
        let failure = if !rules.may_name(&node_info.name) {
            Some(FilterFailure::NotNamed)
        } else if node_info.cordoned && !tolerated(&rules.tolerations, &Taint::cordon()) {
            Some(FilterFailure::Cordoned)
        } else if !taints_tolerated {
            Some(FilterFailure::Taint)
        } else {
            (!matches_affinity).then_some(FilterFailure::NodeAffinity)
        };
        let preferred = rules.preferred.iter().filter(|(_, term)| term.matches(node_info));
        Self {
            failure,
            matches_affinity,
            taints_tolerated,
            intolerable_taints: rules
                .untolerated(node_info, Effect::PreferNoSchedule)
                .map(|_| 1)
                .sum(),
            preference: preferred.map(|(weight, _)| weight).sum(),
        }
    }
}

/// The kubelet admits a pod that names its node whatever the cordon and the `NoSchedule` taints.
pub fn kubelet_failure(
    rules: &NodeRules,
    node_name: &str,
    node_info: &NodeInfo,
) -> Option<FilterFailure> {
    if *node_info.name != *node_name {
        Some(FilterFailure::NodeName)
    } else if rules.untolerated(node_info, Effect::NoExecute).next().is_some() {
        Some(FilterFailure::Taint)
    } else {
        (!rules.select(node_info)).then_some(FilterFailure::NodeAffinity)
    }
}

pub fn score(node_matches: &[NodeMatch], scores: &mut Scores) {
    // Taking the share off, where the scheduler adds what is left of 100, keeps the same order.
    scores.add_share_of_highest(-TAINT_WEIGHT, |node| node_matches[node].intolerable_taints);
    scores.add_share_of_highest(AFFINITY_WEIGHT, |node| node_matches[node].preference);
}

impl NodeRules {
    /// Whether the node matches the `nodeSelector` and the required node affinity.
    pub fn select(&self, node_info: &NodeInfo) -> bool {
        self.selector.matches(&node_info.labels)
            && self
                .required
                .as_ref()
                .is_none_or(|terms| terms.iter().any(|it| it.matches(node_info)))
    }

    /// Whether no taint of the node keeps a new pod off.
    pub fn tolerate(&self, node_info: &NodeInfo) -> bool {
        let mut effects = [Effect::NoSchedule, Effect::NoExecute].into_iter();
        effects.all(|effect| self.untolerated(node_info, effect).next().is_none())
    }

    /// Whether each required term asks for two different names at once.
    pub(super) fn terms_conflict(&self) -> bool {
        let conflicts = |term: &NodeTerm| {
            let mut names = term.names_wanted().flatten().peekable();
            names.peek().is_some() && !names.any(|name| term.may_name(name))
        };
        self.required.as_ref().is_some_and(|it| !it.is_empty() && it.iter().all(conflicts))
    }

    /// Where every required term lists nodes by name, the scheduler looks at no others.
    fn may_name(&self, name: &str) -> bool {
        let terms = self.required.as_deref().unwrap_or_default();
        terms.is_empty() || terms.iter().any(|term| term.may_name(name))
    }

    fn untolerated<'a>(
        &'a self,
        node_info: &'a NodeInfo,
        effect: Effect,
    ) -> impl Iterator<Item = &'a Taint> {
        node_info
            .taints
            .iter()
            .map(|it| &**it)
            .filter(move |it| it.effect == effect && !tolerated(&self.tolerations, it))
    }
}
