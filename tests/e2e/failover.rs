//! Nothing that others do keeps a due pod on a dead node.

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use http::Method;
use serde_json::{Value, json};
use testbed::{
    client::Client,
    control_plane::write_kubeconfig,
    controller::Controller,
    objects::{disruption, pod_path, tolerating, yaml},
    proxy::Fault,
    secs, wait_until,
};

use crate::{
    admission::{DeadWebhook, dead_webhook, wait_until_refused},
    test_cluster::{DELETED, EVICTED, HELD, NODE, OFF, PLANNED, TestCluster, UNREACHABLE},
};

/// A policy that denies the eviction of this pod in words of its own, for want of its parameters.
async fn broken_mutating_policy(cluster: &TestCluster, pod: &str) -> Result<()> {
    let head = "apiVersion: admissionregistration.k8s.io/v1beta1, metadata: {name: m}";
    cluster.client.create(&yaml(&format!(
        "{{{head}, kind: MutatingAdmissionPolicy, spec: {{
           paramKind: {{apiVersion: taint-evictor.test/v1, kind: Missing}}, reinvocationPolicy: Never,
           matchConstraints: {{resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE],
                                                resources: [pods/eviction], resourceNames: [{pod}]}}]}},
           mutations: [{{patchType: JSONPatch, jsonPatch: {{expression: '[JSONPatch{{op: \"test\", path: \"/kind\", value: \"Eviction\"}}]'}}}}]}}}}"
    ))).await?;
    cluster
        .client
        .create(&yaml(&format!(
            "{{{head}, kind: MutatingAdmissionPolicyBinding,
           spec: {{policyName: m, paramRef: {{name: any, parameterNotFoundAction: Deny}}}}}}"
        )))
        .await?;
    wait_until_refused(cluster, pod, "CREATE").await
}

#[tokio::test]
async fn whatever_becomes_of_the_eviction_and_the_condition_the_pod_is_gone_within_fifteen_seconds()
-> Result<()> {
    let cluster = TestCluster::with_flags(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ])
    .await?;
    let codes = [302, 400, 401, 403, 418, 500, 502, 503, 504];
    let special = ["policy", "cut", "silent", "silent-unmarked"].map(String::from);
    let crowd = (0..80).map(|n| format!("silent-{n}"));
    let names: Vec<_> =
        special.into_iter().chain(codes.map(|it| format!("code-{it}"))).chain(crowd).collect();
    let pods = try_join_all(names.iter().map(|name| cluster.pod(name, 0))).await?;
    let ignored = |kind| DeadWebhook {
        kind,
        on_failure: "Ignore",
        ..DeadWebhook::on_evictions("silent", 20)
    };
    let on_status =
        DeadWebhook { resource: "pods/status", ..DeadWebhook::on_evictions("silent-unmarked", 30) };
    let webhooks = [on_status, ignored("Mutating"), ignored("Validating")];
    let _listeners = try_join_all(webhooks.iter().map(|it| it.register(&cluster))).await?;
    wait_until_refused(&cluster, "silent", "CREATE").await?;
    broken_mutating_policy(&cluster, "policy").await?;
    cluster.proxy.inject("/cut/eviction", usize::MAX, Fault::Cut);
    for code in codes {
        cluster.proxy.inject(
            &format!("/code-{code}/eviction"),
            usize::MAX,
            Fault::Reply(code, None, "?".into()),
        );
    }
    let _controller = cluster.start(&["--pdb-timeout=never"]).await?;

    let tainted = cluster.taint(OFF).await?;
    for (name, pod) in names.iter().zip(&pods) {
        cluster.leaves_within(pod, tainted, 15.0).await?;
        let left = cluster.departures.wait_for(pod).await?.pod;
        assert_eq!(
            disruption(&left).1,
            if name == "silent-unmarked" { "" } else { DELETED },
            "{name}"
        );
    }
    // The delete that went without the condition came after a read of the node that was fresh.
    let deleted = cluster.proxy.calls("DELETE /silent-unmarked")[0].at;
    let reads = cluster.proxy.calls("GET /nodes/node");
    assert!(reads.iter().any(|read| read.at < deleted && deleted < read.at + secs(2.0)));
    assert!(cluster.event("cut", "TaintManagerEviction").await?.contains("the eviction failed"));
    Ok(())
}

#[tokio::test]
async fn planned_taints_cannot_brake_a_failover() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let mut held = Vec::new();
    for node in ["a", "b"] {
        cluster.client.add_node(node).await?;
        held.push(cluster.client.add_pod(&format!("web-{node}"), node, &json!([])).await?);
    }
    cluster.client.add_budget("guard", "web").await?;
    let pod = cluster.pod("p", 0).await?;
    let controller = cluster.start(&["--max-affected-nodes=2", "--pdb-timeout=6s"]).await?;
    try_join_all(["a", "b"].map(|node| cluster.client.set_taints(node, &[PLANNED]))).await?;
    controller.wait_for_metric(HELD, 2).await?;

    cluster.taint(UNREACHABLE).await?;
    cluster.leaves(&pod, EVICTED).await?;
    try_join_all(held.iter().map(|pod| cluster.leaves(pod, DELETED))).await.map(drop)
}

#[tokio::test]
async fn one_failed_read_that_is_retried_late_is_no_outage() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let names: Vec<_> = (0..68).map(|n| format!("p{n}")).collect();
    let pods = try_join_all(names.iter().map(|name| cluster.pod(name, 1))).await?;
    cluster.client.add_node("other").await?;
    let other = cluster.client.add_pod("other", "other", &tolerating("", Some(0))).await?;
    let _controller = cluster.start(&["--max-concurrent-removals=2"]).await?;
    cluster.proxy.inject("/eviction", usize::MAX, Fault::Delay(secs(1.0)));
    cluster.proxy.inject("GET /nodes/other", 1, Fault::Reply(503, Some(31), String::new()));
    cluster.client.set_taints("other", &[UNREACHABLE]).await?;
    let tainted = cluster.taint(UNREACHABLE).await?;

    // The recovery grace would add a minute.
    for pod in pods.iter().chain([&other]) {
        cluster.leaves_within(pod, tainted, 55.0).await?;
    }
    let reads = cluster.proxy.calls("GET /nodes/other");
    assert!(reads[1].at > reads[0].at + secs(30.0), "the retry came too soon to tell");
    Ok(())
}

/// A client with the token of a new service account that may do anything.
async fn neighbour(cluster: &TestCluster) -> Result<Client> {
    cluster.plane.kubectl(&["create", "serviceaccount", "neighbour"])?;
    let binding = "create clusterrolebinding neighbour --clusterrole=cluster-admin --serviceaccount=default:neighbour";
    cluster.plane.kubectl(&binding.split(' ').collect::<Vec<_>>())?;
    let user = json!({"token": cluster.plane.token_of("default", "neighbour").await?});
    Client::from_kubeconfig(&write_kubeconfig(
        cluster.plane.dir(),
        &cluster.plane.cluster(),
        &user,
    )?)
    .await
}

/// Keeps more calls hanging than there are seats.
async fn flood(client: Client) {
    let (path, body) =
        (format!("{}/eviction", pod_path("slow")), json!({"metadata": {"name": "slow"}}));
    join_all((0..150).map(async |_| {
        loop {
            let _ = client.send(Method::POST, &path, "application/json", &body).await;
            tokio::time::sleep(secs(0.2)).await;
        }
    }))
    .await;
}

#[tokio::test]
async fn the_flow_schemas_keep_the_lease_and_the_failover_going_in_another_accounts_flood()
-> Result<()> {
    const LEADER: &str = "taint_evictor_leader";
    let cluster = TestCluster::with_flags(&[
        "--max-requests-inflight=40",
        "--max-mutating-requests-inflight=20",
    ])
    .await?;
    cluster.plane.apply_manifests(&[])?;
    let names: Vec<_> = (0..40).map(|n| format!("{}-{n}", ["web", "free"][n % 2])).collect();
    let pods: Vec<Value> = try_join_all(names.iter().map(|name| cluster.pod(name, 0))).await?;
    cluster.client.add_budget("guard", "web").await?;
    let _webhook = dead_webhook(&cluster, "slow", 30).await?;
    let mut command = cluster.command();
    command.env_remove("TAINT_EVICTOR_LEADER_ELECT");
    command.env(
        "KUBECONFIG",
        cluster.plane.service_account_kubeconfig(&cluster.plane.cluster()).await?,
    );
    let controller = Controller::start(&mut command, cluster.plane.dir()).await?.ready().await?;
    controller.wait_for_metric(LEADER, 1).await?;

    let flood = tokio::spawn(flood(neighbour(&cluster).await?));
    // Longer than the Lease can go without a renewal.
    tokio::time::sleep(secs(12.0)).await;
    let tainted = cluster.taint(OFF).await?;
    for pod in &pods {
        cluster.leaves_within(pod, tainted, 15.0).await?;
    }
    assert_eq!(controller.metric(LEADER).await?, Some(1.0));
    assert!(!controller.process.log().contains("standing by"));

    // The flood is real: without the schemas it takes the Lease.
    cluster.plane.kubectl(&[
        "delete",
        "flowschemas",
        "-l",
        "app.kubernetes.io/name=taint-evictor",
    ])?;
    controller.wait_for_metric(LEADER, 0).await?;
    flood.abort();
    Ok(())
}

#[tokio::test]
async fn a_pod_that_a_hold_keeps_on_a_dead_node_is_counted_for_the_alert() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.pod("p", 0).await?;
    let until = (chrono::Utc::now() + secs(600.0)).to_rfc3339();
    cluster.plane.kubectl(&[
        "annotate",
        "node",
        NODE,
        &format!("taint-evictor/hold-until={until}"),
    ])?;
    let controller = cluster.start(&["--allow-holds"]).await?;
    cluster.taint(UNREACHABLE).await?;
    controller.wait_for_metric("taint_evictor_dead_node_pods", 1).await?;
    wait_until("the pod to be overdue", async || {
        Ok(controller.metric("taint_evictor_dead_node_overdue_seconds").await? > Some(1.0))
    })
    .await?;
    assert!(!cluster.client.is_terminating("p").await?);
    Ok(())
}
