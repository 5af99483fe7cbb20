//! The settings that do nothing under the taints, or for the kinds of pods, that their rule is about.

use std::collections::BTreeSet;

use crate::{
    model::{
        DISK_PRESSURE, MEMORY_PRESSURE, NETWORK_UNAVAILABLE, NOT_READY, OUT_OF_SERVICE,
        PID_PRESSURE, UNREACHABLE, UNSCHEDULABLE,
    },
    policy::{Match, Pattern, Rule, Setting, Value, matching::admits},
};

/// The keys that their makers give the effect `NoSchedule`. One that ends in `/` stands for all that begin so.
const NO_SCHEDULE: [&str; 11] = [
    UNSCHEDULABLE,
    DISK_PRESSURE,
    MEMORY_PRESSURE,
    NETWORK_UNAVAILABLE,
    PID_PRESSURE,
    "node.cloudprovider.kubernetes.io/shutdown",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
];

pub const ONLY_FOR_DEPLOYMENTS: &str = "is only for the pods of Deployments";

/// Those of the [`NO_SCHEDULE`] taints that some rule of the policy acts on.
pub struct Drains<'a> {
    /// With `drain`.
    whole: BTreeSet<&'a str>,
    /// With `unblockDrain`.
    unblocked: Vec<&'a Pattern>,
}

impl<'a> Drains<'a> {
    pub fn of(rules: &'a [Rule]) -> Self {
        let taints = |setting| {
            let rules = rules.iter().filter(move |it| it.turns_on(setting));
            rules.flat_map(|it| it.r#match.taints.iter().flatten())
        };
        let bears_on_them =
            |it: &&Pattern| is_no_schedule(it) || NO_SCHEDULE.iter().any(|key| it.matches(key));
        Self {
            whole: taints(Value::Drain).filter(bears_on_them).map(Pattern::text).collect(),
            unblocked: taints(Value::UnblockDrain).filter(bears_on_them).collect(),
        }
    }

    fn drains(&self, taint: &Pattern) -> bool {
        self.whole.range(taint.text()..).next().is_some_and(|key| taint.matches(key))
    }

    fn unblocks(&self, taint: &Pattern) -> bool {
        self.unblocked.iter().any(|it| it.matches(taint.text()) || taint.matches(it.text()))
    }
}

fn is_no_schedule(taint: &Pattern) -> bool {
    let is_it =
        |key: &&str| taint.text() == *key || key.ends_with('/') && taint.text().starts_with(key);
    NO_SCHEDULE.iter().any(is_it)
}

/// Why the value does nothing anywhere in a rule with this `match`. It is worded to follow the setting's name.
pub fn why_idle(value: Value, of: &Match, drains: &Drains) -> Option<String> {
    let taints = of.taints.as_deref();
    let of_key = under_keys(value.setting(), taints).or_else(|| for_kinds(value, of));
    of_key.map(str::to_owned).or_else(|| under_no_schedule(value, taints?, drains))
}

/// What does nothing under taints with these keys, whatever their effect.
pub fn under_keys(setting: Setting, taints: Option<&[Pattern]>) -> Option<&'static str> {
    let only = |keys: &[&str]| {
        let is_one = |it: &Pattern| matches!(it, Pattern::Exact(key) if keys.contains(&&**key));
        taints.is_some_and(|list| list.iter().all(is_one))
    };
    let is_dead = only(&[NOT_READY, UNREACHABLE, OUT_OF_SERVICE]);
    match setting {
        Setting::DefaultToleration
            if !(admits(taints, NOT_READY) || admits(taints, UNREACHABLE)) =>
        {
            Some("is only for the taints not-ready and unreachable")
        }
        Setting::PdbTimeout | Setting::DeleteSpacing | Setting::HonorOptOuts if is_dead => {
            Some("is for planned taints, as nothing holds a pod on a dead node")
        }
        Setting::ReplaceFirst | Setting::ReplaceTimeout | Setting::UnblockDrain if is_dead => {
            Some("is for planned taints, as no pod waits for a replacement on a dead node")
        }
        Setting::Drain if is_dead => Some("is for planned taints, as a dead node is not drained"),
        Setting::Settle if only(&[OUT_OF_SERVICE]) => Some("does not delay out-of-service"),
        _ => None,
    }
}

fn for_kinds(value: Value, of: &Match) -> Option<&'static str> {
    let kinds = of.owner_kinds.as_ref()?;
    match value {
        Value::ReplaceFirst(true) | Value::UnblockDrain(true) if !kinds.contains("Deployment") => {
            Some(ONLY_FOR_DEPLOYMENTS)
        }
        Value::Drain(true) if kinds.iter().all(|it| it == "DaemonSet") => {
            Some("leaves the pods of DaemonSets where they are")
        }
        _ => None,
    }
}

fn under_no_schedule(value: Value, taints: &[Pattern], drains: &Drains) -> Option<String> {
    let are_all = |is_idle: &dyn Fn(&Pattern) -> bool| {
        taints.iter().all(|it| is_no_schedule(it) && is_idle(it))
    };
    let is_cordon = |it: &Pattern| it.text() == UNSCHEDULABLE;
    match value {
        Value::PdbTimeout(Some(_)) | Value::DeleteSpacing(_)
            if taints.iter().all(is_no_schedule) =>
        {
            Some(format!(
                "is for NoExecute taints, and {} is set as NoSchedule: a drain has no time-out, and only a deadline ends one",
                taints[0]
            ))
        }
        Value::ReplaceFirst(true) if are_all(&|it| is_cordon(it) && !drains.drains(it)) => {
            Some("is for NoExecute taints; for a cordon, set unblockDrain or drain".to_owned())
        }
        Value::NodeDeadline(Some(_)) if are_all(&|it| !drains.drains(it)) => {
            Some(needs_drain(&taints[0]))
        }
        // The `drain` command takes these for its cordon from a file that has no `drain`.
        Value::Ignore(true)
        | Value::Settle(_)
        | Value::HonorOptOuts(true)
        | Value::PdbTimeout(None)
        | Value::ReplaceFirst(true)
        | Value::ReplaceTimeout(_)
            if are_all(&|it| !(is_cordon(it) || drains.drains(it) || drains.unblocks(it))) =>
        {
            Some(needs_drain(&taints[0]))
        }
        _ => None,
    }
}

fn needs_drain(taint: &Pattern) -> String {
    let or = if taint.text() == UNSCHEDULABLE {
        ", or the drain command is given this file"
    } else {
        ""
    };
    format!(
        "does nothing under {taint}, which is set as NoSchedule, unless a rule sets drain: true for it{or}"
    )
}

/// What a rule that has some effect seems to do as well, and does not.
pub fn in_part(rule: &Rule, drains: &Drains) -> Vec<String> {
    let Match { taints, owner_kinds, .. } = &rule.r#match;
    let taints = taints.as_deref().unwrap_or_default();
    let has_deadline = rule.values.iter().any(|it| matches!(it, Value::NodeDeadline(Some(_))));
    let is_missed = |it: &&Pattern| has_deadline && is_no_schedule(it) && !drains.drains(it);
    let missed = taints.iter().find(is_missed).filter(|_| !taints.iter().all(|it| is_missed(&it)));
    let is_for_daemons =
        owner_kinds.as_ref().is_some_and(|it| it.iter().all(|it| it == "DaemonSet"));
    let would_keep = |it: &Value| {
        matches!(
            it,
            Value::Ignore(true)
                | Value::Settle(_)
                | Value::PdbTimeout(_)
                | Value::HonorOptOuts(true)
        )
    };
    let warnings = [
        missed.map(|it| format!("has a deadline that {}", needs_drain(it))),
        (is_for_daemons && rule.values.iter().any(would_keep)).then(|| {
            "cannot keep a pod whose DaemonSet does not tolerate the taint: the DaemonSet controller deletes it at once"
                .to_owned()
        }),
    ];
    warnings.into_iter().flatten().collect()
}
