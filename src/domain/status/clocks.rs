//! The controller's running clocks, from which a plan can go on.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::StatusReport;
use crate::domain::model::{Moment, NodeName, Pod};

/// A span from or to the moment of the report, since no two processes share a monotonic clock.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Millis(u64);

/// Those of one taint of a node.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaintClock {
    pub taint: String,
    pub age: Millis,
    pub age_of_value: Millis,
    pub grace_left: Millis,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct PodClocks {
    pub countdowns: Vec<PodClock>,
    pub hold: Option<HoldClock>,
}

/// A pod's countdown under one taint.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PodClock {
    pub taint: String,
    pub age: Millis,
    /// Of an eviction loop.
    pub round: u8,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldClock {
    /// As much of it as counts towards the time-out.
    pub age: Millis,
    pub budget: Option<Arc<str>>,
    /// Since another pod of that budget was deleted, if their deletes are spaced.
    pub last_delete: Option<Millis>,
}

/// All the clocks of a report.
#[derive(Default)]
pub struct RunningClocks {
    pub nodes: BTreeMap<NodeName, Vec<TaintClock>>,
    /// By node, namespace and name.
    pods: HashMap<(NodeName, Arc<str>, String), PodClocks>,
}

impl Millis {
    /// Zero if `to` is not the later one.
    pub fn between(from: Moment, to: Moment) -> Self {
        Self(to.since(from).as_millis().try_into().unwrap_or(u64::MAX))
    }

    pub fn span(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

impl RunningClocks {
    pub fn of_pod(&self, pod: &Pod) -> Option<&PodClocks> {
        if !self.nodes.contains_key(&pod.node) {
            return None;
        }
        self.pods.get(&(pod.node.clone(), pod.namespace.clone(), pod.name.clone()))
    }
}

impl From<StatusReport> for RunningClocks {
    fn from(report: StatusReport) -> Self {
        let (nodes, pods) = (report.overview.nodes.into_iter(), report.pods.into_iter());
        Self {
            nodes: nodes.filter_map(|it| Some((it.name, it.clocks?))).collect(),
            pods: pods
                .filter_map(|it| Some(((it.node, it.namespace, it.name), it.clocks?)))
                .collect(),
        }
    }
}
