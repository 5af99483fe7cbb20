//! The ways in which `taint-evictor drain` does not finish. Every pod keeps serving.

use std::path::Path;

use anyhow::Result;
use rustix::process::Signal;
use serde_json::{Value, json};
use testbed::{objects::node_path, proxy::Fault, snapshots::with, workloads::deployment};

use super::{DRAINER, ends};
use crate::replacing::{
    App, REQUESTED, WorkloadCluster, prints,
    runner::{run_all, scenarios},
};

const BRIEFLY: &str = "--replace-timeout=6s";

#[tokio::test]
async fn a_drain_that_cannot_finish_leaves_every_pod_serving_and_says_what_to_do() -> Result<()> {
    let (cluster, drainer) = &WorkloadCluster::stock().await?;
    run_all(scenarios![
        no_room_stops_it_at_that_node_until_the_next_run(cluster, drainer),
        a_full_quota(cluster, drainer),
        a_replacement_that_never_starts(cluster, drainer),
        a_budget_that_no_replacement_opens(cluster, drainer),
        a_closed_budget_holds_until_the_time_out(cluster, drainer),
        a_template_that_names_the_node(cluster, drainer),
        a_signal(cluster, drainer, "sigint", Signal::INT),
        a_signal(cluster, drainer, "sigterm", Signal::TERM),
        an_uncordon(cluster, drainer),
        a_dead_node(cluster, drainer),
        a_dead_node_whose_pod_a_budget_holds(cluster, drainer),
        an_older_controller_restores_the_label(cluster, drainer),
        the_connection_is_lost(cluster),
    ])
    .await
}

async fn no_room_stops_it_at_that_node_until_the_next_run(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.unguarded_app("full", 1).await?;
    let words = [
        "blocked",
        "nodes are available",
        "Add a node",
        "Not safe to reboot full-old",
        "Not begun: full-new.",
    ];
    ends(app.drain(drainer, &format!("full-new {BRIEFLY}"))?, 3, &words).await?;
    assert!(app.is_cordoned("old").await? && app.is_cordoned("new").await?);
    app.comes_safely_to(1, 0).await?;
    app.set_cordon("new", false).await?;
    ends(app.drain(drainer, "")?, 0, &["1 moved with no downtime"]).await?;
    app.comes_safely_to(0, 1).await
}

async fn a_full_quota(cluster: &WorkloadCluster, drainer: &Path) -> Result<()> {
    let app = cluster.unguarded_app("quota", 1).await?;
    app.fill_quota().await?;
    ends(app.drain(drainer, BRIEFLY)?, 3, &["blocked", "exceeded quota", "Raise the quota"])
        .await?;
    app.comes_safely_to(1, 0).await
}

async fn a_replacement_that_never_starts(cluster: &WorkloadCluster, drainer: &Path) -> Result<()> {
    let app = cluster.unguarded_app("broken", 3).await?;
    app.hold();
    let output =
        ends(app.drain(drainer, BRIEFLY)?, 3, &["is not available on node broken-new"]).await?;
    assert_eq!(output.matches("  blocked  ").count(), 3, "{output}");
    assert_eq!(app.events("Pod", REQUESTED).await?.len(), 1);
    app.comes_safely_to(3, 0).await
}

async fn a_budget_that_no_replacement_opens(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app =
        cluster.app_of("shut", &deployment("shut", "web", 1), &json!({"minAvailable": 2})).await?;
    let mut drain = app.drain(drainer, BRIEFLY)?;
    // Of two Ready pods the ReplicaSet keeps either. If that is the new one, the node is empty after all.
    let code = drain.exit().await?.code();
    let is_there = app.client.is_ok(&app.pod_path()).await;
    ends(
        drain,
        if code == Some(0) && !is_there { 0 } else { 3 },
        &["held by PodDisruptionBudget web"],
    )
    .await?;
    app.wait_for_detached(0).await?;
    assert!(app.fewest() == 1 && app.events("Pod", "TaintManagerEviction").await?.is_empty());
    Ok(())
}

async fn a_closed_budget_holds_until_the_time_out(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.recreated_app("closed", &json!({"minAvailable": 1})).await?;
    let words = [
        "held by PodDisruptionBudget web",
        "kubectl get pdb -n closed web",
        "--timeout has passed",
    ];
    ends(app.drain(drainer, "--timeout=15s --replace-timeout=1s")?, 3, &words).await?;
    app.is_as_it_was().await
}

async fn a_template_that_names_the_node(cluster: &WorkloadCluster, drainer: &Path) -> Result<()> {
    let pinned =
        with(deployment("pinned", "web", 1), "spec: {template: {spec: {nodeName: pinned-old}}}");
    let app = cluster.app_of("pinned", &pinned, &Value::Null).await?;
    ends(app.drain(drainer, "")?, 3, &["blocked", "Take nodeName"]).await?;
    app.is_as_it_was().await
}

async fn a_signal(
    cluster: &WorkloadCluster,
    drainer: &Path,
    name: &str,
    signal: Signal,
) -> Result<()> {
    let app = cluster.app(name).await?;
    app.hold();
    let drain = app.drain(drainer, "")?;
    app.wait_for_detached(1).await?;
    drain.signal(signal)?;
    ends(drain, 3, &["interrupted.", &format!("kubectl uncordon {name}-old")]).await?;
    assert!(app.detached_pod().await.is_err() && app.is_cordoned("old").await?);
    app.is_as_it_was().await
}

async fn an_uncordon(cluster: &WorkloadCluster, drainer: &Path) -> Result<()> {
    let app = cluster.app("undone").await?;
    app.hold();
    let drain = app.drain(drainer, "")?;
    app.wait_for_detached(1).await?;
    app.set_cordon("old", false).await?;
    ends(drain, 3, &["someone has uncordoned undone-old"]).await?;
    assert!(app.detached_pod().await.is_err());
    app.is_as_it_was().await
}

/// A finalizer keeps the pod, where a real kubelet would be silent.
async fn a_dead_node(cluster: &WorkloadCluster, drainer: &Path) -> Result<()> {
    let app = cluster.app("dead").await?;
    app.client
        .patch(&app.pod_path(), &json!({"metadata": {"finalizers": ["example.com/silent"]}}))
        .await?;
    stop_reporting(&app).await?;
    let words = ["the node is dead, so its pods cannot stop", "node.kubernetes.io/out-of-service"];
    ends(app.drain(drainer, "")?, 3, &words).await?;
    let pods = app.pods().await?;
    assert!(
        pods.iter().all(|it| !it["metadata"]["deletionTimestamp"].is_null()
            || it["spec"]["nodeName"] == "dead-new")
    );
    Ok(())
}

async fn a_dead_node_whose_pod_a_budget_holds(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.recreated_app("held", &json!({"minAvailable": 1})).await?;
    stop_reporting(&app).await?;
    ends(app.drain(drainer, "")?, 3, &["the node is dead", "held by PodDisruptionBudget web"])
        .await?;
    app.comes_to(1, 0).await
}

async fn stop_reporting(app: &App<'_>) -> Result<Value> {
    let silent = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    app.client.patch(&format!("{}/status", node_path(&app.node("old"))), &silent).await
}

async fn an_older_controller_restores_the_label(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.app("older").await?;
    app.hold();
    let drain = app.drain(drainer, "")?;
    app.wait_for_detached(1).await?;
    let annotations =
        json!({"taint-evictor/pod-template-hash": null, "taint-evictor/detached-at": null});
    let patch =
        json!({"metadata": {"labels": app.pod["metadata"]["labels"], "annotations": annotations}});
    app.client.patch(&app.pod_path(), &patch).await?;
    ends(drain, 3, &["Upgrade the controller"]).await?;
    app.is_as_it_was().await
}

async fn the_connection_is_lost(cluster: &WorkloadCluster) -> Result<()> {
    let (app, proxy) = (cluster.app("cut").await?, &cluster.base.proxy);
    app.hold();
    let kubeconfig = cluster.base.plane.kubeconfig_of("default", DRAINER, &proxy.cluster()).await?;
    let mut drain = app.drain(&kubeconfig, "")?;
    prints(&mut drain, "waiting for its replacement").await?;
    proxy.inject("/", usize::MAX, Fault::Cut);
    drain.signal(Signal::INT)?;
    let row = format!("cut/{}  detached", app.pod_name());
    ends(drain, 1, &[&row, "`taint-evictor reattach` puts it back"]).await?;
    assert_eq!(app.fewest(), 1);
    Ok(())
}
