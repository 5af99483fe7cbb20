//! Each way out of a wait leaves the workload as it was, with no unowned pod and no surplus.

use std::panic::AssertUnwindSafe;

use anyhow::{Result, ensure};
use futures::{
    FutureExt,
    future::{LocalBoxFuture, join_all},
};
use serde_json::{Value, json};
use testbed::{objects::yaml, snapshots::with, wait_until, workloads::deployment};

use super::{POLICY, WorkloadCluster};
use crate::test_cluster::{OFF, PLANNED};

const CANCELLED: &str = "TaintReplacementCancelled";
const FAILED: &str = "TaintReplacementFailed";

#[tokio::test]
async fn each_way_out_leaves_the_workload_as_it_was() -> Result<()> {
    let cluster = &WorkloadCluster::open(&["replace-first"]).await?;
    let controller = cluster.start(&[POLICY]).await?;
    run_all(vec![
        ("the_taint_goes", the_taint_goes(cluster).boxed_local()),
        ("a_rollout", a_rollout(cluster).boxed_local()),
        ("a_scale_up", a_scale_up(cluster).boxed_local()),
        ("a_scale_down", a_scale_down(cluster).boxed_local()),
        ("a_scale_to_zero", a_scale_to_zero(cluster).boxed_local()),
        ("the_deployment_is_deleted", the_deployment_is_deleted(cluster).boxed_local()),
        ("no_room", no_room(cluster).boxed_local()),
        ("a_quota", a_quota(cluster).boxed_local()),
        (
            "the_replacement_never_gets_ready",
            the_replacement_never_gets_ready(cluster).boxed_local(),
        ),
        (
            "the_replacements_node_is_tainted",
            the_replacements_node_is_tainted(cluster).boxed_local(),
        ),
        (
            "a_ready_replacement_must_leave_too",
            a_ready_replacement_must_leave_too(cluster).boxed_local(),
        ),
        ("the_old_node_dies", the_old_node_dies(cluster).boxed_local()),
    ])
    .await?;
    controller.wait_for_metric("taint_evictor_detached_pods", 0).await?;
    controller.wait_for_metric(r#"taint_evictor_replacements_total{outcome="timed_out"}"#, 3).await
}

/// Runs the scenarios at the same time, each to its end whatever becomes of the others. The error
/// names every one that failed.
async fn run_all(scenarios: Vec<(&str, LocalBoxFuture<'_, Result<()>>)>) -> Result<()> {
    let runs = scenarios.into_iter().map(async |(name, scenario)| {
        match AssertUnwindSafe(scenario).catch_unwind().await {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(format!("{name}: {error:#}")),
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map_or("it panicked", String::as_str);
                Some(format!("{name}: {message}"))
            }
        }
    });
    let failures: Vec<String> = join_all(runs).await.into_iter().flatten().collect();
    ensure!(failures.is_empty(), "these scenarios failed:\n{}", failures.join("\n"));
    Ok(())
}

#[tokio::test]
async fn a_scenario_that_fails_or_panics_hides_no_other() {
    let panics = async {
        assert_eq!(CANCELLED, FAILED, "planted");
        Ok(())
    };
    let fails_later = async {
        tokio::task::yield_now().await;
        anyhow::bail!("gave up")
    };
    let scenarios = vec![
        ("first", panics.boxed_local()),
        ("second", async { Ok(()) }.boxed_local()),
        ("third", fails_later.boxed_local()),
    ];
    let report = run_all(scenarios).await.unwrap_err().to_string();
    assert!(report.contains("first: ") && report.contains("planted"), "{report}");
    assert!(report.contains("third: gave up") && !report.contains("second"), "{report}");
}

async fn the_taint_goes(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("untainted").await?;
    app.detach().await?;
    app.taint("old", &[]).await?;
    app.tells(CANCELLED, "it no longer has to leave its node").await?;
    app.comes_safely_to(1, 0).await?;
    let [before, after] = [&app.pod, &app.pods().await?[0]].map(|it| {
        ["uid", "labels", "annotations", "ownerReferences"]
            .map(|field| it["metadata"][field].clone())
    });
    assert_eq!(before, after);
    Ok(())
}

async fn a_rollout(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("rollout").await?;
    app.detach().await?;
    app.change(json!({"template": {"metadata": {"annotations": {"version": "2"}}}})).await?;
    app.tells(CANCELLED, "its Deployment is being rolled out").await?;
    app.release();
    app.comes_safely_to(0, 1).await
}

async fn a_scale_up(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("up").await?;
    app.detach().await?;
    app.change(json!({"replicas": 3})).await?;
    app.release();
    app.comes_to(0, 3).await?;
    assert_eq!(cluster.runners.endpoints.of("up/web").fewest, 1);
    Ok(())
}

async fn a_scale_down(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app_of("down", &deployment("down", "web", 3), &Value::Null).await?;
    app.detach().await?;
    app.change(json!({"replicas": 2})).await?;
    app.tells(CANCELLED, "its Deployment was scaled down").await?;
    app.release();
    app.comes_safely_to(0, 2).await
}

async fn a_scale_to_zero(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("zero").await?;
    app.detach().await?;
    app.change(json!({"replicas": 0})).await?;
    app.comes_to(0, 0).await
}

async fn the_deployment_is_deleted(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("deleted").await?;
    app.detach().await?;
    app.client.delete(&app.deployment).await?;
    app.comes_to(0, 0).await
}

async fn no_room(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("brief-room").await?;
    app.taint("new", &["full:NoSchedule"]).await?;
    let plan =
        cluster.run(&format!("plan --node=brief-room-old --taint={PLANNED} {POLICY} --check"))?;
    assert!(
        plan.code == 3 && plan.out.contains("No room for its replacement while it is there: 0/"),
        "{}",
        plan.out
    );
    app.detach().await?;
    app.tells(FAILED, "has no node: 0/").await?;
    app.tells(CANCELLED, "it could not be evicted").await?;
    app.tells("TaintEvictionHeld", "PodDisruptionBudget web").await?;
    app.comes_safely_to(1, 0).await
}

async fn a_quota(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("brief-quota").await?;
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: brief-quota, name: one}, spec: {hard: {pods: 1}}}";
    app.client.create(&yaml(quota)).await?;
    let path = "/api/v1/namespaces/brief-quota/resourcequotas/one";
    wait_until("the quota", async || {
        Ok(app.client.get(path).await?["status"]["used"]["pods"] == "1")
    })
    .await?;
    app.detach().await?;
    app.tells(FAILED, "is forbidden: exceeded quota: one").await?;
    app.comes_safely_to(1, 0).await
}

/// With no budget, the pod is evicted at the time-out, and its replacement keeps its head start.
async fn the_replacement_never_gets_ready(cluster: &WorkloadCluster) -> Result<()> {
    let app =
        cluster.app_of("brief-start", &deployment("brief-start", "web", 1), &Value::Null).await?;
    app.detach().await?;
    app.tells(FAILED, "is not available on node brief-start-new").await?;
    app.comes_to(0, 1).await
}

async fn the_replacements_node_is_tainted(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app_of("twice", &deployment("twice", "web", 1), &Value::Null).await?;
    app.detach().await?;
    let on =
        async |node: &str| Ok(app.pods().await?.iter().any(|it| it["spec"]["nodeName"] == node));
    wait_until("the first replacement", async || on("twice-new").await).await?;
    app.client.add_pool_node("twice-third", "twice").await?;
    app.taint("new", &[PLANNED]).await?;
    wait_until("the second replacement", async || on("twice-third").await).await?;
    app.release();
    app.tells("TaintReplacementReady", "on node twice-third").await?;
    app.comes_safely_to(0, 1).await
}

/// The replacement tolerates its node's taint for long enough to become Ready there.
async fn a_ready_replacement_must_leave_too(cluster: &WorkloadCluster) -> Result<()> {
    let tolerant = "spec: {template: {spec: {tolerations: [{key: later, effect: NoExecute, tolerationSeconds: 12}]}}}";
    let app =
        cluster.app_of("hop", &with(deployment("hop", "web", 1), tolerant), &Value::Null).await?;
    app.taint("new", &["later:NoExecute"]).await?;
    app.taint("old", &[PLANNED]).await?;
    wait_until("the first replacement", async || {
        Ok(cluster.runners.endpoints.of("hop/web").ready == 2)
    })
    .await?;
    app.client.add_pool_node("hop-third", "hop").await?;
    app.taint("new", &["later:NoExecute", "full:NoSchedule"]).await?;
    app.tells("TaintReplacementReady", "on node hop-third").await?;
    app.comes_safely_to(0, 1).await
}

async fn the_old_node_dies(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("dies").await?;
    app.detach().await?;
    app.taint("old", &[PLANNED, OFF]).await?;
    app.tells(FAILED, "the node is down").await?;
    app.comes_to(0, 1).await
}
