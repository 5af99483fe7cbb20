//! The base and the stand-down policy, on a real API server with the real controllers.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    objects::{disruption, node_path, pod, pod_path, yaml},
    wait_for, wait_until,
};

use crate::test_cluster::{
    COUNTING, DELETED, EVICTED, NODE, PLANNED, REMOVED, TestCluster, UNREACHABLE,
};

const OWN_PODS: &str = "/api/v1/namespaces/taint-evictor/pods";

#[tokio::test]
async fn the_service_account_can_do_what_it_needs_and_no_more() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.plane.apply_manifests(&[])?;
    for (question, want) in [
        ("delete pods -n default", true),
        ("update leases/taint-evictor -n taint-evictor", true),
        ("update leases/other -n taint-evictor", false),
        ("update leases/taint-evictor -n kube-system", false),
        ("get secrets -n taint-evictor", false),
        ("patch nodes", false),
        ("update nodes", false),
        ("delete nodes", false),
        ("create pods -n default", false),
        ("patch pods -n default", false),
        ("deletecollection pods -n default", false),
    ] {
        let args =
            format!("auth can-i --as=system:serviceaccount:taint-evictor:taint-evictor {question}");
        assert_eq!(
            cluster.plane.kubectl(&args.split(' ').collect::<Vec<_>>()).is_ok(),
            want,
            "{question}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_replicas_spread_outlast_a_taint_on_every_node_and_leave_a_dead_one() -> Result<()> {
    let cluster = TestCluster::new().await?;
    // One node is so much larger that only the spreading keeps both replicas off it.
    for (name, cores) in [("large", "1000"), ("small", "100m")] {
        cluster.client.add_node(name).await?;
        let room = json!({"cpu": cores, "memory": "1Gi", "pods": "10"});
        let changes = json!({"metadata": {"labels": {"kubernetes.io/os": "linux"}}, "status": {"allocatable": room}});
        cluster.client.patch(&format!("{}/status", node_path(name)), &changes).await?;
        cluster.client.set_taints(name, &[PLANNED]).await?;
    }
    let controller = cluster.start(&[]).await?;
    let _manager =
        cluster.plane.start_controllers("deployment-controller,replicaset-controller", &[])?;
    let _scheduler = cluster.plane.start_scheduler(&[])?;
    cluster.plane.apply_manifests(&[])?;
    let mut nodes = wait_for("both replicas to be scheduled", async || {
        let pods = cluster.client.list(OWN_PODS).await?;
        let nodes: Vec<String> = pods
            .iter()
            .filter_map(|it| it["spec"]["nodeName"].as_str())
            .map(String::from)
            .collect();
        Ok((nodes.len() == 2).then_some(nodes))
    })
    .await?;
    nodes.sort();
    assert_eq!(nodes, ["large", "small"]);

    let dead = [PLANNED, UNREACHABLE, "node.kubernetes.io/unreachable:NoSchedule"];
    cluster.client.set_taints("small", &dead).await?;
    controller.wait_for_metric(COUNTING, 1).await?;
    assert_eq!(controller.metric(REMOVED).await?, Some(0.0));
    let off = [&dead[..], &["node.kubernetes.io/out-of-service:NoExecute"]].concat();
    cluster.client.set_taints("small", &off).await?;
    wait_until("a replacement on the live node", async || {
        Ok(cluster
            .client
            .list(&format!("{OWN_PODS}?fieldSelector=spec.nodeName=large"))
            .await?
            .len()
            == 2)
    })
    .await
}

#[tokio::test]
async fn the_stand_down_policy_stops_the_built_in_controller_and_nothing_else() -> Result<()> {
    // It reads the API server's count of denials.
    let cluster = TestCluster::with_flags(&[]).await?;
    let client = &cluster.client;
    let manager = cluster.plane.start_built_in(&["--use-service-account-credentials"]).await?;
    cluster.plane.apply_manifests(&["stand-down"])?;
    client.create(&yaml("{apiVersion: v1, kind: Namespace, metadata: {name: kept, labels: {taint-evictor/built-in: keep}}}")).await?;
    let mut manifest = pod("p", NODE, &json!([]));
    manifest["metadata"]["namespace"] = "kept".into();
    let (kept, covered) = (client.run_pod(&manifest).await?, cluster.pod("p", 0).await?);
    let built_in = "--as=system:serviceaccount:kube-system:node-controller";
    wait_until("the policy to take effect", async || {
        let tried = cluster.plane.kubectl(&["delete", "pod", "p", "--dry-run=server", built_in]);
        Ok(tried.is_err_and(|error| error.to_string().contains("taint-evictor removes")))
    })
    .await?;

    cluster.taint(PLANNED).await?;
    cluster.leaves(&kept, DELETED).await?;
    // It tries five times, and gives up.
    let denials = r#"apiserver_validating_admission_policy_check_total{enforcement_action="deny""#;
    wait_until("the built-in to be denied", async || {
        let metrics = client.fetch("/metrics").await?.1;
        let counts = metrics.lines().filter(|line| line.starts_with(denials));
        Ok(counts.filter_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok()).sum::<u32>() > 5)
    })
    .await
    .map_err(|error| error.context(manager.last_words()))?;
    let mut untouched: Value = client.get(&pod_path("p")).await?;
    assert_eq!(
        (disruption(&untouched), cluster.departures.of(&covered).is_some()),
        (("", ""), false)
    );

    untouched["status"]["conditions"] = json!([{"type": "Ready", "status": "False"}]);
    let file = cluster.plane.dir().join("unready.json");
    fs::write(&file, untouched.to_string())?;
    let status = format!("--raw={}/status", pod_path("p"));
    cluster.plane.kubectl(&["replace", &status, "-f", &file.to_string_lossy(), built_in])?;
    let _controller = cluster.start(&[]).await?;
    cluster.leaves(&covered, EVICTED).await?;
    Ok(())
}
