//! `taint-evictor policy explain`: each setting of one pod under one taint, and where it comes from.

use std::{
    io::{self, Write},
    sync::Arc,
};

use serde::Serialize;

use super::{
    ForecastError,
    flags::ExplainFlags,
    input::{OpenSource, assumptions::Assumptions},
    plan::Remover,
    snapshot::{PodRecord, Snapshot},
};
use crate::{
    cli::{
        layout::{Table, paragraph},
        output,
    },
    engine::stays_through_drain,
    model::{Effect, NOT_READY, Taint, durations, tolerations},
    policy::{Explained, KnownLabels, NO_OWNER, Setting, Subject, Value},
};

#[derive(Serialize)]
struct Explanation<'a> {
    settings: Vec<SettingRow<'a>>,
}

#[derive(Serialize)]
struct SettingRow<'a> {
    name: &'static str,
    /// As in a policy file: a boolean, a duration or `never`.
    value: serde_json::Value,
    rule: Option<&'a str>,
    overridden: &'a [Arc<str>],
}

pub async fn explain(flags: &ExplainFlags) -> Result<(), ForecastError> {
    let assumed = Assumptions::of(&flags.assumed, &flags.source.cluster).await?;
    let source = OpenSource::open(flags.source.source()).await?;
    let named = flags.pod.namespace.as_ref().or(flags.namespace.as_ref());
    let (namespace, name) = (named.cloned().unwrap_or_else(|| source.namespace()), &flags.pod.name);
    let snapshot = source.read_around(&namespace, name).await?;
    let mut records = snapshot.pods.iter().chain(&snapshot.pending);
    let Some(record) = records.find(|it| *it.pod.namespace == *namespace && it.pod.name == *name)
    else {
        return Err(ForecastError::NoSuchPod { namespace, name: name.clone() });
    };
    let known = |labels| Option::map_or(labels, KnownLabels::None, KnownLabels::All);
    let subject = Subject {
        pod: &record.pod,
        taint: &flags.taint,
        pod_labels: KnownLabels::All(&record.present.labels),
        node_labels: known(snapshot.node_of(record).map(|it| &it.node_info.labels)),
        namespace_labels: known(snapshot.namespaces.get(&*namespace)),
    };
    let explained = (assumed.controller.policy)
        .explain(&subject, &assumed.controller.settings.pod_settings())
        .map_err(|rule| ForecastError::NoLabels(rule.to_string()))?;
    let explanation = Explanation { settings: explained.iter().map(SettingRow::of).collect() };
    Ok(output::print(flags.output.format(), &explanation, |out| {
        write_table(out, &explained, &flags.taint, flags.output.is_wide())?;
        writeln!(out)?;
        paragraph(out, &about(&snapshot, record, &flags.taint, &explained))?;
        paragraph(out, &assumed.sentence)
    })?)
}

impl<'a> SettingRow<'a> {
    fn of(Explained { value, rule, overridden, .. }: &'a Explained) -> Self {
        Self {
            name: value.setting().name(),
            value: written(*value),
            rule: rule.as_deref(),
            overridden,
        }
    }
}

fn written(value: Value) -> serde_json::Value {
    match value {
        Value::Ignore(it)
        | Value::HonorOptOuts(it)
        | Value::ReplaceFirst(it)
        | Value::UnblockDrain(it)
        | Value::Drain(it) => it.into(),
        Value::DefaultToleration(span) | Value::Settle(span) | Value::DeleteSpacing(span) => {
            durations::written(span).into()
        }
        Value::PdbTimeout(span) | Value::ReplaceTimeout(span) | Value::NodeDeadline(span) => {
            span.map_or("never".to_owned(), durations::written).into()
        }
    }
}

fn write_table(
    out: &mut impl Write,
    explained: &[Explained],
    taint: &Taint,
    wide: bool,
) -> io::Result<()> {
    let mut table = Table::new(&["SETTING", "VALUE", "FROM", "OVERRIDES", "NOTE"]);
    for Explained { value, rule, overridden, why_idle } in explained {
        let from = match (rule, value.setting()) {
            (Some(rule), _) => &format!("rule {rule}"),
            (None, Setting::PdbTimeout) => "--pdb-timeout",
            (None, Setting::Settle) => "--taint-settle",
            (None, Setting::DefaultToleration) if *taint.key == *NOT_READY => {
                "--default-not-ready-toleration-seconds"
            }
            (None, Setting::DefaultToleration) => "--default-unreachable-toleration-seconds",
            (None, _) => "default",
        };
        // Whether a default that does nothing applies is not worth a line.
        let note = why_idle.filter(|_| from != "default").map(|why| format!("It {why}."));
        table.push(&[
            value.setting().name(),
            written(*value).to_string().trim_matches('"'),
            from,
            &overridden.join(", "),
            &note.unwrap_or_default(),
        ]);
    }
    table.write(out, wide)
}

/// Who the pod is, and anything that leaves these settings with no say.
fn about(
    snapshot: &Snapshot,
    record: &PodRecord,
    taint: &Taint,
    explained: &[Explained],
) -> String {
    let pod = &record.pod;
    let is_on = |setting: fn(bool) -> Value| explained.iter().any(|it| it.value == setting(true));
    let is_tolerated = tolerations::tolerated(&pod.tolerations, taint);
    let caveat = match taint.effect {
        _ if pod.is_left_alone() => {
            "It is static or terminating, so taint-evictor leaves it alone."
        }
        _ if snapshot.is_deleted_by_daemon_set(record, taint) => {
            Remover::DaemonSetController.sentence()
        }
        Effect::NoExecute
            if is_tolerated && tolerations::limit(&pod.tolerations, taint).is_none() =>
        {
            "It tolerates the taint for ever, and stays."
        }
        Effect::NoExecute => "",
        Effect::NoSchedule if !taint.means_dead_node() && is_on(Value::Drain) => {
            if stays_through_drain(pod, taint) {
                "It stays through a drain."
            } else {
                ""
            }
        }
        Effect::NoSchedule if !taint.means_dead_node() && is_on(Value::UnblockDrain) => "",
        _ => "The taint is not NoExecute and no rule drains it, so it removes nothing.",
    };
    let kind = pod.workload_kind().unwrap_or(NO_OWNER);
    format!("For {pod}, whose owner kind is {kind}, under {taint}. {caveat}")
}
