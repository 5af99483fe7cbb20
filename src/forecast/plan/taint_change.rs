//! Which nodes a plan is about, and what it does to their taints.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    forecast::{scheduler::NodeId, snapshot::NodeRecord},
    model::{Effect, Selector, Taint},
    policy::Policy,
};

/// How the nodes are chosen.
#[derive(Clone, Debug)]
pub enum NodeChoice {
    Named(Vec<String>),
    Selected(Selector),
    /// Those that have a `NoExecute` taint or are drained, which may be none.
    Tainted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaintChange {
    /// In place of any with the same key and effect.
    Add(Arc<Taint>),
    /// With no effect, it removes those of every effect.
    Remove { key: String, effect: Option<Effect> },
    /// The node controller keeps the taints of this key for a condition: with these effects.
    Condition { key: &'static str, effects: &'static [Effect] },
}

/// A plan that was asked for with a name that nothing has. It is likelier a typo than a wish for
/// an empty plan.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("there is no node {0:?}")]
    NoSuchNode(String),
    #[error("no node matches the selector")]
    NoneSelected,
    #[error(
        "no node has the label {0:?}; sweep by `node`, or by a label that `kubectl get nodes --show-labels` shows"
    )]
    NoSuchLabel(String),
    #[error("none of the chosen nodes has the taint {0:?} that is to be removed")]
    NoSuchTaint(String),
    #[error(
        "rule {rule:?} reads the labels of namespaces, and the snapshot lacks the Namespace {name:?}"
    )]
    NoNamespace { name: Arc<str>, rule: Arc<str> },
}

impl NodeChoice {
    pub fn among(
        &self,
        nodes: &[NodeRecord],
        policy: &Policy,
    ) -> Result<BTreeSet<NodeId>, PlanError> {
        let is_chosen = |record: &NodeRecord| match self {
            Self::Named(names) => names.iter().any(|name| **name == *record.node_info.name),
            Self::Selected(selector) => selector.matches(&record.node_info.labels),
            Self::Tainted => {
                let is_drain = |it: &Arc<Taint>| policy.drains(it, &record.node_info.labels);
                !record.node.taints.is_empty() || record.node.no_schedule.iter().any(is_drain)
            }
        };
        let chosen: BTreeSet<_> = (0..nodes.len()).filter(|&it| is_chosen(&nodes[it])).collect();
        let is_there = |name: &str| chosen.iter().any(|&it| *nodes[it].node.name == *name);
        match self {
            Self::Named(names) if let Some(name) = names.iter().find(|it| !is_there(it)) => {
                Err(PlanError::NoSuchNode(name.clone()))
            }
            Self::Selected(_) if chosen.is_empty() => Err(PlanError::NoneSelected),
            _ => Ok(chosen),
        }
    }
}

/// The taints that the chosen nodes end up with.
pub(super) fn apply(
    changes: &[TaintChange],
    chosen: &BTreeSet<NodeId>,
    nodes: &[NodeRecord],
) -> Result<BTreeMap<NodeId, Vec<Arc<Taint>>>, PlanError> {
    let mut taints: BTreeMap<_, _> =
        chosen.iter().map(|&it| (it, nodes[it].node_info.taints.clone())).collect();
    for change in changes {
        let removed: usize = taints.values_mut().map(|it| change.apply(it)).sum();
        if let (TaintChange::Remove { key, .. }, 0) = (change, removed) {
            return Err(PlanError::NoSuchTaint(key.clone()));
        }
    }
    Ok(taints)
}

impl TaintChange {
    pub(super) fn key(&self) -> &str {
        match self {
            Self::Add(taint) => &taint.key,
            Self::Remove { key, .. } => key,
            Self::Condition { key, .. } => key,
        }
    }

    /// Whether it says that the node has failed, or is off.
    pub(super) fn declares_dead(&self) -> bool {
        match self {
            Self::Add(taint) => {
                taint.is_out_of_service() || taint.is_outage() && taint.effect == Effect::NoExecute
            }
            Self::Condition { effects, .. } => effects.contains(&Effect::NoExecute),
            Self::Remove { .. } => false,
        }
    }

    /// Returns how many taints it took away or replaced.
    fn apply(&self, taints: &mut Vec<Arc<Taint>>) -> usize {
        let (effect, added) = match self {
            Self::Add(new) => (Some(new.effect), vec![new.clone()]),
            Self::Remove { effect, .. } => (*effect, Vec::new()),
            Self::Condition { key, effects } => {
                (None, effects.iter().map(|&it| Taint::new(key, "", it)).collect())
            }
        };
        let is_meant = |it: &mut Arc<Taint>| {
            *it.key == *self.key() && effect.is_none_or(|effect| effect == it.effect)
        };
        let removed = taints.extract_if(.., is_meant).count();
        taints.extend(added);
        removed
    }
}
