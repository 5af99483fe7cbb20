//! Admission rules that stand in the way of a removal.

use std::net::TcpListener;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};
use testbed::{
    objects::{pod_path, yaml},
    secs, wait_until,
};

use crate::test_cluster::TestCluster;

pub const ADMISSION: &str = "apiVersion: admissionregistration.k8s.io/v1";

/// Waits until a dry run of an eviction (`CREATE`) or a delete of this pod is not let through.
pub async fn wait_until_refused(cluster: &TestCluster, pod: &str, operation: &str) -> Result<()> {
    let (method, path, body) = match operation {
        "CREATE" => (Method::POST, "/eviction", json!({"metadata": {"name": pod}})),
        _ => (Method::DELETE, "", Value::Null),
    };
    let path = format!("{}{path}?dryRun=All", pod_path(pod));
    wait_until("an admission rule to take effect", async || {
        let reply = cluster.client.send(method.clone(), &path, "application/json", &body);
        match tokio::time::timeout(secs(2.0), reply).await {
            Ok(answered) => Ok(![200, 201, 404].contains(&answered?.0.as_u16())),
            Err(_hanging) => Ok(true),
        }
    })
    .await
}

/// Has a policy deny evictions (`CREATE`) or deletes of this pod. Returns the policy's binding.
pub async fn deny(
    cluster: &TestCluster,
    pod: &str,
    operation: &str,
    reason: &str,
) -> Result<Value> {
    cluster.client.create(&yaml(&format!(
        "{{{ADMISSION}, kind: ValidatingAdmissionPolicy, metadata: {{name: {pod}}}, spec: {{
           matchConstraints: {{resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [{operation}],
                                                resources: [pods, pods/eviction], resourceNames: [{pod}]}}]}},
           validations: [{{expression: 'false', reason: {reason}, message: not today}}]}}}}"
    ))).await?;
    let binding = cluster
        .client
        .create(&yaml(&format!(
            "{{{ADMISSION}, kind: ValidatingAdmissionPolicyBinding, metadata: {{name: {pod}}},
           spec: {{policyName: {pod}, validationActions: [Deny]}}}}"
        )))
        .await?;
    wait_until_refused(cluster, pod, operation).await?;
    Ok(binding)
}

/// A webhook that never answers, for as long as the listener lives. It is called for the pods of the
/// default namespace whose names begin with `prefix`.
pub struct DeadWebhook<'a> {
    pub prefix: &'a str,
    pub kind: &'a str,
    pub resource: &'a str,
    pub seconds: u32,
    pub on_failure: &'a str,
}

impl<'a> DeadWebhook<'a> {
    pub fn on_evictions(prefix: &'a str, seconds: u32) -> Self {
        Self { prefix, kind: "Validating", resource: "pods/eviction", seconds, on_failure: "Fail" }
    }

    /// It may take a moment to come into force.
    pub async fn register(&self, cluster: &TestCluster) -> Result<TcpListener> {
        let Self { prefix, kind, resource, seconds, on_failure } = self;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        cluster.client.create(&yaml(&format!(
            "{{{ADMISSION}, kind: {kind}WebhookConfiguration, metadata: {{generateName: dead-}}, webhooks: [{{
               name: dead.taint-evictor.test, clientConfig: {{url: 'https://{address}'}}, timeoutSeconds: {seconds},
               sideEffects: None, admissionReviewVersions: [v1], failurePolicy: {on_failure},
               matchConditions: [{{name: pod, expression: 'request.namespace == \"default\" && request.name.startsWith(\"{prefix}\")'}}],
               rules: [{{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [{resource}]}}]}}]}}"
        ))).await?;
        Ok(listener)
    }
}

/// Has evictions hang for this long, of the pod with this name and those whose names begin so.
pub async fn dead_webhook(cluster: &TestCluster, pod: &str, seconds: u32) -> Result<TcpListener> {
    let listener = DeadWebhook::on_evictions(pod, seconds).register(cluster).await?;
    wait_until_refused(cluster, pod, "CREATE").await?;
    Ok(listener)
}
