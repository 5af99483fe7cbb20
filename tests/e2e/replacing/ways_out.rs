//! Each way out of a wait leaves the workload as it was, with no unowned pod and no surplus.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{controller::Controller, snapshots::with, workloads::deployment};

use super::{
    App, CANCELLED, FAILED, POLICY, REQUESTED, WorkloadCluster,
    runner::{eventually, run_all, scenarios},
};
use crate::test_cluster::{OFF, PLANNED};

#[tokio::test]
async fn each_way_out_leaves_the_workload_as_it_was() -> Result<()> {
    let cluster = &WorkloadCluster::open(&["replace-first"]).await?;
    let controller = cluster.start(&[POLICY]).await?;
    run_all(scenarios![
        the_taint_goes(cluster),
        someone_restores_the_label_alone(cluster),
        a_rollout(cluster),
        a_scale_up(cluster),
        a_scale_down(cluster),
        a_scale_to_zero(cluster),
        the_deployment_is_deleted(cluster),
        the_replica_set_is_deleted(cluster),
        the_replica_set_is_deleted_and_then_the_taint_goes(cluster),
        the_replica_set_is_deleted_before_a_scale_to_zero(cluster),
        no_room(cluster, &controller),
        a_quota(cluster, &controller),
        the_replacement_never_gets_ready(cluster),
        the_replacements_node_is_tainted(cluster),
        a_ready_replacement_must_leave_too(cluster),
        the_old_node_dies(cluster),
    ])
    .await?;
    controller.wait_for_metric("taint_evictor_detached_pods", 0).await?;
    controller.wait_for_metric(r#"taint_evictor_replacements_total{outcome="timed_out"}"#, 3).await
}

async fn the_taint_goes(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("untainted").await?;
    app.detach().await?;
    app.tells_on("Deployment", REQUESTED, app.pod_name()).await?;
    app.taint("old", &[]).await?;
    app.tells(CANCELLED, "it no longer has to leave its node").await?;
    app.is_as_it_was().await
}

/// As the recipe for version 1 of the marks does. That leaves the pod with its Deployment.
async fn someone_restores_the_label_alone(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("relabelled").await?;
    app.detach().await?;
    let labels = json!({"metadata": {"labels": app.pod["metadata"]["labels"]}});
    app.client.patch(&app.pod_path(), &labels).await?;
    app.tells(CANCELLED, "someone else restored its label").await?;
    app.taint("old", &[]).await?;
    app.is_as_it_was().await
}

async fn a_rollout(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.unguarded_app("rollout", 1).await?;
    app.detach().await?;
    app.change(json!({"template": {"metadata": {"annotations": {"version": "2"}}}})).await?;
    app.wait_for_pods(3).await?;
    app.release();
    app.comes_safely_to(0, 1).await?;
    app.was_never_put_back().await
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
    let app = cluster.unguarded_app("down", 3).await?;
    app.detach().await?;
    let first = app.path_of(&app.detached_pod().await?);
    app.change(json!({"replicas": 2})).await?;
    // The other two are all that the Deployment now asks for, so it needs no replacement.
    eventually("the first pod to go", async || Ok(!app.client.is_ok(&first).await)).await?;
    app.release();
    app.comes_safely_to(0, 2).await?;
    app.was_never_put_back().await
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

/// Detaches the pod, and deletes its `ReplicaSet`. The Deployment makes another of the same name.
async fn lose_the_replica_set(app: &App<'_>) -> Result<()> {
    app.detach().await?;
    let name = app.pod["metadata"]["ownerReferences"][0]["name"].as_str().unwrap_or_default();
    app.client.delete(&format!("/apis/apps/v1/namespaces/{}/replicasets/{name}", app.name)).await?;
    eventually("the garbage collector to drop the reference", async || {
        let owners = app.client.get(&app.pod_path()).await?["metadata"]["ownerReferences"].take();
        Ok(owners[0]["kind"] == "Deployment" && owners[1].is_null())
    })
    .await
}

async fn the_replica_set_is_deleted(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.unguarded_app("lost", 1).await?;
    lose_the_replica_set(&app).await?;
    // A plan cannot read that ReplicaSet, and must come to an end all the same.
    let plan = cluster.run(&format!("plan --node=lost-old {POLICY}"))?;
    assert!(plan.out.contains(app.pod_name()), "{}{}", plan.out, plan.err);
    app.release();
    app.comes_safely_to(0, 1).await
}

/// There is nothing to put the pod back into, so it leaves all the same.
async fn the_replica_set_is_deleted_and_then_the_taint_goes(
    cluster: &WorkloadCluster,
) -> Result<()> {
    let app = cluster.unguarded_app("lost-untainted", 1).await?;
    lose_the_replica_set(&app).await?;
    app.taint("old", &["full:NoSchedule"]).await?;
    app.release();
    app.comes_safely_to(0, 1).await
}

/// Its budget would refuse an eviction for ever.
async fn the_replica_set_is_deleted_before_a_scale_to_zero(
    cluster: &WorkloadCluster,
) -> Result<()> {
    let app = cluster.app("lost-zero").await?;
    lose_the_replica_set(&app).await?;
    app.change(json!({"replicas": 0})).await?;
    app.comes_to(0, 0).await
}

async fn no_room(cluster: &WorkloadCluster, controller: &Controller) -> Result<()> {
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
    app.waits_because(controller, "nodes are available").await?;
    let status =
        cluster.run(&format!("status --node=brief-room-old --endpoint={}", controller.address))?;
    assert!(status.out.contains("nodes are available"), "{}{}", status.out, status.err);
    app.tells(FAILED, "has no node: 0/").await?;
    app.tells(CANCELLED, "it could not be evicted").await?;
    app.tells("TaintEvictionHeld", "PodDisruptionBudget web").await?;
    app.comes_safely_to(1, 0).await
}

async fn a_quota(cluster: &WorkloadCluster, controller: &Controller) -> Result<()> {
    let app = cluster.app("brief-quota").await?;
    app.fill_quota().await?;
    app.detach().await?;
    app.waits_because(controller, "is forbidden: exceeded quota: full").await?;
    app.tells(FAILED, "is forbidden: exceeded quota: full").await?;
    app.tells("TaintEvictionHeld", "PodDisruptionBudget web").await?;
    app.comes_safely_to(1, 0).await
}

/// With no budget, the pod is evicted at the time-out, and its replacement keeps its head start.
async fn the_replacement_never_gets_ready(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.unguarded_app("brief-start", 1).await?;
    app.detach().await?;
    app.tells(FAILED, "is not available on node brief-start-new").await?;
    app.comes_to(0, 1).await
}

async fn the_replacements_node_is_tainted(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.unguarded_app("twice", 1).await?;
    app.detach().await?;
    let on =
        async |node: &str| Ok(app.pods().await?.iter().any(|it| it["spec"]["nodeName"] == node));
    eventually("the first replacement", async || on("twice-new").await).await?;
    app.client.add_pool_node("twice-third", "twice").await?;
    app.taint("new", &[PLANNED]).await?;
    eventually("the second replacement", async || on("twice-third").await).await?;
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
    eventually("the first replacement", async || {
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
