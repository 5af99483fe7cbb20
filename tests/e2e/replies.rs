//! What follows from each reply to an eviction, other than a refusal.

use anyhow::Result;
use serde_json::json;
use testbed::{
    client::path_of,
    objects::{pod, pod_path, tolerating, yaml},
    proxy::{Fault, Gate},
    secs,
};

use crate::{
    admission::{dead_webhook, deny},
    test_cluster::{
        COUNTING, DELETED, DUE, EVICTED, NODE, PLANNED, REMOVED, TestCluster, UNREACHABLE,
        assert_not_before,
    },
};

const DENIED: &str = "taint_evictor_removals_denied_total";

#[tokio::test]
async fn an_allowed_eviction_is_one_guarded_call_after_a_consistent_read() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let mut manifest = pod("p", NODE, &json!([]));
    manifest["spec"]["terminationGracePeriodSeconds"] = 77.into();
    let pod = cluster.client.run_pod(&manifest).await?;
    let controller = cluster.start(&[]).await?;
    cluster.taint(PLANNED).await?;

    let left = cluster.leaves(&pod, EVICTED).await?;
    assert_eq!(left.pod["metadata"]["deletionGracePeriodSeconds"], 77);
    controller.wait_for_metric(REMOVED, 1).await?;
    let (calls, reads) = (cluster.proxy.calls("/pods/p"), cluster.proxy.calls("GET /nodes/node"));
    assert_eq!((calls.len(), calls[0].code), (1, Some(201)));
    let judged = json!({"uid": pod["metadata"]["uid"], "resourceVersion": pod["metadata"]["resourceVersion"]});
    assert_eq!(calls[0].body["deleteOptions"], json!({"preconditions": judged}));
    assert!(reads[0].at < calls[0].at && !reads[0].line.contains("resourceVersion"));
    Ok(())
}

#[tokio::test]
async fn finished_pods_leave_and_mirror_and_terminating_pods_are_left_alone() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let mut mirror = pod("mirror", NODE, &json!([]));
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
    cluster.client.run_pod(&mirror).await?;
    cluster.client.delete(&path_of(&cluster.pod("terminating", 0).await?)?).await?;
    let finished = cluster.pod("finished", 1).await?;
    cluster
        .client
        .patch(
            &format!("{}/status", pod_path("finished")),
            &json!({"status": {"phase": "Succeeded"}}),
        )
        .await?;
    let _controller = cluster.start(&[]).await?;
    cluster.taint(PLANNED).await?;

    cluster.leaves(&finished, EVICTED).await?;
    assert_eq!(cluster.proxy.calls("/eviction").len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_pod_that_is_already_gone_is_done_with_and_not_counted() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.pod("p", 0).await?;
    let controller = cluster.start(&[]).await?;
    let gate = Gate::shut();
    cluster.proxy.inject("/eviction", 1, Fault::HoldRequest(gate.clone()));
    cluster.taint(PLANNED).await?;
    cluster.proxy.arrived("/eviction", 1).await?;
    cluster.proxy.pod_events().set_open(false);
    cluster.client.force_delete("p").await?;
    gate.set_open(true);

    controller.wait_for_metric(DUE, 0).await?;
    assert_eq!(cluster.eviction_codes("p"), [404]);
    assert_eq!(controller.metric(REMOVED).await?, Some(0.0));
    Ok(())
}

#[tokio::test]
async fn a_conflict_is_decided_afresh_and_spares_a_namesake() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let relabelled = cluster.pod("relabelled", 0).await?;
    cluster.pod("extended", 0).await?;
    cluster.pod("replaced", 0).await?;
    let controller = cluster.start(&[]).await?;
    let gate = Gate::shut();
    cluster.proxy.inject("/eviction", 3, Fault::HoldRequest(gate.clone()));
    cluster.taint(PLANNED).await?;
    cluster.proxy.arrived("/eviction", 3).await?;

    cluster.proxy.pod_events().set_open(false);
    cluster
        .client
        .patch(&pod_path("relabelled"), &json!({"metadata": {"labels": {"a": "b"}}}))
        .await?;
    cluster.client.set_tolerations("extended", &tolerating("", Some(600))).await?;
    cluster.client.force_delete("replaced").await?;
    cluster.pod("replaced", 600).await?;
    gate.set_open(true);

    cluster.leaves(&relabelled, EVICTED).await?;
    controller.wait_for_metric(DUE, 0).await?;
    controller.wait_for_metric(COUNTING, 1).await?;
    assert_eq!(cluster.eviction_codes("relabelled"), [409, 201]);
    for spared in ["extended", "replaced"] {
        assert_eq!(cluster.eviction_codes(spared), [409]);
        assert!(!cluster.client.is_terminating(spared).await?);
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_of_a_terminating_namespace_is_deleted() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let namespace = cluster
        .client
        .create(&yaml("{apiVersion: v1, kind: Namespace, metadata: {name: doomed}}"))
        .await?;
    let mut manifest = pod("p", NODE, &json!([]));
    manifest["metadata"]["namespace"] = "doomed".into();
    let pod = cluster.client.run_pod(&manifest).await?;
    cluster.client.delete(&path_of(&namespace)?).await?;
    let _controller = cluster.start(&[]).await?;
    cluster.taint(PLANNED).await?;

    cluster.leaves(&pod, DELETED).await?;
    assert_eq!(cluster.eviction_codes("p"), [403]);
    Ok(())
}

#[tokio::test]
async fn real_overload_is_waited_out_even_on_a_dead_node() -> Result<()> {
    let cluster = TestCluster::new().await?;
    // A priority level with one seat and no queue, and a slow eviction that takes the seat.
    let flow_control = "apiVersion: flowcontrol.apiserver.k8s.io/v1, metadata: {name: narrow}";
    cluster.client.create(&yaml(&format!(
        "{{{flow_control}, kind: PriorityLevelConfiguration, spec: {{type: Limited, limited:
          {{nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {{type: Reject}}}}}}}}"
    ))).await?;
    let schema = cluster.client.create(&yaml(&format!(
        "{{{flow_control}, kind: FlowSchema, spec: {{matchingPrecedence: 100, priorityLevelConfiguration: {{name: narrow}},
          rules: [{{subjects: [{{kind: User, user: {{name: controller}}}}],
                   resourceRules: [{{apiGroups: [''], resources: [pods/eviction], verbs: ['*'], namespaces: ['*']}}]}}]}}}}"
    ))).await?;
    let _webhook = dead_webhook(&cluster, "slow", 30).await?;
    // Under a planned taint, its eviction keeps the seat for as long as the webhook hangs.
    cluster.client.add_node("planned").await?;
    cluster.client.set_taints("planned", &[PLANNED]).await?;
    cluster.client.add_pod("slow", "planned", &json!([])).await?;
    let pod = cluster.pod("p", 2).await?;
    let _controller = cluster.start(&[]).await?;
    cluster.taint(UNREACHABLE).await?;

    let calls = cluster.proxy.answered("/p/eviction", 3).await?;
    assert_eq!(cluster.eviction_codes("p")[..3], [429; 3]);
    assert_not_before(calls[1].at, calls[0].at, secs(1.0));
    cluster.client.delete(&path_of(&schema)?).await?;
    cluster.leaves(&pod, EVICTED).await?;
    assert!(cluster.proxy.calls("PATCH /p/status").is_empty());
    Ok(())
}

#[tokio::test]
async fn server_errors_and_lost_connections_are_retried_and_delay_no_other_pod() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (pod, other) = (cluster.pod("p", 0).await?, cluster.pod("other", 1).await?);
    let _controller = cluster.start(&["--pdb-timeout=0", "--max-concurrent-removals=1"]).await?;
    let faults = [
        Fault::Reply(
            500,
            None,
            json!({"kind": "Status", "message": "etcdserver: request timed out"}).to_string(),
        ),
        Fault::Cut,
        Fault::Reply(503, Some(7), "no healthy upstream".into()),
        Fault::Reply(504, None, String::new()),
    ];
    for fault in faults {
        cluster.proxy.inject("/p/eviction", 1, fault);
    }
    cluster.taint(PLANNED).await?;

    cluster.leaves(&pod, EVICTED).await?;
    let calls = cluster.proxy.calls("/pods/p/");
    assert_eq!(calls.len(), 5);
    assert_not_before(calls[3].at, calls[2].at, secs(7.0));
    assert!(cluster.leaves(&other, EVICTED).await?.at < calls[3].at);
    Ok(())
}

#[tokio::test]
async fn a_call_that_is_never_answered_times_out_and_is_retried() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let pod = cluster.pod("p", 0).await?;
    let controller = cluster.start(&[]).await?;
    cluster.proxy.inject("/eviction", 1, Fault::HoldRequest(Gate::shut()));
    cluster.taint(PLANNED).await?;

    cluster.leaves(&pod, EVICTED).await?;
    let timeouts = r#"taint_evictor_api_calls_total{outcome="timeout",resource="pods/eviction",verb="create"}"#;
    controller.wait_for_metric(timeouts, 1).await
}

#[tokio::test]
async fn a_forbidden_eviction_is_reported_and_retried_after_thirty_seconds() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let pod = cluster.pod("p", 0).await?;
    cluster.set_right(("pods/eviction", "create"), false).await?;
    let controller = cluster.start(&[]).await?;
    let tainted = cluster.taint(PLANNED).await?;

    let message = cluster.event("p", "TaintEvictionDenied").await?;
    assert!(message.contains("cannot create pods/eviction: RBAC"), "{message}");
    assert_eq!(cluster.client.events_of("p").await?[0]["type"], "Warning");
    controller.wait_for_metric(DENIED, 1).await?;
    cluster.set_right(("pods/eviction", "create"), true).await?;
    assert_not_before(cluster.leaves(&pod, EVICTED).await?.at, tainted, secs(30.0));
    assert_eq!(cluster.eviction_codes("p"), [403, 201]);
    Ok(())
}

#[tokio::test]
async fn on_a_dead_node_a_denied_delete_is_reported_and_retried_after_ten_seconds() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let pod = cluster.pod("web", 0).await?;
    cluster.client.add_budget("guard", "web").await?;
    let binding = deny(&cluster, "web", "DELETE", "Invalid").await?;
    let controller = cluster.start(&[]).await?;
    let tainted = cluster.taint(UNREACHABLE).await?;

    let message = cluster.event("web", "TaintEvictionDenied").await?;
    assert!(message.contains("cannot delete pods"), "{message}");
    controller.wait_for_metric(DENIED, 1).await?;
    cluster.client.delete(&path_of(&binding)?).await?;
    assert_not_before(cluster.leaves(&pod, DELETED).await?.at, tainted, secs(10.0));
    cluster.leaves_within(&pod, tainted, 25.0).await?;
    assert_eq!(cluster.proxy.calls("DELETE").len(), 2);
    Ok(())
}
