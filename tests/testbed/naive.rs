//! A model of the clock rules that keeps the whole history, and works each deadline out from it.
//!
//! It shares no code with the engine or the rules.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

pub const GRACE: u32 = 4;
pub const DEFAULT_SECONDS: u32 = 6;

/// A toleration: a key or none, the value that it must equal or any, and its seconds.
pub type Rule = (Option<&'static str>, Option<&'static str>, Option<u32>);

/// One node and its pods, just after one step.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub second: u32,
    /// The step was a restart of the controller.
    pub restart: bool,
    pub taints: BTreeMap<&'static str, &'static str>,
    pub taints_written: u32,
    pub pods: BTreeMap<&'static str, NaivePod>,
}

#[derive(Clone, Debug)]
pub struct NaivePod {
    /// Tells namesakes apart.
    pub born: usize,
    pub written: u32,
    pub rules: Vec<Rule>,
}

/// The second at which `pod` is due under each taint, as of the last snapshot.
pub fn deadlines(history: &[Snapshot], pod: &str) -> BTreeMap<&'static str, u32> {
    let now = history.last().unwrap();
    let deadline = |&key| {
        let limit = limit(now, pod, key)?;
        let grace = if is_outage(key) { grace_ends(history) } else { 0 };
        Some((key, (start(history, pod, key) + limit).max(grace)))
    };
    now.taints.keys().filter_map(deadline).collect()
}

pub fn is_outage(key: &str) -> bool {
    key == NOT_READY || key == UNREACHABLE
}

/// `None` if the pod or the taint is not there, or the pod may stay for ever.
pub fn limit(at: &Snapshot, pod: &str, key: &str) -> Option<u32> {
    let (rules, value) = (&at.pods.get(pod)?.rules, at.taints.get(key)?);
    let mut on_key = rules.iter().filter(|rule| rule.0.is_none_or(|it| it == key)).peekable();
    if on_key.peek().is_none() && is_outage(key) {
        return Some(DEFAULT_SECONDS);
    }
    on_key.find(|rule| rule.1.is_none_or(|it| it == *value)).map_or(Some(0), |rule| rule.2)
}

fn start(history: &[Snapshot], pod: &str, key: &str) -> u32 {
    let (now, earlier) = history.split_last().unwrap();
    if now.restart {
        return (now.taints_written.max(now.pods[pod].written) + 1).min(now.second);
    }
    let before = earlier.last().unwrap();
    let sibling = if key == NOT_READY { UNREACHABLE } else { NOT_READY };
    let carries_on = if is_outage(key) && !before.taints.contains_key(key) { sibling } else { key };
    if limit(before, pod, carries_on).is_some() && before.pods[pod].born == now.pods[pod].born {
        start(earlier, pod, carries_on)
    } else {
        now.second
    }
}

fn grace_ends(history: &[Snapshot]) -> u32 {
    let mut outage =
        history.iter().rev().take_while(|at| at.taints.keys().any(|key| is_outage(key)));
    outage.find(|at| at.restart).map_or(0, |at| at.second + GRACE)
}

/// `rules` as a pod's `spec.tolerations`.
pub fn tolerations(rules: &[Rule]) -> Value {
    let toleration = |&(key, value, seconds): &Rule| {
        let operator = if value.is_some() { "Equal" } else { "Exists" };
        json!({"key": key, "operator": operator, "value": value, "effect": "NoExecute", "tolerationSeconds": seconds})
    };
    rules.iter().map(toleration).collect()
}
