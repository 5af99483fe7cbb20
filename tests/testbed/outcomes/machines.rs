//! Stands in for what runs on the nodes: the kubelets, and a CSI driver that makes and attaches volumes.

use std::{
    collections::HashSet,
    path::Path,
    sync::{Arc, Mutex, Weak},
    thread,
    time::Duration,
};

use anyhow::Result;
use chrono::{SecondsFormat, Utc};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::runtime::Builder;

use super::random::{DRIVER, ZONE};
use crate::{
    client::Client,
    control_plane::{ADMIN, ControlPlane},
    objects::node_path,
};

const HEARTBEAT: Duration = Duration::from_secs(3);
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";

pub struct Machines {
    client: Client,
    running: Arc<Mutex<HashSet<String>>>,
}

impl Machines {
    /// The heartbeats have a thread of their own, so that no slow command makes every node fall silent.
    pub fn new(plane: &ControlPlane) -> Result<Self> {
        let (kubeconfig, running) = (plane.kubeconfig(ADMIN)?, Arc::default());
        let (nodes, runtime) =
            (Arc::downgrade(&running), Builder::new_current_thread().enable_all().build()?);
        thread::spawn(move || runtime.block_on(send_heartbeats(&kubeconfig, &nodes)));
        Ok(Self { client: plane.client.clone(), running })
    }

    pub async fn start(&self, node: &Value) -> Result<()> {
        let name = text(&node["metadata"]["name"]);
        self.client.post(LEASES, &json!({"metadata": {"name": name}, "spec": renewal()})).await?;
        self.running.lock().unwrap().insert(name.to_owned());
        self.client.create(node).await.map(drop)
    }

    /// The node falls silent, and its pods stay as they are.
    pub fn stop(&self, node: &str) {
        self.running.lock().unwrap().remove(node);
    }

    /// Does what there is to do. Returns the pods as they were before that.
    pub async fn tend(&self) -> Result<Vec<Value>> {
        let (client, running) = (&self.client, self.running.lock().unwrap().clone());
        let (pods, claims) = (
            client.list("/api/v1/pods").await?,
            client.list("/api/v1/persistentvolumeclaims").await?,
        );
        let attachments = client.list(ATTACHMENTS).await?;
        // A call fails if its object has changed meanwhile, and is then made again next time.
        join_all(claims.iter().map(|it| self.provision(it))).await;
        for attachment in attachments.iter().filter(|it| it["status"]["attached"] != true) {
            let path = format!("{ATTACHMENTS}/{}/status", text(&attachment["metadata"]["name"]));
            client.patch(&path, &json!({"status": {"attached": true}})).await.ok();
        }
        let own = pods.iter().filter(|it| running.contains(text(&it["spec"]["nodeName"])));
        join_all(own.map(|it| self.run(it, &claims, &attachments))).await;
        Ok(pods)
    }

    async fn provision(&self, claim: &Value) -> Result<()> {
        let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
        let (Some(node), None) = (
            metadata["annotations"]["volume.kubernetes.io/selected-node"].as_str(),
            spec.get("volumeName"),
        ) else {
            return Ok(());
        };
        let name = format!("made-{}", text(&metadata["uid"]));
        let mut volume = json!({
            "accessModes": spec["accessModes"],
            "capacity": spec["resources"]["requests"],
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "storageClassName": spec["storageClassName"],
        });
        if spec["storageClassName"] == "zonal" {
            let zone = self.client.get(&node_path(node)).await?["metadata"]["labels"][ZONE].take();
            let term =
                json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
            volume["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
        }
        let volume = json!({"metadata": {"name": name}, "spec": volume});
        self.client.post("/api/v1/persistentvolumes", &volume).await.map(drop)
    }

    async fn run(&self, pod: &Value, claims: &[Value], attachments: &[Value]) -> Result<()> {
        let metadata = &pod["metadata"];
        let path = format!(
            "/api/v1/namespaces/{}/pods/{}",
            text(&metadata["namespace"]),
            text(&metadata["name"])
        );
        let report = async |phase: &str, ready: &str, state: Value| {
            let main = json!({"name": "main", "image": "none", "imageID": "", "ready": ready == "True", "restartCount": 0, "state": state});
            let condition =
                json!({"type": "Ready", "status": ready, "lastTransitionTime": Utc::now()});
            let others = pod["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["type"] != "Ready");
            let status = json!({"phase": phase, "conditions": others.chain([&condition]).collect::<Vec<_>>(), "containerStatuses": [main]});
            let changes = json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status});
            self.client.patch(&format!("{path}/status"), &changes).await
        };
        if metadata.get("deletionTimestamp").is_some() {
            if pod["status"]["phase"] != "Failed" {
                report(
                    "Failed",
                    "False",
                    json!({"terminated": {"exitCode": 143, "finishedAt": Utc::now()}}),
                )
                .await?;
            }
            self.client.delete(&format!("{path}?gracePeriodSeconds=0")).await?;
        } else if pod["status"]["phase"] == "Pending" && has_its_volumes(pod, claims, attachments) {
            report("Running", "True", json!({"running": {}})).await?;
        }
        Ok(())
    }
}

/// Those that the driver made have to be attached to its node.
fn has_its_volumes(pod: &Value, claims: &[Value], attachments: &[Value]) -> bool {
    pod["spec"]["volumes"].as_array().into_iter().flatten().all(|volume| {
        let ephemeral = format!("{}-{}", text(&pod["metadata"]["name"]), text(&volume["name"]));
        let name = volume["persistentVolumeClaim"]["claimName"].as_str().unwrap_or(&ephemeral);
        let is_meant = |it: &&Value| {
            it["metadata"]["name"] == name
                && it["metadata"]["namespace"] == pod["metadata"]["namespace"]
        };
        claims.iter().find(is_meant).and_then(|it| it["spec"]["volumeName"].as_str()).is_some_and(
            |bound| {
                let is_here = |it: &Value| {
                    it["spec"]["source"]["persistentVolumeName"] == bound
                        && it["spec"]["nodeName"] == pod["spec"]["nodeName"]
                };
                !bound.starts_with("made-") || attachments.iter().any(is_here)
            },
        )
    })
}

/// Until `running` is dropped.
async fn send_heartbeats(kubeconfig: &Path, running: &Weak<Mutex<HashSet<String>>>) -> Result<()> {
    let client = Client::from_kubeconfig(kubeconfig).await?;
    while let Some(nodes) = running.upgrade().map(|it| it.lock().unwrap().clone()) {
        for node in nodes {
            client.patch(&format!("{LEASES}/{node}"), &json!({"spec": renewal()})).await.ok();
        }
        tokio::time::sleep(HEARTBEAT).await;
    }
    Ok(())
}

fn renewal() -> Value {
    json!({"renewTime": Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true)})
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
