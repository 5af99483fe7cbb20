//! Where the controller could race another, or itself. Each scenario has the cluster to itself.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    pin::pin,
    time::Instant,
};

use anyhow::{Result, bail};
use futures::{Stream, StreamExt, future::try_join_all};
use kube::api::WatchEvent;
use serde_json::{Value, json};
use testbed::{
    client::path_of,
    objects::{condition, yaml},
    secs,
    snapshots::with,
    workloads::deployment,
};
use tokio::net::TcpListener;

use super::{
    CANCELLED, POLICY, WorkloadCluster, is_detached, is_waiting_because, runner::eventually,
};
use crate::{
    admission::ADMISSION,
    test_cluster::{HELD, PLANNED},
};

/// Runs this many Deployments of one replica on the node `NAME-old`, with room on `NAME-new`.
/// Returns their Services.
async fn fleet(
    cluster: &WorkloadCluster,
    name: &str,
    count: usize,
    budget: &Value,
) -> Result<Vec<String>> {
    let client = &cluster.base.client;
    client.add_namespace(name).await?;
    client.add_pool_node(&format!("{name}-old"), name).await?;
    let mut services = Vec::new();
    for app in (0..count).map(|it| format!("app-{it}")) {
        client.deploy(&deployment(name, &app, 1), budget).await?;
        services.push(format!("{name}/{app}"));
    }
    try_join_all(services.iter().map(|it| cluster.runners.endpoints.wait_for(it, 1))).await?;
    client.add_pool_node(&format!("{name}-new"), name).await?;
    Ok(services)
}

/// Ends, with its name, when an app loses its last Ready pod. A slow controller manager could leave
/// that out of the endpoints.
async fn first_outage(events: impl Stream<Item = WatchEvent<Value>>) -> Result<String> {
    let (mut events, mut ready) = (pin!(events), HashMap::<String, HashSet<String>>::new());
    while let Some(event) = events.next().await {
        let (WatchEvent::Added(pod) | WatchEvent::Modified(pod) | WatchEvent::Deleted(pod)) = event
        else {
            continue;
        };
        let metadata = &pod["metadata"];
        let (app, uid) = (metadata["labels"]["app"].to_string(), metadata["uid"].to_string());
        let pods = ready.entry(app.clone()).or_default();
        if metadata["deletionTimestamp"].is_null() && condition(&pod, "Ready")["status"] == "True" {
            pods.insert(uid);
        } else if pods.remove(&uid) && pods.is_empty() {
            return Ok(app);
        }
    }
    bail!("the watch on pods ended")
}

/// At its stock rate limits, the controller manager deletes a surplus and updates a budget many
/// seconds after a pod is put back. An eviction meanwhile would take the other pod.
#[tokio::test]
async fn turning_the_rule_off_midway_leaves_each_of_a_hundred_deployments_a_pod() -> Result<()> {
    const PODS: &str = "/api/v1/namespaces/hundred/pods";
    const BUDGETS: &str = "/apis/policy/v1/namespaces/hundred/poddisruptionbudgets";
    let mut cluster = WorkloadCluster::open(&["replace-first"]).await?;
    let services = fleet(&cluster, "hundred", 100, &json!({"minAvailable": 1})).await?;
    let client = cluster.base.client.clone();
    let budgets_are_current = async || -> Result<bool> {
        Ok(client.list(BUDGETS).await?.iter().all(|it| it["status"]["currentHealthy"] == 1))
    };
    eventually("the budgets to see their pods", &budgets_are_current).await?;
    cluster.runners.limit_rates(&cluster.base.plane)?;
    // Once this one runs, the new controller manager has begun.
    cluster.app("canary").await?;
    let controller = cluster.start(&[POLICY]).await?;

    let outage = first_outage(client.watch(&format!("{PODS}?")).await?);
    let on_old = async || -> Result<usize> {
        Ok(client.list(&format!("{PODS}?fieldSelector=spec.nodeName=hundred-old")).await?.len())
    };
    let maintenance = async {
        client.set_taints("hundred-old", &[PLANNED]).await?;
        eventually("the first pods to move", async || Ok(on_old().await? <= 95)).await?;
        // The other replacements turn Ready just as their pods go back, which is the worst moment.
        cluster.runners.kubelets.hold("hundred");
        eventually("a replacement for each of the others", async || {
            tokio::time::sleep(secs(0.5)).await;
            Ok(client.list(PODS).await?.len() == 100 + on_old().await?)
        })
        .await?;
        cluster.set_rules("[]")?;
        controller.logged("pod reattached").await?;
        cluster.runners.kubelets.release("hundred");
        eventually("one pod each, and those on the old node held", async || {
            tokio::time::sleep(secs(0.5)).await;
            let pods = client.list(PODS).await?;
            let apps: BTreeSet<_> =
                pods.iter().map(|it| it["metadata"]["labels"]["app"].as_str()).collect();
            Ok((pods.len(), apps.len()) == (100, 100)
                && !pods.iter().any(is_detached)
                && budgets_are_current().await?
                && controller.metric(HELD).await? == Some(u32::try_from(on_old().await?)?.into()))
        })
        .await
    };
    tokio::select! {
        app = outage => bail!("{} lost its last Ready pod", app?),
        ended = maintenance => ended?,
    }
    let put_back =
        controller.metric(r#"taint_evictor_replacements_total{outcome="cancelled"}"#).await?;
    println!("{put_back:?} pods were put back, and {} stay", on_old().await?);
    assert!(put_back > Some(0.0), "the rule went too late to show anything");
    for service in services {
        assert_eq!(cluster.runners.endpoints.of(&service).fewest, 1, "{service}");
    }
    Ok(())
}

#[tokio::test]
async fn neither_the_brake_nor_a_failing_call_makes_a_busy_loop() -> Result<()> {
    let cluster = &WorkloadCluster::open(&["replace-first"]).await?;
    a_replacement_that_engages_the_brake_is_tried_three_times_at_most(cluster).await?;
    while_a_webhook_is_down_the_pods_stay_and_the_calls_are_few(cluster).await
}

/// The replacement lands on a second tainted node. The brake puts the pod back, which ends the
/// replacement, and so releases the brake.
async fn a_replacement_that_engages_the_brake_is_tried_three_times_at_most(
    cluster: &WorkloadCluster,
) -> Result<()> {
    let controller = cluster.start(&[POLICY, "--max-affected-nodes=1"]).await?;
    let tolerant = "spec: {template: {spec: {tolerations: [{key: later, effect: NoExecute, tolerationSeconds: 600}]}}}";
    let tolerant = with(deployment("braked", "web", 1), tolerant);
    let app = cluster.app_of("braked", &tolerant, &json!({"minAvailable": 1})).await?;
    app.hold();
    app.taint("new", &["later:NoExecute"]).await?;
    app.taint("old", &[PLANNED]).await?;
    app.tells(CANCELLED, "max-affected-nodes").await?;
    app.tells("TaintEvictionHeld", "PodDisruptionBudget web").await?;
    app.comes_safely_to(1, 0).await?;
    let times = app.times_detached(&controller, &app.pod);
    assert!((1..=3).contains(&times), "detached {times} times");
    tokio::try_join!(app.taint("old", &[]), app.taint("new", &[])).map(drop)
}

async fn while_a_webhook_is_down_the_pods_stay_and_the_calls_are_few(
    cluster: &WorkloadCluster,
) -> Result<()> {
    const PODS: &str = "/api/v1/namespaces/hooked/pods";
    const CAUSE: &str = "down.taint-evictor.test";
    let (base, client) = (&cluster.base, &cluster.base.client);
    let services = fleet(cluster, "hooked", 40, &Value::Null).await?;
    let pods = client.list(PODS).await?;

    // It hangs up on every caller.
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let mut server = tokio::task::JoinSet::new();
    server.spawn(async move { while listener.accept().await.is_ok() {} });
    let webhook = client.create(&yaml(&format!(
        "{{{ADMISSION}, kind: ValidatingWebhookConfiguration, metadata: {{name: down}}, webhooks: [{{
           name: {CAUSE}, clientConfig: {{url: 'https://{address}'}}, sideEffects: None, admissionReviewVersions: [v1],
           rules: [{{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [pods]}}]}}]}}"
    ))).await?;
    let dry_run =
        format!("{PODS}/{}?dryRun=All", pods[0]["metadata"]["name"].as_str().unwrap_or_default());
    let change = json!({"metadata": {"labels": {"new": "label"}}});
    eventually("the webhook", async || Ok(client.patch(&dry_run, &change).await.is_err())).await?;

    let account = base.plane.service_account_kubeconfig(&base.proxy.cluster()).await?;
    let controller = base.launch_with(&account, &[POLICY]).await?.ready().await?;
    client.set_taints("hooked-old", &[PLANNED]).await?;
    eventually("the cause in the status of each pod", async || {
        let status = controller.admin.get("/status?node=hooked-old").await?;
        let rows = status["pods"].as_array().into_iter().flatten();
        let has_cause =
            |row: &&Value| is_waiting_because(row, "retrying: ") && is_waiting_because(row, CAUSE);
        Ok(rows.filter(has_cause).count() == pods.len())
    })
    .await?;

    let (since, span) = (Instant::now(), 5);
    tokio::time::sleep(secs(span.into())).await;
    let mut calls = base.proxy.calls("");
    calls.retain(|it| {
        it.at >= since && it.at < since + secs(span.into()) && !it.line.contains("/events")
    });
    let rate = u32::try_from(calls.len())? / span;
    println!("{rate} calls a second while the webhook is down");
    assert!(rate <= 25, "{rate} calls a second");
    let delayed = "/api/v1/namespaces/hooked/events?fieldSelector=reason=TaintReplacementDelayed";
    eventually("an Event with the cause on each pod", async || {
        let mut events = client.list(delayed).await?;
        events.retain(|it| it["type"] == "Warning" && it["message"].to_string().contains(CAUSE));
        let told: BTreeSet<_> =
            events.iter().map(|it| it["involvedObject"]["name"].as_str()).collect();
        Ok(told.len() == pods.len())
    })
    .await?;
    assert_eq!(client.list(PODS).await?, pods);

    client.delete(&path_of(&webhook)?).await?;
    for pod in &pods {
        base.departures.wait_for(pod).await?;
    }
    controller
        .wait_for_metric(r#"taint_evictor_replacements_total{outcome="replaced"}"#, 40)
        .await?;
    for service in services {
        assert_eq!(cluster.runners.endpoints.of(&service).fewest, 1, "{service}");
    }
    Ok(())
}
