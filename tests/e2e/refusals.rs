//! Evictions that a budget or an admission rule refuses, and the delete that may follow.

use std::net::TcpListener;

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    client::path_of,
    objects::{budget, disruption, node_path, pod_path, tolerating},
    proxy::{Fault, Gate},
    secs, wait_until,
};

use crate::{
    admission::{dead_webhook, deny},
    test_cluster::{
        DELETED, EVICTED, HELD, NODE, PLANNED, TestCluster, UNREACHABLE, assert_not_before,
    },
};

/// A pod for each way of being refused, with the code that refuses it and the name of its holder.
async fn refused_pods(
    cluster: &TestCluster,
) -> Result<(Vec<(Value, u16, &'static str)>, TcpListener)> {
    let mut pods = Vec::new();
    for (name, code, holder) in [
        ("exhausted", 429, "PodDisruptionBudget exhausted.budget "),
        ("unobserved", 429, "PodDisruptionBudget unobserved.budget "),
        ("crowded", 403, "PodDisruptionBudget crowded.budget "),
        ("twice", 500, "more than one PodDisruptionBudget"),
        ("invalid", 422, "not today"),
        ("forbidden", 403, "not today"),
        ("hooked", 500, "failed calling webhook"),
    ] {
        pods.push((cluster.pod(name, 0).await?, code, holder));
    }
    let client = &cluster.client;
    for (name, app) in [
        ("exhausted.budget", "exhausted"),
        ("crowded.budget", "crowded"),
        ("one", "twice"),
        ("two", "twice"),
    ] {
        client.add_budget(name, app).await?;
    }
    client.create(&budget("unobserved.budget", "unobserved")).await?;
    let pending: Value = (0..2001).map(|n| (format!("p{n}"), "2030-01-01T00:00:00Z")).collect();
    client.set_budget_status("crowded.budget", &json!({"disruptedPods": pending})).await?;
    deny(cluster, "invalid", "CREATE", "Invalid").await?;
    deny(cluster, "forbidden", "CREATE", "Forbidden").await?;
    Ok((pods, dead_webhook(cluster, "hooked", 1).await?))
}

fn name(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

#[tokio::test]
async fn on_a_dead_node_every_kind_of_refusal_leads_to_a_delete_at_once() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (pods, _webhook) = refused_pods(&cluster).await?;
    let _controller = cluster.start(&["--pdb-timeout=never"]).await?;
    cluster.taint(UNREACHABLE).await?;
    for (pod, code, _) in &pods {
        cluster.leaves(pod, DELETED).await?;
        assert_eq!(cluster.eviction_codes(name(pod)), [*code], "{}", name(pod));
    }
    Ok(())
}

#[tokio::test]
async fn under_a_planned_taint_every_kind_of_refusal_holds_until_the_time_out() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (pods, _webhook) = refused_pods(&cluster).await?;
    let controller = cluster.start(&["--pdb-timeout=6s"]).await?;
    let tainted = cluster.taint(PLANNED).await?;
    controller.wait_for_metric(HELD, 7).await?;
    for (pod, _, holder) in &pods {
        let message = cluster.event(name(pod), "TaintEvictionHeld").await?;
        assert!(message.contains(holder) && message.contains(" until 20"), "{message}");
        assert_not_before(cluster.leaves(pod, DELETED).await?.at, tainted, secs(6.0));
    }
    controller.wait_for_metric(HELD, 0).await
}

#[tokio::test]
async fn held_pods_share_their_probes_and_leave_in_order_when_the_budget_allows() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let mut pods = Vec::new();
    for (index, seconds) in [0, 1, 2, 2, 2, 2, 2, 2].into_iter().enumerate() {
        pods.push(cluster.pod(&format!("web-{index}"), seconds).await?);
    }
    cluster.client.add_budget("guard", "web").await?;
    let controller = cluster.start(&["--pdb-timeout=never"]).await?;
    cluster.taint(PLANNED).await?;
    controller.wait_for_metric(HELD, 8).await?;

    // Two rounds of probes: the first in line each time, and one other.
    cluster.proxy.answered("/eviction", 8 + 4).await?;
    assert_eq!(cluster.eviction_codes("web-0"), [429; 3]);
    cluster.client.allow_disruptions("guard", 2).await?;
    for pod in &pods[..2] {
        cluster.leaves(pod, EVICTED).await?;
    }
    controller.wait_for_metric(HELD, 6).await?;
    assert!(cluster.proxy.calls("PATCH").is_empty());
    Ok(())
}

#[tokio::test]
async fn a_delete_is_guarded_at_both_steps_and_keeps_the_grace_period() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let pod = cluster.pod("web", 0).await?;
    cluster.client.add_budget("guard", "web").await?;
    let _controller = cluster.start(&[]).await?;
    let gate = Gate::shut();
    cluster.proxy.inject("PATCH", 1, Fault::HoldReply(gate.clone()));
    cluster.taint("node.kubernetes.io/out-of-service=nodeshutdown:NoExecute").await?;

    let patch = cluster.proxy.answered("PATCH /web/status", 1).await?.remove(0).body;
    let marked = cluster.client.get(&pod_path("web")).await?;
    gate.set_open(true);
    let left = cluster.leaves(&pod, DELETED).await?;
    let guards = |pod: &Value| json!({"uid": pod["metadata"]["uid"], "resourceVersion": pod["metadata"]["resourceVersion"]});
    assert_eq!(patch["metadata"], guards(&pod));
    assert_eq!(cluster.proxy.calls("DELETE")[0].body, json!({"preconditions": guards(&marked)}));
    assert_eq!(left.pod["metadata"]["deletionGracePeriodSeconds"], 30);
    assert_eq!(left.pod["status"]["conditions"].as_array().map(Vec::len), Some(2), "Ready is kept");
    Ok(())
}

#[tokio::test]
async fn neither_step_of_a_delete_touches_a_namesake() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.client.add_budget("guard", "web").await?;
    let _controller = cluster.start(&[]).await?;
    cluster.taint(UNREACHABLE).await?;
    for (name, method) in [("web-a", "PATCH"), ("web-b", "DELETE")] {
        let (gate, call) = (Gate::shut(), format!("{method} /{name}"));
        cluster.proxy.inject(&call, 1, Fault::HoldRequest(gate.clone()));
        cluster.pod(name, 2).await?;
        cluster.proxy.arrived(&call, 1).await?;
        cluster.client.force_delete(name).await?;
        let namesake = cluster.pod(name, 600).await?;
        gate.set_open(true);
        assert_eq!(cluster.proxy.answered(&call, 1).await?[0].code, Some(409));
        assert_eq!(cluster.client.get(&pod_path(name)).await?, namesake);
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_that_stops_being_due_between_the_two_steps_has_its_condition_set_back() -> Result<()>
{
    let cluster = TestCluster::new().await?;
    cluster.pod("web", 0).await?;
    cluster.client.add_budget("guard", "web").await?;
    let _controller = cluster.start(&[]).await?;
    let gate = Gate::shut();
    cluster.proxy.inject("PATCH", 1, Fault::HoldReply(gate.clone()));
    cluster.taint(UNREACHABLE).await?;
    cluster.proxy.answered("PATCH", 1).await?;
    cluster.client.clear_taints(NODE).await?;
    cluster.event("web", "TaintEvictionCancelled").await?;
    gate.set_open(true);

    cluster.proxy.answered("PATCH", 2).await?;
    assert_eq!(disruption(&cluster.client.get(&pod_path("web")).await?).0, "False");
    assert!(cluster.proxy.calls("DELETE").is_empty());
    Ok(())
}

#[tokio::test]
async fn when_a_node_stops_reporting_its_pod_leaves_although_its_budget_allows_nothing()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let client = &cluster.client;
    let _controller = cluster.start(&["--pdb-timeout=never"]).await?;
    let mut guard = budget("guard", "web");
    guard["spec"] = json!({"minAvailable": 1, "selector": guard["spec"]["selector"]});
    let guard = path_of(&client.create(&guard).await?)?;
    let pod =
        client.add_pod("web", NODE, &tolerating("node.kubernetes.io/unreachable", Some(2))).await?;

    // With every node down, the node controller would blame the network and taint none.
    client.add_node("healthy").await?;
    let report = async |node: &str| {
        let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": now});
        client
            .patch(
                &format!("{}/status", node_path(node)),
                &json!({"status": {"conditions": [ready]}}),
            )
            .await
    };
    let flags = ["--node-monitor-period=500ms", "--node-monitor-grace-period=5s"];
    report(NODE).await?;
    report("healthy").await?;
    let _manager = cluster
        .plane
        .start_controllers("node-lifecycle-controller,disruption-controller", &flags)?;
    wait_until("the budget to be observed", async || {
        report(NODE).await?;
        report("healthy").await?;
        Ok(client.get(&guard).await?["status"]["currentHealthy"] == 1)
    })
    .await?;
    wait_until("the pod to leave", async || {
        report("healthy").await?;
        Ok(cluster.departures.of(&pod).is_some())
    })
    .await?;

    cluster.leaves(&pod, DELETED).await?;
    assert_eq!(cluster.eviction_codes("web").last(), Some(&429));
    assert!(cluster.event("web", "TaintManagerEviction").await?.contains(UNREACHABLE));
    Ok(())
}
