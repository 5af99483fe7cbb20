//! The operator's controls, on the real binary.

use std::time::Instant;

use anyhow::Result;
use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};
use testbed::{
    controller::Controller,
    objects::{node_path, tolerating},
    secs,
};

use crate::stage::{EVICTED, NODE, PLANNED, REMOVED, Stage, assert_not_before};

/// Waits until the control shows in the metric, in an Event and in the log.
async fn shows(
    stage: &Stage,
    controller: &Controller,
    pod: &str,
    label: &str,
    setting: &str,
) -> Result<()> {
    controller.wait_for_metric(&format!("taint_evictor_pods{{state=\"{label}\"}}"), 1).await?;
    let message = stage.event(pod, "TaintEvictionDelayed").await?;
    assert!(message.contains(setting), "{message}");
    assert!(controller.logged("eviction delayed").await?["by"].to_string().contains(setting));
    Ok(())
}

async fn annotate(stage: &Stage, value: impl Into<Value>) -> Result<Value> {
    let annotations = json!({"taint-evictor/hold-until": value.into()});
    stage.client.patch(&node_path(NODE), &json!({"metadata": {"annotations": annotations}})).await
}

#[tokio::test]
async fn a_taint_removes_nothing_until_it_has_settled() -> Result<()> {
    let stage = Stage::new().await?;
    let controller = stage.start(&["--taint-settle=5s"]).await?;
    let pod = stage.pod("p", 0).await?;
    stage.taint(PLANNED).await?;
    shows(&stage, &controller, "p", "settling", "--taint-settle").await?;
    stage.client.clear_taints(NODE).await?;
    stage.event("p", "TaintEvictionCancelled").await?;
    let tainted = stage.taint(PLANNED).await?;
    assert_not_before(stage.leaves(&pod, EVICTED).await?.at, tainted, secs(5.0));
    Ok(())
}

#[tokio::test]
async fn a_hold_keeps_the_pods_until_it_expires_and_an_unreadable_one_gets_a_warning() -> Result<()>
{
    let stage = Stage::new().await?;
    let (first, second) = (stage.pod("first", 0).await?, stage.pod("second", 600).await?);
    annotate(&stage, "2999-01-01T02:00:00+02:00").await?;
    stage.taint(PLANNED).await?;
    // With an election, the hold is found before this replica may say so.
    stage.plane.apply_manifests(&[])?;
    let kubeconfig = stage.plane.service_account_kubeconfig(&stage.proxy.cluster()).await?;
    let controller = stage.launch_with(&kubeconfig, &["--allow-holds", "--leader-elect"]).await?;
    shows(&stage, &controller, "first", "node_hold", "hold-until annotation").await?;

    let (set, end) = (Instant::now(), Utc::now() + TimeDelta::seconds(2));
    annotate(&stage, end.to_rfc3339_opts(SecondsFormat::Nanos, true)).await?;
    assert_not_before(stage.leaves(&first, EVICTED).await?.at, set, secs(2.0));

    annotate(&stage, "tomorrow\n\u{1b}[31m").await?;
    let message = stage.event(NODE, "InvalidHoldUntil").await?;
    assert!(message.contains("\"tomorrow [31m\" is not an RFC 3339 time, like 20"), "{message}");
    let description = stage.plane.kubectl(&["describe", "node", NODE])?;
    assert!(description.contains("Warning  InvalidHoldUntil"), "{description}");
    stage.client.set_tolerations("second", &tolerating("", Some(0))).await?;
    stage.leaves(&second, EVICTED).await?;
    Ok(())
}

#[tokio::test]
async fn without_the_switch_a_hold_holds_nothing() -> Result<()> {
    let stage = Stage::new().await?;
    let _controller = stage.start(&[]).await?;
    let pod = stage.pod("p", 0).await?;
    annotate(&stage, "2999-01-01T00:00:00Z").await?;
    stage.taint(PLANNED).await?;
    stage.leaves(&pod, EVICTED).await?;
    Ok(())
}

#[tokio::test]
async fn the_brake_stops_a_mass_eviction_but_not_a_machine_that_is_off() -> Result<()> {
    let stage = Stage::new().await?;
    let client = &stage.client;
    for (node, seconds) in [("soon", Some(600)), ("standing", None), ("off", Some(0))] {
        client.add_node(node).await?;
        client.add_pod(node, node, &tolerating("", seconds)).await?;
        client.set_taints(node, &[PLANNED][..usize::from(node != "off")]).await?;
    }
    let controller = stage.start(&["--max-affected-nodes=25%"]).await?;
    let pod = stage.pod("p", 0).await?;
    stage.taint(PLANNED).await?;
    shows(&stage, &controller, "p", "braked", "--max-affected-nodes").await?;
    controller.wait_for_metric("taint_evictor_brake_engaged", 1).await?;

    client.set_taints("off", &["node.kubernetes.io/out-of-service:NoExecute"]).await?;
    controller.wait_for_metric(REMOVED, 1).await?;
    assert!(client.is_terminating("off").await? && stage.eviction_codes("p").is_empty());
    client.clear_taints("soon").await?;
    stage.leaves(&pod, EVICTED).await?;
    controller.wait_for_metric("taint_evictor_brake_engaged", 0).await
}

#[tokio::test]
async fn the_rate_limit_spaces_removals_in_deadline_order() -> Result<()> {
    let stage = Stage::new().await?;
    let controller = stage.start(&["--max-removals-per-second=0.4"]).await?;
    let pods = [stage.pod("c", 0).await?, stage.pod("b", 1).await?, stage.pod("a", 2).await?];
    let tainted = stage.taint(PLANNED).await?;
    shows(&stage, &controller, "b", "rate_limited", "--max-removals-per-second").await?;
    for (pod, earliest) in pods.iter().zip([0.0, 2.5, 5.0]) {
        assert_not_before(stage.leaves(pod, EVICTED).await?.at, tainted, secs(earliest));
    }
    Ok(())
}
