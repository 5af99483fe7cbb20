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
    stage::{
        COUNTING, DELETED, DUE, EVICTED, NODE, PLANNED, REMOVED, Stage, UNREACHABLE,
        assert_not_before,
    },
};

const DENIED: &str = "taint_evictor_removals_denied_total";

#[tokio::test]
async fn an_allowed_eviction_is_one_guarded_call_after_a_consistent_read() -> Result<()> {
    let stage = Stage::new().await?;
    let mut manifest = pod("p", NODE, &json!([]));
    manifest["spec"]["terminationGracePeriodSeconds"] = 77.into();
    let pod = stage.client.run_pod(&manifest).await?;
    let controller = stage.start(&[]).await?;
    stage.taint(PLANNED).await?;

    let left = stage.leaves(&pod, EVICTED).await?;
    assert_eq!(left.pod["metadata"]["deletionGracePeriodSeconds"], 77);
    controller.wait_for_metric(REMOVED, 1).await?;
    let (calls, reads) = (stage.proxy.calls("/pods/p"), stage.proxy.calls("GET /nodes/node"));
    assert_eq!((calls.len(), calls[0].code), (1, Some(201)));
    let judged = json!({"uid": pod["metadata"]["uid"], "resourceVersion": pod["metadata"]["resourceVersion"]});
    assert_eq!(calls[0].body["deleteOptions"], json!({"preconditions": judged}));
    assert!(reads[0].at < calls[0].at && !reads[0].line.contains("resourceVersion"));
    Ok(())
}

#[tokio::test]
async fn finished_pods_leave_and_mirror_and_terminating_pods_are_left_alone() -> Result<()> {
    let stage = Stage::new().await?;
    let mut mirror = pod("mirror", NODE, &json!([]));
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
    stage.client.run_pod(&mirror).await?;
    stage.client.delete(&path_of(&stage.pod("terminating", 0).await?)?).await?;
    let finished = stage.pod("finished", 1).await?;
    stage
        .client
        .patch(
            &format!("{}/status", pod_path("finished")),
            &json!({"status": {"phase": "Succeeded"}}),
        )
        .await?;
    let _controller = stage.start(&[]).await?;
    stage.taint(PLANNED).await?;

    stage.leaves(&finished, EVICTED).await?;
    assert_eq!(stage.proxy.calls("/eviction").len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_pod_that_is_already_gone_is_done_with_and_not_counted() -> Result<()> {
    let stage = Stage::new().await?;
    stage.pod("p", 0).await?;
    let controller = stage.start(&[]).await?;
    let gate = Gate::shut();
    stage.proxy.inject("/eviction", 1, Fault::HoldRequest(gate.clone()));
    stage.taint(PLANNED).await?;
    stage.proxy.arrived("/eviction", 1).await?;
    stage.proxy.pod_events().set_open(false);
    stage.client.force_delete("p").await?;
    gate.set_open(true);

    controller.wait_for_metric(DUE, 0).await?;
    assert_eq!(stage.eviction_codes("p"), [404]);
    assert_eq!(controller.metric(REMOVED).await?, Some(0.0));
    Ok(())
}

#[tokio::test]
async fn a_conflict_is_decided_afresh_and_spares_a_namesake() -> Result<()> {
    let stage = Stage::new().await?;
    let relabelled = stage.pod("relabelled", 0).await?;
    stage.pod("extended", 0).await?;
    stage.pod("replaced", 0).await?;
    let controller = stage.start(&[]).await?;
    let gate = Gate::shut();
    stage.proxy.inject("/eviction", 3, Fault::HoldRequest(gate.clone()));
    stage.taint(PLANNED).await?;
    stage.proxy.arrived("/eviction", 3).await?;

    stage.proxy.pod_events().set_open(false);
    stage
        .client
        .patch(&pod_path("relabelled"), &json!({"metadata": {"labels": {"a": "b"}}}))
        .await?;
    stage.client.set_tolerations("extended", &tolerating("", Some(600))).await?;
    stage.client.force_delete("replaced").await?;
    stage.pod("replaced", 600).await?;
    gate.set_open(true);

    stage.leaves(&relabelled, EVICTED).await?;
    controller.wait_for_metric(DUE, 0).await?;
    controller.wait_for_metric(COUNTING, 1).await?;
    assert_eq!(stage.eviction_codes("relabelled"), [409, 201]);
    for spared in ["extended", "replaced"] {
        assert_eq!(stage.eviction_codes(spared), [409]);
        assert!(!stage.client.is_terminating(spared).await?);
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_of_a_terminating_namespace_is_deleted() -> Result<()> {
    let stage = Stage::new().await?;
    let namespace = stage
        .client
        .create(&yaml("{apiVersion: v1, kind: Namespace, metadata: {name: doomed}}"))
        .await?;
    let mut manifest = pod("p", NODE, &json!([]));
    manifest["metadata"]["namespace"] = "doomed".into();
    let pod = stage.client.run_pod(&manifest).await?;
    stage.client.delete(&path_of(&namespace)?).await?;
    let _controller = stage.start(&[]).await?;
    stage.taint(PLANNED).await?;

    stage.leaves(&pod, DELETED).await?;
    assert_eq!(stage.eviction_codes("p"), [403]);
    Ok(())
}

#[tokio::test]
async fn real_overload_is_waited_out_even_on_a_dead_node() -> Result<()> {
    let stage = Stage::new().await?;
    // A priority level with one seat and no queue, and a slow eviction that takes the seat.
    let flow_control = "apiVersion: flowcontrol.apiserver.k8s.io/v1, metadata: {name: narrow}";
    stage.client.create(&yaml(&format!(
        "{{{flow_control}, kind: PriorityLevelConfiguration, spec: {{type: Limited, limited:
          {{nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {{type: Reject}}}}}}}}"
    ))).await?;
    let schema = stage.client.create(&yaml(&format!(
        "{{{flow_control}, kind: FlowSchema, spec: {{matchingPrecedence: 100, priorityLevelConfiguration: {{name: narrow}},
          rules: [{{subjects: [{{kind: User, user: {{name: controller}}}}],
                   resourceRules: [{{apiGroups: [''], resources: [pods/eviction], verbs: ['*'], namespaces: ['*']}}]}}]}}}}"
    ))).await?;
    let _webhook = dead_webhook(&stage, "slow", 30).await?;
    // Under a planned taint, its eviction keeps the seat for as long as the webhook hangs.
    stage.client.add_node("planned").await?;
    stage.client.set_taints("planned", &[PLANNED]).await?;
    stage.client.add_pod("slow", "planned", &json!([])).await?;
    let pod = stage.pod("p", 2).await?;
    let _controller = stage.start(&[]).await?;
    stage.taint(UNREACHABLE).await?;

    let calls = stage.proxy.answered("/p/eviction", 3).await?;
    assert_eq!(stage.eviction_codes("p")[..3], [429; 3]);
    assert_not_before(calls[1].at, calls[0].at, secs(1.0));
    stage.client.delete(&path_of(&schema)?).await?;
    stage.leaves(&pod, EVICTED).await?;
    assert!(stage.proxy.calls("PATCH /p/status").is_empty());
    Ok(())
}

#[tokio::test]
async fn server_errors_and_lost_connections_are_retried_and_delay_no_other_pod() -> Result<()> {
    let stage = Stage::new().await?;
    let (pod, other) = (stage.pod("p", 0).await?, stage.pod("other", 1).await?);
    let _controller = stage.start(&["--pdb-timeout=0", "--max-concurrent-removals=1"]).await?;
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
        stage.proxy.inject("/p/eviction", 1, fault);
    }
    stage.taint(PLANNED).await?;

    stage.leaves(&pod, EVICTED).await?;
    let calls = stage.proxy.calls("/pods/p/");
    assert_eq!(calls.len(), 5);
    assert_not_before(calls[3].at, calls[2].at, secs(7.0));
    assert!(stage.leaves(&other, EVICTED).await?.at < calls[3].at);
    Ok(())
}

#[tokio::test]
async fn a_call_that_is_never_answered_times_out_and_is_retried() -> Result<()> {
    let stage = Stage::new().await?;
    let pod = stage.pod("p", 0).await?;
    let controller = stage.start(&[]).await?;
    stage.proxy.inject("/eviction", 1, Fault::HoldRequest(Gate::shut()));
    stage.taint(PLANNED).await?;

    stage.leaves(&pod, EVICTED).await?;
    let timeouts = r#"taint_evictor_api_calls_total{outcome="timeout",resource="pods/eviction",verb="create"}"#;
    controller.wait_for_metric(timeouts, 1).await
}

#[tokio::test]
async fn a_forbidden_eviction_is_reported_and_retried_after_thirty_seconds() -> Result<()> {
    let stage = Stage::new().await?;
    let pod = stage.pod("p", 0).await?;
    stage.set_right(("pods/eviction", "create"), false).await?;
    let controller = stage.start(&[]).await?;
    let tainted = stage.taint(PLANNED).await?;

    let message = stage.event("p", "TaintEvictionDenied").await?;
    assert!(message.contains("cannot create pods/eviction: RBAC"), "{message}");
    assert_eq!(stage.client.events_of("p").await?[0]["type"], "Warning");
    controller.wait_for_metric(DENIED, 1).await?;
    stage.set_right(("pods/eviction", "create"), true).await?;
    assert_not_before(stage.leaves(&pod, EVICTED).await?.at, tainted, secs(30.0));
    assert_eq!(stage.eviction_codes("p"), [403, 201]);
    Ok(())
}

#[tokio::test]
async fn on_a_dead_node_a_denied_delete_is_reported_and_retried_after_ten_seconds() -> Result<()> {
    let stage = Stage::new().await?;
    let pod = stage.pod("web", 0).await?;
    stage.client.add_budget("guard", "web").await?;
    let binding = deny(&stage, "web", "DELETE", "Invalid").await?;
    let controller = stage.start(&[]).await?;
    let tainted = stage.taint(UNREACHABLE).await?;

    let message = stage.event("web", "TaintEvictionDenied").await?;
    assert!(message.contains("cannot delete pods"), "{message}");
    controller.wait_for_metric(DENIED, 1).await?;
    stage.client.delete(&path_of(&binding)?).await?;
    assert_not_before(stage.leaves(&pod, DELETED).await?.at, tainted, secs(10.0));
    stage.leaves_within(&pod, tainted, 25.0).await?;
    assert_eq!(stage.proxy.calls("DELETE").len(), 2);
    Ok(())
}
