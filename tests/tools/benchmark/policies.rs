//! What a policy of 100 rules with selectors costs.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    Bench,
    contender::Side,
    removals,
    report::{Samples, Target, heading, ratio},
    start_up,
};

pub const FLAG: &str = "--policy=policy.yaml";

const SIDES: [Side; 2] = [Side::WithPolicy, Side::Evictor];

pub async fn run(bench: &Bench) -> Result<()> {
    write_policy(bench)?;
    heading("100 rules, against no policy");
    let [with, without] = removals::storm_times(bench, SIDES).await?;
    ratio("1,000 pods on 10 nodes, ms: with rules", &with, &without, Target::AtMost(1.1));
    let [with, without]: [Samples; 2] = start_up::countdown_memory(bench, SIDES).await?;
    ratio("30,000 countdowns, MiB: with rules", &with, &without, Target::AtMost(1.25));
    Ok(())
}

/// They read every label that the pods have, the nodes' names and zones, and the namespaces. Most
/// fail only on their last selector, and none delays a pod.
fn write_policy(bench: &Bench) -> Result<()> {
    let rule = |n: u32| {
        let test = |key: &str, operator| json!({"key": key, "operator": operator, "values": [format!("other-{n}")]});
        let pod_keys = ["app", "version", "pod-template-hash", &format!("example.com/label-{n}")];
        let namespace = if n.is_multiple_of(10) { "default" } else { "other" };
        json!({
            "name": format!("rule-{n}"),
            "match": {
                "podSelector": {"matchLabels": {"team": "payments"}, "matchExpressions": pod_keys.map(|it| test(it, "NotIn"))},
                "nodeSelector": {
                    "matchLabels": {"topology.kubernetes.io/zone": format!("north-z{}z", n % 3)},
                    "matchExpressions": [test("kubernetes.io/hostname", "NotIn")],
                },
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            },
            "pdbTimeout": format!("{}m", n + 1),
        })
    };
    write_rules(bench, &(0..100).map(rule).collect::<Vec<_>>())
}

/// Writes the file that [`FLAG`] names.
pub fn write_rules(bench: &Bench, rules: &[Value]) -> Result<()> {
    let policy = json!({"apiVersion": "taint-evictor/v1", "kind": "Policy", "rules": rules});
    Ok(fs::write(bench.plane.dir().join("policy.yaml"), policy.to_string())?)
}
