//! Which nodes a plan is about, and what it does to their taints.

use std::{collections::BTreeSet, sync::Arc};

use crate::domain::{
    forecast::snapshot::NodeRecord,
    model::{Effect, NodeName, Selector, Taint},
};

/// How the nodes are chosen.
#[derive(Clone, Debug)]
pub enum NodeChoice {
    Named(Vec<String>),
    Selected(Selector),
    /// Those that have a `NoExecute` taint, which may be none.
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
    #[error("none of the chosen nodes has the taint {0:?} that is to be removed")]
    NoSuchTaint(String),
    #[error(
        "rule {rule:?} reads the labels of namespaces, and the snapshot lacks the Namespace {name:?}"
    )]
    NoNamespace { name: Arc<str>, rule: Arc<str> },
}

impl NodeChoice {
    pub(super) fn among(&self, nodes: &[NodeRecord]) -> Result<BTreeSet<NodeName>, PlanError> {
        let is_chosen = |record: &&NodeRecord| match self {
            Self::Named(names) => names.iter().any(|name| **name == *record.node_info.name),
            Self::Selected(selector) => selector.matches(&record.node_info.labels),
            Self::Tainted => !record.node.taints.is_empty(),
        };
        let chosen: BTreeSet<_> =
            nodes.iter().filter(is_chosen).map(|it| it.node_info.name.clone()).collect();
        match self {
            Self::Named(names)
                if let Some(name) = names.iter().find(|it| !chosen.contains(&***it)) =>
            {
                Err(PlanError::NoSuchNode(name.clone()))
            }
            Self::Selected(_) if chosen.is_empty() => Err(PlanError::NoneSelected),
            _ => Ok(chosen),
        }
    }
}

/// Changes the scheduler's view of the chosen nodes. The controller's view stays as it was before.
pub(super) fn apply(
    changes: &[TaintChange],
    chosen: &BTreeSet<NodeName>,
    nodes: &mut [NodeRecord],
) -> Result<(), PlanError> {
    for change in changes {
        let node_infos =
            nodes.iter_mut().map(|it| &mut it.node_info).filter(|it| chosen.contains(&it.name));
        let removed: usize = node_infos.map(|node_info| change.apply(&mut node_info.taints)).sum();
        if let (TaintChange::Remove { key, .. }, 0) = (change, removed) {
            return Err(PlanError::NoSuchTaint(key.clone()));
        }
    }
    Ok(())
}

impl TaintChange {
    /// Returns how many taints it took away or replaced.
    fn apply(&self, taints: &mut Vec<Arc<Taint>>) -> usize {
        let (key, effect, added) = match self {
            Self::Add(new) => (&*new.key, Some(new.effect), vec![new.clone()]),
            Self::Remove { key, effect } => (&**key, *effect, Vec::new()),
            Self::Condition { key, effects } => {
                (*key, None, effects.iter().map(|&it| Taint::new(key, "", it)).collect())
            }
        };
        let is_meant = |it: &mut Arc<Taint>| {
            *it.key == *key && effect.is_none_or(|effect| effect == it.effect)
        };
        let removed = taints.extract_if(.., is_meant).count();
        taints.extend(added);
        removed
    }
}
