//! The pods that take the ordinary path.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use testbed::{objects::yaml, snapshots::with, workloads::deployment};

use super::{App, POLICY, WorkloadCluster};
use crate::test_cluster::PLANNED;

/// Each app's name, its Deployment's spec, and what is said of its pod.
const CASES: [(&str, &str, &str); 6] = [
    ("recreate", "{strategy: {type: Recreate}}", "its Deployment's strategy is Recreate"),
    ("no-surge", "{strategy: {rollingUpdate: {maxSurge: 0%}}}", "its Deployment has maxSurge: 0"),
    (
        "tolerant",
        "{template: {spec: {tolerations: [{key: k, effect: NoExecute, tolerationSeconds: 0}]}}}",
        "its replacement could land on the same node",
    ),
    ("by-hash", "{}", "Service pinned selects on pod-template-hash"),
    ("unready", "{}", "it is not Ready"),
    (
        "claim",
        "{template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}}",
        "its claim data is not ReadWriteMany or ReadOnlyMany",
    ),
];

pub async fn each_is_foretold_and_told(cluster: &WorkloadCluster) -> Result<()> {
    add_claim(cluster, "claim", "ReadWriteOnce").await?;
    add_claim(cluster, "shared", "ReadWriteMany").await?;
    let play = async |(name, spec, words): (&str, &str, &str)| {
        // The budget keeps a pod that comes back to the node from being evicted again and again.
        let app = cluster
            .app_of(
                name,
                &with(deployment(name, "web", 1), &format!("spec: {spec}")),
                &json!({"minAvailable": 1}),
            )
            .await?;
        prepare(&app).await?;
        let plan =
            cluster.run(&format!("plan --node={name}-old --taint={PLANNED} {POLICY} -o json"))?;
        let plan: Value = serde_json::from_str(&plan.out)?;
        let foretold = plan["pods"][0]["replaceFirst"]["message"].as_str().unwrap_or_default();
        assert!(foretold.starts_with(&format!("Not replaced first: {words}")), "{plan}");
        app.taint("old", &[PLANNED]).await?;
        app.tells("TaintReplacementSkipped", words).await?;
        app.tells("TaintEvictionHeld", "PodDisruptionBudget web").await?;
        app.comes_to(1, 0).await
    };
    try_join_all(CASES.map(play)).await?;
    let shared = with(deployment("shared", "web", 1), &format!("spec: {}", CASES[5].1));
    let app = cluster.app_of("shared", &shared, &Value::Null).await?;
    app.taint("old", &[PLANNED]).await?;
    app.comes_safely_to(0, 1).await
}

async fn prepare(app: &App<'_>) -> Result<()> {
    let (client, metadata) = (app.client, &app.pod["metadata"]);
    if app.name == "by-hash" {
        let spec = json!({"clusterIP": "None", "selector": metadata["labels"]});
        let metadata = json!({"namespace": app.name, "name": "pinned"});
        client
            .create(
                &json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}),
            )
            .await?;
    } else if app.name == "unready" {
        let path = format!("{}/status", app.pod_path());
        client
            .patch(
                &path,
                &json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
            )
            .await?;
        let budget = "/apis/policy/v1/namespaces/unready/poddisruptionbudgets/web";
        testbed::wait_until("the budget", async || {
            Ok(client.get(budget).await?["status"]["currentHealthy"] == 0)
        })
        .await?;
    }
    Ok(())
}

/// A claim that is bound, as the volume controller would leave it.
async fn add_claim(cluster: &WorkloadCluster, namespace: &str, mode: &str) -> Result<()> {
    let client = &cluster.base.client;
    client.add_namespace(namespace).await?;
    client
        .create(&yaml(&format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {namespace}}}, \
              spec: {{accessModes: [{mode}], capacity: {{storage: 1}}, hostPath: {{path: /data}}}}}}"
        )))
        .await?;
    client
        .create(&yaml(&format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, \
              metadata: {{namespace: {namespace}, name: data, annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}}, \
              spec: {{accessModes: [{mode}], volumeName: {namespace}, resources: {{requests: {{storage: 1}}}}}}}}"
        )))
        .await?;
    Ok(())
}
