//! One namespace, or many planned taints, cannot make the rest wait.

use std::time::Instant;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;
use testbed::{client::path_of, objects::budget, proxy::Fault, secs};

use crate::{
    admission::dead_webhook,
    test_cluster::{OFF, PLANNED, TestCluster},
};

#[tokio::test]
async fn evictions_that_hang_in_one_namespace_hold_up_no_failover_probe_or_retry() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let names: Vec<_> = (0..100).map(|n| format!("slow-{n}")).collect();
    try_join_all(names.iter().map(|name| cluster.pod(name, 0))).await?;
    let _webhook = dead_webhook(&cluster, "slow", 10).await?;
    let pods = try_join_all(["off", "guarded", "retried"].map(|it| cluster.pod_apart(it))).await?;
    // With no controller to observe it, this budget refuses for as long as it exists.
    let mut guard = budget("guard", "guarded");
    guard["metadata"]["namespace"] = "guarded".into();
    let guard = path_of(&cluster.client.create(&guard).await?)?;
    cluster.proxy.inject("/retried/eviction", 1, Fault::Reply(503, None, String::new()));
    let _controller = cluster.start(&["--pdb-timeout=never"]).await?;
    cluster.taint(PLANNED).await?;
    cluster.proxy.arrived("/slow- /eviction", 32).await?;
    tokio::time::sleep(secs(2.0)).await;

    let tainted = Instant::now();
    for (node, taint) in [("off", OFF), ("guarded", PLANNED), ("retried", PLANNED)] {
        cluster.client.set_taints(node, &[taint]).await?;
    }
    cluster.leaves_within(&pods[0], tainted, 5.0).await?;
    cluster.leaves_within(&pods[2], tainted, 15.0).await?;
    cluster.proxy.answered("/guarded/eviction", 1).await?;
    cluster.client.delete(&guard).await?;
    cluster.leaves_within(&pods[1], Instant::now(), 15.0).await
}

#[tokio::test]
async fn at_start_up_a_dead_node_is_listed_before_two_hundred_with_a_standing_taint() -> Result<()>
{
    let cluster = TestCluster::with_flags(&["--watch-cache=false"]).await?;
    for batch in 0..10 {
        try_join_all((0..20).map(async |n| {
            let spec = json!({"taints": [{"key": "standing", "effect": "NoExecute"}]});
            let metadata = json!({"name": format!("a-{batch}-{n}")});
            cluster.client.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec})).await
        })).await?;
    }
    let pod = cluster.pod("p", 0).await?;
    cluster.taint(OFF).await?;
    // As on a cluster with so many pods that a list from etcd takes a while.
    cluster.proxy.inject("spec.nodeName%3Da-", usize::MAX, Fault::Delay(secs(2.0)));

    let started = Instant::now();
    let _controller = cluster.launch(&[]).await?;
    cluster.leaves_within(&pod, started, 10.0).await?;
    assert!(cluster.proxy.calls("spec.nodeName%3Da-").len() < 100);
    Ok(())
}
