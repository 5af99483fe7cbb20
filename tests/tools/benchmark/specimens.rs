//! A pod and a node with the fields, and so the size, that real ones have.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    client::{Client, path_of},
    objects::yaml,
};

/// What a copy replaces with its own number, that of its node, of its app and of its zone.
pub const POD: &str = "p0000000p";
pub const NODE: &str = "n0000n";
pub const APP: &str = "a00000a";
pub const ZONE: &str = "z0z";

const SINCE: &str = "2024-01-01T00:00:00Z";

pub fn node_name(node: u32) -> String {
    format!("worker-n{node:04}n")
}

/// Creates a Running pod of a `ReplicaSet`, with `extra` in its spec.
pub async fn create_pod(client: &Client, extra: &Value) -> Result<Value> {
    create_pod_of(client, "ReplicaSet", extra).await
}

/// The same for an owner of this kind.
pub async fn create_pod_of(client: &Client, owner: &str, extra: &Value) -> Result<Value> {
    let mut pod = yaml(&format!(
        "
        apiVersion: v1
        kind: Pod
        metadata:
          namespace: default
          name: checkout-{APP}-{POD}
          labels: {{app: {APP}, pod-template-hash: 7d9f8c6b5d, team: payments, version: v1.42.7}}
          annotations: {{prometheus.io/scrape: 'true', prometheus.io/port: '9090'}}
          ownerReferences:
          - {{apiVersion: apps/v1, kind: {owner}, name: checkout-{APP}, uid: {APP}, controller: true}}
        spec:
          nodeName: worker-{NODE}
          volumes:
          - {{name: settings, configMap: {{name: checkout-settings}}}}
          - {{name: scratch, emptyDir: {{}}}}"
    ));
    let names = ["server", "proxy"];
    pod["spec"]["containers"] = names.map(container).into();
    for (key, value) in extra.as_object().into_iter().flatten() {
        pod["spec"][key] = value.clone();
    }
    let path = path_of(&client.create(&pod).await?)?;
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
            .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": SINCE}));
    let containers = names.map(|name| {
        json!({
            "name": name, "ready": true, "started": true, "restartCount": 0,
            "image": image(name), "imageID": digest(name, 1),
            "containerID": format!("containerd://{:064x}", 7),
            "state": {"running": {"startedAt": SINCE}},
        })
    });
    let status = json!({
        "phase": "Running", "conditions": conditions, "containerStatuses": containers,
        "hostIP": "10.0.0.1", "podIP": "10.1.0.1", "startTime": SINCE,
    });
    client.patch(&format!("{path}/status?fieldManager=kubelet"), &json!({"status": status})).await
}

/// What sets pods apart in a real cluster, each as an owner's kind and a part of a spec: their sizes,
/// their tolerations and their volumes. They all outlast the benchmark on an unreachable node.
pub fn varieties() -> Vec<(&'static str, Value)> {
    let variety = |(n, owner): (usize, &'static str)| {
        let seconds = [3600, 7200, 86_400][n % 3];
        let outage = ["unreachable", "not-ready"].map(|it| {
            json!({"key": format!("node.kubernetes.io/{it}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds})
        });
        let pools = (0..n % 4)
            .map(|it| json!({"key": format!("pool.example.com/{APP}-{it}"), "operator": "Exists"}));
        let script = "migrate --step; ".repeat([1, 30, 100, 1500][n % 4]);
        let init = json!({"name": "init", "image": image("init"), "args": [script]});
        let tolerations: Vec<_> = outage.into_iter().chain(pools.filter(|_| n > 3)).collect();
        (owner, json!({"tolerations": tolerations, "initContainers": [init]}))
    };
    let owners = [
        "ReplicaSet",
        "ReplicaSet",
        "StatefulSet",
        "ReplicaSet",
        "Job",
        "ReplicaSet",
        "ReplicaSet",
    ];
    owners.into_iter().enumerate().map(variety).collect()
}

/// At once, whatever its finalizers.
pub async fn remove(client: &Client, object: &Value) -> Result<()> {
    let path = path_of(object)?;
    client.patch(&path, &json!({"metadata": {"finalizers": null}})).await?;
    client.delete(&format!("{path}?gracePeriodSeconds=0")).await.map(drop)
}

fn container(name: &str) -> Value {
    let mut container = yaml(
        "
        resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 512Mi}}
        ports: [{containerPort: 8080}]
        volumeMounts: [{name: settings, mountPath: /etc/checkout}, {name: scratch, mountPath: /tmp}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}}
        livenessProbe: {httpGet: {path: /live, port: 8080}}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}",
    );
    let setting = |n| json!({"name": format!("SETTING_{n}"), "value": format!("backend-{n}.payments.svc:8080")});
    container["env"] = (0..11).map(setting).collect();
    container["name"] = name.into();
    container["image"] = image(name).into();
    container
}

pub async fn create_node(client: &Client) -> Result<Value> {
    let mut node = yaml(&format!(
        "
        apiVersion: v1
        kind: Node
        metadata:
          name: worker-{NODE}
          labels:
            kubernetes.io/hostname: worker-{NODE}
            kubernetes.io/arch: amd64
            kubernetes.io/os: linux
            node.kubernetes.io/instance-type: standard-16
            topology.kubernetes.io/region: north
            topology.kubernetes.io/zone: north-{ZONE}
          annotations: {{volumes.kubernetes.io/controller-managed-attach-detach: 'true'}}
        spec: {{podCIDR: 10.1.0.0/24}}
        status:
          capacity: &room {{cpu: '16', memory: 64Gi, ephemeral-storage: 200Gi, pods: '110'}}
          allocatable: *room
          addresses: [{{type: InternalIP, address: 10.0.0.1}}]"
    ));
    let condition = |kind, status| {
        json!({
            "type": kind, "status": status, "reason": format!("KubeletReports{kind}"),
            "lastHeartbeatTime": SINCE, "lastTransitionTime": SINCE,
        })
    };
    let pressures =
        ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|it| condition(it, "False"));
    node["status"]["conditions"] =
        pressures.into_iter().chain([condition("Ready", "True")]).collect();
    let cached = |n: u32| {
        let name = format!("service-{n}");
        json!({"names": [digest(&name, n), image(&name)], "sizeBytes": 50_000_000 + n})
    };
    node["status"]["images"] = (0..38).map(cached).collect();
    client.create(&node).await
}

fn image(name: &str) -> String {
    format!("images.example/payments/{name}:v1.42.7")
}

fn digest(name: &str, n: u32) -> String {
    format!("images.example/payments/{name}@sha256:{n:064x}")
}

/// `text` with the digits of each of the `numbers`' placeholders filled in. Its length stays.
pub fn fill_in(text: &[u8], numbers: &[(&str, u32)]) -> Vec<u8> {
    let mut copy = text.to_vec();
    for &(placeholder, number) in numbers {
        let width = placeholder.len() - 2;
        let digits = format!("{number:0width$}");
        for at in memchr::memmem::find_iter(text, placeholder) {
            copy[at + 1..=at + width].copy_from_slice(digits.as_bytes());
        }
    }
    copy
}
