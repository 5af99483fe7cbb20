//! A Deployment that is not at rest, or not well, is no worse off for being replaced first.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use testbed::{controller::Controller, secs, workloads::deployment};

use super::{
    App, POLICY, WorkloadCluster, is_detached,
    runner::{run_all, scenarios},
};
use crate::test_cluster::PLANNED;

/// What a busy machine may add to a time.
const NOISE: Duration = Duration::from_secs(6);

#[tokio::test]
async fn a_deployment_that_is_changing_or_broken_is_no_worse_off() -> Result<()> {
    let cluster = &WorkloadCluster::open(&["replace-first"]).await?;
    let controller = cluster.start(&[POLICY]).await?;
    run_all(scenarios![
        a_rollout_that_has_just_begun(cluster),
        a_paused_rollout(cluster),
        a_stalled_rollout(cluster),
        a_replica_that_was_broken_before_keeps_no_pod(cluster),
        a_detached_pod_that_fails_goes_and_its_siblings_carry_on(cluster),
        scaling_down_again_and_again_renews_no_time_out(cluster, &controller),
        a_full_quota_costs_no_more_downtime_than_a_plain_eviction(cluster),
    ])
    .await?;
    controller.wait_for_metric("taint_evictor_detached_pods", 0).await
}

/// One replica, and a pod of a new revision with this spec, which does not start yet.
async fn mid_rollout<'a>(
    cluster: &'a WorkloadCluster,
    name: &'a str,
    spec: Value,
) -> Result<App<'a>> {
    let app = cluster.unguarded_app(name, 1).await?;
    app.hold();
    app.taint("old", &["full:NoSchedule"]).await?;
    app.change(json!({"template": {"spec": spec}})).await?;
    app.wait_for_pods(2).await?;
    Ok(app)
}

fn new_image() -> Value {
    json!({"containers": [{"name": "main", "image": "newer"}]})
}

async fn a_rollout_that_has_just_begun(cluster: &WorkloadCluster) -> Result<()> {
    let app = mid_rollout(cluster, "rolling", new_image()).await?;
    app.detach().await?;
    app.release();
    app.comes_safely_to(0, 1).await?;
    app.was_never_put_back().await
}

async fn a_paused_rollout(cluster: &WorkloadCluster) -> Result<()> {
    let app = mid_rollout(cluster, "paused", new_image()).await?;
    app.change(json!({"paused": true})).await?;
    app.detach().await?;
    app.release();
    app.comes_safely_to(0, 1).await?;
    app.was_never_put_back().await
}

/// The new revision fits nowhere, so the replacement is of the old one.
async fn a_stalled_rollout(cluster: &WorkloadCluster) -> Result<()> {
    let app = mid_rollout(cluster, "stalled", json!({"nodeSelector": {"pool": "none"}})).await?;
    app.detach().await?;
    app.release();
    app.comes_to(0, 2).await?;
    app.serves_with(1).await?;
    assert_eq!(app.fewest(), 1);
    app.was_never_put_back().await
}

fn not_ready(phase: &str) -> Value {
    json!({"status": {"phase": phase, "conditions": [{"type": "Ready", "status": "False"}]}})
}

/// There is no time-out, so only its replacement lets each of the other four go.
async fn a_replica_that_was_broken_before_keeps_no_pod(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.unguarded_app("patient-broken", 4).await?;
    app.taint("old", &["full:NoSchedule"]).await?;
    app.change(json!({"replicas": 5})).await?;
    app.serves_with(5).await?;
    let pods = app.pods().await?;
    let fifth = pods.iter().find(|it| it["spec"]["nodeName"] == app.node("new"));
    let fifth = app.path_of(fifth.context("no pod on the new node")?);
    app.client.patch(&format!("{fifth}/status"), &not_ready("Running")).await?;
    app.serves_with(4).await?;

    app.taint("old", &[PLANNED]).await?;
    app.comes_to(0, 5).await?;
    app.serves_with(4).await?;
    assert_eq!(app.fewest(), 4);
    Ok(())
}

async fn a_detached_pod_that_fails_goes_and_its_siblings_carry_on(
    cluster: &WorkloadCluster,
) -> Result<()> {
    let app = cluster
        .app_of("failing", &deployment("failing", "web", 3), &json!({"minAvailable": 2}))
        .await?;
    app.detach().await?;
    let failed = app.detached_pod().await?;
    app.client.patch(&format!("{}/status", app.path_of(&failed)), &not_ready("Failed")).await?;
    cluster.base.departures.wait_for(&failed).await?;
    app.release();
    app.comes_to(0, 3).await?;
    app.serves_with(3).await?;
    assert!(app.fewest() >= 2, "{}", app.fewest());
    Ok(())
}

/// Two running pods, one detached at a time, and no room. A scale-down comes twice in each time-out of 8 s.
async fn scaling_down_again_and_again_renews_no_time_out(
    cluster: &WorkloadCluster,
    controller: &Controller,
) -> Result<()> {
    let app = cluster.unguarded_app("quick-scaled", 2).await?;
    let pods = app.pods().await?;
    for node in ["old", "new"] {
        app.taint(node, &["full:NoSchedule"]).await?;
    }
    app.change(json!({"replicas": 12, "strategy": {"rollingUpdate": {"maxSurge": 1}}})).await?;
    app.wait_for_pods(12).await?;
    app.detach().await?;
    let detached = Instant::now();
    let scale_down = async {
        for replicas in (2..12).rev() {
            tokio::time::sleep(secs(3.0)).await;
            app.change(json!({"replicas": replicas})).await?;
        }
        bail!("a pod is still there after ten scale-downs")
    };
    let both_leave = async {
        for pod in &pods {
            cluster.base.leaves_within(pod, detached, 2.0 * (8.0 + NOISE.as_secs_f64())).await?;
            assert_eq!(app.times_detached(controller, pod), 1);
        }
        Ok(())
    };
    tokio::select! {
        ended = scale_down => ended,
        ended = both_leave => ended,
    }
}

/// A `ReplicaSet` that cannot make a pod waits ever longer, and only the loss of a pod of its own wakes it.
async fn a_full_quota_costs_no_more_downtime_than_a_plain_eviction(
    cluster: &WorkloadCluster,
) -> Result<()> {
    let downtime = async |name: &str| -> Result<Duration> {
        let app = cluster.unguarded_app(name, 1).await?;
        app.fill_quota().await?;
        app.taint("old", &[PLANNED]).await?;
        let left = cluster.base.departures.wait_for(&app.pod).await?;
        assert!(!is_detached(&left.pod), "{name} was evicted while it was detached");
        app.comes_to(0, 1).await?;
        app.serves_with(1).await?;
        Ok(left.at.elapsed())
    };
    let (plain, replaced) = tokio::try_join!(downtime("plain-quota"), downtime("brief-quota"))?;
    println!("under a full quota: down for {replaced:?}, against {plain:?}");
    assert!(replaced < plain + NOISE, "down for {replaced:?}, against {plain:?}");
    Ok(())
}
