//! Faults between the binary and the API server. After each, the same promises are checked.

use std::{fs, time::Instant};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use testbed::{
    client::path_of,
    control_plane::write_kubeconfig,
    controller::Controller,
    departures::Departures,
    objects::{disruption, node_path, pod_path, tolerating, yaml},
    proxy::{Fault, Gate},
    secs, tools, wait_until,
};

use crate::test_cluster::{
    COUNTING, DELETED, DUE, EVICTED, NODE, PLANNED, TestCluster, UNREACHABLE, assert_not_before,
};

/// Pods whose fates do not depend on the fault.
struct Witnesses {
    /// Each with its seconds.
    due: Vec<(Value, f64)>,
    tainted: Instant,
}

impl Witnesses {
    /// Taints [`NODE`] under pods that must leave, and beside pods that must not.
    async fn taint(cluster: &TestCluster) -> Result<Self> {
        cluster.client.add_node("calm").await?;
        cluster.client.add_pod("bystander", "calm", &json!([])).await?;
        cluster.client.add_pod("unlimited", NODE, &tolerating("", None)).await?;
        cluster.pod("patient", 3000).await?;
        let due =
            vec![(cluster.pod("prompt", 0).await?, 0.0), (cluster.pod("timed", 4).await?, 4.0)];
        Ok(Self { due, tainted: cluster.taint(PLANNED).await? })
    }

    /// Nothing forgotten, nothing early, nothing wrong, and the process alive.
    async fn assert_the_promises(
        &self,
        cluster: &TestCluster,
        controller: &mut Controller,
    ) -> Result<()> {
        for (pod, seconds) in &self.due {
            assert_not_before(cluster.leaves(pod, EVICTED).await?.at, self.tainted, secs(*seconds));
        }
        controller.wait_for_readiness(true).await?;
        controller.wait_for_metric(DUE, 0).await?;
        for name in ["bystander", "unlimited", "patient"] {
            assert_untouched(cluster, name).await?;
        }
        assert!(controller.admin.is_ok("/healthz").await);
        controller.process.ensure_running()
    }
}

async fn assert_untouched(cluster: &TestCluster, name: &str) -> Result<()> {
    let pod = cluster.client.get(&pod_path(name)).await?;
    assert!(
        pod["metadata"]["deletionTimestamp"].is_null() && disruption(&pod).0 != "True",
        "{name}"
    );
    Ok(())
}

#[tokio::test]
async fn the_link_freezes_while_a_taint_is_removed_a_toleration_extended_and_a_pod_replaced()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let mut controller = cluster.start(&[]).await?;
    cluster.client.add_node("forgiven").await?;
    cluster.client.add_pod("forgiven", "forgiven", &tolerating("", Some(4))).await?;
    cluster.pod("extended", 4).await?;
    cluster.pod("replaced", 4).await?;
    let witnesses = Witnesses::taint(&cluster).await?;
    cluster.client.set_taints("forgiven", &[PLANNED]).await?;
    controller.wait_for_metric(COUNTING, 5).await?;

    let link = Gate::shut();
    cluster.proxy.inject("", usize::MAX, Fault::HoldRequest(link.clone()));
    let watches = [cluster.proxy.node_events(), cluster.proxy.pod_events()];
    for gate in watches {
        gate.set_open(false);
    }
    cluster.client.clear_taints("forgiven").await?;
    cluster.client.set_tolerations("extended", &tolerating("", Some(3000))).await?;
    cluster.client.force_delete("replaced").await?;
    cluster.pod("replaced", 3000).await?;
    cluster.proxy.arrived("GET /nodes/forgiven", 1).await?;

    // The calls get through before the watches do, which is the worst order.
    link.set_open(true);
    for name in ["extended", "replaced"] {
        cluster.proxy.answered(&format!("/{name}/eviction"), 1).await?;
    }
    cluster.proxy.answered("GET /nodes/forgiven", 2).await?;
    for gate in watches {
        gate.set_open(true);
    }
    witnesses.assert_the_promises(&cluster, &mut controller).await?;
    try_join_all(["forgiven", "extended", "replaced"].map(|name| assert_untouched(&cluster, name)))
        .await?;
    Ok(())
}

#[tokio::test]
async fn the_api_server_is_killed_and_comes_back() -> Result<()> {
    let mut cluster = TestCluster::new().await?;
    let mut controller = cluster.start_direct(&[]).await?;
    let witnesses = Witnesses::taint(&cluster).await?;
    controller.wait_for_metric(COUNTING, 2).await?;
    cluster.plane.kill_api_server();
    controller.wait_for_readiness(false).await?;
    cluster.plane.restart_api_server().await?;
    cluster.departures = Departures::watch(&cluster.client).await?;
    witnesses.assert_the_promises(&cluster, &mut controller).await
}

#[tokio::test]
async fn watches_end_with_410_and_lists_fail_half_way() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let expired =
        json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}});
    for resource in ["nodes", "pods"] {
        let watch = format!("/{resource}? watch=true");
        cluster.proxy.inject(&watch, 1, Fault::Reply(200, None, format!("{expired}\n")));
        cluster.proxy.inject(&watch, 1, Fault::Reply(410, None, expired["object"].to_string()));
    }
    cluster.proxy.inject("/nodes? limit=", 2, Fault::Truncate);
    cluster.proxy.inject("spec.nodeName%3Dnode", 2, Fault::Truncate);
    let mut controller = cluster.launch(&[]).await?;
    Witnesses::taint(&cluster).await?.assert_the_promises(&cluster, &mut controller).await?;
    assert_eq!(
        [cluster.proxy.calls("/nodes? limit=").len(), cluster.proxy.calls("_none_").len()],
        [5, 3]
    );
    Ok(())
}

#[tokio::test]
async fn replies_are_lost_after_the_server_acted() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let mut controller = cluster.start(&["--pdb-timeout=0"]).await?;
    let guarded = cluster.pod("web", 0).await?;
    cluster.client.add_budget("guard", "web").await?;
    for call in [
        "/prompt/eviction",
        "/timed/eviction",
        "/web/eviction",
        "PATCH",
        "DELETE",
        "GET /nodes/node",
        "POST /events",
    ] {
        cluster.proxy.inject(call, 1, Fault::LoseReply);
    }
    Witnesses::taint(&cluster).await?.assert_the_promises(&cluster, &mut controller).await?;
    cluster.leaves(&guarded, DELETED).await?;
    assert_eq!(
        cluster.client.events_of("patient").await?.len(),
        1,
        "an Event is not written twice"
    );
    Ok(())
}

#[tokio::test]
async fn a_burst_of_429s_and_500s_hits_every_kind_of_call() -> Result<()> {
    let cluster = TestCluster::new().await?;
    for call in ["watch=true", "limit=", "spec.nodeName", "GET /nodes/node", "/eviction"] {
        cluster.proxy.inject(call, 2, Fault::Reply(429, Some(1), "Too many requests".into()));
        cluster.proxy.inject(call, 2, Fault::Reply(500, None, "{}".into()));
    }
    let mut controller = cluster.launch(&["--pdb-timeout=0"]).await?;
    Witnesses::taint(&cluster).await?.assert_the_promises(&cluster, &mut controller).await
}

#[tokio::test]
async fn rbac_is_taken_away_and_given_back() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let mut controller = cluster.start(&[]).await?;
    let rights = [("nodes", "watch"), ("pods", "watch"), ("pods", "list"), ("events", "create")];
    try_join_all(rights.map(|right| cluster.set_right(right, false))).await?;
    let witnesses = Witnesses::taint(&cluster).await?;
    controller.logged("cannot watch nodes: RBAC").await?;
    assert!(!controller.is_ready().await? && cluster.proxy.calls("/eviction").is_empty());
    try_join_all(rights.map(|right| cluster.set_right(right, true))).await?;
    witnesses.assert_the_promises(&cluster, &mut controller).await
}

#[tokio::test]
async fn the_token_rotates_and_the_old_one_is_revoked() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.plane.apply_manifests(&[])?;
    let file = cluster.plane.dir().join("token");
    // A token that is bound to a Secret dies with it.
    let issue = async |name: &str| {
        let secret = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{namespace: taint-evictor, name: {name}}}}}"
        );
        let secret = cluster.client.create(&yaml(&secret)).await?;
        let request = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": name}}});
        let issued = cluster
            .client
            .post("/api/v1/namespaces/taint-evictor/serviceaccounts/taint-evictor/token", &request)
            .await?;
        fs::write(&file, issued["status"]["token"].as_str().unwrap())?;
        path_of(&secret)
    };
    let old = issue("old").await?;
    let kubeconfig = write_kubeconfig(
        cluster.plane.dir(),
        &cluster.proxy.cluster(),
        &json!({"tokenFile": file}),
    )?;
    let mut controller = cluster.launch_with(&kubeconfig, &[]).await?.ready().await?;
    issue("new").await?;
    cluster.client.delete(&old).await?;
    controller.logged("HTTP 401").await?;
    Witnesses::taint(&cluster).await?.assert_the_promises(&cluster, &mut controller).await
}

#[tokio::test]
async fn after_a_long_outage_nodes_that_report_in_twenty_seconds_later_lose_no_pod() -> Result<()> {
    let mut cluster = TestCluster::new().await?;
    let mut controller = cluster.start_direct(&[]).await?;
    cluster.pod("p", 5).await?;
    cluster.taint(UNREACHABLE).await?;
    controller.wait_for_metric(COUNTING, 1).await?;
    cluster.plane.kill_api_server();
    tokio::time::sleep(secs(31.0)).await;
    assert_eq!(controller.metric(DUE).await?, Some(1.0));
    cluster.plane.restart_api_server().await?;

    tokio::time::sleep(secs(20.0)).await;
    assert!(controller.is_ready().await?);
    cluster.client.clear_taints(NODE).await?;
    cluster.event("p", "TaintEvictionCancelled").await?;
    assert_untouched(&cluster, "p").await?;
    controller.process.ensure_running()
}

#[tokio::test]
async fn sigkill_again_and_again_in_a_storm_and_between_the_two_writes() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let names: Vec<_> = (0..60).map(|n| format!("{}-{n}", ["web", "free"][n % 2])).collect();
    let pods = try_join_all(names.iter().map(|name| cluster.pod(name, 0))).await?;
    cluster.client.add_budget("guard", "web").await?;
    let witnesses = Witnesses::taint(&cluster).await?;
    let flags = ["--pdb-timeout=0", "--max-concurrent-removals=2"];
    let mut rng = fastrand::Rng::with_seed(5);
    for round in 0..8 {
        // The proxy keeps a call, so the kill comes at a known step: before the DELETE, or at
        // random.
        let (call, passes) =
            if round % 2 == 0 { ("DELETE", 0) } else { ("/pods/", rng.usize(1..8)) };
        let before = cluster.proxy.calls(call).len();
        cluster.proxy.inject(call, passes, Fault::Rewrite(Vec::new()));
        cluster.proxy.inject(call, usize::MAX, Fault::HoldRequest(Gate::shut()));
        let controller = cluster.launch(&flags).await?;
        cluster.proxy.arrived(call, before + passes + 1).await?;
        drop(controller);
        cluster.proxy.heal();
    }
    let left = cluster.client.list("/api/v1/namespaces/default/pods").await?;
    let half_done = |pod: &Value| {
        disruption(pod) == ("True", DELETED) && pod["metadata"]["deletionTimestamp"].is_null()
    };
    assert!(left.iter().any(half_done));

    let mut controller = cluster.start(&flags).await?;
    for (pod, reason) in pods.iter().zip([DELETED, EVICTED].into_iter().cycle()) {
        cluster.leaves(pod, reason).await?;
    }
    witnesses.assert_the_promises(&cluster, &mut controller).await
}

#[tokio::test]
async fn the_wall_clock_jumps_either_way_and_a_time_added_lies_in_the_future() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.client.add_node("future").await?;
    let early_bird =
        cluster.client.add_pod("early-bird", "future", &tolerating("", Some(3))).await?;
    let taint = json!({"key": "k", "effect": "NoExecute", "timeAdded": "2999-01-01T00:00:00Z"});
    cluster.client.patch(&node_path("future"), &json!({"spec": {"taints": [taint]}})).await?;

    let offset = cluster.plane.dir().join("offset");
    let jump = |to: &str| {
        fs::write(offset.with_extension("new"), to)
            .and_then(|()| fs::rename(offset.with_extension("new"), &offset))
    };
    jump("+0")?;
    let user = json!({"token": cluster.plane.token("controller")});
    let mut command = cluster.command();
    command
        .env("KUBECONFIG", write_kubeconfig(cluster.plane.dir(), &cluster.proxy.cluster(), &user)?);
    command.env("LD_PRELOAD", tools::libfaketime()?).env("FAKETIME_TIMESTAMP_FILE", &offset);
    command.envs([("FAKETIME_NO_CACHE", "1"), ("DONT_FAKE_MONOTONIC", "1")]);
    let started = Instant::now();
    let mut controller =
        Controller::start(&mut command, cluster.plane.dir()).await?.ready().await?;
    let witnesses = Witnesses::taint(&cluster).await?;
    controller.logged("default/patient").await?;

    jump("+2h")?;
    assert_not_before(cluster.leaves(&early_bird, EVICTED).await?.at, started, secs(3.0));
    wait_until("the log to show the jump", async || {
        let times = controller.log().into_iter().filter_map(|line| {
            line["timestamp"].as_str()?.parse::<chrono::DateTime<chrono::Utc>>().ok()
        });
        Ok(times.max() > Some(chrono::Utc::now() + secs(3600.0)))
    })
    .await?;
    jump("-2h")?;
    witnesses.assert_the_promises(&cluster, &mut controller).await
}
