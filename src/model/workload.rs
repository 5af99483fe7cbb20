//! A `ReplicaSet` and what surrounds it, as far as they decide whether a pod can be replaced first.

use std::{sync::Arc, time::Duration};

use super::{Budget, HASH_LABEL, Pod, Selector, Timestamp, Toleration};

#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub replica_set: ReplicaSet,
    /// Its controller, unless that is something else or is being deleted.
    pub deployment: Option<Deployment>,
    /// Those of the namespace's Services and budgets that look at the hash, as `Kind name`.
    pub hash_selectors: Arc<[(String, Selector)]>,
    /// A claim of the template that two pods on two nodes cannot share.
    pub exclusive_claim: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct ReplicaSet {
    pub replicas: usize,
    pub revision: Option<String>,
    pub min_ready: Duration,
    /// Why it cannot make a pod, in its own words.
    pub failure: Option<String>,
    /// These four are its template's.
    pub tolerations: Arc<[Toleration]>,
    pub node_name: String,
    pub claims: Vec<String>,
    /// A volume that attaches a disk with no claim.
    pub disk: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Deployment {
    pub replicas: usize,
    pub revision: Option<String>,
    /// As a number of pods. `None` for the strategy `Recreate`.
    pub max_surge: Option<usize>,
    /// Its controller has seen its latest spec.
    pub observed: bool,
    /// It still has pods of an earlier revision.
    pub has_old_pods: bool,
}

/// A pod of a `ReplicaSet`, attached or not, that has neither finished nor begun to terminate.
#[derive(Clone, Debug)]
pub struct Replica {
    /// Its node is empty until it is bound.
    pub pod: Pod,
    pub created: Option<Timestamp>,
    pub ready_since: Option<Timestamp>,
    /// Why the scheduler finds it no node.
    pub unschedulable: Option<String>,
}

/// The name of the Deployment that would give its `ReplicaSet` this name: its own, and the hash of the
/// template.
pub fn deployment_name<'a>(replica_set: &'a str, hash: &str) -> Option<&'a str> {
    replica_set.strip_suffix(hash)?.strip_suffix('-')
}

impl Workload {
    /// The [`Self::hash_selectors`] among the Services and the budgets of a namespace.
    pub fn hash_selectors<'a>(
        services: impl Iterator<Item = &'a (String, Selector)>,
        budgets: impl Iterator<Item = &'a Budget>,
    ) -> Arc<[(String, Selector)]> {
        let services = services.map(|(name, selector)| ("Service", &**name, selector));
        let budgets = budgets
            .filter_map(|it| Some(("PodDisruptionBudget", &*it.name, it.selector.as_ref()?)));
        let on_hash =
            services.chain(budgets).filter(|(.., it)| it.0.iter().any(|it| it.key == HASH_LABEL));
        on_hash.map(|(kind, name, selector)| (format!("{kind} {name}"), selector.clone())).collect()
    }

    /// Whether the Deployment's controller has nothing left to do to the `ReplicaSet`.
    pub fn is_stable(&self) -> bool {
        let replicas = self.replica_set.replicas;
        self.deployment.as_ref().is_some_and(|it| it.observed && it.replicas == replicas)
    }

    pub fn max_surge(&self) -> usize {
        self.deployment.as_ref().and_then(|it| it.max_surge).unwrap_or(0)
    }
}
