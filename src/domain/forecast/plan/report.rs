//! A plan, as it is printed.

use std::{collections::BTreeSet, sync::Arc};

use serde::Serialize;

use super::{
    departures::{Departure, Forecast},
    replace_first::{ReplaceFirst, ReplaceOutcome},
    replacements::Replacement,
};
use crate::domain::{
    forecast::snapshot::Snapshot,
    model::{Effect, Exemption, Moment, NodeName, Pod},
    policy::RuleNames,
    rules::{self, Defaults},
    scheduler::Schedulability,
};

#[derive(Debug, Serialize)]
pub struct Plan {
    /// In the order of leaving, and then those that stay.
    pub pods: Vec<PlannedPod>,
    /// How many were chosen.
    #[serde(skip)]
    pub nodes: usize,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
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
    pub delayed_by: Option<&'static str>,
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
}

impl Plan {
    /// `replacements` has one for each departure.
    pub(super) fn new(
        snapshot: &Snapshot,
        chosen: &BTreeSet<NodeName>,
        forecast: &Forecast,
        replacements: Vec<Replacement>,
        defaults: &Defaults,
    ) -> Self {
        let mut staying: Vec<_> = snapshot.pods.iter().map(|it| Some(&it.pod)).collect();
        let is_chosen = |pod: &&Pod| chosen.contains(&pod.node);
        let mut pods = Vec::new();
        let mut add = |position: usize, pod: PlannedPod, mut rules: RuleNames| {
            let (replace_first, more) = forecast.replace_first.get(&position).cloned().unzip();
            rules.extend(more.into_iter().flatten());
            pods.push(PlannedPod { rule: rules.joined(), replace_first, ..pod });
        };
        for (departure, replacement) in forecast.departures.iter().zip(replacements) {
            if let Some(pod) = staying[departure.pod].take().filter(is_chosen) {
                add(
                    departure.pod,
                    PlannedPod::leaving(pod, departure, replacement),
                    departure.rules.clone(),
                );
            }
        }
        for (position, pod) in staying.into_iter().enumerate() {
            if let Some(pod) = pod.filter(is_chosen) {
                let ignored_by = forecast.ignored.get(&position);
                let planned = PlannedPod::staying(pod, snapshot, ignored_by.is_some(), defaults);
                add(position, planned, ignored_by.cloned().unwrap_or_default());
            }
        }
        Self { pods, nodes: chosen.len() }
    }

    /// Whether `--check` fails.
    pub fn is_worrying(&self) -> bool {
        self.pods.iter().any(|it| {
            let is_given_up = it.replace_outcome() == Some(ReplaceOutcome::GivenUp);
            it.is_held() || is_given_up || it.verdict().is_some_and(Schedulability::is_worrying)
        })
    }
}

impl PlannedPod {
    pub fn is_held(&self) -> bool {
        self.held_by.is_some() || self.braked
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

    fn leaving(pod: &Pod, departure: &Departure, replacement: Replacement) -> Self {
        let (hold, tolerations) =
            (departure.held_by.as_ref(), departure.terms.defaults.apply(&pod.tolerations));
        Self {
            after_seconds: departure.at.seconds_after(Moment::START),
            taint: Some(departure.taint.to_string()),
            toleration: rules::answer(&tolerations, &departure.taint).map(ToString::to_string),
            held_by: hold.map(|it| it.name.clone()),
            held_until_seconds: hold.and_then(|it| it.until.seconds_after(Moment::START)),
            delayed_by: departure.delayed_by.map(|it| it.setting(Some(&departure.terms))),
            replacement: Some(replacement),
            hint: hold.and_then(|it| it.rival.as_ref()).map(|rival| {
                format!("The budget {rival} selects it too, so every eviction is refused.")
            }),
            braked: departure.is_braked_for_good(),
            ..Self::of(pod)
        }
    }

    fn staying(pod: &Pod, snapshot: &Snapshot, is_ignored: bool, defaults: &Defaults) -> Self {
        let hint = match pod.exemption {
            _ if pod.terminating => Some("It is terminating already."),
            Some(Exemption::Mirror) => Some("It is a static pod, and belongs to its node."),
            Some(Exemption::Unreadable) => Some("Its tolerations cannot be read."),
            None => is_ignored.then_some("The policy ignores its taint."),
        };
        let tolerations = defaults.apply(&pod.tolerations);
        let taints = snapshot.node_info(&pod.node).map(|it| Effect::NoExecute.among(&it.taints));
        let taints = taints.unwrap_or_default();
        let unknown = taints.iter().find_map(|it| rules::unknown_answer(&tolerations, it));
        let (is_unknown, toleration) =
            (unknown.is_some(), unknown.or_else(|| rules::answer(&tolerations, taints.first()?)));
        Self {
            toleration: toleration.filter(|_| hint.is_none()).map(ToString::to_string),
            hint: hint
                .or(is_unknown.then_some("This toleration is not understood, and might apply."))
                .map(str::to_owned),
            ..Self::of(pod)
        }
    }
}
