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
    test_cluster::{DELETED, EVICTED, HELD, NODE, OFF, PLANNED, TestCluster},
};

/// Deletes the namespace and takes its finalizer off, which leaves its pods behind.
async fn force_away(cluster: &TestCluster, name: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces/{name}");
    let mut namespace = cluster.client.delete(&path).await?;
    namespace["spec"] = json!({"finalizers": []});
    let finalize = format!("{path}/finalize");
    cluster.client.send(Method::PUT, &finalize, "application/json", &namespace).await?;
    assert!(!cluster.client.is_ok(&path).await);
    Ok(())
}

#[tokio::test]
async fn a_pod_leaves_once_it_has_finished_or_has_outlived_its_namespace() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let_watch_namespaces(&cluster).await?;
    set_rules(
        &cluster,
        "{name: kept, match: {namespaceSelector: {matchLabels: {keep: 'yes'}}}, ignore: true},
         {name: batch, honorOptOuts: true, pdbTimeout: 2h}",
    )?;
    let opting_out = "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}";
    let job = cluster.client.run_pod(&with(pod("job", NODE, &json!([])), opting_out)).await?;
    let orphans = [cluster.pod_apart("before").await?, cluster.pod_apart("after").await?];
    force_away(&cluster, "before").await?;
    let controller = cluster.start(&[POLICY]).await?;
    force_away(&cluster, "after").await?;
    for node in ["before", "after", NODE] {
        cluster.client.set_taints(node, &[PLANNED]).await?;
    }
    for orphan in &orphans {
        cluster.departures.wait_for(orphan).await?;
    }

    controller.wait_for_metric(HELD, 1).await?;
    let status = format!("{}/status", pod_path("job"));
    cluster.client.patch(&status, &json!({"status": {"phase": "Succeeded"}})).await?;
    cluster.leaves(&job, EVICTED).await.map(drop)
}

#[tokio::test]
async fn a_lost_delete_or_list_keeps_no_dead_nodes_pod_and_a_lost_write_costs_only_its_connection()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let (dir, version) = (cluster.plane.dir(), "client.authentication.k8s.io/v1");
    let status = json!({"token": cluster.plane.token(CONTROLLER)});
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    let plugin = dir.join("plugin");
    fs::write(&plugin, format!("#!/bin/sh\necho >>runs\necho '{credential}'\n"))?;
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o755))?;
    let user =
        json!({"exec": {"apiVersion": version, "command": plugin, "interactiveMode": "Never"}});
    let (guarded, unlisted) = (cluster.pod("web", 0).await?, cluster.pod_apart("unlisted").await?);
    cluster.client.add_budget("guard", "web").await?;
    let kubeconfig = write_kubeconfig(dir, &cluster.proxy.cluster(), &user)?;
    let _controller = cluster.launch_with(&kubeconfig, &[]).await?.ready().await?;
    let runs = fs::read_to_string(dir.join("runs"))?;
    for lost in ["DELETE /web", "spec.nodeName%3Dunlisted"] {
        cluster.proxy.inject(lost, 1, Fault::HoldRequest(Gate::shut()));
    }

    let tainted = cluster.taint(OFF).await?;
    cluster.leaves(&guarded, DELETED).await?;
    assert_eq!(fs::read_to_string(dir.join("runs"))?, runs, "the plugin was run again");
    cluster.leaves_within(&guarded, tainted, 15.0).await?;

    let tainted = Instant::now();
    cluster.client.set_taints("unlisted", &[OFF]).await?;
    cluster.leaves_within(&unlisted, tainted, 15.0).await
}
