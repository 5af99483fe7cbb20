//! A plan, as it is printed.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use serde::Serialize;

use super::{
    Controller,
    departures::{Departure, Forecast, HeldBy},
    lookup::{Lookup, Position},
    node_controller::{Arrival, Arrivals},
    other_drains::is_left_to_another_tool,
    other_removers::Remover,
    replace_first::{ReplaceFirst, ReplaceOutcome},
    replacements::Replacement,
};
use crate::{
    engine::{Blockage, Refusal},
    forecast::{
        scheduler::{Cluster, NodeInfo, Schedulability},
        snapshot::PodRecord,
    },
    model::{Effect, Exemption, Moment, NodeName, Pod, Taint, tolerations},
    policy::RuleNames,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// In the order of leaving, and then those that stay.
    pub pods: Vec<PlannedPod>,
    /// Why nothing fails over, if the change takes the API server away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane_lost: Option<&'static str>,
    /// How many were chosen.
    #[serde(skip)]
    pub nodes: usize,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct PlannedPod {
    pub namespace: Arc<str>,
    pub name: String,
    pub node: NodeName,
    /// When it is due. `None` if it never is.
    pub after_seconds: Option<u64>,
    pub taint: Option<String>,
    /// The one that decides under `taint`; for a pod that stays, under the node's first.
    pub toleration: Option<String>,
    pub held_by: Option<Arc<str>>,
    /// When a held pod is deleted at the latest; `None` for never.
    pub held_until_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<HoldKind>,
    pub delayed_by: Option<&'static str>,
    /// Absent if it is the controller itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removed_by: Option<Remover>,
    /// It is a `DaemonSet`'s pod that leaves, and this pod of its node may still need it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed_by: Option<String>,
    /// The policy's rules that have a part in all that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    pub replacement: Option<Replacement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replace_first: Option<ReplaceFirst>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The brake keeps it in place, for nobody knows how long.
    #[serde(skip)]
    pub braked: bool,
    /// A drain leaves it serving, and so never ends.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub blocked: bool,
    /// Its node is dead, and the node controller starts no failover.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stranded: bool,
    /// Its place in the snapshot.
    #[serde(skip)]
    pub position: Position,
    /// `None` if it never leaves.
    #[serde(skip)]
    pub left_at: Option<Moment>,
    #[serde(skip)]
    pub on_dead_node: bool,
}

/// How a hold ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum HoldKind {
    /// The budget lets the pod go once another's replacement is Ready.
    Brief,
    /// It lasts until the time-out.
    TimesOut,
    /// There is no time-out, so the pod stays until someone changes what holds it.
    Indefinite,
}

impl Plan {
    /// Whether `--check` fails.
    pub fn is_worrying(&self) -> bool {
        self.control_plane_lost.is_some() || self.pods.iter().any(PlannedPod::is_worrying)
    }
}

/// The pods of the chosen nodes, which are those of `arrivals`.
pub(super) fn planned_pods(
    lookup: &Lookup,
    cluster: &Cluster,
    arrivals: &Arrivals,
    mut forecast: Forecast,
) -> Vec<PlannedPod> {
    let records = &lookup.snapshot.pods;
    let chosen = arrivals.0.keys().flat_map(|&it| lookup.pods_on(&cluster.node_info(it).name));
    let mut staying: BTreeSet<Position> = chosen.copied().collect();
    let mut planned = Vec::new();
    for (&position, (remover, taint)) in &forecast.other_removals {
        let replacement = forecast.replacements.remove(&position);
        let pod = PlannedPod::removed_by(&records[position].pod, *remover, taint, replacement);
        staying.remove(&position);
        planned.push((position, pod, RuleNames::default()));
    }
    for departure in forecast.departures.iter().filter(|it| staying.remove(&it.pod)) {
        let replacement = forecast.replacements.remove(&departure.pod);
        let pod = PlannedPod::leaving(&records[departure.pod].pod, departure, replacement);
        planned.push((departure.pod, pod, departure.rules.clone()));
    }
    // Those that leave at once go by name, whoever removes them.
    planned.sort_by_key(
        |(position, pod, _)| {
            if pod.left_at == Some(Moment::START) { *position } else { Position::MAX }
        },
    );
    let node_of =
        |position: Position| cluster.find(&records[position].pod.node).expect("a chosen node");
    for position in staying {
        let (node, ignored_by) = (node_of(position), forecast.ignored.get(&position));
        let pod = match forecast.refused_for_good.get(&position) {
            Some(refusal) => PlannedPod::refused_to_another_tool(&records[position].pod, refusal),
            None => PlannedPod::staying(
                &records[position],
                cluster.node_info(node),
                arrivals.0[&node],
                ignored_by.is_some(),
                lookup.controller,
            ),
        };
        planned.push((position, pod, ignored_by.cloned().unwrap_or_default()));
    }
    let complete = |(position, pod, mut rules): (Position, PlannedPod, RuleNames)| {
        let (replace_first, more) = forecast.replace_first.remove(&position).unzip();
        rules.extend(more.into_iter().flatten());
        let on_dead_node = cluster.node_info(node_of(position)).is_dead();
        PlannedPod { rule: rules.joined(), replace_first, position, on_dead_node, ..pod }
    };
    let mut pods: Vec<_> = planned.into_iter().map(complete).collect();
    note_who_needs_the_daemons(&mut pods, records);
    pods
}

/// A node's volume driver, network and logs are `DaemonSet`s. Nothing says which is which, so a pod that
/// has a volume to unmount, or that runs on, may need any of them.
fn note_who_needs_the_daemons(pods: &mut [PlannedPod], records: &[PodRecord]) {
    let mut running: HashMap<NodeName, Vec<usize>> = HashMap::new();
    for (index, pod) in pods.iter().enumerate() {
        if !(pod.on_dead_node || records[pod.position].finished) {
            running.entry(pod.node.clone()).or_default().push(index);
        }
    }
    for on_node in running.values() {
        for &agent in on_node {
            let is_daemon = records[pods[agent].position].is_of_daemon_set();
            let Some(gone_at) = pods[agent].left_at.filter(|_| is_daemon) else {
                continue;
            };
            let mut others = on_node.iter().filter(|&&it| it != agent).map(|&it| &pods[it]);
            let need = others.find_map(|other| {
                let pod = &records[other.position].pod;
                let later = other.leaves_after(gone_at).then_some("leaves later");
                let is_mounted = pod.has_volume_claim
                    && other.left_at.is_none_or(|at| at + pod.grace_period() >= gone_at);
                Some((pod, is_mounted.then_some("mounts a claim").or(later)?))
            });
            if let Some((pod, why)) = need {
                let before = pods[agent].hint.take().map(|it| it + " ").unwrap_or_default();
                pods[agent].hint = Some(format!(
                    "{before}{pod} {why}, and may need it. Give the DaemonSet a toleration, or drain the node instead."
                ));
                pods[agent].needed_by = Some(pod.to_string());
            }
        }
    }
}

impl PlannedPod {
    /// For more than a brief wait.
    pub fn is_held(&self) -> bool {
        self.hold.is_some_and(|it| it != HoldKind::Brief) || self.braked
    }

    pub fn is_worrying(&self) -> bool {
        self.is_held()
            || self.blocked
            || self.stranded
            || self.needed_by.is_some()
            || self.replace_outcome() == Some(ReplaceOutcome::GivenUp)
            || self.replacement.as_ref().is_some_and(Replacement::is_worrying)
    }

    pub fn verdict(&self) -> Option<Schedulability> {
        self.replacement.as_ref().map(|it| it.verdict)
    }

    pub fn replace_outcome(&self) -> Option<ReplaceOutcome> {
        self.replace_first.as_ref().map(|it| it.outcome)
    }

    fn of(pod: &Pod) -> Self {
        let (namespace, name, node) = (pod.namespace.clone(), pod.name.clone(), pod.node.clone());
        Self { namespace, name, node, ..Self::default() }
    }

    fn leaving(pod: &Pod, departure: &Departure, replacement: Option<Replacement>) -> Self {
        let (hold, tolerations) =
            (departure.held_by.as_ref(), departure.pod_settings.defaults.apply(&pod.tolerations));
        let two_budgets = hold
            .and_then(|it| it.rival.as_ref())
            .map(|rival| format!("The PDB {rival} selects it too, so every eviction is refused."));
        Self {
            after_seconds: departure.at.seconds_after(Moment::START),
            taint: Some(departure.taint.to_string()),
            toleration: tolerations::answer(&tolerations, &departure.taint)
                .map(ToString::to_string),
            held_by: hold.map(|it| it.name.clone()),
            held_until_seconds: hold.and_then(|it| it.until.seconds_after(Moment::START)),
            delayed_by: departure.delayed_by.map(|it| it.setting(Some(&departure.pod_settings))),
            replacement,
            hold: hold.map(HoldKind::of),
            left_at: Some(departure.left_at).filter(|&it| it < Moment::NEVER),
            hint: departure.blockage.as_deref().map(why_blocked).or(two_budgets),
            blocked: departure.blockage.is_some(),
            braked: departure.is_braked_for_good(),
            ..Self::of(pod)
        }
    }

    fn removed_by(
        pod: &Pod,
        remover: Remover,
        taint: &Taint,
        replacement: Option<Replacement>,
    ) -> Self {
        Self {
            after_seconds: Some(0),
            taint: Some(taint.to_string()),
            removed_by: Some(remover),
            replacement,
            left_at: Some(Moment::START),
            hint: Some(remover.sentence().to_owned()),
            ..Self::of(pod)
        }
    }

    fn refused_to_another_tool(pod: &Pod, refusal: &Refusal) -> Self {
        let hint =
            format!("The drain would hang on it: its eviction is refused for good by {refusal}.");
        Self { blocked: true, hint: Some(hint), ..Self::of(pod) }
    }

    /// Whether it is due, and still runs after `moment`. A replacement takes time to start, though none here.
    fn leaves_after(&self, moment: Moment) -> bool {
        let waits = self.hold.is_some() || self.replace_outcome() == Some(ReplaceOutcome::Replaced);
        self.after_seconds.is_some()
            && self.left_at.is_none_or(|at| at > moment || at == moment && waits)
    }

    fn staying(
        record: &PodRecord,
        node_info: &NodeInfo,
        arrival: Arrival,
        is_ignored: bool,
        controller: &Controller,
    ) -> Self {
        let pod = &record.pod;
        let is_daemon = record.is_of_daemon_set();
        if let Arrival::Never(why) = arrival
            && !(pod.is_left_alone() || record.finished || is_daemon)
        {
            return Self { hint: Some(why.to_owned()), stranded: true, ..Self::of(pod) };
        }
        let hint = match pod.exemption {
            _ if pod.terminating => Some("It is terminating already."),
            Some(Exemption::Mirror) => Some("It is a static pod, and belongs to its node."),
            Some(Exemption::Unreadable) => Some("Its tolerations cannot be read."),
            None if is_ignored => Some("The policy ignores its taint."),
            None => why_not_drained(pod, node_info, controller),
        };
        let tolerations = controller.settings.defaults.apply(&pod.tolerations);
        let taints = Effect::NoExecute.among(&node_info.taints);
        let unknown = taints.iter().find_map(|it| tolerations::unknown_answer(&tolerations, it));
        let (is_unknown, toleration) = (
            unknown.is_some(),
            unknown.or_else(|| tolerations::answer(&tolerations, taints.first()?)),
        );
        Self {
            toleration: toleration.filter(|_| hint.is_none()).map(ToString::to_string),
            hint: hint
                .or(is_unknown.then_some("This toleration is not understood, and might apply."))
                .map(str::to_owned),
            ..Self::of(pod)
        }
    }
}

impl HoldKind {
    fn of(held_by: &HeldBy) -> Self {
        match held_by {
            HeldBy { is_brief: true, .. } => Self::Brief,
            HeldBy { until: Moment::NEVER, .. } => Self::Indefinite,
            HeldBy { .. } => Self::TimesOut,
        }
    }
}

fn why_blocked(blockage: &Blockage) -> String {
    match blockage {
        // The plan's own words on the replacement say more than the simulated `ReplicaSet` could.
        Blockage::NoReplacement(_) => "It keeps serving, and blocks the drain.".to_owned(),
        _ => format!("It keeps serving, and blocks the drain: {blockage}. {}", blockage.cure()),
    }
}

/// `None` if its node is not drained.
fn why_not_drained(
    pod: &Pod,
    node_info: &NodeInfo,
    controller: &Controller,
) -> Option<&'static str> {
    let taints = node_info.no_schedule_taints();
    let (policy, labels) = (&controller.policy, &node_info.labels);
    let Some(drain) = taints.iter().find(|it| policy.drains(it, labels)) else {
        return is_left_to_another_tool(pod, node_info, controller)
            .then_some("taint-evictor leaves it to the tool that drains the node.");
    };
    Some(if pod.is_daemon() {
        "A DaemonSet's pod stays through a drain."
    } else if tolerations::tolerated(&pod.tolerations, drain) {
        "It tolerates the drain, so a reboot will interrupt it."
    } else {
        "The drain does not select it."
    })
}
