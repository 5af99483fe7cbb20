//! Each way out of a wait leaves the workload as it was, with no unowned pod and no surplus.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{objects::yaml, snapshots::with, wait_until, workloads::deployment};

use super::{POLICY, Theatre};
use crate::stage::{OFF, PLANNED};

const CANCELLED: &str = "TaintReplacementCancelled";
const FAILED: &str = "TaintReplacementFailed";

#[tokio::test]
async fn each_way_out_leaves_the_workload_as_it_was() -> Result<()> {
    let theatre = &Theatre::open(&["replace-first"]).await?;
    let controller = theatre.start(&[POLICY]).await?;
    tokio::try_join!(
        the_taint_goes(theatre),
        a_rollout(theatre),
        a_scale_up(theatre),
        a_scale_down(theatre),
        a_scale_to_zero(theatre),
        the_deployment_is_deleted(theatre),
        no_room(theatre),
        a_quota(theatre),
        the_replacement_never_gets_ready(theatre),
        the_replacements_node_is_tainted(theatre),
        a_ready_replacement_must_leave_too(theatre),
        the_old_node_dies(theatre),
    )?;
    controller.wait_for_metric("taint_evictor_detached_pods", 0).await?;
    controller.wait_for_metric(r#"taint_evictor_replacements_total{outcome="timed_out"}"#, 3).await
}

async fn the_taint_goes(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene("untainted").await?;
    scene.detach().await?;
    scene.taint("old", &[]).await?;
    scene.tells(CANCELLED, "it no longer has to leave its node").await?;
    scene.comes_safely_to(1, 0).await?;
    let [before, after] = [&scene.pod, &scene.pods().await?[0]].map(|it| {
        ["uid", "labels", "annotations", "ownerReferences"]
            .map(|field| it["metadata"][field].clone())
    });
    assert_eq!(before, after);
    Ok(())
}

async fn a_rollout(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene("rollout").await?;
    scene.detach().await?;
    scene.change(json!({"template": {"metadata": {"annotations": {"version": "2"}}}})).await?;
    scene.tells(CANCELLED, "its Deployment is being rolled out").await?;
    scene.release();
    scene.comes_safely_to(0, 1).await
}

async fn a_scale_up(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene("up").await?;
    scene.detach().await?;
    scene.change(json!({"replicas": 3})).await?;
    scene.release();
    scene.comes_to(0, 3).await?;
    assert_eq!(theatre.runners.endpoints.of("up/web").fewest, 1);
    Ok(())
}

async fn a_scale_down(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene_of("down", &deployment("down", "web", 3), &Value::Null).await?;
    scene.detach().await?;
    scene.change(json!({"replicas": 2})).await?;
    scene.tells(CANCELLED, "its Deployment was scaled down").await?;
    scene.release();
    scene.comes_safely_to(0, 2).await
}

async fn a_scale_to_zero(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene("zero").await?;
    scene.detach().await?;
    scene.change(json!({"replicas": 0})).await?;
    scene.comes_to(0, 0).await
}

async fn the_deployment_is_deleted(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene("deleted").await?;
    scene.detach().await?;
    scene.client.delete(&scene.deployment).await?;
    scene.comes_to(0, 0).await
}

async fn no_room(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene("brief-room").await?;
    scene.taint("new", &["full:NoSchedule"]).await?;
    let plan =
        theatre.run(&format!("plan --node=brief-room-old --taint={PLANNED} {POLICY} --check"))?;
    assert!(
        plan.code == 3 && plan.out.contains("No room for its replacement while it is there: 0/"),
        "{}",
        plan.out
    );
    scene.detach().await?;
    scene.tells(FAILED, "has no node: 0/").await?;
    scene.tells(CANCELLED, "it could not be evicted").await?;
    scene.tells("TaintEvictionHeld", "PodDisruptionBudget web").await?;
    scene.comes_safely_to(1, 0).await
}

async fn a_quota(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene("brief-quota").await?;
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: brief-quota, name: one}, spec: {hard: {pods: 1}}}";
    scene.client.create(&yaml(quota)).await?;
    let path = "/api/v1/namespaces/brief-quota/resourcequotas/one";
    wait_until("the quota", async || {
        Ok(scene.client.get(path).await?["status"]["used"]["pods"] == "1")
    })
    .await?;
    scene.detach().await?;
    scene.tells(FAILED, "is forbidden: exceeded quota: one").await?;
    scene.comes_safely_to(1, 0).await
}

/// With no budget, the pod is evicted at the time-out, and its replacement keeps its head start.
async fn the_replacement_never_gets_ready(theatre: &Theatre) -> Result<()> {
    let scene =
        theatre.scene_of("brief-start", &deployment("brief-start", "web", 1), &Value::Null).await?;
    scene.detach().await?;
    scene.tells(FAILED, "is not available on node brief-start-new").await?;
    scene.comes_to(0, 1).await
}

async fn the_replacements_node_is_tainted(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene_of("twice", &deployment("twice", "web", 1), &Value::Null).await?;
    scene.detach().await?;
    let on =
        async |node: &str| Ok(scene.pods().await?.iter().any(|it| it["spec"]["nodeName"] == node));
    wait_until("the first replacement", async || on("twice-new").await).await?;
    scene.client.add_pool_node("twice-third", "twice").await?;
    scene.taint("new", &[PLANNED]).await?;
    wait_until("the second replacement", async || on("twice-third").await).await?;
    scene.release();
    scene.tells("TaintReplacementReady", "on node twice-third").await?;
    scene.comes_safely_to(0, 1).await
}

/// The replacement tolerates its node's taint for long enough to become Ready there.
async fn a_ready_replacement_must_leave_too(theatre: &Theatre) -> Result<()> {
    let tolerant = "spec: {template: {spec: {tolerations: [{key: later, effect: NoExecute, tolerationSeconds: 12}]}}}";
    let scene =
        theatre.scene_of("hop", &with(deployment("hop", "web", 1), tolerant), &Value::Null).await?;
    scene.taint("new", &["later:NoExecute"]).await?;
    scene.taint("old", &[PLANNED]).await?;
    wait_until("the first replacement", async || {
        Ok(theatre.runners.endpoints.of("hop/web").ready == 2)
    })
    .await?;
    scene.client.add_pool_node("hop-third", "hop").await?;
    scene.taint("new", &["later:NoExecute", "full:NoSchedule"]).await?;
    scene.tells("TaintReplacementReady", "on node hop-third").await?;
    scene.comes_safely_to(0, 1).await
}

async fn the_old_node_dies(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene("dies").await?;
    scene.detach().await?;
    scene.taint("old", &[PLANNED, OFF]).await?;
    scene.tells(FAILED, "the node is down").await?;
    scene.comes_to(0, 1).await
}
