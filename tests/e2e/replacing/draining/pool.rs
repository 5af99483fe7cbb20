//! The manual's loop patches a pool of six nodes.

use std::{collections::BTreeSet, fs, process::Command, time::Duration};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::{
    binaries::program, client::Client, manifests::project_file, objects::yaml, process::Process,
    snapshots::with, workloads::deployment,
};

use super::ends;
use crate::{
    replacing::{WorkloadCluster, eventually, is_detached, prints},
    test_cluster::binary,
};

/// The name of the pool, as the manual has it, and of the namespace.
const POOL: &str = "workers";
const NODES: usize = 6;
const SINGLES: usize = 7;

#[tokio::test]
async fn the_loop_of_the_manual_patches_a_pool_with_no_deployment_short_and_no_budget_passed()
-> Result<()> {
    let (cluster, drainer) = WorkloadCluster::stock().await?;
    let (client, endpoints) = (&cluster.base.client, &cluster.runners.endpoints);
    populate(client).await?;
    let singles = (0..SINGLES).map(|it| (format!("{POOL}/app-{it}"), 1));
    let services: Vec<_> =
        singles.chain([(format!("{POOL}/quorum"), 3), (format!("{POOL}/cache"), 1)]).collect();
    for (service, ready) in &services {
        endpoints.wait_for(service, *ready).await?;
    }
    eventually("the agents", async || Ok(agents(client).await?.len() == NODES)).await?;
    let agents_before = agents(client).await?;
    cluster.runners.kubelets.set_start_up(Duration::from_secs(1));

    let page = fs::read_to_string(project_file("docs/maintenance.md"))?;
    let script =
        page.split("```").find(|it| it.contains("PreferNoSchedule\n")).context("no loop")?;
    // A reboot would interrupt whatever is still there.
    let reboot = r#"patch_and_reboot() {
      echo "Rebooting $1 with [$(kubectl get pods -A --field-selector "spec.nodeName=$1" -l 'app!=agent' -o name)]"
    }"#;
    let dirs = [binary().to_owned(), program("kubectl")?].map(|it| it.parent().unwrap().to_owned());
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", std::env::join_paths(dirs)?).env("KUBECONFIG", drainer);
    shell
        .env("HOME", cluster.base.plane.dir())
        .args(["-c", &format!("{reboot}\n{}", script.trim_start_matches("sh"))]);
    let mut patching = Process::start(&mut shell, &cluster.base.plane.dir().join("loop.log"))?;
    for node in 0..NODES - 1 {
        let rebooted = prints(&mut patching, &format!("Rebooting worker-{node} with []")).await;
        rebooted.with_context(|| patching.log())?;
    }
    let words = [
        "Rebooting worker-5 with []",
        "It belongs to a DaemonSet.",
        "StatefulSet/cache was short",
        "Job/batch",
    ];
    let output = ends(patching, 0, &words).await?;
    assert_eq!(output.matches("Only this node can take it").count(), 3, "{output}");

    for (service, ready) in &services {
        eventually(service, async || Ok(endpoints.of(service).ready == *ready)).await?;
    }
    let fewest: Vec<usize> =
        services.iter().map(|(service, _)| endpoints.of(service).fewest).collect();
    assert_eq!(fewest[..=SINGLES], [&[1; SINGLES][..], &[2]].concat(), "{output}");
    assert_eq!(agents(client).await?, agents_before);
    assert!(!client.list("/api/v1/pods").await?.iter().any(is_detached));
    let nodes = client.list("/api/v1/nodes").await?;
    assert!(nodes.iter().all(|it| it["spec"]["unschedulable"].is_null() && !it.to_string().contains("patching")));
    Ok(())
}

/// The UIDs of the `DaemonSet`'s pods that are running.
async fn agents(client: &Client) -> Result<BTreeSet<String>> {
    let pods = client
        .list("/api/v1/pods?labelSelector=app=agent&fieldSelector=status.phase=Running")
        .await?;
    Ok(pods.iter().map(|it| it["metadata"]["uid"].to_string()).collect())
}

async fn populate(client: &Client) -> Result<()> {
    client.add_namespace(POOL).await?;
    for node in 0..NODES {
        client.add_pool_node(&format!("worker-{node}"), POOL).await?;
    }
    for app in 0..SINGLES {
        let budget = if app % 2 == 0 { json!({"minAvailable": 1}) } else { Value::Null };
        client.deploy(&deployment(POOL, &format!("app-{app}"), 1), &budget).await?;
    }
    // On nodes that follow one another, so that the budget has to guard each from the last.
    for ordinal in 0..3 {
        let volume = format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: local-{ordinal}}}, spec: {{
              capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], local: {{path: /data}},
              claimRef: {{namespace: {POOL}, name: data-quorum-{ordinal}}},
              nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [
                {{key: kubernetes.io/hostname, operator: In, values: [worker-{ordinal}]}}]}}]}}}}}}}}"
        );
        client.create(&yaml(&volume)).await?;
    }
    let claims = "kind: StatefulSet, spec: {serviceName: quorum, volumeClaimTemplates: [
        {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}";
    client
        .deploy(&with(deployment(POOL, "quorum", 3), claims), &json!({"maxUnavailable": 1}))
        .await?;
    let cache = with(deployment(POOL, "cache", 1), "kind: StatefulSet, spec: {serviceName: cache}");
    client.deploy(&cache, &Value::Null).await?;

    let mut agent = with(deployment(POOL, "agent", 1), "kind: DaemonSet");
    let job = "apiVersion: batch/v1, kind: Job, spec: {backoffLimit: 20, template: {spec: {restartPolicy: Never}}}";
    let mut job = with(deployment(POOL, "batch", 1), job);
    (agent["spec"]["replicas"], job["spec"]["replicas"], job["spec"]["selector"]) =
        Default::default();
    client.create(&agent).await?;
    client.create(&job).await?;
    Ok(())
}
