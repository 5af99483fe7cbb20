//! No budget is passed by accident, and what follows a time-out is paced.

use std::time::Instant;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use testbed::{
    objects::{node_path, pod, taint, tolerating},
    proxy::Fault,
    secs,
    snapshots::with,
    wait_until,
    workloads::{Runners, deployment},
};

use crate::{
    admission::{DeadWebhook, wait_until_refused},
    policies::{POLICY, set_rules},
    test_cluster::{DELETED, EVICTED, HELD, NODE, PLANNED, TestCluster, assert_not_before},
};

/// Runs a Deployment that has a namespace, and so a pool, of its own, with all its pods on the node
/// `NAME-a`. Returns those pods once they are Ready, by when the pool has a second node.
async fn deploy_on_one_node(cluster: &TestCluster, manifest: &Value) -> Result<Vec<Value>> {
    let (client, name) = (&cluster.client, manifest["metadata"]["name"].as_str().unwrap());
    client.add_namespace(name).await?;
    client.add_pool_node(&format!("{name}-a"), name).await?;
    client.deploy(manifest, &json!({"maxUnavailable": 1})).await?;
    let budget = format!("/apis/policy/v1/namespaces/{name}/poddisruptionbudgets/{name}");
    wait_until("the pods to be Ready", async || {
        Ok(client.get(&budget).await?["status"]["currentHealthy"] == manifest["spec"]["replicas"])
    })
    .await?;
    client.add_pool_node(&format!("{name}-b"), name).await?;
    client.list(&format!("/api/v1/namespaces/{name}/pods")).await
}

#[tokio::test]
async fn a_healthy_budget_is_not_passed_after_an_opt_out_or_while_a_drain_takes_its_disruptions()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let (client, runners) = (&cluster.client, Runners::start(&cluster.plane).await?);
    let opting_out =
        "spec: {template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}}";
    let jobs =
        deploy_on_one_node(&cluster, &with(deployment("jobs", "jobs", 3), opting_out)).await?;
    let web = deploy_on_one_node(&cluster, &deployment("web", "web", 5)).await?;
    runners.kubelets.set_start_up(secs(2.0));
    set_rules(&cluster, "{name: r, honorOptOuts: true, pdbTimeout: 6s}")?;
    let controller = cluster.start(&[POLICY]).await?;
    let tainted = Instant::now();
    client.set_taints("jobs-a", &[PLANNED]).await?;

    // One pod of `web` is due, and another tool wins each race for the budget with the other four.
    let name = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
    let path = |pod: &Value| format!("/api/v1/namespaces/web/pods/{}", name(pod));
    for pod in &web[1..] {
        let mut tolerations = pod["spec"]["tolerations"].as_array().unwrap().clone();
        tolerations.push(tolerating("k", None)[0].clone());
        client.patch(&path(pod), &json!({"spec": {"tolerations": tolerations}})).await?;
    }
    let evict = async |pod: &Value| {
        let path = format!("{}/eviction", path(pod));
        let eviction = json!({"metadata": {"name": name(pod)}});
        wait_until("an eviction", async || Ok(client.post(&path, &eviction).await.is_ok())).await
    };
    evict(&web[1]).await?;
    client.set_taints("web-a", &[PLANNED]).await?;
    for pod in &web[2..] {
        evict(pod).await?;
    }

    let mut left = Vec::new();
    for pod in &jobs {
        left.push(cluster.leaves(pod, EVICTED).await?.at);
    }
    left.sort();
    assert_not_before(left[0], tainted, secs(6.0));
    assert_not_before(left[2], left[0], secs(4.0));
    controller.wait_for_metric(HELD, 0).await?;
    assert_eq!(cluster.proxy.calls("DELETE").len(), 0);
    Ok(())
}

#[tokio::test]
async fn deletes_are_spaced_behind_two_budgets_and_across_a_restart() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let owner = "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db, controller: true}]}";
    let mut pods = Vec::new();
    for name in ["db-0", "db-1", "db-2"] {
        pods.push(cluster.client.run_pod(&with(pod(name, NODE, &json!([])), owner)).await?);
    }
    try_join_all(["one", "two"].map(|it| cluster.client.add_budget(it, "db"))).await?;
    set_rules(&cluster, "{name: r, pdbTimeout: 1s, deleteSpacing: 4s}")?;
    let mut controller = cluster.start(&[POLICY]).await?;
    cluster.taint(PLANNED).await?;
    cluster.proxy.answered("DELETE", 2).await?;
    controller.stop().await?;
    let _controller = cluster.start(&[POLICY]).await?;

    try_join_all(pods.iter().map(|pod| cluster.leaves(pod, DELETED))).await?;
    for pair in cluster.proxy.calls("DELETE").windows(2) {
        assert_not_before(pair[1].at, pair[0].at, secs(4.0));
    }
    Ok(())
}

#[tokio::test]
async fn the_time_in_which_the_api_server_fails_does_not_count() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let pod = cluster.pod("web", 0).await?;
    cluster.client.add_budget("guard", "web").await?;
    let controller = cluster.start(&["--pdb-timeout=6s"]).await?;
    let tainted = cluster.taint(PLANNED).await?;
    controller.wait_for_metric(HELD, 1).await?;
    cluster.proxy.inject("/api/v1/", usize::MAX, Fault::Reply(503, None, "away".into()));
    let before = tainted.elapsed();
    wait_until("the time-out to pass", async || Ok(tainted.elapsed() > secs(7.0))).await?;

    let back = Instant::now();
    cluster.proxy.heal();
    assert_not_before(
        cluster.leaves(&pod, DELETED).await?.at,
        back,
        secs(6.0).saturating_sub(before),
    );
    Ok(())
}

#[tokio::test]
async fn neither_a_pools_own_taint_nor_a_deleted_nodes_lends_its_age_to_a_new_one() -> Result<()> {
    const POOL: &str = "dedicated=spot:NoExecute";
    let cluster = TestCluster::new().await?;
    let client = &cluster.client;
    set_rules(
        &cluster,
        "{name: pool, match: {namespaces: [default]}, deadline: 34s, pdbTimeout: never}, {name: rest, settle: 4s}",
    )?;
    let guarded = client.add_pod("web", NODE, &tolerating("dedicated", None)).await?;
    client.add_budget("guard", "web").await?;
    let settling = cluster.pod_apart("again").await?;
    let _controller = cluster.start(&[POLICY]).await?;
    let first = cluster.taint(POOL).await?;
    client.set_taints("again", &[PLANNED]).await?;
    wait_until("the taints to age", async || Ok(first.elapsed() > secs(2.0))).await?;

    let second = Instant::now();
    client.set_taints(NODE, &[POOL, PLANNED]).await?;
    client.delete(&node_path("again")).await?;
    let (metadata, spec) = (json!({"name": "again"}), json!({"taints": [taint(PLANNED)?]}));
    client
        .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec}))
        .await?;
    assert_not_before(cluster.leaves(&settling, EVICTED).await?.at, second, secs(4.0));
    assert_not_before(cluster.leaves(&guarded, DELETED).await?.at, second, secs(4.0));
    Ok(())
}

#[tokio::test]
async fn a_dead_webhook_on_evictions_and_deletes_costs_twenty_calls_a_second_after_the_time_out()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let names: Vec<_> = (0..120).map(|n| format!("p{n}")).collect();
    let mut pods = Vec::new();
    for batch in names.chunks(30) {
        pods.extend(try_join_all(batch.iter().map(|name| cluster.pod(name, 0))).await?);
    }
    let on_both =
        DeadWebhook { resource: "pods, pods/eviction", ..DeadWebhook::on_evictions("p", 1) };
    // With nobody listening, it fails at once.
    drop(on_both.register(&cluster).await?);
    wait_until_refused(&cluster, "p0", "DELETE").await?;
    let _controller = cluster.start(&["--pdb-timeout=2s"]).await?;
    cluster.taint(PLANNED).await?;

    let first = cluster.proxy.answered("DELETE", 1).await?[0].at;
    cluster.proxy.answered("DELETE", 50).await?;
    let calls =
        cluster.proxy.calls("/default/pods/").into_iter().filter(|it| it.at > first).count();
    let span = first.elapsed().as_secs_f64();
    assert!(f64::from(u32::try_from(calls)?) <= 20.0 * (span + 2.0), "{calls} calls in {span} s");

    cluster.plane.kubectl(&["delete", "validatingwebhookconfigurations", "--all"])?;
    try_join_all(pods.iter().map(|pod| cluster.departures.wait_for(pod))).await.map(drop)
}
