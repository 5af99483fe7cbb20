//! Parsers for what people are used to typing for kubectl: taints, conditions and selectors.

use crate::domain::{
    forecast::{plan::TaintChange, sweep::SweepBy},
    model::{
        DISK_PRESSURE, Effect, MEMORY_PRESSURE, NETWORK_UNAVAILABLE, NOT_READY, PID_PRESSURE,
        Requirement, Selector, Taint, Test, UNREACHABLE,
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
pub struct Condition(pub Vec<TaintChange>);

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

/// `Type=Status`, in any case.
pub fn condition(text: &str) -> Result<Condition, String> {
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
        return Ok(Condition(vec![
            taints(NOT_READY, "false", both),
            taints(UNREACHABLE, "unknown", both),
        ]));
    }
    let trouble = TROUBLES.iter().find(|it| it.0.eq_ignore_ascii_case(kind));
    let (_, key) = trouble.ok_or_else(|| {
        format!("the condition must be one of Ready, {}", TROUBLES.map(|it| it.0).join(", "))
    })?;
    Ok(Condition(vec![taints(key, "true", &[Effect::NoSchedule])]))
}

/// Requirements with commas between them: `a=b`, `a!=b`, `a`, `!a`, `a in (b,c)`, `a notin (b)`,
/// `a>1`, `a<1`.
pub fn selector(text: &str) -> Result<Selector, String> {
    let mut in_list = false;
    let parts = text.split(|c| {
        in_list = c == '(' || (in_list && c != ')');
        c == ',' && !in_list
    });
    parts.map(|it| requirement(it.trim())).collect::<Result<_, _>>().map(Selector)
}

/// The same, to be sent to the API server.
pub fn selector_text(text: &str) -> Result<String, String> {
    selector(text).map(|_| text.to_owned())
}

/// `node`, or the key of a label.
pub fn sweep(text: &str) -> Result<SweepBy, String> {
    if text == "node" { Ok(SweepBy::Node) } else { label_key(text).map(SweepBy::Label) }
}

fn requirement(written: &str) -> Result<Requirement, String> {
    if let Some(key) = written.strip_prefix('!') {
        return Ok(Requirement { key: label_key(key.trim())?, test: Test::DoesNotExist });
    }
    let (key, tail) =
        written.split_at(written.find(['=', '!', '<', '>', ' ', '(']).unwrap_or(written.len()));
    let (key, tail) = (label_key(key)?, tail.trim());
    let after = |operator: &str| tail.strip_prefix(operator).map(str::trim);
    let bracketed = |operator| after(operator)?.strip_prefix('(')?.strip_suffix(')');
    let values =
        |list: &str| list.split(',').map(|it| label_value(it.trim())).collect::<Result<_, _>>();
    let bound =
        |operator| after(operator).filter(|it| it.parse::<i64>().is_ok()).map(str::to_owned);
    let test = if tail.is_empty() {
        Test::Exists
    } else if let Some(list) = after("==").or(after("=")).or(bracketed("in")) {
        Test::In(values(list)?)
    } else if let Some(list) = after("!=").or(bracketed("notin")) {
        Test::NotIn(values(list)?)
    } else {
        let test = bound(">").map(Test::Gt).or(bound("<").map(Test::Lt));
        test.ok_or_else(|| format!("expected a requirement like {key}=a or {key} in (a,b)"))?
    };
    Ok(Requirement { key, test })
}

fn label_key(text: &str) -> Result<String, String> {
    let (prefix, name) = text.split_once('/').map_or((None, text), |it| (Some(it.0), it.1));
    let is_domain = |it: &str| it.len() <= 253 && super::values::object_name(it).is_ok();
    if is_name(name) && prefix.is_none_or(is_domain) {
        Ok(text.to_owned())
    } else {
        Err(format!("{text:?} is not a key, like maintenance or example.com/team"))
    }
}

fn label_value(text: &str) -> Result<String, String> {
    if text.is_empty() || is_name(text) {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "{text:?} is not a value: up to 63 letters, digits, dashes, dots and underscores"
        ))
    }
}

fn is_name(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || matches!(c, '-' | '_' | '.'))
}
