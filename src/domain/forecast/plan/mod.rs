//! Who would leave after a change of taints, when, and where their replacements would land.

mod departures;
mod replace_first;
mod replacements;
mod report;
mod stand_ins;
mod taint_change;

use std::sync::Arc;

pub use self::{
    replace_first::ReplaceOutcome,
    report::{Plan, PlannedPod},
    taint_change::{NodeChoice, PlanError, TaintChange},
};
use crate::domain::{
    engine::Settings, forecast::snapshot::Snapshot, model::Timestamp, policy::Policy,
    status::RunningClocks,
};

/// The controller that is to carry the plan out.
pub struct Controller {
    pub settings: Settings,
    pub policy: Arc<Policy>,
    /// Any that is not here starts as after a restart.
    pub clocks: RunningClocks,
}

/// Plans `changes` to the chosen nodes, as if they were made at `now`.
///
/// Countdowns that are running on other nodes are played out too, since they use up the same
/// budgets and the same room. Only the chosen nodes' pods are reported.
pub fn plan(
    mut snapshot: Snapshot,
    choice: &NodeChoice,
    changes: &[TaintChange],
    controller: &Controller,
    now: Timestamp,
) -> Result<Plan, PlanError> {
    let chosen = choice.among(&snapshot.nodes)?;
    taint_change::apply(changes, &chosen, &mut snapshot.nodes)?;
    if let Some(rule) = controller.policy.reader_of_namespaces()
        && let Some(record) =
            snapshot.pods.iter().find(|it| !snapshot.namespaces.contains_key(&it.pod.namespace))
    {
        return Err(PlanError::NoNamespace {
            name: record.pod.namespace.clone(),
            rule: rule.name.clone(),
        });
    }
    let forecast = departures::forecast(&snapshot, controller, now);
    let replacements = replacements::place(&snapshot, &forecast.departures, &forecast.stand_ins);
    Ok(Plan::new(&snapshot, &chosen, &forecast, replacements, &controller.settings.defaults))
}
