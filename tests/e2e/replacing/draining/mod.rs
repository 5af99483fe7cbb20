//! Draining, with the built-in taint controller on, and with only the documented permissions.

mod beside_a_controller;
mod command;
mod failing_safe;
mod pool;
mod setting;

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{
    controller::isolated,
    manifests::project_file,
    objects::{node_path, yaml},
    process::Process,
    snapshots::with,
    workloads::{Runners, deployment},
};

use super::{App, WorkloadCluster, runner::eventually};
use crate::test_cluster::{TestCluster, binary};

/// The service account that has `manifests/drain/rbac.yaml`.
const DRAINER: &str = "drainer";

impl WorkloadCluster {
    /// With nothing of taint-evictor's installed, and the kubeconfig of [`DRAINER`].
    async fn stock() -> Result<(Self, PathBuf)> {
        let base = TestCluster::new().await?;
        let (plane, role) = (&base.plane, project_file("manifests/drain/rbac.yaml"));
        let runners = Runners::start_stock(plane).await?;
        plane.kubectl(&["apply", "-f", &role.to_string_lossy()])?;
        plane.kubectl(&["create", "serviceaccount", DRAINER])?;
        let account = format!("--serviceaccount=default:{DRAINER}");
        plane.kubectl(&[
            "create",
            "clusterrolebinding",
            DRAINER,
            "--clusterrole=taint-evictor-drain",
            &account,
        ])?;
        let kubeconfig = plane.kubeconfig_of("default", DRAINER, &plane.cluster()).await?;
        Ok((Self { runners, base }, kubeconfig))
    }

    /// Starts a command, with both its outputs in its log.
    fn launch(&self, kubeconfig: &Path, args: &str) -> Result<Process> {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let dir = self.base.plane.dir();
        let log = dir.join(format!("command-{}.log", RUNS.fetch_add(1, Ordering::Relaxed)));
        Process::start(
            isolated(binary(), dir).env("KUBECONFIG", kubeconfig).args(args.split_whitespace()),
            &log,
        )
    }

    /// A Deployment that cannot be replaced first.
    async fn recreated_app<'a>(&'a self, name: &'a str, budget: &Value) -> Result<App<'a>> {
        self.app_of(
            name,
            &with(deployment(name, "web", 1), "spec: {strategy: {type: Recreate}}"),
            budget,
        )
        .await
    }
}

impl App<'_> {
    /// Starts `taint-evictor drain` on the old node.
    fn drain(&self, kubeconfig: &Path, flags: &str) -> Result<Process> {
        self.cluster.launch(kubeconfig, &format!("drain {} {flags}", self.node("old")))
    }

    async fn is_cordoned(&self, node: &str) -> Result<bool> {
        Ok(self.client.get(&node_path(&self.node(node))).await?["spec"]["unschedulable"] == true)
    }

    async fn set_cordon(&self, node: &str, is_cordoned: bool) -> Result<Value> {
        self.client
            .patch(&node_path(&self.node(node)), &json!({"spec": {"unschedulable": is_cordoned}}))
            .await
    }

    /// A Ready pod with no controller on the old node, with these changes.
    async fn add_pod(&self, name: &str, changes: &str) -> Result<Value> {
        let mut pod = with(testbed::objects::pod(name, &self.node("old"), &json!([])), changes);
        pod["metadata"]["namespace"] = self.name.into();
        let path = self.path_of(&self.client.create(&pod).await?);
        eventually(&path, async || {
            Ok(self.client.get(&path).await?["status"]["phase"] == "Running")
        })
        .await?;
        self.client.get(&path).await
    }

    /// A claim that is bound to a volume of the same name, which is attached to the old node. Gives the
    /// path of the attachment.
    async fn attach_volume(&self, claim: &str) -> Result<String> {
        let (namespace, node) = (self.name, self.node("old"));
        let volume = format!("{namespace}-{claim}");
        let mut path = String::new();
        for object in [
            format!(
                "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {volume}}}, spec: {{capacity: {{storage: 1Gi}},
                  accessModes: [ReadWriteOnce], csi: {{driver: disks.example.com, volumeHandle: {volume}}}}}}}"
            ),
            format!(
                "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {claim}, namespace: {namespace}}},
                  spec: {{volumeName: {volume}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}"
            ),
            format!(
                "{{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {{name: csi-{volume}}},
                  spec: {{attacher: disks.example.com, nodeName: {node}, source: {{persistentVolumeName: {volume}}}}}}}"
            ),
        ] {
            path = testbed::client::path_of(&self.client.create(&yaml(&object)).await?)?;
        }
        Ok(path)
    }

    /// A pod that stays through a drain with a volume attached, and another attachment whose pod has gone.
    /// Gives the path of that one.
    async fn attach_two_volumes(&self) -> Result<String> {
        self.attach_volume("kept").await?;
        let spec = "spec: {tolerations: [{operator: Exists}], volumes: [{name: data, persistentVolumeClaim: {claimName: kept}}]}";
        self.add_pod("tolerant", spec).await?;
        self.attach_volume("left").await
    }
}

/// Waits for the command to end with this code, and with all these words in its output.
async fn ends(mut command: Process, code: i32, words: &[&str]) -> Result<String> {
    let status = command.exit().await.map_err(|error| error.context(command.log()))?;
    let output = command.log();
    ensure!(status.code() == Some(code), "{status}, and not {code}:\n{output}");
    for word in words {
        ensure!(output.contains(word), "no {word:?} in:\n{output}");
    }
    Ok(output)
}
