//! Runs `plan` and `fit` on files, with no cluster in reach.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    stage::binary,
    testbed::{controller::isolated, objects::yaml},
};

/// A directory with a snapshot, `cluster.yaml`.
pub struct Desk(pub TempDir);

pub struct Printed {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Desk {
    pub fn with(objects: &[Value]) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("cluster.yaml", documents(objects));
        desk
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = isolated(binary(), self.0.path());
        command.env("TAINT_EVICTOR_SNAPSHOT", "cluster.yaml").args(args.split_whitespace());
        command
    }

    pub fn run(&self, args: &str) -> Printed {
        printed(&mut self.command(args))
    }

    /// The `pods` of the JSON result.
    #[track_caller]
    pub fn pods(&self, args: &str) -> Vec<Value> {
        let Printed { code, out, err } = self.run(&format!("{args} -o json"));
        assert_eq!((code, &*err), (0, ""));
        serde_json::from_value(serde_json::from_str::<Value>(&out).unwrap()["pods"].take()).unwrap()
    }

    /// For each pod, the values at these JSON pointers with spaces between them.
    #[track_caller]
    pub fn rows(&self, args: &str, pointers: &[&str]) -> Vec<String> {
        let cell = |value: Option<&Value>| match value {
            Some(Value::String(text)) => text.clone(),
            None | Some(Value::Null) => "-".to_owned(),
            Some(other) => other.to_string(),
        };
        let row = |pod: &Value| {
            pointers.iter().map(|it| cell(pod.pointer(it))).collect::<Vec<_>>().join(" ")
        };
        self.pods(args).iter().map(row).collect()
    }

    /// Checks that it fails with this code, and with all these words in its one line.
    #[track_caller]
    pub fn refuses(&self, args: &str, want: i32, words: &[&str]) {
        let Printed { code, out, err } = self.run(args);
        assert_eq!((code, &*out, err.lines().count()), (want, "", 1), "{args}: {err}");
        assert!(words.iter().all(|it| err.contains(it)), "{args}: {err}");
    }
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
