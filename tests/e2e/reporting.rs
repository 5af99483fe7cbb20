//! Events, metrics and logs.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use futures::future::try_join_all;
use testbed::{
    objects::tolerating,
    proxy::{Fault, Gate},
    wait_until,
};

use crate::test_cluster::{COUNTING, DUE, EVICTED, HELD, NODE, PLANNED, REMOVED, TestCluster};

#[tokio::test]
async fn kubectl_describe_tells_the_owner_what_is_going_on() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let _controller = cluster.start(&[]).await?;
    cluster.pod("web", 600).await?;
    cluster.client.add_budget("guard", "web").await?;

    let earliest = Utc::now() + TimeDelta::seconds(599);
    cluster.taint("k=v:NoExecute").await?;
    let message = cluster.event("web", "TaintEvictionScheduled").await?;
    let end: DateTime<Utc> = message.split(' ').find_map(|word| word.parse().ok()).unwrap();
    assert!((earliest..Utc::now() + TimeDelta::seconds(600)).contains(&end), "{message}");
    cluster.client.clear_taints(NODE).await?;
    cluster.event("web", "TaintEvictionCancelled").await?;
    cluster.client.set_tolerations("web", &tolerating("", Some(0))).await?;
    cluster.taint("k=v:NoExecute").await?;
    cluster.event("web", "TaintEvictionHeld").await?;
    cluster.client.allow_disruptions("guard", 1).await?;
    cluster.event("web", "TaintManagerEviction").await?;

    let description = cluster.plane.kubectl(&["describe", "pod", "web"])?;
    for (kind, reason, detail) in [
        ("Normal", "TaintEvictionScheduled", "Will be evicted at 20"),
        ("Normal", "TaintEvictionCancelled", "cancelled"),
        ("Warning", "TaintEvictionHeld", "PodDisruptionBudget guard until 20"),
        ("Normal", "TaintManagerEviction", "Evicted from node node"),
    ] {
        let parts = [kind, reason, detail, "taint-evictor", "k=v:NoExecute"];
        assert!(
            description.lines().any(|line| parts.iter().all(|it| line.contains(it))),
            "{reason}: {description}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_with_the_longest_name_and_toleration_gets_its_event() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let _controller = cluster.start(&[]).await?;
    let name = format!("a-{}a", "a.".repeat(125));
    cluster.pod(&name, i64::MAX).await?;
    cluster.taint(PLANNED).await?;
    assert!(cluster.event(&name, "TaintEvictionScheduled").await?.contains("after the year 9999"));
    Ok(())
}

#[tokio::test]
async fn the_metrics_count_each_pod_once_and_time_its_removal() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let controller = cluster.start(&[]).await?;
    for (name, seconds) in
        [("gone", 3), ("counting", 600), ("stuck", 0), ("web-1", 0), ("web-2", 0)]
    {
        cluster.pod(name, seconds).await?;
    }
    cluster.client.add_pod("unlimited", NODE, &tolerating("", None)).await?;
    cluster.client.add_budget("guard", "web").await?;
    cluster.proxy.inject("/stuck/eviction", usize::MAX, Fault::Reply(503, None, String::new()));
    cluster.taint(PLANNED).await?;

    let duration = "taint_eviction_controller_pod_deletion_duration_seconds";
    for (series, want) in [
        (REMOVED, 1),
        (COUNTING, 1),
        (DUE, 1),
        (HELD, 2),
        (r#"taint_evictor_removals_total{method="evict",taint="k"}"#, 1),
        (
            r#"taint_evictor_api_calls_total{outcome="success",resource="pods/eviction",verb="create"}"#,
            1,
        ),
        (&format!("{duration}_bucket{{le=\"30\"}}"), 1),
        (&format!("taint_evictor_build_info{{version=\"{}\"}}", env!("CARGO_PKG_VERSION")), 1),
        ("taint_evictor_tainted_nodes", 1),
        ("taint_evictor_in_sync", 1),
    ] {
        controller.wait_for_metric(series, want).await?;
    }
    for state in ["due", "held"] {
        let age = controller
            .metric(&format!("taint_evictor_oldest_overdue_seconds{{state=\"{state}\"}}"))
            .await?;
        assert!((0.5..60.0).contains(&age.unwrap()), "{state}: {age:?}");
    }
    let text = controller.metrics().await?;
    let bounds: Vec<_> = text
        .split(&format!("{duration}_bucket{{le=\""))
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
        .collect();
    assert_eq!(bounds.join(" "), "0.005 0.025 0.1 0.5 1 2.5 10 30 60 120 180 240 +Inf");
    assert!(controller.metric("process_resident_memory_bytes").await? > Some(0.0));

    let page = include_str!("../../docs/reference/metrics-events-rbac.md");
    for name in
        text.lines().filter_map(|line| line.strip_prefix("# TYPE taint_")?.split(' ').next())
    {
        assert!(page.contains(&format!("`taint_{name}`")), "taint_{name} is not documented");
    }
    Ok(())
}

#[tokio::test]
async fn events_wait_while_evictions_do() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let controller = cluster.start(&["--max-concurrent-removals=1"]).await?;
    let names: Vec<_> = (0..10).map(|n| format!("p{n}")).collect();
    try_join_all(names.iter().map(|name| cluster.pod(name, 0))).await?;
    cluster.taint(PLANNED).await?;

    controller.wait_for_metric(REMOVED, 10).await?;
    let events = cluster.proxy.answered("POST /events", 10).await?;
    // The queue opens when the last pod stops waiting for the slot.
    assert!(events[0].at > cluster.proxy.calls("/eviction")[8].at);
    Ok(())
}

#[tokio::test]
async fn events_that_cannot_be_written_are_counted_and_hold_up_no_eviction() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.set_right(("events", "create"), false).await?;
    let controller = cluster.start(&[]).await?;
    let gate = Gate::shut();
    cluster.proxy.inject("POST /events", 1, Fault::HoldRequest(gate.clone()));
    let pod = cluster.pod("p", 2).await?;
    cluster.taint(PLANNED).await?;

    cluster.leaves(&pod, EVICTED).await?;
    gate.set_open(true);
    // Two on the pod, and two on its node.
    controller
        .wait_for_metric(r#"taint_evictor_events_dropped_total{reason="write_failed"}"#, 4)
        .await?;
    controller.logged("cannot create events: RBAC").await?;
    Ok(())
}

#[tokio::test]
async fn a_full_event_queue_drops_countdowns_and_keeps_room_for_removals() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let controller = cluster.start(&[]).await?;
    let names: Vec<_> = (0..40).map(|n| format!("p{n}")).collect();
    let both = serde_json::json!([tolerating("k", Some(300))[0], tolerating("", Some(600))[0]]);
    try_join_all(names.iter().map(|name| cluster.client.add_pod(name, NODE, &both))).await?;
    cluster.proxy.inject("POST /events", usize::MAX, Fault::HoldRequest(Gate::shut()));

    // Each swap moves 40 deadlines.
    let dropped = r#"taint_evictor_events_dropped_total{reason="queue_full"}"#;
    wait_until("the queue to fill", async || {
        cluster.taint(PLANNED).await?;
        cluster.taint("other:NoExecute").await?;
        Ok(controller.metric(dropped).await? > Some(0.0))
    })
    .await?;
    cluster.pod("settles", 0).await?;
    controller.wait_for_metric(REMOVED, 1).await?;
    let before = controller.metric(dropped).await?;
    cluster.pod("leaves", 0).await?;
    controller.wait_for_metric(REMOVED, 2).await?;
    assert_eq!(controller.metric(dropped).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_log_line_names_the_pod_the_node_the_taint_and_the_deadline() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let controller = cluster.start(&[]).await?;
    cluster.pod("p", 0).await?;
    cluster.taint(PLANNED).await?;
    let line = controller.logged("pod evicted").await?;
    assert_eq!([&line["pod"], &line["node"], &line["taint"]], ["default/p", NODE, PLANNED]);
    assert!(line["deadline"].as_str().unwrap().parse::<DateTime<Utc>>().is_ok());
    assert_eq!(
        controller.log().len(),
        controller.process.log().lines().count(),
        "every line is JSON"
    );
    Ok(())
}
