//! What is watched, and what happens when a watch fails.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    departures::Departures,
    objects::tolerating,
    proxy::{Fault, Gate},
    secs,
};

use crate::test_cluster::{
    COUNTING, DUE, EVICTED, NODE, PLANNED, TestCluster, UNREACHABLE, assert_not_before,
};

#[tokio::test]
async fn only_the_pods_of_tainted_nodes_are_listed_and_never_from_etcd() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.client.add_node("calm").await?;
    cluster.client.set_taints("calm", &["k:NoSchedule"]).await?;
    cluster.client.add_pod("bystander", "calm", &json!([])).await?;
    let pod = cluster.pod("p", 0).await?;
    let _controller = cluster.start(&[]).await?;
    cluster.taint(PLANNED).await?;
    cluster.leaves(&pod, EVICTED).await?;

    // A detached pod can be on any node, so its label is looked for once.
    let marker = "labelSelector=pod-template-hash%3Dtaint-evictor-detached";
    let searches = cluster.proxy.answered(marker, 1).await?;
    assert!(searches.len() == 1 && searches[0].line.ends_with("=NotOlderThan"), "{searches:?}");
    let mut calls = cluster.proxy.calls("GET /api/v1/pods?");
    calls.retain(|it| !it.line.contains(marker));
    let (watches, lists): (Vec<_>, Vec<_>) =
        calls.iter().map(|it| &it.line).partition(|it| it.contains("watch=true"));
    let from_the_present =
        |line: &String| line.contains("resourceVersion=") && !line.contains("resourceVersion=0");
    assert!(
        watches.iter().all(|line| from_the_present(line) && !line.contains("Selector")),
        "{watches:?}"
    );
    assert_eq!(lists.len(), 2, "{lists:?}");
    assert!(lists[0].contains("spec.nodeName%3D_none_&resourceVersion=0&"), "{}", lists[0]);
    assert!(
        lists[1].contains("spec.nodeName%3Dnode&") && from_the_present(lists[1]),
        "{}",
        lists[1]
    );
    assert!(lists.iter().all(|line| line.ends_with("=NotOlderThan") && !line.contains("limit")));
    Ok(())
}

#[tokio::test]
async fn a_taint_that_was_removed_behind_a_frozen_watch_removes_nothing() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.pod("p", 3).await?;
    let controller = cluster.start(&[]).await?;
    cluster.taint(PLANNED).await?;
    controller.wait_for_metric(COUNTING, 1).await?;
    cluster.proxy.node_events().set_open(false);
    cluster.client.clear_taints(NODE).await?;

    cluster.proxy.answered("GET /nodes/node", 3).await?;
    cluster.proxy.node_events().set_open(true);
    cluster.event("p", "TaintEvictionCancelled").await?;
    assert!(cluster.proxy.calls("/eviction").is_empty());
    Ok(())
}

#[tokio::test]
async fn a_silent_connection_is_noticed_and_nothing_is_removed_until_it_is_back() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let controller = cluster.start(&[]).await?;
    let pod = cluster.pod("p", 600).await?;
    cluster.taint(PLANNED).await?;
    controller.wait_for_metric(COUNTING, 1).await?;
    let link = Gate::shut();
    cluster.proxy.inject("GET", usize::MAX, Fault::HoldRequest(link.clone()));
    let gates = [&link, cluster.proxy.node_events(), cluster.proxy.pod_events()];
    for gate in gates {
        gate.set_open(false);
    }
    cluster.client.set_tolerations("p", &tolerating("", Some(0))).await?;

    controller.wait_for_readiness(false).await?;
    assert!(controller.admin.is_ok("/healthz").await);
    for gate in gates {
        gate.set_open(true);
    }
    cluster.leaves(&pod, EVICTED).await?;
    controller.wait_for_readiness(true).await
}

#[tokio::test]
async fn expired_watches_are_listed_again_and_the_clocks_run_on() -> Result<()> {
    let mut cluster = TestCluster::new().await?;
    let controller = cluster.start(&[]).await?;
    cluster.pod("p", 600).await?;
    cluster.taint(PLANNED).await?;
    let deadline = controller.logged("eviction scheduled").await?["deadline"].take();

    // A restarted API server cannot replay the writes from before its start. A 429 keeps the watches
    // away meanwhile, since any other failure would have them list again without trying.
    cluster.proxy.inject("GET", usize::MAX, Fault::Reply(429, Some(1), String::new()));
    cluster.plane.restart_api_server().await?;
    cluster.client.add_node("missed").await?;
    cluster.pod("missed", 900).await?;
    cluster.plane.restart_api_server().await?;
    cluster.proxy.heal();

    controller.wait_for_metric(COUNTING, 2).await?;
    controller.wait_for_readiness(true).await?;
    let log = controller.log();
    for resource in ["nodes", "pods"] {
        let expired =
            |line: &Value| line["resource"] == resource && line.to_string().contains("has expired");
        assert!(log.iter().any(expired), "{resource}");
    }
    let deadlines: Vec<_> = log
        .iter()
        .filter(|line| line["pod"] == "default/p")
        .map(|line| &line["deadline"])
        .collect();
    assert_eq!(deadlines, [&deadline]);
    Ok(())
}

#[tokio::test]
async fn after_an_outage_an_unreachable_node_gets_the_recovery_grace() -> Result<()> {
    let mut cluster = TestCluster::new().await?;
    let controller = cluster.start_direct(&["--recovery-grace=6s"]).await?;
    let pod = cluster.pod("p", 5).await?;
    cluster.taint(UNREACHABLE).await?;
    controller.wait_for_metric(COUNTING, 1).await?;

    cluster.plane.kill_api_server();
    let killed = Instant::now();
    controller.wait_for_readiness(false).await?;
    controller.wait_for_metric(DUE, 1).await?;
    tokio::time::sleep_until((killed + secs(31.0)).into()).await;
    assert!(controller.admin.is_ok("/healthz").await);
    let back = Instant::now();
    cluster.plane.restart_api_server().await?;
    cluster.departures = Departures::watch(&cluster.client).await?;

    controller.wait_for_metric(COUNTING, 1).await?;
    assert_not_before(cluster.leaves(&pod, EVICTED).await?.at, back, secs(6.0));
    Ok(())
}

#[tokio::test]
async fn odd_objects_do_not_stop_the_rest() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let plain = cluster.pod("plain", 0).await?;
    let unknown = cluster
        .client
        .add_pod("unknown", NODE, &json!([{"key": "k", "operator": "Equal"}]))
        .await?;
    cluster.pod("unreadable", 4242).await?;
    cluster.client.add_node("odd").await?;
    cluster.client.set_taints("odd", &["k:PreferNoSchedule"]).await?;
    // This API server would refuse to store any of these.
    let changes = vec![
        (r#""PreferNoSchedule""#, r#""NoBreathing","novelty":{"a":[1]}"#),
        (r#""operator":"Equal""#, r#""operator":"Resembles""#),
        (r#""tolerationSeconds":4242"#, r#""tolerationSeconds":"PT1H""#),
        (r#""items":[{"#, r#""items":[{},{"metadata":{"name":"bare"}},{"#),
    ];
    cluster.proxy.inject("GET /nodes? limit=", 1, Fault::Rewrite(changes.clone()));
    cluster.proxy.inject("GET spec.nodeName%3Dnode", 1, Fault::Rewrite(changes));
    let controller = cluster.start(&[]).await?;
    cluster.taint(PLANNED).await?;

    cluster.leaves(&plain, EVICTED).await?;
    assert!(cluster.event("unknown", "UnknownToleration").await?.contains("does not know"));
    assert_eq!(cluster.client.events_of("unknown").await?[0]["type"], "Warning");
    assert!(cluster.departures.of(&unknown).is_none());
    assert_eq!(
        controller.logged("cannot read the pod's tolerations").await?["pod"],
        "default/unreadable"
    );
    assert!(!cluster.client.is_terminating("unreadable").await?);
    Ok(())
}

#[tokio::test]
async fn a_watch_event_that_cannot_be_decoded_is_skipped() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let garble = Fault::Rewrite(vec![(r#""name":"garbled""#, r#""name":{}"#)]);
    cluster.proxy.inject("watch=true", usize::MAX, garble);
    let controller = cluster.start(&[]).await?;
    cluster.client.add_node("garbled").await?;
    cluster.pod("garbled", 600).await?;
    let first = cluster.pod("first", 0).await?;
    cluster.taint(PLANNED).await?;
    cluster.leaves(&first, EVICTED).await?;
    cluster.leaves(&cluster.pod("second", 2).await?, EVICTED).await?;

    let log = controller.process.log();
    assert!(log.matches("cannot be decoded").count() >= 2 && !log.contains("out of sync"));
    Ok(())
}

#[tokio::test]
async fn a_taint_is_seen_after_etcd_is_restored_from_a_backup() -> Result<()> {
    let mut cluster = TestCluster::new().await?;
    let pod = cluster.pod("p", 0).await?;
    cluster.plane.copy_etcd("etcd", "backup").await?;
    for count in 0..100 {
        cluster.client.set_taints(NODE, &[format!("k={count}:NoSchedule")]).await?;
    }
    let _controller = cluster.start_direct(&[]).await?;
    cluster.plane.copy_etcd("backup", "etcd").await?;
    cluster.departures = Departures::watch(&cluster.client).await?;
    let tainted = cluster.taint(PLANNED).await?;
    cluster.leaves_within(&pod, tainted, 30.0).await
}

#[tokio::test]
async fn watches_from_a_version_that_the_server_has_not_reached_are_begun_again() -> Result<()> {
    let cluster = TestCluster::new().await?;
    // As after a restore that was too quick for any call to fail.
    let ahead = vec![(r#""resourceVersion":""#, r#""resourceVersion":"9"#)];
    for list in ["GET /nodes? limit=", "GET /pods? _none_"] {
        cluster.proxy.inject(list, 1, Fault::Rewrite(ahead.clone()));
    }
    let controller = cluster.start(&[]).await?;
    let tainted = cluster.taint(PLANNED).await?;
    controller.wait_for_metric("taint_evictor_tainted_nodes", 1).await?;
    cluster.leaves_within(&cluster.pod("p", 0).await?, tainted, 30.0).await?;
    controller.logged("versions went back").await.map(drop)
}
