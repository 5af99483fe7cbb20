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

use crate::test_cluster::{EVICTED, NODE, PLANNED, REMOVED, TestCluster, assert_not_before};

/// Waits until the control shows in the metric, in an Event and in the log.
async fn shows(
    cluster: &TestCluster,
    controller: &Controller,
    pod: &str,
    label: &str,
    setting: &str,
) -> Result<()> {
    controller.wait_for_metric(&format!("taint_evictor_pods{{state=\"{label}\"}}"), 1).await?;
    let message = cluster.event(pod, "TaintEvictionDelayed").await?;
    assert!(message.contains(setting), "{message}");
    assert!(controller.logged("eviction delayed").await?["by"].to_string().contains(setting));
    Ok(())
}

async fn annotate(cluster: &TestCluster, value: impl Into<Value>) -> Result<Value> {
    let annotations = json!({"taint-evictor/hold-until": value.into()});
    cluster.client.patch(&node_path(NODE), &json!({"metadata": {"annotations": annotations}})).await
}

#[tokio::test]
async fn a_taint_removes_nothing_until_it_has_settled() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let controller = cluster.start(&["--taint-settle=5s"]).await?;
    let pod = cluster.pod("p", 0).await?;
    cluster.taint(PLANNED).await?;
    shows(&cluster, &controller, "p", "settling", "--taint-settle").await?;
    cluster.client.clear_taints(NODE).await?;
    cluster.event("p", "TaintEvictionCancelled").await?;
    let tainted = cluster.taint(PLANNED).await?;
    assert_not_before(cluster.leaves(&pod, EVICTED).await?.at, tainted, secs(5.0));
    Ok(())
}

#[tokio::test]
async fn a_hold_keeps_the_pods_until_it_expires_and_an_unreadable_one_gets_a_warning() -> Result<()>
{
    let cluster = TestCluster::new().await?;
    let (first, second) = (cluster.pod("first", 0).await?, cluster.pod("second", 600).await?);
    annotate(&cluster, "2999-01-01T02:00:00+02:00").await?;
    cluster.taint(PLANNED).await?;
    // With an election, the hold is found before this replica may say so.
    cluster.plane.apply_manifests(&[])?;
    let kubeconfig = cluster.plane.service_account_kubeconfig(&cluster.proxy.cluster()).await?;
    let controller = cluster.launch_with(&kubeconfig, &["--allow-holds", "--leader-elect"]).await?;
    shows(&cluster, &controller, "first", "node_hold", "hold-until annotation").await?;

    let (set, end) = (Instant::now(), Utc::now() + TimeDelta::seconds(2));
    annotate(&cluster, end.to_rfc3339_opts(SecondsFormat::Nanos, true)).await?;
    assert_not_before(cluster.leaves(&first, EVICTED).await?.at, set, secs(2.0));

    annotate(&cluster, "tomorrow\n\u{1b}[31m").await?;
    let message = cluster.event(NODE, "InvalidHoldUntil").await?;
    assert!(message.contains("\"tomorrow [31m\" is not an RFC 3339 time, like 20"), "{message}");
    let description = cluster.plane.kubectl(&["describe", "node", NODE])?;
    assert!(description.contains("Warning  InvalidHoldUntil"), "{description}");
    cluster.client.set_tolerations("second", &tolerating("", Some(0))).await?;
    cluster.leaves(&second, EVICTED).await?;
    Ok(())
}

#[tokio::test]
async fn without_the_switch_a_hold_holds_nothing() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let _controller = cluster.start(&[]).await?;
    let pod = cluster.pod("p", 0).await?;
    annotate(&cluster, "2999-01-01T00:00:00Z").await?;
    cluster.taint(PLANNED).await?;
    cluster.leaves(&pod, EVICTED).await?;
    Ok(())
}

#[tokio::test]
async fn the_brake_stops_a_mass_eviction_but_not_a_machine_that_is_off() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let client = &cluster.client;
    for (node, seconds) in [("soon", Some(600)), ("standing", None), ("off", Some(0))] {
        client.add_node(node).await?;
        client.add_pod(node, node, &tolerating("", seconds)).await?;
        client.set_taints(node, &[PLANNED][..usize::from(node != "off")]).await?;
    }
    let controller = cluster.start(&["--max-affected-nodes=25%"]).await?;
    let pod = cluster.pod("p", 0).await?;
    cluster.taint(PLANNED).await?;
    shows(&cluster, &controller, "p", "braked", "--max-affected-nodes").await?;
    controller.wait_for_metric("taint_evictor_brake_engaged", 1).await?;

    client.set_taints("off", &["node.kubernetes.io/out-of-service:NoExecute"]).await?;
    controller.wait_for_metric(REMOVED, 1).await?;
    assert!(client.is_terminating("off").await? && cluster.eviction_codes("p").is_empty());
    client.clear_taints("soon").await?;
    cluster.leaves(&pod, EVICTED).await?;
    controller.wait_for_metric("taint_evictor_brake_engaged", 0).await
}

#[tokio::test]
async fn the_rate_limit_spaces_removals_in_deadline_order() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let controller = cluster.start(&["--max-removals-per-second=0.4"]).await?;
    let pods = [cluster.pod("c", 0).await?, cluster.pod("b", 1).await?, cluster.pod("a", 2).await?];
    let tainted = cluster.taint(PLANNED).await?;
    shows(&cluster, &controller, "b", "rate_limited", "--max-removals-per-second").await?;
    for (pod, earliest) in pods.iter().zip([0.0, 2.5, 5.0]) {
        assert_not_before(cluster.leaves(pod, EVICTED).await?.at, tainted, secs(earliest));
    }
    Ok(())
}
