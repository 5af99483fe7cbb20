//! A small cluster, its workloads, and what is done to them while one node is emptied.
//!
//! Nodes and Deployments are known by their numbers.

use std::{collections::BTreeMap, fmt};

use super::Pair;

/// The node that is tainted.
pub const TAINTED: usize = 0;
/// The taint comes this many seconds into a case, so that a change can come before it.
pub const TAINT_AT: f64 = 4.0;

#[derive(Clone, Debug, Default)]
pub struct Case {
    pub seed: u64,
    /// The zone of each node.
    pub zones: Vec<usize>,
    pub deployments: Vec<Deployment>,
    pub budgets: Vec<Budget>,
    /// A budget can hold a pod for ever, so that no delete hides what the budget allowed.
    pub pdb_timeout_is_never: bool,
    /// How many more pods the namespace's quota has room for, if it has one.
    pub spare_quota: Option<usize>,
    /// There is a `DaemonSet` whose selector matches the Deployments' pods.
    pub has_daemon_set: bool,
    /// In the order of their times.
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default)]
pub struct Deployment {
    /// The node of each replica at the start.
    pub placement: Vec<usize>,
    /// All nodes, from the least preferred to the most. It breaks the scheduler's ties.
    pub preference: Vec<usize>,
    pub strategy: Strategy,
    pub constraint: Option<Constraint>,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Strategy {
    #[default]
    Recreate,
    RollingUpdate {
        max_surge: Amount,
        max_unavailable: Amount,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Amount {
    Pods(usize),
    Percent(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Constraint {
    /// `DoNotSchedule`, with `maxSkew: 1`.
    Spread { over: Topology, honors_taints: bool, by_revision: bool },
    /// A required one, against the Deployment's own pods.
    AntiAffinity(Topology),
}

#[derive(Clone, Copy, Debug)]
pub enum Topology {
    Zone,
    Hostname,
}

#[derive(Clone, Debug)]
pub struct Budget {
    pub deployments: Vec<usize>,
    pub limit: Limit,
}

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Seconds into the case.
    pub at: f64,
    pub action: Action,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Taint,
    Change { deployment: usize, change: Change },
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Scale(usize),
    Rollout,
    /// To an image that never becomes Ready.
    StalledRollout,
    Pause,
}

impl Case {
    /// Each copy's pool of nodes has the same name.
    pub fn namespaces(&self) -> Pair<String> {
        Pair { with: format!("with-{}", self.seed), without: format!("without-{}", self.seed) }
    }

    pub fn domain(&self, topology: Topology, node: usize) -> usize {
        match topology {
            Topology::Zone => self.zones[node],
            Topology::Hostname => node,
        }
    }

    /// How many of the pods on these nodes each domain has.
    pub fn pods_by_domain(&self, topology: Topology, nodes: &[usize]) -> BTreeMap<usize, usize> {
        let count =
            |domain| nodes.iter().filter(|&&node| self.domain(topology, node) == domain).count();
        let domains = (0..self.zones.len()).map(|node| self.domain(topology, node));
        domains.map(|domain| (domain, count(domain))).collect()
    }

    /// The Deployment's `spec.replicas`, once the steps up to this second are taken.
    pub fn replicas_at(&self, number: usize, second: f64) -> usize {
        let scaled = self.steps.iter().rev().find_map(|step| match step.action {
            Action::Change { deployment, change: Change::Scale(replicas) } => {
                (deployment == number && step.at <= second).then_some(replicas)
            }
            _ => None,
        });
        scaled.unwrap_or(self.deployments[number].placement.len())
    }

    /// Whether the Deployment's budgets refuse every eviction at the taint, with all replicas Ready.
    /// Two budgets on one pod always do.
    pub fn allows_no_eviction(&self, deployment: usize) -> bool {
        let budgets: Vec<_> =
            self.budgets.iter().filter(|it| it.deployments.contains(&deployment)).collect();
        let [budget] = budgets[..] else {
            return !budgets.is_empty();
        };
        let expected = budget.deployments.iter().map(|&it| self.replicas_at(it, TAINT_AT)).sum();
        budget.limit.desired_healthy(expected) >= expected
    }
}

impl Limit {
    pub fn desired_healthy(self, expected: usize) -> usize {
        match self {
            Self::MinAvailable(amount) => amount.of(expected),
            Self::MaxUnavailable(amount) => expected.saturating_sub(amount.of(expected)),
        }
    }
}

impl Amount {
    /// Rounded up, as a budget does.
    fn of(self, total: usize) -> usize {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => (total * percent).div_ceil(100),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { zones, pdb_timeout_is_never, spare_quota, has_daemon_set, .. } = self;
        writeln!(f, "  the nodes' zones: {zones:?}; node {TAINTED} is tainted")?;
        writeln!(
            f,
            "  pdbTimeout is never: {pdb_timeout_is_never}; spare quota: {spare_quota:?}; \
             a DaemonSet: {has_daemon_set}"
        )?;
        for (number, deployment) in self.deployments.iter().enumerate() {
            writeln!(f, "  app-{number}: {deployment:?}")?;
        }
        for (number, budget) in self.budgets.iter().enumerate() {
            writeln!(f, "  budget-{number}: {budget:?}")?;
        }
        self.steps.iter().try_for_each(|it| writeln!(f, "  at {:.1} s: {:?}", it.at, it.action))
    }
}
