//! A controller whose policy has `drain`.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use testbed::{
    control_plane::{ADMIN, CONTROLLER},
    controller::Controller,
};

use super::ends;
use crate::replacing::{
    POLICY, WorkloadCluster, prints,
    runner::{run_all, scenarios},
};

const RULES: &str = "
- {name: spot, match: {taints: [spot]}, drain: true, deadline: 33s}
- {name: brief, match: {namespaces: [brief-*]}, replaceTimeout: 5s}
- {name: patching, match: {taints: [patching]}, drain: true, replaceFirst: true, pdbTimeout: 1s}";
const PATCHING: &str = "patching:NoSchedule";

#[tokio::test]
async fn under_a_drain_rule_pods_leave_safely_or_not_at_all() -> Result<()> {
    let (cluster, _) = &WorkloadCluster::stock().await?;
    cluster.base.plane.apply_manifests(&["replace-first"])?;
    cluster.set_rules(RULES)?;
    let (controller, admin) =
        (&cluster.start(&[POLICY]).await?, &cluster.base.plane.kubeconfig(ADMIN)?);
    run_all(scenarios![
        status_waits_for_the_pods_and_then_for_their_volumes(cluster, controller, admin),
        a_blocked_pod_is_told_of_and_tried_again_under_a_new_taint(cluster, controller, admin),
        only_a_deadline_passes_a_budget(cluster),
    ])
    .await
}

fn wait_for(node: &str, controller: &Controller) -> String {
    format!("status --wait --node={node} --endpoint=http://{}", controller.address)
}

async fn status_waits_for_the_pods_and_then_for_their_volumes(
    cluster: &WorkloadCluster,
    controller: &Controller,
    admin: &Path,
) -> Result<()> {
    let app = cluster.app("moved").await?;
    let attachment = app.attach_two_volumes().await?;
    app.taint("old", &[PATCHING]).await?;
    let command = wait_for("moved-old", controller);
    let mut status = cluster.launch(admin, &command)?;
    prints(&mut status, "Waiting for the detach of volume moved-left").await?;
    assert!(!app.client.is_ok(&app.pod_path()).await && app.fewest() == 1);

    let unprivileged = cluster.base.plane.kubeconfig(CONTROLLER)?;
    ends(
        cluster.launch(&unprivileged, &command)?,
        0,
        &["warning: not waiting for volumes", "list volumeattachments"],
    )
    .await?;
    let timed = cluster.launch(admin, &format!("{command} --timeout=3s"))?;
    ends(timed, 3, &["timed out: still attached: volume moved-left"]).await?;
    app.client.delete(&attachment).await?;
    ends(status, 0, &["done", "a reboot will interrupt them: moved/tolerant."]).await?;
    Ok(())
}

async fn a_blocked_pod_is_told_of_and_tried_again_under_a_new_taint(
    cluster: &WorkloadCluster,
    controller: &Controller,
    admin: &Path,
) -> Result<()> {
    let app = cluster.unguarded_app("brief-full", 1).await?;
    app.set_cordon("new", true).await?;
    app.taint("old", &[PATCHING]).await?;
    app.tells("TaintEvictionBlocked", "nodes are available").await?;
    controller.wait_for_metric(r#"taint_evictor_pods{state="blocked"}"#, 1).await?;
    let command = format!("{} --timeout=3s -o=wide", wait_for("brief-full-old", controller));
    ends(cluster.launch(admin, &command)?, 3, &["in_progress", "blocked", "nodes are available"])
        .await?;
    app.comes_safely_to(1, 0).await?;

    app.set_cordon("new", false).await?;
    app.taint("old", &[]).await?;
    app.taint("old", &[PATCHING]).await?;
    app.comes_safely_to(0, 1).await
}

async fn only_a_deadline_passes_a_budget(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.recreated_app("spot", &json!({"minAvailable": 1})).await?;
    app.taint("old", &[PATCHING]).await?;
    app.tells("TaintEvictionHeld", "with no time-out").await?;
    app.taint("old", &[PATCHING, "spot:NoSchedule"]).await?;
    app.tells("TaintManagerEviction", "the node's deadline has come").await?;
    app.comes_to(0, 1).await
}
