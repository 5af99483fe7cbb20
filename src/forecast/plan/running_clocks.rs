//! The running controller's clocks, from which a plan can go on.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use crate::{
    engine::clock_readings::{PodClocks, TaintClock},
    model::{NodeName, Pod},
    status::report::StatusReport,
};

/// All the clocks of a report.
#[derive(Default)]
pub struct RunningClocks {
    pub nodes: BTreeMap<NodeName, Vec<TaintClock>>,
    /// By node, namespace and name.
    pods: HashMap<(NodeName, Arc<str>, String), PodClocks>,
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
