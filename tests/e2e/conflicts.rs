//! Pods that are written to while they are being removed.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use testbed::{
    client::{Client, path_of},
    objects::{budget, pod_path, tolerating},
    proxy::{Fault, Gate},
    secs, wait_until,
};
use tokio::task::JoinSet;

use crate::test_cluster::{DELETED, HELD, NODE, OFF, PLANNED, TestCluster};

/// Patches the pod's annotations 25 times a second.
async fn keep_writing(client: Client, name: &str) {
    let mut ticks = tokio::time::interval(secs(0.04));
    for count in 0_u32.. {
        ticks.tick().await;
        let changes = json!({"metadata": {"annotations": {"count": count.to_string()}}});
        let _ = client.patch(&pod_path(name), &changes).await;
    }
}

/// Three ready pods with this `app` label, of which a budget lets one go. Returns the budget's path.
async fn two_of_three(
    cluster: &TestCluster,
    app: &str,
    nodes: [&str; 3],
) -> Result<(Vec<Value>, String)> {
    let mut pods = Vec::new();
    for (index, node) in nodes.into_iter().enumerate() {
        pods.push(cluster.client.add_pod(&format!("{app}-{index}"), node, &json!([])).await?);
    }
    let mut guard = budget(app, app);
    guard["spec"] = json!({"minAvailable": 2, "selector": guard["spec"]["selector"]});
    let path = path_of(&cluster.client.create(&guard).await?)?;
    wait_until("the budget to be observed", async || {
        Ok(cluster.client.get(&path).await?["status"]["disruptionsAllowed"] == 1)
    })
    .await?;
    Ok((pods, path))
}

#[tokio::test]
async fn a_pod_that_is_written_to_leaves_for_one_disruption() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let _manager = cluster.plane.start_controllers("disruption-controller", &[])?;
    try_join_all(["calm", "off", "second"].map(|it| cluster.client.add_node(it))).await?;
    let (once, _) = two_of_three(&cluster, "once", [NODE, "calm", "calm"]).await?;
    let (busy, guard) = two_of_three(&cluster, "busy", [NODE, "second", "calm"]).await?;
    let free = cluster.client.add_pod("free", "off", &json!([])).await?;
    let guarded = cluster.client.add_pod("guarded", "off", &json!([])).await?;
    cluster.client.create(&budget("guarded", "guarded")).await?;
    let mut writers = JoinSet::new();
    for name in ["busy-0", "busy-1", "free", "guarded"] {
        writers.spawn(keep_writing(cluster.client.clone(), name));
    }
    let controller = cluster.start(&["--pdb-timeout=never"]).await?;
    let gate = Gate::shut();
    cluster.proxy.inject("/once-0/eviction", 1, Fault::HoldRequest(gate.clone()));
    cluster.proxy.inject("/pods/", usize::MAX, Fault::Delay(secs(0.1)));

    let tainted = cluster.taint(PLANNED).await?;
    cluster.client.set_taints("off", &[OFF]).await?;
    cluster.proxy.arrived("/once-0/eviction", 1).await?;
    let status = format!("{}/status", pod_path("once-0"));
    cluster.client.patch(&status, &json!({"status": {"podIP": "127.0.0.9"}})).await?;
    gate.set_open(true);
    for pod in [&once[0], &busy[0], &free, &guarded] {
        cluster.leaves_within(pod, tainted, 10.0).await?;
        cluster.leaves(pod, DELETED).await?;
    }
    assert_eq!(cluster.eviction_codes("once-0"), [409]);
    assert!(
        cluster.event("once-0", "TaintManagerEviction").await?.contains("eviction was allowed")
    );

    // A budget that has allowed nothing still holds, however its pod is written to.
    cluster.client.set_taints("second", &[PLANNED]).await?;
    controller.wait_for_metric(HELD, 1).await?;
    cluster.proxy.answered("/busy-1/eviction", 2).await?;
    assert!(!cluster.client.is_terminating("busy-1").await?);
    assert_eq!(cluster.client.get(&guard).await?["status"]["currentHealthy"], 2);
    Ok(())
}

#[tokio::test]
async fn the_writes_that_only_the_uid_guards_spare_a_namesake() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let _controller = cluster.start(&[]).await?;
    cluster.proxy.inject("/eviction", usize::MAX, Fault::Delay(secs(0.3)));
    cluster.taint(PLANNED).await?;
    for (name, method, code) in [("a", "PATCH", 422), ("b", "DELETE", 409)] {
        let (gate, call) = (Gate::shut(), format!("{method} /pods/{name}"));
        cluster.proxy.inject(&call, 1, Fault::HoldRequest(gate.clone()));
        let pod = cluster.pod(name, 1).await?;
        let writer = tokio::spawn(keep_writing(cluster.client.clone(), name));
        let sent = cluster.proxy.arrived(&call, 1).await?.remove(0).body;
        writer.abort();
        let guards = &sent[if method == "PATCH" { "metadata" } else { "preconditions" }];
        assert_eq!(guards, &json!({"uid": pod["metadata"]["uid"]}));

        cluster.client.force_delete(name).await?;
        let namesake = cluster.client.add_pod(name, NODE, &tolerating("", None)).await?;
        gate.set_open(true);
        assert_eq!(cluster.proxy.answered(&call, 1).await?[0].code, Some(code));
        assert_eq!(cluster.client.get(&pod_path(name)).await?, namesake);
    }
    Ok(())
}
