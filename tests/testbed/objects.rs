//! Makes nodes, pods and budgets, standing in for the kubelet where one is needed.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::client::Client;

/// Reads YAML, for objects that are written out in a test.
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

/// A taint, from kubectl's `key=value:Effect`.
pub fn taint(text: &str) -> Result<Value> {
    let (pair, effect) = text.rsplit_once(':').context("a taint with no effect")?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    Ok(json!({"key": key, "value": value, "effect": effect}))
}

/// The tolerations of a pod that stays this long under the `NoExecute` taint with this key.
pub fn tolerating(key: &str, seconds: Option<i64>) -> Value {
    json!([{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}])
}

/// A pod of the default namespace. Its `app` label is its name up to the first dash.
pub fn pod(name: &str, node: &str, tolerations: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": "default", "name": name, "labels": {"app": name.split('-').next()}},
        "spec": {
            "nodeName": node,
            "tolerations": tolerations,
            "containers": [{"name": "main", "image": "none"}],
        },
    })
}

/// A budget that allows no disruption of the pods with this `app` label.
pub fn budget(name: &str, app: &str) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"namespace": "default", "name": name},
        "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": app}}},
    })
}

pub fn pod_path(name: &str) -> String {
    format!("/api/v1/namespaces/default/pods/{name}")
}

pub fn node_path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

impl Client {
    /// Creates a node with a label. One with no field at all would never get `managedFields`.
    pub async fn add_node(&self, name: &str) -> Result<Value> {
        let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
        self.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})).await
    }

    /// Replaces the node's taints.
    pub async fn set_taints(&self, node: &str, taints: &[impl AsRef<str>]) -> Result<Value> {
        let taints = taints.iter().map(|it| taint(it.as_ref())).collect::<Result<Vec<_>>>()?;
        self.patch(&node_path(node), &json!({"spec": {"taints": taints}})).await
    }

    pub async fn clear_taints(&self, node: &str) -> Result<Value> {
        self.set_taints(node, &[""; 0]).await
    }

    pub async fn add_pod(&self, name: &str, node: &str, tolerations: &Value) -> Result<Value> {
        self.run_pod(&pod(name, node, tolerations)).await
    }

    /// Creates `pod` and makes it Running and Ready, since no budget protects a Pending pod.
    pub async fn run_pod(&self, pod: &Value) -> Result<Value> {
        self.make_ready(&self.create(pod).await?).await
    }

    pub async fn make_ready(&self, pod: &Value) -> Result<Value> {
        let path = super::client::path_of(pod)?;
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        self.patch(&format!("{path}/status"), &json!({"status": status})).await
    }

    /// Replaces the pod's first tolerations. The rest, which the API server added, must stay.
    pub async fn set_tolerations(&self, name: &str, tolerations: &Value) -> Result<Value> {
        let mut all: Vec<Value> = serde_json::from_value(tolerations.clone())?;
        let pod = self.get(&pod_path(name)).await?;
        let present = pod["spec"]["tolerations"].as_array().into_iter().flatten();
        all.extend(present.skip(all.len()).cloned());
        self.patch(&pod_path(name), &json!({"spec": {"tolerations": all}})).await
    }

    /// Removes the pod at once, as its kubelet would in the end.
    pub async fn force_delete(&self, name: &str) -> Result<Value> {
        self.delete(&format!("{}?gracePeriodSeconds=0", pod_path(name))).await
    }

    pub async fn is_terminating(&self, name: &str) -> Result<bool> {
        Ok(!self.get(&pod_path(name)).await?["metadata"]["deletionTimestamp"].is_null())
    }

    /// Creates a [`budget`], with the status that the disruption controller would give it.
    pub async fn add_budget(&self, name: &str, app: &str) -> Result<Value> {
        self.create(&budget(name, app)).await?;
        self.allow_disruptions(name, 0).await
    }

    pub async fn allow_disruptions(&self, budget: &str, allowed: u32) -> Result<Value> {
        let status = json!({
            "observedGeneration": 1,
            "disruptionsAllowed": allowed,
            "currentHealthy": 1 + allowed,
            "desiredHealthy": 1,
            "expectedPods": 1 + allowed,
        });
        self.set_budget_status(budget, &status).await
    }

    pub async fn set_budget_status(&self, budget: &str, status: &Value) -> Result<Value> {
        let path =
            format!("/apis/policy/v1/namespaces/default/poddisruptionbudgets/{budget}/status");
        self.patch(&path, &json!({"status": status})).await
    }

    /// The Events of the default namespace about pods of this name, oldest first.
    pub async fn events_of(&self, pod: &str) -> Result<Vec<Value>> {
        self.list(&format!(
            "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={pod}"
        ))
        .await
    }
}

/// The pod's condition of this type, or null.
pub fn condition<'a>(pod: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

/// The status and the reason of the pod's `DisruptionTarget` condition, or two empty strings.
pub fn disruption(pod: &Value) -> (&str, &str) {
    let field = |name| condition(pod, "DisruptionTarget")[name].as_str().unwrap_or_default();
    (field("status"), field("reason"))
}

/// A valid list of tolerations, most of them about `not-ready` and `unreachable`.
pub fn random_tolerations(rng: &mut fastrand::Rng) -> Value {
    let keys = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable", "other", ""];
    let length = rng.usize(0..5);
    let mut one = || {
        let key = keys[rng.usize(0..4)];
        let operator =
            if key.is_empty() { "Exists" } else { ["", "Equal", "Exists"][rng.usize(0..3)] };
        let value = if operator == "Exists" { "" } else { ["", "v"][rng.usize(0..2)] };
        let effect =
            ["", "NoExecute", "NoExecute", "NoSchedule", "PreferNoSchedule"][rng.usize(0..5)];
        let seconds =
            [None, Some(0), Some(60), Some(300)][rng.usize(0..4)].filter(|_| effect == "NoExecute");
        json!({"key": key, "operator": operator, "value": value, "effect": effect, "tolerationSeconds": seconds})
    };
    (0..length).map(|_| one()).collect()
}
