//! A pod that nothing protects leaves.

use std::{fs, os::unix::fs::PermissionsExt, time::Instant};

use anyhow::Result;
use http::Method;
use serde_json::json;
use testbed::{
    control_plane::{CONTROLLER, write_kubeconfig},
    objects::{pod, pod_path},
    proxy::{Fault, Gate},
    snapshots::with,
};

use crate::{
    policies::{POLICY, let_watch_namespaces, set_rules},
    stage::{DELETED, EVICTED, HELD, NODE, OFF, PLANNED, Stage},
};

/// Deletes the namespace and takes its finalizer off, which leaves its pods behind.
async fn force_away(stage: &Stage, name: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces/{name}");
    let mut namespace = stage.client.delete(&path).await?;
    namespace["spec"] = json!({"finalizers": []});
    let finalize = format!("{path}/finalize");
    stage.client.send(Method::PUT, &finalize, "application/json", &namespace).await?;
    assert!(!stage.client.is_ok(&path).await);
    Ok(())
}

#[tokio::test]
async fn a_pod_leaves_once_it_has_finished_or_has_outlived_its_namespace() -> Result<()> {
    let stage = Stage::new().await?;
    let_watch_namespaces(&stage).await?;
    set_rules(
        &stage,
        "{name: kept, match: {namespaceSelector: {matchLabels: {keep: 'yes'}}}, ignore: true},
         {name: batch, honorOptOuts: true, pdbTimeout: 2h}",
    )?;
    let opting_out = "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}";
    let job = stage.client.run_pod(&with(pod("job", NODE, &json!([])), opting_out)).await?;
    let orphans = [stage.pod_apart("before").await?, stage.pod_apart("after").await?];
    force_away(&stage, "before").await?;
    let controller = stage.start(&[POLICY]).await?;
    force_away(&stage, "after").await?;
    for node in ["before", "after", NODE] {
        stage.client.set_taints(node, &[PLANNED]).await?;
    }
    for orphan in &orphans {
        stage.departures.wait_for(orphan).await?;
    }

    controller.wait_for_metric(HELD, 1).await?;
    let status = format!("{}/status", pod_path("job"));
    stage.client.patch(&status, &json!({"status": {"phase": "Succeeded"}})).await?;
    stage.leaves(&job, EVICTED).await.map(drop)
}

#[tokio::test]
async fn a_lost_delete_or_list_keeps_no_dead_nodes_pod_and_a_lost_write_costs_only_its_connection()
-> Result<()> {
    let stage = Stage::new().await?;
    let (dir, version) = (stage.plane.dir(), "client.authentication.k8s.io/v1");
    let status = json!({"token": stage.plane.token(CONTROLLER)});
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    let plugin = dir.join("plugin");
    fs::write(&plugin, format!("#!/bin/sh\necho >>runs\necho '{credential}'\n"))?;
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o755))?;
    let user =
        json!({"exec": {"apiVersion": version, "command": plugin, "interactiveMode": "Never"}});
    let (guarded, unlisted) = (stage.pod("web", 0).await?, stage.pod_apart("unlisted").await?);
    stage.client.add_budget("guard", "web").await?;
    let kubeconfig = write_kubeconfig(dir, &stage.proxy.cluster(), &user)?;
    let _controller = stage.launch_with(&kubeconfig, &[]).await?.ready().await?;
    let runs = fs::read_to_string(dir.join("runs"))?;
    for lost in ["DELETE /web", "spec.nodeName%3Dunlisted"] {
        stage.proxy.inject(lost, 1, Fault::HoldRequest(Gate::shut()));
    }

    let tainted = stage.taint(OFF).await?;
    stage.leaves(&guarded, DELETED).await?;
    assert_eq!(fs::read_to_string(dir.join("runs"))?, runs, "the plugin was run again");
    stage.leaves_within(&guarded, tainted, 15.0).await?;

    let tainted = Instant::now();
    stage.client.set_taints("unlisted", &[OFF]).await?;
    stage.leaves_within(&unlisted, tainted, 15.0).await
}
