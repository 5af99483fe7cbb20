//! Objects as a snapshot or a manifest has them, and what `plan` and `fit` print about them.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{control_plane::ControlPlane, manifests::project_file, objects::yaml};

impl ControlPlane {
    /// Writes a snapshot into its directory, of the kinds that the command in the docs takes.
    pub fn take_snapshot(&self, file: &str) -> Result<()> {
        let page = fs::read_to_string(project_file("docs/plan-and-fit.md"))?.replace("\\\n", "");
        let kinds = page.split("kubectl get ").nth(1).and_then(|it| it.split(' ').next());
        let snapshot = self.kubectl(&["get", kinds.context("no command")?, "-A", "-o=yaml"])?;
        Ok(fs::write(self.dir().join(file), snapshot)?)
    }
}

pub struct Printed {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn printed(command: &mut Command) -> Printed {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Printed { code: output.status.code().unwrap(), out, err }
}

pub fn documents(objects: &[Value]) -> String {
    objects.iter().map(|it| serde_saphyr::to_string(it).unwrap()).collect::<Vec<_>>().join("---\n")
}

/// `base` with the fields of the YAML `changes` merged in.
pub fn with(mut base: Value, changes: &str) -> Value {
    fn merge(into: &mut Value, changes: Value) {
        match changes {
            Value::Object(fields) if into.is_object() => {
                fields.into_iter().for_each(|(key, it)| merge(&mut into[key], it));
            }
            other => *into = other,
        }
    }
    merge(&mut base, yaml(&format!("{{{changes}}}")));
    base
}

/// A node with 4 cores.
pub fn node(name: &str, changes: &str) -> Value {
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"allocatable": {"cpu": 4, "memory": "8Gi", "pods": 110}},
    });
    with(node, changes)
}

/// A workload of this kind, whose pods have this in their spec and the label `app`.
pub fn workload(kind: &str, name: &str, spec: &str) -> Value {
    let spec = with(json!({"containers": [{"name": "main", "image": "none"}]}), spec);
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let (version, spec) = match kind {
        "Pod" => ("v1", spec),
        "Job" => ("batch/v1", json!({"template": template})),
        "CronJob" => ("batch/v1", json!({"jobTemplate": {"spec": {"template": template}}})),
        _ => ("apps/v1", json!({"selector": {"matchLabels": labels}, "template": template})),
    };
    let metadata = json!({"name": name, "namespace": "default", "labels": labels});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// A ready pod of an owner of this kind, or of none. Its app is its name up to the first dash.
pub fn running(name: &str, node: &str, owner: &str, spec: &str) -> Value {
    let app = name.split('-').next().unwrap();
    let mut pod = workload("Pod", app, spec);
    (pod["metadata"]["name"], pod["spec"]["nodeName"]) = (name.into(), node.into());
    pod["status"] = yaml("{phase: Running, conditions: [{type: Ready, status: 'True'}]}");
    if !owner.is_empty() {
        pod["metadata"]["ownerReferences"] =
            json!([{"kind": owner, "name": app, "controller": true}]);
    }
    pod
}

/// For a pod's spec.
pub fn cores(cores: &str) -> String {
    format!("containers: [{{name: main, image: none, resources: {{requests: {{cpu: {cores}}}}}}}]")
}

/// For a pod's spec: no two pods of this app in one domain of `key`.
pub fn apart(app: &str, key: &str) -> String {
    let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}}}");
    format!(
        "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
    )
}
