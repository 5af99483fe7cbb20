//! What is measured of one copy of a case.

use std::{collections::HashMap, time::Duration};

use super::{
    case::{Case, Constraint, TAINTED, Topology},
    history::{History, State},
};

#[derive(Clone, Debug)]
pub struct Record {
    pub deployments: Vec<DeploymentRecord>,
    /// The least number of Ready pods under each budget.
    pub least_ready: Vec<usize>,
}

/// All but the downtime is of the end.
#[derive(Clone, Debug, Default)]
pub struct DeploymentRecord {
    /// For how long it had no Ready pod.
    pub downtime: Duration,
    pub ready: usize,
    pub on_tainted_node: usize,
    pub detached: usize,
    /// By how many pods it is past its `maxSkew`.
    pub excess_skew: usize,
}

impl Record {
    pub fn of(case: &Case, history: &History, end: Duration) -> Self {
        let deployments = case.deployments.iter().enumerate().map(|(number, deployment)| {
            let pods: Vec<_> = history.pods().filter(|it| it.deployment == number).collect();
            let nodes: Vec<_> = pods.iter().filter_map(|it| it.node).collect();
            DeploymentRecord {
                downtime: downtime(&ready_counts(history, &[number]), end),
                ready: pods.iter().filter(|it| it.state == State::Ready).count(),
                on_tainted_node: nodes.iter().filter(|&&it| it == TAINTED).count(),
                detached: pods.iter().filter(|it| it.is_detached).count(),
                excess_skew: match deployment.constraint {
                    Some(Constraint::Spread { over, .. }) => {
                        skew(case, over, &nodes).saturating_sub(1)
                    }
                    _ => 0,
                },
            }
        });
        let least_ready = case.budgets.iter().map(|budget| {
            let counts = ready_counts(history, &budget.deployments);
            counts.into_iter().map(|(_, ready)| ready).min().unwrap_or_default()
        });
        Self { deployments: deployments.collect(), least_ready: least_ready.collect() }
    }

    pub fn downtime(&self) -> Duration {
        self.deployments.iter().map(|it| it.downtime).sum()
    }
}

/// How many Ready pods these Deployments had together: at the start, and after each change.
fn ready_counts(history: &History, deployments: &[usize]) -> Vec<(Duration, usize)> {
    let (mut states, mut counts) = (HashMap::new(), Vec::new());
    for (at, pod) in history.0.iter().filter(|it| deployments.contains(&it.1.deployment)) {
        states.insert(&pod.name, pod.state);
        if at.is_zero() {
            counts.clear();
        }
        counts.push((*at, states.values().filter(|&&it| it == State::Ready).count()));
    }
    counts
}

fn downtime(counts: &[(Duration, usize)], end: Duration) -> Duration {
    let ends = counts.iter().skip(1).map(|it| it.0).chain([end]);
    let gaps = counts.iter().zip(ends).filter(|((_, ready), _)| *ready == 0);
    gaps.map(|((from, _), until)| until.saturating_sub(*from)).sum()
}

/// Among the domains that have a node with no taint.
fn skew(case: &Case, over: Topology, nodes: &[usize]) -> usize {
    let pods = case.pods_by_domain(over, nodes);
    let usable = (0..case.zones.len()).filter(|&node| node != TAINTED);
    let counts = usable.map(|node| pods[&case.domain(over, node)]);
    counts.clone().max().unwrap_or_default() - counts.min().unwrap_or_default()
}
