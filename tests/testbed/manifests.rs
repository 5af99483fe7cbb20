//! Installs the project's manifests on a control plane.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    control_plane::{ADMIN, ControlPlane, write_kubeconfig},
    controller::isolated,
    process::run,
    tools,
};

pub const NAMESPACE: &str = "taint-evictor";

/// A file of the project.
pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The real `helm`, with the chart as `chart`, and no way to any cluster.
pub fn helm(home: &Path) -> Result<Command> {
    let mut helm = isolated(&tools::helm()?, home);
    helm.current_dir(project_file("manifests")).env("KUBECONFIG", home.join("no-cluster"));
    Ok(helm)
}

impl ControlPlane {
    /// The same, as [`ADMIN`] of this control plane.
    pub fn helm(&self, args: &str) -> Result<Command> {
        let mut helm = helm(self.dir())?;
        helm.env("KUBECONFIG", self.kubeconfig(ADMIN)?).args(args.split_whitespace());
        Ok(helm)
    }

    /// Runs `kubectl apply -k manifests` on a copy in which these components are uncommented, and
    /// `pod-security`.
    pub fn apply_manifests(&self, components: &[&str]) -> Result<String> {
        let copy = tempfile::tempdir_in(self.dir())?;
        run(Command::new("cp").arg("-R").arg(project_file("manifests/.")).arg(copy.path()))?;
        let file = copy.path().join("kustomization.yaml");
        let mut text = fs::read_to_string(&file)?;
        for name in components.iter().chain(&["pod-security"]) {
            let line = format!("  - components/{name}\n");
            text =
                text.replace("# components:", "components:").replace(&format!("# {line}"), &line);
        }
        fs::write(file, text)?;
        // A warning would be Pod Security's, or about a field that the server does not know.
        self.kubectl(&["apply", "--warnings-as-errors", "-k", &copy.path().to_string_lossy()])
    }

    /// A kubeconfig with what the controller's pod would have: its account's token and its
    /// namespace.
    pub async fn service_account_kubeconfig(&self, cluster: &Value) -> Result<PathBuf> {
        self.kubeconfig_of(NAMESPACE, "taint-evictor", cluster).await
    }

    /// The same, for any account.
    pub async fn kubeconfig_of(
        &self,
        namespace: &str,
        account: &str,
        cluster: &Value,
    ) -> Result<PathBuf> {
        let token = self.token_of(namespace, account).await?;
        let file = write_kubeconfig(self.dir(), cluster, &json!({"token": token}))?;
        let mut config: Value = serde_saphyr::from_str(&fs::read_to_string(&file)?)?;
        config["contexts"][0]["context"]["namespace"] = namespace.into();
        fs::write(&file, config.to_string())?;
        Ok(file)
    }

    /// A token of a service account.
    pub async fn token_of(&self, namespace: &str, account: &str) -> Result<Value> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        Ok(self.client.post(&path, &json!({"spec": {}})).await?["status"]["token"].take())
    }

    /// Defines a namespaced kind that takes any content.
    pub async fn define_kind(&self, group: &str, kind: &str) -> Result<()> {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        self.client
            .create(&json!({
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.{group}")},
                "spec": {
                    "group": group,
                    "scope": "Namespaced",
                    "names": {"kind": kind, "plural": plural},
                    "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
                },
            }))
            .await?;
        self.kubectl(&["wait", "--for=condition=Established", &format!("crd/{plural}.{group}")])?;
        Ok(())
    }
}
