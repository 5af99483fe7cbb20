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

use crate::stage::{COUNTING, DUE, EVICTED, NODE, PLANNED, Stage, UNREACHABLE, assert_not_before};

#[tokio::test]
async fn only_the_pods_of_tainted_nodes_are_listed_and_never_from_etcd() -> Result<()> {
    let stage = Stage::new().await?;
    stage.client.add_node("calm").await?;
    stage.client.set_taints("calm", &["k:NoSchedule"]).await?;
    stage.client.add_pod("bystander", "calm", &json!([])).await?;
    let pod = stage.pod("p", 0).await?;
    let _controller = stage.start(&[]).await?;
    stage.taint(PLANNED).await?;
    stage.leaves(&pod, EVICTED).await?;

    let calls = stage.proxy.calls("GET /api/v1/pods?");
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
    let stage = Stage::new().await?;
    stage.pod("p", 3).await?;
    let controller = stage.start(&[]).await?;
    stage.taint(PLANNED).await?;
    controller.wait_for_metric(COUNTING, 1).await?;
    stage.proxy.node_events().set_open(false);
    stage.client.clear_taints(NODE).await?;

    stage.proxy.answered("GET /nodes/node", 3).await?;
    stage.proxy.node_events().set_open(true);
    stage.event("p", "TaintEvictionCancelled").await?;
    assert!(stage.proxy.calls("/eviction").is_empty());
    Ok(())
}

#[tokio::test]
async fn a_silent_connection_is_noticed_and_nothing_is_removed_until_it_is_back() -> Result<()> {
    let stage = Stage::new().await?;
    let controller = stage.start(&[]).await?;
    let pod = stage.pod("p", 600).await?;
    stage.taint(PLANNED).await?;
    controller.wait_for_metric(COUNTING, 1).await?;
    let link = Gate::shut();
    stage.proxy.inject("GET", usize::MAX, Fault::HoldRequest(link.clone()));
    let gates = [&link, stage.proxy.node_events(), stage.proxy.pod_events()];
    for gate in gates {
        gate.set_open(false);
    }
    stage.client.set_tolerations("p", &tolerating("", Some(0))).await?;

    controller.wait_for_readiness(false).await?;
    assert!(controller.admin.is_ok("/healthz").await);
    for gate in gates {
        gate.set_open(true);
    }
    stage.leaves(&pod, EVICTED).await?;
    controller.wait_for_readiness(true).await
}

#[tokio::test]
async fn expired_watches_are_listed_again_and_the_clocks_run_on() -> Result<()> {
    let mut stage = Stage::new().await?;
    let controller = stage.start(&[]).await?;
    stage.pod("p", 600).await?;
    stage.taint(PLANNED).await?;
    let deadline = controller.logged("eviction scheduled").await?["deadline"].take();

    // A restarted API server cannot replay the writes from before its start. A 429 keeps the watches
    // away meanwhile, since any other failure would have them list again without trying.
    stage.proxy.inject("GET", usize::MAX, Fault::Reply(429, Some(1), String::new()));
    stage.plane.restart_api_server().await?;
    stage.client.add_node("missed").await?;
    stage.pod("missed", 900).await?;
    stage.plane.restart_api_server().await?;
    stage.proxy.heal();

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
    let mut stage = Stage::new().await?;
    let controller = stage.start_direct(&["--recovery-grace=6s"]).await?;
    let pod = stage.pod("p", 5).await?;
    stage.taint(UNREACHABLE).await?;
    controller.wait_for_metric(COUNTING, 1).await?;

    stage.plane.kill_api_server();
    let killed = Instant::now();
    controller.wait_for_readiness(false).await?;
    controller.wait_for_metric(DUE, 1).await?;
    tokio::time::sleep_until((killed + secs(31.0)).into()).await;
    assert!(controller.admin.is_ok("/healthz").await);
    let back = Instant::now();
    stage.plane.restart_api_server().await?;
    stage.departures = Departures::watch(&stage.client).await?;

    controller.wait_for_metric(COUNTING, 1).await?;
    assert_not_before(stage.leaves(&pod, EVICTED).await?.at, back, secs(6.0));
    Ok(())
}

#[tokio::test]
async fn odd_objects_do_not_stop_the_rest() -> Result<()> {
    let stage = Stage::new().await?;
    let plain = stage.pod("plain", 0).await?;
    let unknown =
        stage.client.add_pod("unknown", NODE, &json!([{"key": "k", "operator": "Equal"}])).await?;
    stage.pod("unreadable", 4242).await?;
    stage.client.add_node("odd").await?;
    stage.client.set_taints("odd", &["k:PreferNoSchedule"]).await?;
    // This API server would refuse to store any of these.
    let changes = vec![
        (r#""PreferNoSchedule""#, r#""NoBreathing","novelty":{"a":[1]}"#),
        (r#""operator":"Equal""#, r#""operator":"Resembles""#),
        (r#""tolerationSeconds":4242"#, r#""tolerationSeconds":"PT1H""#),
        (r#""items":[{"#, r#""items":[{},{"metadata":{"name":"bare"}},{"#),
    ];
    stage.proxy.inject("GET /nodes? limit=", 1, Fault::Rewrite(changes.clone()));
    stage.proxy.inject("GET spec.nodeName%3Dnode", 1, Fault::Rewrite(changes));
    let controller = stage.start(&[]).await?;
    stage.taint(PLANNED).await?;

    stage.leaves(&plain, EVICTED).await?;
    assert!(stage.event("unknown", "UnknownToleration").await?.contains("does not know"));
    assert_eq!(stage.client.events_of("unknown").await?[0]["type"], "Warning");
    assert!(stage.departures.of(&unknown).is_none());
    assert_eq!(
        controller.logged("cannot read the pod's tolerations").await?["pod"],
        "default/unreadable"
    );
    assert!(!stage.client.is_terminating("unreadable").await?);
    Ok(())
}

#[tokio::test]
async fn a_watch_event_that_cannot_be_decoded_is_skipped() -> Result<()> {
    let stage = Stage::new().await?;
    let garble = Fault::Rewrite(vec![(r#""name":"garbled""#, r#""name":{}"#)]);
    stage.proxy.inject("watch=true", usize::MAX, garble);
    let controller = stage.start(&[]).await?;
    stage.client.add_node("garbled").await?;
    stage.pod("garbled", 600).await?;
    let first = stage.pod("first", 0).await?;
    stage.taint(PLANNED).await?;
    stage.leaves(&first, EVICTED).await?;
    stage.leaves(&stage.pod("second", 2).await?, EVICTED).await?;

    let log = controller.process.log();
    assert!(log.matches("cannot be decoded").count() >= 2 && !log.contains("out of sync"));
    Ok(())
}

#[tokio::test]
async fn a_taint_is_seen_after_etcd_is_restored_from_a_backup() -> Result<()> {
    let mut stage = Stage::new().await?;
    let pod = stage.pod("p", 0).await?;
    stage.plane.copy_etcd("etcd", "backup").await?;
    for count in 0..100 {
        stage.client.set_taints(NODE, &[format!("k={count}:NoSchedule")]).await?;
    }
    let _controller = stage.start_direct(&[]).await?;
    stage.plane.copy_etcd("backup", "etcd").await?;
    stage.departures = Departures::watch(&stage.client).await?;
    let tainted = stage.taint(PLANNED).await?;
    stage.leaves_within(&pod, tainted, 30.0).await
}

#[tokio::test]
async fn watches_from_a_version_that_the_server_has_not_reached_are_begun_again() -> Result<()> {
    let stage = Stage::new().await?;
    // As after a restore that was too quick for any call to fail.
    let ahead = vec![(r#""resourceVersion":""#, r#""resourceVersion":"9"#)];
    for list in ["GET /nodes? limit=", "GET /pods? _none_"] {
        stage.proxy.inject(list, 1, Fault::Rewrite(ahead.clone()));
    }
    let controller = stage.start(&[]).await?;
    let tainted = stage.taint(PLANNED).await?;
    controller.wait_for_metric("taint_evictor_tainted_nodes", 1).await?;
    stage.leaves_within(&stage.pod("p", 0).await?, tainted, 30.0).await?;
    controller.logged("versions went back").await.map(drop)
}
