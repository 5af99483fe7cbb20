//! What else acts on a detached pod, or counts it: a `DaemonSet`, a budget, a drain, the scheduler and a tenant.

use anyhow::Result;
use chrono::Utc;
use serde_json::{Value, json};
use testbed::{
    client::path_of,
    objects::{budget, node_path, pod},
    secs,
    snapshots::{apart, with, workload},
    workloads::deployment,
};

use super::{
    Cause, FAILED, POLICY, WorkloadCluster, prints,
    runner::{eventually, run_all, scenarios},
};
use crate::test_cluster::{NODE, PLANNED};

const ZONE: &str = "topology.kubernetes.io/zone";
const REFUSED: &str = "disruption budget";

#[tokio::test]
async fn nothing_else_in_the_cluster_harms_a_detached_pod_or_is_misled_by_it() -> Result<()> {
    let cluster = &WorkloadCluster::open(&["replace-first"]).await?;
    let controller = cluster.start(&[POLICY]).await?;
    run_all(scenarios![
        a_daemon_set_does_not_adopt_it(cluster, "daemon", Cause::Taint),
        a_daemon_set_does_not_adopt_it(cluster, "daemon-cordon", Cause::Cordon),
        a_shared_budget_stays_closed(cluster, "quick-shared", Cause::Taint),
        a_shared_budget_stays_closed(cluster, "quick-shared-cordon", Cause::Cordon),
        a_drain_of_two_nodes_finishes(cluster),
        a_drain_that_begins_after_a_cordon_finishes(cluster),
        a_hard_spread_ends_with_one_pod_in_each_zone(cluster),
        a_tenants_wrong_hash_does_not_strand_it(cluster),
        a_tenant_cannot_renew_its_time_out(cluster),
    ])
    .await?;
    controller.wait_for_metric("taint_evictor_detached_pods", 0).await
}

/// A Deployment whose pods also have the label `tier: front`.
fn in_the_front_tier(namespace: &str, name: &str) -> Value {
    with(deployment(namespace, name, 1), "spec: {template: {metadata: {labels: {tier: front}}}}")
}

async fn a_daemon_set_does_not_adopt_it(
    cluster: &WorkloadCluster,
    name: &str,
    cause: Cause,
) -> Result<()> {
    let app =
        cluster.app_of(name, &in_the_front_tier(name, "web"), &json!({"minAvailable": 1})).await?;
    let mut daemons = workload("DaemonSet", "agent", "nodeSelector: {pool: none}");
    daemons["metadata"]["namespace"] = name.into();
    daemons["spec"]["selector"]["matchLabels"] = json!({"tier": "front"});
    daemons["spec"]["template"]["metadata"]["labels"] = json!({"tier": "front"});
    app.client.create(&daemons).await?;
    app.detach_by(cause).await?;

    // By the time that it has deleted this one, it has seen the detached pod too.
    let metadata = format!("metadata: {{namespace: {name}, labels: {{tier: front}}}}");
    let stray = app.client.create(&with(pod("stray", NODE, &json!([])), &metadata)).await?;
    cluster.base.departures.wait_for(&stray).await?;
    assert!(cluster.base.departures.of(&app.pod).is_none(), "the detached pod was deleted");
    app.release();
    app.comes_safely_to(0, 1).await
}

/// One budget is over two Deployments, and a quota keeps the replacement from being made.
async fn a_shared_budget_stays_closed(
    cluster: &WorkloadCluster,
    name: &str,
    cause: Cause,
) -> Result<()> {
    let app = cluster.app_of(name, &in_the_front_tier(name, "web"), &Value::Null).await?;
    let mut other = in_the_front_tier(name, "other");
    other["spec"]["template"]["spec"]["nodeSelector"] =
        json!({"kubernetes.io/hostname": app.node("new")});
    app.client.create(&other).await?;
    let mut shared = budget("shared", "");
    shared["metadata"]["namespace"] = name.into();
    shared["spec"]["selector"]["matchLabels"] = json!({"tier": "front"});
    let shared = path_of(&app.client.create(&shared).await?)?;
    eventually("the budget to see both pods", async || {
        Ok(app.client.get(&shared).await?["status"]["currentHealthy"] == 2)
    })
    .await?;
    app.fill_quota().await?;

    app.detach_by(cause).await?;
    let mut drain = cluster.drain(&[&app])?;
    prints(&mut drain, REFUSED).await?;
    app.comes_to(1, 1).await?;
    if let Cause::Taint = cause {
        app.tells("TaintEvictionHeld", "PodDisruptionBudget shared").await?;
    }
    drain.ensure_running()?;
    assert!(cluster.base.departures.of(&app.pod).is_none(), "the only pod was evicted");
    Ok(())
}

/// kubectl cordons both at once, and lists the second one's pods only when the first is empty.
async fn a_drain_of_two_nodes_finishes(cluster: &WorkloadCluster) -> Result<()> {
    let (first, second) = tokio::try_join!(cluster.app("drain-a"), cluster.app("drain-b"))?;
    first.hold();
    second.hold();
    let mut drain = cluster.drain(&[&first, &second])?;
    tokio::try_join!(first.wait_for_detached(1), second.wait_for_detached(1))?;
    // It takes the nodes in the order of its arguments.
    first.release();
    prints(&mut drain, "evicting pod drain-b/").await?;
    second.release();
    assert!(drain.exit().await?.success(), "{}", drain.log());
    tokio::try_join!(first.comes_safely_to(0, 1), second.comes_safely_to(0, 1)).map(drop)
}

async fn a_drain_that_begins_after_a_cordon_finishes(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("drain-late").await?;
    app.detach_by(Cause::Cordon).await?;
    let mut drain = cluster.drain(&[&app])?;
    prints(&mut drain, REFUSED).await?;
    app.release();
    assert!(drain.exit().await?.success(), "{}", drain.log());
    app.comes_safely_to(0, 1).await
}

/// Each Deployment has two replicas in two zones, and each zone has a spare node. While the old pod
/// is there, a spread lets its replacement into either zone, and an anti-affinity into neither.
async fn a_hard_spread_ends_with_one_pod_in_each_zone(cluster: &WorkloadCluster) -> Result<()> {
    let (client, endpoints) = (&cluster.base.client, &cluster.runners.endpoints);
    let add_nodes = async |suffix: &str| -> Result<()> {
        for zone in ["east", "west"] {
            let name = format!("{zone}-{suffix}");
            client.add_node(&name).await?;
            let room = json!({"cpu": "64", "memory": "256Gi", "pods": "250"});
            let labels = json!({ZONE: zone, "pool": "zones"});
            let node = json!({"metadata": {"labels": labels}, "status": {"allocatable": room}});
            client.patch(&format!("{}/status", node_path(&name)), &node).await?;
        }
        Ok(())
    };
    let spread = |app: &str| {
        format!(
            "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: {ZONE}, \
             whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: {app}}}}}}}]"
        )
    };
    let deploy = async |app: &str, spec: String, budget: Value| {
        let spec = format!("spec: {{template: {{spec: {{{spec}}}}}}}");
        client.deploy(&with(deployment("zones", app, 2), &spec), &budget).await?;
        endpoints.wait_for(&format!("zones/{app}"), 2).await
    };
    client.add_namespace("zones").await?;
    add_nodes("old").await?;
    let spread_apps = ["a", "b", "c", "d", "e", "f"];
    let budgets = [Value::Null, json!({"maxUnavailable": 1})].into_iter().cycle();
    let all = spread_apps.iter().zip(budgets).map(|(app, budget)| deploy(app, spread(app), budget));
    tokio::try_join!(
        futures::future::try_join_all(all),
        deploy("apart", apart("apart", ZONE), Value::Null),
        deploy("guarded", spread("guarded"), json!({"minAvailable": 2})),
    )?;
    eventually("the budgets to see their pods", async || {
        let budgets = client.list("/apis/policy/v1/namespaces/zones/poddisruptionbudgets").await?;
        Ok(budgets.iter().all(|it| it["status"]["currentHealthy"] == 2))
    })
    .await?;
    add_nodes("spare").await?;

    client.set_taints("east-old", &[PLANNED]).await?;
    let nodes_of = async |app: &str| -> Result<Vec<String>> {
        let mut nodes = Vec::new();
        eventually(&format!("{app} to move"), async || {
            let path = format!("/api/v1/namespaces/zones/pods?labelSelector=app={app}");
            let pods = client.list(&path).await?;
            nodes = pods
                .iter()
                .filter_map(|it| Some(it["spec"]["nodeName"].as_str()?.to_owned()))
                .collect();
            Ok(nodes.len() == 2 && !nodes.iter().any(|it| it == "east-old"))
        })
        .await?;
        nodes.sort();
        Ok(nodes)
    };
    for app in spread_apps.into_iter().chain(["apart"]) {
        assert_eq!(nodes_of(app).await?, ["east-spare", "west-old"], "{app}");
        assert!(endpoints.of(&format!("zones/{app}")).fewest >= 1, "{app}");
    }
    // Its budget refuses the eviction, so it is replaced first after all.
    nodes_of("guarded").await?;
    assert_eq!(endpoints.of("zones/guarded").fewest, 2);
    Ok(())
}

async fn a_tenants_wrong_hash_does_not_strand_it(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("wrong-hash").await?;
    app.detach().await?;
    let wrong = json!({"metadata": {"annotations": {"taint-evictor/pod-template-hash": "wrong"}}});
    app.client.patch(&app.pod_path(), &wrong).await?;
    app.taint("old", &[]).await?;
    app.is_as_it_was().await
}

async fn a_tenant_cannot_renew_its_time_out(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.unguarded_app("quick-renewed", 1).await?;
    app.detach().await?;
    let renew_for_ever = async {
        loop {
            let marks = json!({"taint-evictor/detached-at": Utc::now().to_rfc3339()});
            // This fails once the pod has gone.
            let _ = app
                .client
                .patch(&app.pod_path(), &json!({"metadata": {"annotations": marks}}))
                .await;
            tokio::time::sleep(secs(1.0)).await;
        }
    };
    tokio::select! {
        () = renew_for_ever => unreachable!(),
        left = cluster.base.departures.wait_for(&app.pod) => left?,
    };
    app.tells(FAILED, "replaceTimeout has passed").await
}
