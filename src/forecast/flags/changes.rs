//! Parsers for a plan's changes and for a pod's name, as people are used to typing them for kubectl.

use std::sync::Arc;

use crate::{
    cli::flags::{
        selectors::{label_key, label_value},
        values::object_name,
    },
    forecast::plan::{TaintChange, sweep::SweepBy},
    model::{
        DISK_PRESSURE, Effect, MEMORY_PRESSURE, NETWORK_UNAVAILABLE, NOT_READY, PID_PRESSURE,
        Taint, UNREACHABLE,
    },
};

/// The conditions that give a `NoSchedule` taint while they are True.
const TROUBLES: [(&str, &str); 4] = [
    ("MemoryPressure", MEMORY_PRESSURE),
    ("DiskPressure", DISK_PRESSURE),
    ("PIDPressure", PID_PRESSURE),
    ("NetworkUnavailable", NETWORK_UNAVAILABLE),
];

/// What the node controller does for one condition.
#[derive(Clone, Debug)]
pub struct ConditionTaints(pub Vec<TaintChange>);

#[derive(Clone, Debug)]
pub struct PodName {
    pub namespace: Option<String>,
    pub name: String,
}

/// `k=v:Effect`, `k:Effect`, `k:Effect-` or `k-`.
pub fn taint(text: &str) -> Result<TaintChange, String> {
    let text = text.trim();
    let (text, removal) = text.strip_suffix('-').map_or((text, false), |it| (it, true));
    let (pair, effect) = text.split_once(':').map_or((text, None), |it| (it.0, Some(it.1)));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let (key, value) = (label_key(key)?, label_value(value)?);
    match effect.map(Effect::named) {
        Some(Effect::Other) => Err(format!("the effect must be {}", Effect::NAMES)),
        effect if removal => Ok(TaintChange::Remove { key, effect }),
        Some(effect) => Ok(TaintChange::Add(Taint::new(&key, &value, effect))),
        None => {
            Err("expected KEY=VALUE:EFFECT or KEY:EFFECT; to remove, KEY:EFFECT- or KEY-".into())
        }
    }
}

/// One that is not to be removed.
pub fn added_taint(text: &str) -> Result<Arc<Taint>, String> {
    match taint(text) {
        Ok(TaintChange::Add(taint)) => Ok(taint),
        Err(cause) if text.contains(':') => Err(cause),
        _ => Err("expected KEY:EFFECT or KEY=VALUE:EFFECT, like maintenance:NoExecute".to_owned()),
    }
}

/// Also as `kubectl get -o name` prints it, or as the tables do.
pub fn pod(text: &str) -> Result<PodName, String> {
    let text = text.strip_prefix("pod/").unwrap_or(text);
    let (namespace, name) = text.split_once('/').map_or((None, text), |it| (Some(it.0), it.1));
    Ok(PodName { namespace: namespace.map(object_name).transpose()?, name: object_name(name)? })
}

/// `Type=Status`, in any case.
pub fn condition(text: &str) -> Result<ConditionTaints, String> {
    let text = text.trim().to_lowercase();
    let (kind, status) = text.split_once('=').unwrap_or_default();
    if !matches!(status, "true" | "false" | "unknown") {
        return Err("expected a condition and True, False or Unknown, like Ready=Unknown".into());
    }
    let taints = |key, during: &str, effects| {
        let effects: &[Effect] = if status == during { effects } else { &[] };
        TaintChange::Condition { key, effects }
    };
    if kind == "ready" {
        let both: &[Effect] = &[Effect::NoSchedule, Effect::NoExecute];
        return Ok(ConditionTaints(vec![
            taints(NOT_READY, "false", both),
            taints(UNREACHABLE, "unknown", both),
        ]));
    }
    let trouble = TROUBLES.iter().find(|it| it.0.eq_ignore_ascii_case(kind));
    let (_, key) = trouble.ok_or_else(|| {
        format!("the condition must be one of Ready, {}", TROUBLES.map(|it| it.0).join(", "))
    })?;
    Ok(ConditionTaints(vec![taints(key, "true", &[Effect::NoSchedule])]))
}

pub fn sweep(text: &str) -> Result<SweepBy, String> {
    if text == "node" { Ok(SweepBy::Node) } else { label_key(text).map(SweepBy::Label) }
}
