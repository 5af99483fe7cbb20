//! Who would leave after a change of taints, when, and where their replacements would land.

mod control_plane;
mod departures;
mod lookup;
mod node_controller;
mod other_drains;
mod other_removers;
mod owner_reaction;
mod replace_first;
mod replacements;
mod replica_sets;
mod report;
mod running_clocks;
pub mod sweep;
mod taint_change;
mod trouble;

use std::{collections::BTreeSet, sync::Arc};

use self::{
    control_plane::ControlPlane,
    departures::Forecast,
    lookup::Lookup,
    node_controller::{Arrival, Arrivals},
};
pub use self::{
    other_removers::Remover,
    replace_first::ReplaceOutcome,
    replacements::Replacement,
    report::{HoldKind, Plan, PlannedPod},
    running_clocks::RunningClocks,
    taint_change::{NodeChoice, PlanError, TaintChange},
};
use super::{
    scheduler::{Cluster, NodeId},
    snapshot::{self, PodRecord, Snapshot},
};
use crate::{
    engine::{Scope, Settings},
    model::Timestamp,
    policy::Policy,
};

/// The controller that is to carry the plan out.
pub struct Controller {
    pub settings: Settings,
    pub policy: Arc<Policy>,
    /// Any that is not here starts as after a restart.
    pub clocks: RunningClocks,
    /// Set if it is the `drain` command.
    pub scope: Option<Scope>,
}

/// Makes one plan after another on the same snapshot, each at the cost of the pods that it touches.
pub struct Planner<'a> {
    lookup: Lookup<'a>,
    cluster: Cluster,
    control_plane: ControlPlane,
    /// The pending pods that may get a node.
    queue: Vec<&'a PodRecord>,
    /// Those that are known not to, until a pod leaves.
    idle: Vec<&'a PodRecord>,
}

impl<'a> Planner<'a> {
    /// Changes are taken to be made at `now`.
    pub fn new(
        snapshot: &'a Snapshot,
        controller: &'a Controller,
        now: Timestamp,
    ) -> Result<Self, PlanError> {
        if let Some(rule) = controller.policy.reader_of_namespaces()
            && let Some(record) =
                snapshot.pods.iter().find(|it| !snapshot.namespaces.contains_key(&it.pod.namespace))
        {
            return Err(PlanError::NoNamespace {
                name: record.pod.namespace.clone(),
                rule: rule.name.clone(),
            });
        }
        let (mut cluster, assumed_pods) = snapshot.cluster_after_terminations();
        cluster.checkpoint();
        Ok(Self {
            lookup: Lookup::new(snapshot, controller, assumed_pods, now),
            control_plane: ControlPlane::of(snapshot, &cluster),
            cluster,
            queue: snapshot.queue(),
            idle: Vec::new(),
        })
    }

    /// Leaves out, from now on, what no added taint can wake: the tainted nodes that lose no pod, and
    /// the pending pods that get no node.
    pub fn leave_out_the_idle(&mut self) {
        self.idle = self
            .queue
            .extract_if(.., |it| snapshot::schedule_pending(&mut self.cluster, it).is_none())
            .collect();
        self.cluster.roll_back();
        let forecast = departures::forecast(&self.lookup, &mut self.cluster, &Arrivals::default());
        self.cluster.roll_back();
        let busy =
            forecast.departures.iter().map(|it| self.lookup.snapshot.pods[it.pod].pod.node.clone());
        self.lookup.busy_nodes = Some(busy.collect());
    }

    /// Countdowns that are running on other nodes are played out too, since they use up the same
    /// budgets and the same room. Only the chosen nodes' pods are reported.
    pub fn plan(
        &mut self,
        chosen: &BTreeSet<NodeId>,
        changes: &[TaintChange],
    ) -> Result<Plan, PlanError> {
        let nodes = &self.lookup.snapshot.nodes;
        for (node, taints) in taint_change::apply(changes, chosen, nodes)? {
            self.cluster.set_taints(node, taints);
        }
        let mut arrivals = Arrivals::of(changes, chosen, nodes);
        let unscheduled = self
            .queue
            .iter()
            .filter(|it| snapshot::schedule_pending(&mut self.cluster, it).is_none());
        self.lookup.unscheduled = unscheduled.chain(&self.idle).copied().collect();
        let kills = changes.iter().any(TaintChange::declares_dead);
        let dying = chosen.iter().filter(|&&it| kills && self.cluster.node_info(it).is_dead());
        let control_plane_lost = self.control_plane.why_lost(&dying.copied().collect());
        let forecast = if let Some(why) = control_plane_lost {
            arrivals.0.values_mut().for_each(|it| *it = Arrival::Never(why));
            Forecast::default()
        } else {
            departures::forecast(&self.lookup, &mut self.cluster, &arrivals)
        };
        let pods = report::planned_pods(&self.lookup, &self.cluster, &arrivals, forecast);
        self.cluster.roll_back();
        Ok(Plan { pods, control_plane_lost, nodes: chosen.len() })
    }
}
