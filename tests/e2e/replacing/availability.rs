//! No Service is ever short of a ready endpoint, and the plan says so beforehand.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{secs, wait_until, workloads::deployment};

use super::{POLICY, WorkloadCluster, obstacles};
use crate::test_cluster::PLANNED;

#[tokio::test]
async fn replacing_first_keeps_every_endpoint_and_passes_over_what_it_must() -> Result<()> {
    let cluster = WorkloadCluster::open(&["replace-first"]).await?;
    let controller = cluster.start(&[POLICY]).await?;
    let pods = every_size_and_budget_on_two_nodes(&cluster).await?;
    controller
        .wait_for_metric(r#"taint_evictor_replacements_total{outcome="replaced"}"#, pods)
        .await?;
    controller.wait_for_metric("taint_evictor_replacement_duration_seconds_count", pods).await?;
    controller.wait_for_metric("taint_evictor_detached_pods", 0).await?;
    obstacles::each_is_foretold_and_told(&cluster).await?;
    kubectl_drain_finishes(&cluster).await
}

/// Returns how many pods moved.
async fn every_size_and_budget_on_two_nodes(cluster: &WorkloadCluster) -> Result<u32> {
    let (client, endpoints) = (&cluster.base.client, &cluster.runners.endpoints);
    client.add_namespace("all").await?;
    for node in ["one", "two"] {
        client.add_pool_node(node, "all").await?;
    }
    let mut services = Vec::new();
    for replicas in [1, 3, 10] {
        let least =
            [json!(replicas), json!("80%"), json!("100%")].map(|it| json!({"minAvailable": it}));
        let most = [json!(0), json!(1), json!("10%")].map(|it| json!({"maxUnavailable": it}));
        for budget in least.into_iter().chain(most).chain([Value::Null]) {
            let name = format!("app-{}", services.len());
            client.deploy(&deployment("all", &name, replicas), &budget).await?;
            services.push((format!("all/{name}"), replicas));
        }
    }
    for (service, replicas) in &services {
        endpoints.wait_for(service, *replicas).await?;
    }
    wait_until("the budgets to see all their pods", async || {
        let budgets = client.list("/apis/policy/v1/namespaces/all/poddisruptionbudgets").await?;
        Ok(budgets.iter().filter_map(|it| it["status"]["currentHealthy"].as_u64()).sum::<u64>()
            == 84)
    })
    .await?;
    client.add_pool_node("three", "all").await?;
    let plan =
        cluster.run(&format!("plan --node=one --node=two --taint={PLANNED} {POLICY} --check"))?;
    assert!(
        plan.code == 0
            && plan.out.contains("(0 held), 0 to stay. Replacements: 98 Fits. 98 replaced first."),
        "{}",
        plan.out
    );

    // Otherwise a replacement may land on the second node just before its taint, and move twice.
    for (node, taint) in [("two", "k:NoSchedule"), ("one", PLANNED), ("two", PLANNED)] {
        client.set_taints(node, &[taint]).await?;
    }
    for node in ["one", "two"] {
        let left = format!("/api/v1/pods?limit=1&fieldSelector=spec.nodeName={node}");
        wait_until("the nodes to be empty", async || Ok(client.list(&left).await?.is_empty()))
            .await?;
    }
    for (service, replicas) in &services {
        wait_until(service, async || Ok(endpoints.of(service).ready == *replicas)).await?;
        assert_eq!(endpoints.of(service).fewest, *replicas, "{service}");
    }
    for kind in [
        "apps/v1/namespaces/all/deployments",
        "apps/v1/namespaces/all/replicasets",
        "policy/v1/namespaces/all/poddisruptionbudgets",
    ] {
        let objects = client.list(&format!("/apis/{kind}")).await?;
        assert!(
            !objects.is_empty() && objects.iter().all(|it| it["metadata"]["generation"] == 1),
            "{kind}"
        );
    }
    Ok(98)
}

async fn kubectl_drain_finishes(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("drain").await?;
    let cordon = "--taint=node.kubernetes.io/unschedulable:NoSchedule";
    let plan = cluster.run(&format!("plan --node=drain-old {cordon} {POLICY}"))?;
    assert!(
        ["Fits: drain-new  [1]", "[1] Replaced first.", "1 replaced first."]
            .iter()
            .all(|it| plan.out.contains(it)),
        "{}",
        plan.out
    );
    // Were it Ready at once, one of kubectl's retries could come before the controller sees that.
    cluster.runners.kubelets.set_start_up(secs(1.5));
    let mut drain = cluster.base.plane.start_kubectl(&["drain", "drain-old"])?;
    assert!(
        drain.exit().await?.success() && drain.log().contains("disruption budget"),
        "{}",
        drain.log()
    );
    app.comes_safely_to(0, 1).await?;
    app.tells("TaintReplacementRequested", "unschedulable:NoSchedule").await?;
    app.tells("TaintReplacementReady", "is Ready on node drain-new (policy rule drains)").await
}
